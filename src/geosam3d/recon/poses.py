"""Camera poses for videos and photos."""

from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby, pairwise

import numpy as np

from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.parallel import parallel_map
from geosam3d.core.progress import Listener, Notice, Progress, Stage, silent
from geosam3d.geometry.up import upright
from geosam3d.io.footage import Footage
from geosam3d.recon.sfm import cut_out
from geosam3d.recon.sfm.bars import find_windows
from geosam3d.recon.sfm.build_map import GOOD_COVERAGE, build_map
from geosam3d.recon.sfm.bundle import Bundle
from geosam3d.recon.sfm.checks import check_length
from geosam3d.recon.sfm.edges import edge_planes
from geosam3d.recon.sfm.frame_choice import (
    MAX_VIEWS,
    MIN_SEEN,
    blur_of,
    choose_keyframes,
    is_held_out,
    keyframe_count,
    keyframes_for,
    surface_shares,
    view_budget,
)
from geosam3d.recon.sfm.gray_frames import Framing, GrayFrame, Stencil, shrunk_mask
from geosam3d.recon.sfm.localise import CANDIDATES, Locator
from geosam3d.recon.sfm.mapper import require_pycolmap
from geosam3d.recon.sfm.result import Poses
from geosam3d.recon.sfm.scan import Scan, frames_to_follow, is_cut_out, masks_of, read_frames, scan
from geosam3d.recon.sfm.turntable import Backdrop, has_plain_backdrop

__all__ = ["FrameLocator", "Poses", "estimate_poses", "locate", "no_camera"]

LOCATE_BATCH = 50  # frames between two progress events
ENOUGH_SEEN = 80  # points in a keyframe
SURE_PARALLAX = 2.0  # degrees
_TURNTABLE = "The subject turns in front of the camera, so its surroundings are left out."


def estimate_poses(footage: Footage, *, keyframes: int = 60, hold_out: int = 0, listener: Listener = silent) -> Poses:
    """Pose the frames and choose those to fit: up to `keyframes`, and more for a large area.

    Raises `CaptureError` for footage that is too poor.
    """
    require_pycolmap()
    check_length(int((~is_held_out(np.arange(len(footage)), hold_out)).sum()))
    framing = Framing(footage, find_windows(footage))
    images, overlays = read_frames(framing, frames_to_follow(footage), listener)
    scanned, bundle, is_turntable = _map_the_subject(framing, images, keyframes, hold_out, listener)
    cameras = {scanned.frames[view]: camera for view, camera in bundle.cameras.items()}
    seen = {scanned.frames[view]: rows for view, rows in bundle.seen.items()}
    locator = Locator(cameras, bundle.points, seen, scanned.images.__getitem__)
    cameras = cameras | _locate_the_rest(framing, scanned.images, cameras, locator, listener)

    sure = _with_sure_points(bundle.where(~is_held_out(np.array(scanned.frames)[bundle.tracks.view], hold_out)))
    seen = {scanned.frames[view]: rows for view, rows in sure.seen.items() if len(rows) >= MIN_SEEN}
    check_length(len(seen))
    rough = upright(cameras, sure.points, seen)
    blur = {frame: blur_of(images[frame].pixels) for frame in seen}
    shares = surface_shares(rough.points(sure.points), seen)
    candidates = {frame: rough.camera(cameras[frame]) for frame in seen}
    chosen = choose_keyframes(candidates, blur, keyframe_count(shares, keyframes), shares)
    seen = {frame: seen[frame] for frame in chosen}
    world = upright(cameras, sure.points, seen, edges=edge_planes(scanned.images, cameras, chosen))

    masks = masks_of(framing, chosen, overlays, cameras, bundle.points)
    if is_turntable:
        listener(Notice(_TURNTABLE))
        outlines = cut_out.cut_out(framing.pictures(chosen, cut_out.PIXELS), cameras, sure.points, seen)
        masks = {frame: mask & shrunk_mask(outlines[frame], mask.shape[::-1]) for frame, mask in masks.items()}
    lost = [list(run) for posed, run in groupby(images, cameras.__contains__) if not posed]
    if lost:
        listener(Notice(_lost_frames(lost, len(images))))
    zoom = np.array([framing.zoom(frame) for frame in scanned.frames])
    return Poses(
        cameras={frame: framing.to_source(frame, world.camera(cameras[frame])) for frame in sorted(cameras)},
        keyframes=chosen,
        points=world.points(sure.points),
        seen=seen,
        frames_total=len(footage),
        frames_tried=len(images),
        parallax_degrees=float(np.median(bundle.parallax)),
        blur=float(np.median([blur[frame] for frame in chosen])),
        reprojection_error=float((bundle.errors * zoom[bundle.tracks.view]).mean()),
        pieces_dropped=len(lost),
        usable=framing.masks_to_source(masks),
        cut_out=is_turntable or is_cut_out(footage, chosen),
        windows=framing.windows,
    )


