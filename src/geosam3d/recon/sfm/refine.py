"""From rough cameras to exact ones."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import parallel_map
from geosam3d.recon.sfm.bundle import ASPECT, CX, CY, FOCAL, K1, K2, Bundle
from geosam3d.recon.sfm.gray_frames import GrayFrame
from geosam3d.recon.sfm.patches import Patches, cut_patches, find_patches
from geosam3d.recon.sfm.tracks import LOOP_GAP, Tracks

MIN_OBSERVATIONS = 15  # that tie a view to another
MIN_PARALLAX = 0.7  # degrees; with less, a point's depth is noise
MAX_ERROR = 2.0  # pixels
POINT_SPACING = 20  # pixels
ROUGH_TOLERANCE = 1.5  # pixels, for flow and descriptor matches
ENOUGH_ALIGNED = 100  # patches found in a view that needs nothing else
MIN_GAIN = 0.03  # the share of the cost that more lens parameters must explain
MIN_ZOOM, ZOOM_GAIN = 0.05, 0.1  # the range of focal lengths, and the share of the cost it must explain
STRETCH = 150  # views in which a zoom is looked for at once
CHANCE_GAIN = 20  # the cost that they could explain by chance


def start_bundle(cameras: dict[int, Camera], tracks: Tracks, lens_of: Array, lens_sizes: Array) -> Bundle:
    """Triangulate all `tracks` from the mapper's cameras, and adjust."""
    poses, lenses = np.tile(np.eye(3, 4), (len(lens_of), 1, 1)), np.ones((len(lens_sizes), 6))
    for view, camera in cameras.items():
        poses[view] = camera.cam_from_world[:3]
        lenses[lens_of[view]] = lens_row(camera)
    tracks = tracks.where(np.isin(tracks.view, list(cameras)))
    bundle = Bundle(poses, lenses, lens_of, lens_sizes, tracks, np.empty(0), np.empty((0, 3)))
    for tolerance in (8 * ROUGH_TOLERANCE, ROUGH_TOLERANCE):  # wide at first, so that open loops are pulled shut
        bundle = _without_outliers(bundle.triangulated(tracks, tolerance), 4 * tolerance)
        bundle = bundle.where(bundle.tracks.spread(POINT_SPACING)[bundle.tracks.track]).adjusted((FOCAL, K1), 10)
    return _without_outliers(bundle, 2 * MAX_ERROR)


def extended(bundle: Bundle, cameras: dict[int, Camera], tracks: Tracks) -> Bundle:
    """With more exact cameras, and the points that they allow. Adjusting now would let weakly linked views slide."""
    poses, lenses = bundle.poses.copy(), bundle.lenses.copy()
    for view, camera in cameras.items():
        poses[view], lenses[bundle.lens_of[view]] = camera.cam_from_world[:3], lens_row(camera)
    tracks = tracks.where(np.isin(tracks.view, [*bundle.views, *cameras]))
    bundle = _without_outliers(
        replace(bundle, poses=poses, lenses=lenses).triangulated(tracks, ROUGH_TOLERANCE), 2 * MAX_ERROR
    )
    return bundle.where(bundle.tracks.spread(POINT_SPACING / 2)[bundle.tracks.track])


def refine(bundle: Bundle, images: list[GrayFrame]) -> Bundle:
    """Measure each point again in every view that should see it, which also closes loops, and settle the lens."""
    if not bundle.views:
        return bundle
    bundle = _largest_piece(_without_outliers(_measured_again(bundle, images).adjusted((FOCAL, K1), 6), MAX_ERROR))
    bundle = _without_outliers(_with_simplest_lens(bundle), MAX_ERROR)
    return _with_free_zoom(bundle, images) if any(map(_zoom_varies, _stretches(bundle))) else bundle


def agreement(bundle: Bundle, tracks: Tracks) -> float:
    """The share of the observations in posed views that the cameras explain, outliers and all."""
    tracks = tracks.where(np.isin(tracks.view, bundle.views))
    return float((bundle.triangulated(tracks, ROUGH_TOLERANCE).errors < 2 * MAX_ERROR).sum() / max(1, len(tracks.view)))


def lens_row(camera: Camera) -> tuple[float, ...]:
    return camera.fx, *camera.distortion, camera.cx, camera.cy, camera.fy / camera.fx


