"""Cut a thing out of its keyframes, by the points that were found on it and by its colours."""

from collections.abc import Iterable

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.neighbours import KDTree

PIXELS = 60_000
REACH = 0.15  # of the thing's size: how far its plain parts may stand out from its points
STRAY = 4  # times the usual distance to its neighbours, for a point that is not on the thing
GLINT = 5  # pixels: a hole so small is a reflection of the backdrop
VOXELS = 64  # along a side of the space round it
MIN_VOTES = 0.85  # the share of the views in whose outline a place must lie


def cut_out(
    pictures: Iterable[tuple[int, Array]], cameras: dict[int, Camera], points: Array, seen: dict[int, Array]
) -> dict[int, Array]:
    """By frame, a bool mask of each RGB picture. `points` are the thing's, and `seen` lists those of each frame."""
    images = dict(pictures)
    views = {frame: cameras[frame].resized(*image.shape[1::-1]) for frame, image in images.items()}
    gaps = KDTree(points).query(points, 6)[0][:, -1]
    is_sure = gaps < STRAY * np.median(gaps)

    def outline(frame: int) -> Array:
        own = seen[frame][is_sure[seen[frame]]]
        return _grab_cut(images[frame], *(views[frame].project(points[rows])[0] for rows in (is_sure, own)))

    masks = dict(zip(images, parallel_map(outline, images), strict=True))
    # Backdrop that has the thing's colours lies elsewhere in each view, and a part that one view missed does not.
    low, high = points[is_sure].min(0), points[is_sure].max(0)
    reach = REACH * (high - low).max()
    voxels = np.stack(np.meshgrid(*np.linspace(low - reach, high + reach, VOXELS).T), -1).reshape(-1, 3)
    votes, sightings = np.zeros((2, len(voxels)))
    for frame, view in views.items():
        inside = view.sees(voxels)
        x, y = view.project(voxels[inside])[0].astype(int).T
        votes[inside] += masks[frame][y, x]
        sightings += inside
    solid = voxels[(votes >= MIN_VOTES * sightings) & (sightings > len(views) / 2)]
    voxel = ((high - low).max() + 2 * reach) / VOXELS
    return {frame: masks[frame] & _shadow(solid, voxel, view) for frame, view in views.items()}


def _grab_cut(image: Array, everywhere: Array, in_view: Array) -> Array:
    """From the pixels of all of the thing's points, and of those that the picture shows."""
    hull = cv2.convexHull(everywhere.clip(-1e4, 1e4).astype(np.int32))
    labels = np.full(image.shape[:2], cv2.GC_BGD, np.uint8)
    cv2.polylines(labels, [hull], True, cv2.GC_PR_BGD, max(1, round(2 * REACH * max(cv2.boundingRect(hull)[2:]))))
    cv2.fillConvexPoly(labels, hull, cv2.GC_PR_FGD)
    for x, y in in_view.astype(int).tolist():
        cv2.circle(labels, (x, y), 1, cv2.GC_FGD, cv2.FILLED)
    is_thing = np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD))
    if 0.01 < is_thing.mean() < 0.99:  # it needs colours of both
        cv2.setRNGSeed(0)
        cv2.grabCut(image, labels, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK)
    found = np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.uint8)
    return cv2.morphologyEx(found, cv2.MORPH_CLOSE, np.ones((GLINT, GLINT), np.uint8)) > 0


def _shadow(solid: Array, voxel: float, view: Camera) -> Array:
    """(H, W) bool: where the voxels show. With none, that is anywhere."""
    pixels, depth = view.project(solid[view.sees(solid)])
    if not len(pixels):
        return np.ones((view.height, view.width), bool)
    shadow = np.zeros((view.height, view.width), np.uint8)
    x, y = pixels.astype(int).T
    shadow[y, x] = 1
    side = 2 * round(voxel * view.fx / np.median(depth)) + 1
    return cv2.dilate(shadow, np.ones((side, side), np.uint8)) > 0
