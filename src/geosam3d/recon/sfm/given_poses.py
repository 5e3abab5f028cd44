"""Poses that another tool found, kept as they are, with the keyframes and points that fitting needs."""

from dataclasses import replace

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.progress import Listener, Progress, Stage
from geosam3d.geometry.samples import some_of
from geosam3d.geometry.similarity import Similarity
from geosam3d.geometry.up import upright
from geosam3d.io.footage import Footage
from geosam3d.io.posed.frames import GivenPoses
from geosam3d.recon.sfm.bars import find_windows
from geosam3d.recon.sfm.bundle import Bundle
from geosam3d.recon.sfm.checks import MIN_SHARED, check_length
from geosam3d.recon.sfm.edges import edge_planes
from geosam3d.recon.sfm.frame_choice import MIN_SEEN, blur_of, choose_keyframes, is_held_out, keyframes_for, view_budget
from geosam3d.recon.sfm.gray_frames import Framing, GrayFrame
from geosam3d.recon.sfm.match_features import match_views
from geosam3d.recon.sfm.refine import MAX_ERROR, MIN_PARALLAX, ROUGH_TOLERANCE, lens_row
from geosam3d.recon.sfm.result import Poses
from geosam3d.recon.sfm.scan import is_cut_out, masks_of, read_frames
from geosam3d.recon.sfm.tracks import Tracks

MIN_AGREEMENT = 0.3  # the share of the matches that the given poses must explain
MAX_POINTS = 50_000
WORTH_MORE = 1.25  # times as many keyframes, for which they are chosen again


def adopt_poses(footage: Footage, given: GivenPoses, *, keyframes: int, hold_out: int, listener: Listener) -> Poses:
    """In the coordinates given. Points are triangulated from the keyframes where too few came with the poses."""
    frames = [frame for frame in given.cameras if not is_held_out(np.array(frame), hold_out)]
    check_length(len(frames))
    # Depths are not known yet, but they are seldom far from the spread of the cameras.
    positions = np.array([given.cameras[frame].position for frame in frames])
    spread = float(np.linalg.norm(positions.std(0)))
    if spread <= 1e-12 * np.abs(positions).max():
        raise CaptureError("The given cameras all stand in one place, so they hold no depth. Give views from several.")
    rough, framing = Similarity(np.eye(3), positions.mean(0), 1 / spread), Framing(footage, find_windows(footage))
    count = keyframes
    while True:  # the area is known only from the keyframes' points, and may call for more keyframes
        candidates = some_of(frames, view_budget(count))
        images, overlays = read_frames(framing, candidates, listener)
        blur = {frame: blur_of(image.pixels) for frame, image in images.items()}
        cameras = {frame: framing.to_gray(frame, rough.camera(given.cameras[frame])) for frame in images}
        chosen = choose_keyframes(cameras, blur, count)
        views = [images[frame] for frame in chosen]
        bundle = _unmeasured([cameras[frame] for frame in chosen])
        bundle = _with_points(bundle, rough.points(given.points), [given.seen[frame] for frame in chosen], views)
        error = given.point_error
        if sum(len(rows) >= MIN_SEEN for rows in bundle.seen.values()) < 0.8 * len(chosen):
            listener(Progress(Stage.TRIANGULATING, 0, 1))
            bundle = _triangulated(bundle, views)
            error = float((bundle.errors * np.array(list(map(framing.zoom, chosen)))[bundle.tracks.view]).mean())
            listener(Progress(Stage.TRIANGULATING, 1, 1))
        needed = min(keyframes_for(bundle, keyframes), len(frames))
        if needed <= WORTH_MORE * count:
            break
        count = needed
    seen = {chosen[view]: rows for view, rows in bundle.seen.items() if len(rows) >= MIN_SEEN}
    check_length(len(seen))
    return Poses(
        cameras=given.cameras,
        keyframes=list(seen),
        points=rough.inverse.points(bundle.points),
        seen=seen,
        frames_total=given.frames_total,
        frames_tried=given.frames_total,
        parallax_degrees=float(np.median(bundle.parallax)),
        blur=float(np.median([blur[frame] for frame in seen])),
        reprojection_error=error,
        usable=framing.masks_to_source(masks_of(framing, list(seen), overlays, cameras, bundle.points)),
        cut_out=is_cut_out(footage, list(seen)),
        windows=framing.windows,
        up=upright(cameras, bundle.points, seen, edges=edge_planes(images, cameras, list(seen))).rotation[2],
    )


def _unmeasured(cameras: list[Camera]) -> Bundle:
    poses = np.array([camera.cam_from_world[:3] for camera in cameras])
    lenses, sizes = np.array([lens_row(c) for c in cameras], float), np.array([(c.width, c.height) for c in cameras])
    none = Tracks.of(np.empty(0, int), np.empty(0, int), np.empty((0, 2)))
    return Bundle(poses, lenses, np.arange(len(cameras)), sizes, none, np.empty(0), np.empty((0, 3)))


def _with_points(bundle: Bundle, points: Array, seen: list[Array], images: list[GrayFrame]) -> Bundle:
    """With those of `points` that two or more of the views see, outside their masks."""
    step = max(1, len(np.unique(np.concatenate(seen))) // MAX_POINTS)
    seen = [rows[bundle.camera(view).sees(points[rows]) & (rows % step == 0)] for view, rows in enumerate(seen)]
    seen = [rows[images[view].allows(bundle.camera(view).project(points[rows])[0])] for view, rows in enumerate(seen)]
    pixels = [bundle.camera(view).project(points[rows])[0] for view, rows in enumerate(seen)]
    views = np.repeat(np.arange(len(seen)), [len(rows) for rows in seen])
    tracks = Tracks.of(np.concatenate(seen), views, np.concatenate(pixels))
    shared = np.bincount(np.concatenate(seen), minlength=len(points)) > 1
    return replace(bundle, tracks=tracks, tolerance=np.ones(len(tracks.view)), points=points[shared])


def _triangulated(bundle: Bundle, images: list[GrayFrame]) -> Bundle:
    matches = match_views(images, np.zeros((len(images), len(images)), int), thorough=False)
    tracks = matches.tracks(list(matches.rows))
    if len(tracks) < MIN_SHARED:
        raise CaptureError("The photos share too little detail to measure depth. Give more photos, with more overlap.")
    bundle = bundle.triangulated(tracks, ROUGH_TOLERANCE)
    explained = bundle.errors < 2 * MAX_ERROR
    if explained.mean() >= MIN_AGREEMENT:
        bundle = bundle.where(explained)
        bundle = bundle.where((bundle.parallax > MIN_PARALLAX)[bundle.tracks.track])
    if explained.mean() < MIN_AGREEMENT or len(bundle.tracks) < MIN_SHARED:
        raise CaptureError(
            f"The given cameras explain only {explained.mean():.0%} of what the photos share: they belong to other "
            "photos, or follow another axis convention. Check them, or give the photos alone to have them posed."
        )
    return bundle
