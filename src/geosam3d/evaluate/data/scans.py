"""Ground truth from a labelled mesh and true cameras. The product gets the colour frames and nothing else.

A sequence is thinned evenly to 1,200 frames or fewer, and frame numbers count what is left. Outlines come from
projecting the mesh, in up to 60 frames for prompts and 20 held-out ones for scores. The surface is what those show,
with a point for each square centimetre up to 400 m², and a point is scored if three of them show it.

`wall`, `floor` and `ceiling` are the room. Holes, unlabelled surface, and the classes `undefined`, `split` and `remove`
are not scored. All other instances are objects, under their raw class names, and where they overlap the smallest wins.
One is excluded if it fills under 0.1% of every frame for prompts, shows in no scored frame, or has no scored point.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

import numpy as np
from trimesh import Trimesh
from trimesh.sample import sample_surface

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.core.parallel import parallel_map
from geosam3d.evaluate.data.files import reading
from geosam3d.evaluate.data.footage import fitted, staged, staged_camera, write_photo
from geosam3d.evaluate.data.labelled import HOLD_OUT, Labelled, Surface, Thing
from geosam3d.evaluate.data.meshes import UNKNOWN, Mesh, nearest_triangles
from geosam3d.geometry.samples import some_of
from geosam3d.io.encode import write_video
from geosam3d.io.footage import Footage
from geosam3d.io.posed.shots import inverted
from geosam3d.recon.sfm.frame_choice import is_held_out
from geosam3d.recon.sfm.scan import MAX_FRAMES

T = TypeVar("T")

PROMPT_FRAMES, SCORED_FRAMES = 60, 20  # the most that get outlines
POINTS_A_SQUARE_METRE, MAX_POINTS = 10_000, 4_000_000
DEPTH_SLACK = 0.01  # metres, and as much again for each metre of depth
WELL_SEEN = 3  # frames
MIN_SHARE = 0.001  # of a frame that a thing must fill to be prompted there


@dataclass(frozen=True, eq=False)
class Recording:
    """The frames that are kept, numbered from 0."""

    count: int
    pictures: Callable[[], Iterator[Array]]
    cameras: Mapping[int, Camera]  # of the frames whose pose is known
    picture_files: Sequence[Path]
    camera_files: Sequence[Path]
    is_video: bool = True
    selection: object = None  # whatever the pictures depend on besides their files


def thinned(frames: Sequence[T]) -> Sequence[T]:
    """At an even step, so that no more are left than the product tracks."""
    return frames[:: max(1, math.ceil(len(frames) / MAX_FRAMES))]


def pictures_of(footage: Footage, frames: Sequence[int] | None = None) -> Callable[[], Iterator[Array]]:
    return lambda: (picture for _, picture in footage.read(range(len(footage)) if frames is None else frames))


def true_pose(world_from_cam: Array, file: Path) -> Array | None:
    """None where tracking was lost, which ScanNet marks with infinities."""
    with reading(file):
        return inverted(world_from_cam.astype(float)) if np.isfinite(world_from_cam).all() else None


def label_scan(name: str, dataset: str, recording: Recording, mesh: Mesh, work: Path) -> Labelled:
    cameras = {frame: staged_camera(camera) for frame, camera in sorted(recording.cameras.items())}
    posed = np.array(list(cameras), int)
    held_out = is_held_out(posed, HOLD_OUT)
    prompted, scored = (
        some_of(posed[~held_out].tolist(), PROMPT_FRAMES),
        some_of(posed[held_out].tolist(), SCORED_FRAMES),
    )
    if not (prompted and scored):
        raise InputError(
            f"{name} has true poses for {len(posed)} of {recording.count} frames, too few to hold out every "
            f"{HOLD_OUT}th and score it. Check that its frames and poses are complete."
        )
    outlines, surface = _project(mesh, cameras, prompted + scored)
    reasons = _reasons_to_exclude(mesh, [outlines[f] for f in prompted], [outlines[f] for f in scored], surface)
    if len(reasons) == len(mesh.names):
        raise InputError(
            f"The cameras of {name} see no labelled object of {mesh.files[0]} well enough to score it. "
            "Check that the mesh and the poses belong to the same scene."
        )
    return Labelled(
        name=name,
        dataset=dataset,
        source=_stage(name, recording, cameras, work),
        things=[Thing(thing, words) for thing, words in sorted(mesh.names.items()) if thing not in reasons],
        outline=lambda frame, thing: (outlines[frame] == thing, outlines[frame] == UNKNOWN),
        prompt_frames=prompted,
        scored_frames=scored,
        truth_files=[*mesh.files, *recording.camera_files],
        surface=surface,
        excluded={f"{mesh.names[thing]} ({thing})": reason for thing, reason in reasons.items()},
    )


def _stage(name: str, recording: Recording, cameras: Mapping[int, Camera], work: Path) -> Path:
    first = next(iter(cameras.values()))

    def write(folder: Path) -> None:
        pictures = (fitted(picture, cameras.get(frame, first)) for frame, picture in enumerate(recording.pictures()))
        if recording.is_video:  # so that the product follows it by optical flow, as it would a phone's
            write_video(folder / "video.mp4", pictures, Fraction(30))
            return
        for frame, picture in enumerate(pictures):
            write_photo(folder, frame, picture)

    settings = recording.count, recording.selection, first.width, first.height
    folder = staged(work, name, recording.picture_files, settings, write)
    return folder / ("video.mp4" if recording.is_video else "images")


def _project(mesh: Mesh, cameras: Mapping[int, Camera], frames: list[int]) -> tuple[dict[int, Array], Surface]:
    """The label of each pixel of `frames`, and the surface that they show."""
    solid = Trimesh(mesh.vertices, mesh.triangles, process=False)
    points, triangles, *_ = sample_surface(solid, min(round(solid.area * POINTS_A_SQUARE_METRE), MAX_POINTS), seed=0)
    labels = np.append(mesh.labels, np.int16(UNKNOWN))  # which is also what a hole in the mesh shows

    def look(frame: int) -> tuple[Array, Array]:
        nearest, depth = nearest_triangles(mesh.vertices, mesh.triangles, cameras[frame])
        inside = np.flatnonzero(cameras[frame].sees(points))
        pixels, own = cameras[frame].project(points[inside])
        x, y = pixels.astype(int).T
        return labels[nearest], inside[own < depth[y, x] + DEPTH_SLACK * (1 + own)].astype(np.int32)

    outlines, seen = zip(*parallel_map(look, frames), strict=True)
    views = np.zeros(len(points), int)
    for rows in seen:
        views[rows] += 1
    shown = views > 0
    of_point = labels[triangles[shown]]
    well_seen = (views[shown] >= WELL_SEEN) & (of_point != UNKNOWN)
    poses = {frame: camera.cam_from_world for frame, camera in cameras.items()}
    surface = Surface(np.asarray(points[shown]), np.maximum(of_point, 0), well_seen, poses)
    return dict(zip(frames, outlines, strict=True)), surface


def _reasons_to_exclude(mesh: Mesh, prompted: list[Array], scored: list[Array], surface: Surface) -> dict[int, str]:
    def largest_share(outlines: list[Array]) -> Array:
        ids = max(mesh.names, default=0) + 1
        return np.asarray(np.max([np.bincount(each[each > 0], minlength=ids) / each.size for each in outlines], 0))

    to_prompt, to_score = largest_share(prompted), largest_share(scored)
    well_seen, reasons = set(np.unique(surface.labels[surface.well_seen]).tolist()), {}
    for thing in sorted(mesh.names):
        if to_prompt[thing] < MIN_SHARE:
            reasons[thing] = f"it fills under {MIN_SHARE:.1%} of every frame that may be prompted"
        elif not to_score[thing]:
            reasons[thing] = "no scored frame shows it"
        elif thing not in well_seen:
            reasons[thing] = f"no part of it shows in {WELL_SEEN} frames"
    return reasons