class FrameLocator:
    """Poses frames on demand. What it works out about the keyframes serves the next frame too."""

    def __init__(self, footage: Footage, poses: Poses) -> None:
        self._poses, self._framing = poses, Framing(footage, poses.windows)
        self._cameras = {frame: self._framing.to_gray(frame, camera) for frame, camera in poses.cameras.items()}
        self._image = lru_cache(16)(self._read)
        self._locator = Locator(self._cameras, poses.points, poses.seen, self._image)

    def locate(self, frame: int) -> Camera | None:
        """In source pixels."""
        camera, alike = None, self._alike(frame, list(self._cameras))
        for known in alike[:2] if self._framing.footage.is_filmed(frame) else []:
            camera = camera or self._locator.by_flow(self._image(frame), self._image(known), self._cameras[known])
        if alike and not camera:
            candidates = _nearest_first(self._poses.keyframes, frame)
            camera = self._locator.by_descriptors(self._image(frame), self._cameras[alike[0]], candidates[:2])
            camera = camera or self._locator.by_descriptors(self._image(frame), self._cameras[alike[0]], candidates[2:])
        return camera and self._framing.to_source(frame, camera)

    def _read(self, frame: int) -> GrayFrame:
        """A frame that has no mask of its own gets that of the nearest keyframe."""
        [(_, image)] = self._framing.read([frame])
        nearest = self._alike(frame, self._poses.keyframes)[:1]
        if image.stencil or not nearest or nearest[0] not in self._poses.usable:
            return image
        return image.masked(Stencil(self._framing.mask_to_gray(frame, self._poses.usable[nearest[0]])))

    def _alike(self, frame: int, others: list[int]) -> list[int]:
        """Those that share its lens, the nearest first."""
        key = self._framing.lens_key(frame)
        return _nearest_first([other for other in others if self._framing.lens_key(other) == key], frame)


def locate(footage: Footage, poses: Poses, frame: int) -> Camera:
    """The camera of any frame, in source pixels. Raises `CaptureError` where it cannot be found."""
    if camera := poses.cameras.get(frame) or FrameLocator(footage, poses).locate(frame):
        return camera
    raise no_camera(poses, frame)


def no_camera(poses: Poses, frame: int) -> CaptureError:
    return CaptureError(
        f"Frame {frame} has no camera: it is blurred, or shares too little with the rest of the footage. "
        f"Use another frame, such as {_nearest_first(list(poses.cameras), frame)[0]}."
    )


def _map_the_subject(
    framing: Framing, images: dict[int, GrayFrame], keyframes: int, hold_out: int, listener: Listener
) -> tuple[Scan, Bundle, bool]:
    """The map, and whether it is that of a thing on a turntable."""
    make_map = partial(_map, framing, keyframes=keyframes, hold_out=hold_out, listener=listener)
    is_masked = framing.footage.mask(0) is not None  # then the source says what the subject is
    if not is_masked and (backdrop := Backdrop.find(images)):
        with suppress(CaptureError):
            scanned, bundle = make_map(backdrop.hidden(images))
            if backdrop.is_apart_from(bundle, scanned.frames):
                return scanned, bundle, True
    scanned, bundle = make_map(images)
    views = [images[scanned.frames[view]] for view in bundle.views]
    return scanned, bundle, not is_masked and has_plain_backdrop(views, list(bundle.cameras.values()))


def _map(
    framing: Framing, images: dict[int, GrayFrame], *, keyframes: int, hold_out: int, listener: Listener
) -> tuple[Scan, Bundle]:
    """Of many photos a sample is mapped, unless it turns out too thin for the area that they show."""
    footage, budget = framing.footage, view_budget(keyframes)
    if sum(not footage.is_filmed(frame) for frame in images) > budget:
        with suppress(CaptureError):
            scanned = scan(footage, images, keyframes, budget, hold_out, listener)
            bundle = build_map(framing, scanned, listener)
            if len(bundle.views) >= max(keyframes_for(bundle, keyframes), GOOD_COVERAGE * len(scanned.frames)):
                return scanned, bundle
    scanned = scan(footage, images, keyframes, MAX_VIEWS, hold_out, listener)
    return scanned, build_map(framing, scanned, listener)


def _with_sure_points(bundle: Bundle) -> Bundle:
    """Two close views cannot expose a false match, so such points stay only for views that have few others."""
    track, view = bundle.tracks.track, bundle.tracks.view
    sure = (bundle.tracks.lengths > 2) & (bundle.parallax > SURE_PARALLAX)
    needy = np.bincount(view[sure[track]], minlength=len(bundle.poses)) < ENOUGH_SEEN
    sure[track[needy[view]]] = True
    return bundle.where(sure[track])


def _locate_the_rest(
    framing: Framing, images: dict[int, GrayFrame], mapped: dict[int, Camera], locator: Locator, listener: Listener
) -> dict[int, Camera]:
    lenses = {framing.lens_key(frame): camera for frame, camera in mapped.items()}

    def from_the_map(frame: int) -> Camera | None:
        nearest = _nearest_first(list(mapped), frame)
        if framing.footage.is_filmed(frame):
            return locator.by_flow(images[frame], images[nearest[0]], mapped[nearest[0]])
        lens = lenses.get(framing.lens_key(frame))
        return lens and locator.by_descriptors(images[frame], lens, nearest[:CANDIDATES])

    rest, cameras = [frame for frame in images if frame not in mapped], dict(mapped)
    for start in range(0, len(rest), LOCATE_BATCH):
        batch = rest[start : start + LOCATE_BATCH]
        found = zip(batch, parallel_map(from_the_map, batch), strict=True)
        cameras |= {frame: camera for frame, camera in found if camera}
        listener(Progress(Stage.POSING, start + len(batch), len(rest)))
    # Where a mapped view was too far for flow, walk there one frame at a time, from either side.
    for order in (list(images), list(images)[::-1]):
        for known, frame in pairwise(order):
            wanted = known in cameras and frame not in cameras and framing.footage.is_filmed(frame)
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