def _measured_again(bundle: Bundle, images: list[GrayFrame]) -> Bundle:
    tracks = bundle.tracks
    central = np.lexsort((bundle.off_centre + 5 * bundle.errors, tracks.track))[tracks.starts[:-1]]
    central = central[np.argsort(tracks.view[central], kind="stable")]

    def cut(view: int) -> Patches:
        rows = central[tracks.view[central] == view]
        return cut_patches(images[view], bundle.camera(view), bundle.points[tracks.track[rows]], tracks.pixel[rows])

    patches = Patches.concatenate(parallel_map(cut, bundle.views))
    found = parallel_map(lambda view: find_patches(patches, images[view], bundle.camera(view), 4.0), bundle.views)
    track = tracks.track[central[np.concatenate([rows for rows, _ in found])]]
    view = np.repeat(bundle.views, [len(rows) for rows, _ in found])
    aligned = len(track)
    # The first measurements stay where few patches were found, with less weight: blurred and far views rest on them.
    track, view = np.concatenate([track, tracks.track]), np.concatenate([view, tracks.view])
    pixel = np.concatenate([*(pixels for _, pixels in found), tracks.pixel])
    _, rows = np.unique(track * len(images) + view, return_index=True)
    tolerance = np.where(rows < aligned, 0.3, ROUGH_TOLERANCE)
    bundle = replace(bundle, tracks=Tracks(track[rows], view[rows], pixel[rows]), tolerance=tolerance)
    needy = np.bincount(view[:aligned], minlength=len(images)) < ENOUGH_ALIGNED
    return bundle.where((rows < aligned) | needy[view[rows]])


def _with_simplest_lens(bundle: Bundle) -> Bundle:
    """Start from a centred pinhole, and free more of the lens only where that explains the tracks clearly better."""
    pinhole = bundle.lenses.copy()
    pinhole[:, [K1, K2]] = 0
    best = replace(bundle, lenses=pinhole).adjusted((FOCAL,), 6)
    free: tuple[int, ...] = (FOCAL,)
    for more in ((K1, K2), (CX, CY, ASPECT)):
        trial = (bundle if K1 in more else best).adjusted(free + more, 6)
        if trial.cost < best.cost - max(MIN_GAIN * best.cost, CHANCE_GAIN):
            best, free = trial, free + more
    return best


def _a_lens_per_view(bundle: Bundle) -> Bundle:
    lenses, sizes = bundle.lenses[bundle.lens_of], bundle.lens_sizes[bundle.lens_of]
    return replace(bundle, lenses=lenses, lens_sizes=sizes, lens_of=np.arange(len(lenses)))


def _stretches(bundle: Bundle) -> Iterator[Bundle]:
    """A long walk in overlapping parts, each with its own views alone."""
    count = len(bundle.poses)
    for views in np.array_split(np.arange(count), -(-count // STRETCH)):
        first, stop = max(0, views[0] - LOOP_GAP), views[-1] + 1
        part = bundle.where((first <= bundle.tracks.view) & (bundle.tracks.view < stop))
        tracks = replace(part.tracks, view=part.tracks.view - first)
        yield replace(part, poses=part.poses[first:stop], lens_of=part.lens_of[first:stop], tracks=tracks)


def _zoom_varies(bundle: Bundle) -> bool:
    """One focal length would pass a zoom off as a step forward, and bend the path."""
    if not bundle.views:
        return False
    fixed = bundle.where(bundle.tracks.spread(3 * POINT_SPACING)[bundle.tracks.track]).adjusted((FOCAL,), 2)
    free = _a_lens_per_view(fixed).adjusted((FOCAL,), 4)
    zoom = (free.lenses[:, FOCAL] / fixed.lenses[fixed.lens_of, FOCAL])[fixed.views]
    return bool(np.ptp(zoom) > MIN_ZOOM and free.cost < (1 - ZOOM_GAIN) * fixed.cost - 2 * len(zoom))


def _with_free_zoom(bundle: Bundle, images: list[GrayFrame]) -> Bundle:
    bundle = _a_lens_per_view(bundle)
    pinholes = bundle.lenses.copy()  # the rest of the shared lens was bent to fit the zoom
    pinholes[:, [K1, K2]], pinholes[:, [CX, CY]], pinholes[:, ASPECT] = 0, bundle.lens_sizes / 2, 1
    bundle = replace(bundle, lenses=pinholes).adjusted((FOCAL,), 20)
    return _without_outliers(_measured_again(bundle, images).adjusted((FOCAL,), 10), MAX_ERROR)


def _without_outliers(bundle: Bundle, max_error: float) -> Bundle:
    bundle = bundle.where(bundle.errors < max_error)
    return bundle.where((bundle.parallax > MIN_PARALLAX)[bundle.tracks.track])


def _largest_piece(bundle: Bundle) -> Bundle:
    """Only tracks of three or more views tie pieces together, since two views leave the scale open."""
    ties = bundle.tracks.where(bundle.tracks.lengths[bundle.tracks.track] > 2).shared(len(bundle.poses))
    _, piece = connected_components(ties >= MIN_OBSERVATIONS, directed=False)
    inside, track, view = piece == np.bincount(piece).argmax(), bundle.tracks.track, bundle.tracks.view
    while True:  # a view also belongs when it sees enough of the piece's points, from whichever views
        placed = np.bincount(track[inside[view]], minlength=len(bundle.tracks)) > 1
        wider = inside | (np.bincount(view[placed[track]], minlength=len(inside)) >= MIN_OBSERVATIONS)
        if (wider == inside).all():
            return bundle.where(inside[view])
        inside = wider
