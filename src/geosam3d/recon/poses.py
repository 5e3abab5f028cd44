"""Camera poses for a video or a set of photos."""

from functools import cache
from itertools import groupby, pairwise

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.parallel import parallel_map
from geosam3d.core.progress import Listener, Notice, Progress, Stage, silent
from geosam3d.geometry.up import upright
from geosam3d.io.footage import Footage
from geosam3d.recon.sfm.build_map import build_map
from geosam3d.recon.sfm.bundle import Bundle
from geosam3d.recon.sfm.checks import check_length
from geosam3d.recon.sfm.frame_choice import MIN_SEEN, blur_of, choose_keyframes, is_held_out
from geosam3d.recon.sfm.localise import Locator
from geosam3d.recon.sfm.mapper import require_pycolmap
from geosam3d.recon.sfm.result import Poses
from geosam3d.recon.sfm.scan import WORK_PIXELS, scan

__all__ = ["Poses", "estimate_poses", "locate"]

LOCATE_BATCH = 50  # frames between two progress events
CANDIDATES = 6  # mapped frames, the nearest in order, that descriptors are matched against
ENOUGH_SEEN = 80  # points in a keyframe
SURE_PARALLAX = 2.0  # degrees


def estimate_poses(footage: Footage, *, keyframes: int = 60, hold_out: int = 0, listener: Listener = silent) -> Poses:
    """Pose the frames and choose at most `keyframes` to fit. Raises `CaptureError` for footage that is too poor."""
    require_pycolmap()
    check_length(int((~is_held_out(np.arange(len(footage)), hold_out)).sum()))
    scanned = scan(footage, keyframes, hold_out, listener)
    bundle = build_map(footage, scanned, listener)
    frame_of = np.array(scanned.frames)
    cameras = {scanned.frames[view]: camera for view, camera in bundle.cameras.items()}
    seen = {scanned.frames[view]: rows for view, rows in bundle.seen.items()}
    locator = Locator(cameras, bundle.points, seen, scanned.images.__getitem__)
    cameras = cameras | _locate_the_rest(footage, scanned.images, cameras, locator, listener)

    usable = bundle.where(~is_held_out(frame_of[bundle.tracks.view], hold_out))
    usable = _with_sure_points(usable)
    seen = {scanned.frames[view]: rows for view, rows in usable.seen.items() if len(rows) >= MIN_SEEN}
    check_length(len(seen))
    rough = upright(cameras, usable.points, seen)
    blur = {frame: blur_of(scanned.images[frame]) for frame in seen}
    chosen = choose_keyframes({frame: rough.camera(cameras[frame]) for frame in seen}, blur, keyframes)
    seen = {frame: seen[frame] for frame in chosen}
    world = upright(cameras, usable.points, seen)

    lost = [list(run) for posed, run in groupby(scanned.images, cameras.__contains__) if not posed]
    if lost:
        listener(Notice(_lost_frames(lost, len(scanned.images))))
    zoom = np.array([footage.size(frame)[0] / scanned.images[frame].shape[1] for frame in scanned.frames])
    return Poses(
        cameras={frame: world.camera(cameras[frame]).resized(*footage.size(frame)) for frame in sorted(cameras)},
        keyframes=chosen,
        points=world.points(usable.points),
        seen=seen,
        frames_total=len(footage),
        frames_tried=len(scanned.images),
        parallax_degrees=float(np.median(bundle.parallax)),
        blur=float(np.median([blur[frame] for frame in chosen])),
        reprojection_error=float((bundle.errors * zoom[bundle.tracks.view]).mean()),
        pieces_dropped=len(lost),
    )


def locate(footage: Footage, poses: Poses, frame: int) -> Camera:
    """The camera of any frame, in source pixels. Raises `CaptureError` where it cannot be found."""
    size = footage.size(frame)
    if frame in poses.cameras:
        return poses.cameras[frame]

    @cache
    def image_of(frame: int) -> Array:
        return dict(footage.read([frame], WORK_PIXELS, gray=True))[frame]

    cameras = {known: camera.within(WORK_PIXELS) for known, camera in poses.cameras.items()}
    locator = Locator(cameras, poses.points, poses.seen, image_of)
    alike = _nearest_first([known for known in cameras if footage.size(known) == size], frame)
    for known in alike[:2] if footage.is_video else []:
        if camera := locator.by_flow(image_of(frame), image_of(known), cameras[known]):
            return camera.resized(*size)
    candidates = _nearest_first(poses.keyframes, frame)
    if alike and (camera := locator.by_descriptors(image_of(frame), cameras[alike[0]], candidates)):
        return camera.resized(*size)
    raise CaptureError(
        f"Frame {frame} has no camera: it is blurred, or shares too little with the rest of the footage. "
        f"Use another frame, such as {_nearest_first(list(cameras), frame)[0]}."
    )


def _with_sure_points(bundle: Bundle) -> Bundle:
    """Two close views cannot expose a false match, so such points stay only for views that have few others."""
    track, view = bundle.tracks.track, bundle.tracks.view
    sure = (bundle.tracks.lengths > 2) & (bundle.parallax > SURE_PARALLAX)
    needy = np.bincount(view[sure[track]], minlength=len(bundle.poses)) < ENOUGH_SEEN
    sure[track[needy[view]]] = True
    return bundle.where(sure[track])


def _locate_the_rest(
    footage: Footage, images: dict[int, Array], mapped: dict[int, Camera], locator: Locator, listener: Listener
) -> dict[int, Camera]:
    lenses = {footage.size(frame): camera for frame, camera in mapped.items()}

    def from_the_map(frame: int) -> Camera | None:
        nearest = _nearest_first(list(mapped), frame)
        if footage.is_video:
            return locator.by_flow(images[frame], images[nearest[0]], mapped[nearest[0]])
        lens = lenses.get(footage.size(frame))
        return lens and locator.by_descriptors(images[frame], lens, nearest[:CANDIDATES])

    rest, cameras = [frame for frame in images if frame not in mapped], dict(mapped)
    for start in range(0, len(rest), LOCATE_BATCH):
        batch = rest[start : start + LOCATE_BATCH]
        found = zip(batch, parallel_map(from_the_map, batch), strict=True)
        cameras |= {frame: camera for frame, camera in found if camera}
        listener(Progress(Stage.POSING, start + len(batch), len(rest)))
    # Where a mapped view was too far for flow, walk there one frame at a time, from either side.
    for order in (list(images), list(images)[::-1]) if footage.is_video else ():
        for known, frame in pairwise(order):
            wanted = known in cameras and frame not in cameras
            if wanted and (camera := locator.by_flow(images[frame], images[known], cameras[known])):
                cameras[frame] = camera
    return cameras


def _nearest_first(frames: list[int], frame: int) -> list[int]:
    return sorted(frames, key=lambda other: abs(other - frame))


def _lost_frames(runs: list[list[int]], tried: int) -> str:
    longest = sorted(sorted(runs, key=len)[-5:])
    spans = ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in longest)
    return (
        f"{sum(map(len, runs))} of {tried} frames could not be joined to the largest piece of the capture and are "
        f"left out: {spans}{' and others' if len(runs) > len(longest) else ''}. To include what they show, film "
        "again in one slow, continuous move."
    )
