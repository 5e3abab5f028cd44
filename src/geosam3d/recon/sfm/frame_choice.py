"""Choose the frames to map, and the frames to fit."""

from typing import TYPE_CHECKING

import cv2
import numpy as np
from scipy.ndimage import median_filter

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.geometry.up import median_depth

if TYPE_CHECKING:
    from geosam3d.recon.sfm.bundle import Bundle

MIN_VIEWS = 60  # mapping needs its own density of views, however few are fitted
MAX_EXTRA_VIEWS = 90
MIN_SEEN = 10  # points in a keyframe
MAX_STEP = 0.11  # image diagonals between mapped views, where the budget allows
LONGEST_STEP = 0.16  # with more the map would tear, so a long walk gets views beyond the budget
MAX_VIEWS = 1000
CELL = 0.2  # of the median depth
USUAL_AREA = 2.8  # pictures, in a capture that goes all round a table
MIN_SIGHTINGS = 3  # keyframes that a surface needs for its depth
RARITY_WEIGHT = 10


def blur_of(image: Array) -> float:
    """The share of a gray image's edge contrast that survives more blur, along its worse axis: 0 sharp to 1."""
    shares = []
    for dx, dy in ((1, 0), (0, 1)):
        edges = cv2.Sobel(image, cv2.CV_32F, dx, dy)
        shares.append((cv2.norm(cv2.blur(edges, (1 + 6 * dx, 1 + 6 * dy))) + 1) / (cv2.norm(edges) + 1))
    return max(shares)


def view_budget(keyframes: int) -> int:
    """The most views that are mapped, unless the capture needs more."""
    return max(keyframes, MIN_VIEWS) + MAX_EXTRA_VIEWS


def choose_views(motion: Array, blur: Array, held_out: Array, keyframes: int) -> list[int]:
    """Indices of video frames to map: the sharpest in each stretch of equal motion, so that a pause gives one."""
    count = int(np.clip(motion.sum() / MAX_STEP, max(keyframes, MIN_VIEWS), view_budget(keyframes)))
    count = max(count, min(int(motion.sum() / LONGEST_STEP), MAX_VIEWS))
    if len(motion) <= count:
        return list(range(len(motion)))
    motion = motion + 1e-6
    for _ in range(20):  # a jump can fill one stretch at most
        motion = np.minimum(motion, motion.sum() / count)
    position = (np.cumsum(motion) - motion / 2) / motion.sum() * count
    cost = _relative(blur) + 0.05 * np.abs(position % 1 - 0.5) + 10 * held_out
    stretches = [np.flatnonzero(position.astype(int) == stretch) for stretch in range(count)]
    return [int(frames[cost[frames].argmin()]) for frames in stretches if len(frames)]


def choose_keyframes(
    cameras: dict[int, Camera], blur: dict[int, float], count: int, shares: Array | None = None
) -> list[int]:
    """Drop the views that leave the smallest gaps, blurred ones first, down to `count`. Depths should be about 1.

    With `shares`, as `surface_shares` gives them, a view also stays for the surface that few others show.
    """
    frames = sorted(cameras)
    places = np.array([cameras[frame].viewpoint for frame in frames])
    distance = np.linalg.norm(places[:, None] - places, axis=2) + 1e-6
    np.fill_diagonal(distance, np.inf)
    worth = distance / _relative(np.array([blur[frame] for frame in frames]))[:, None] ** 4
    kept = np.ones(len(frames), bool)
    shares = np.zeros((len(frames), 0), np.float32) if shares is None else shares
    sightings = (shares > 0).sum(0)
    while kept.sum() > max(count, 1):
        gaps = np.partition(worth[kept], 1)[:, :2].sum(1)
        rarity = (shares @ (sightings <= MIN_SIGHTINGS).astype(np.float32))[kept]
        dropped = np.flatnonzero(kept)[(gaps * (1 + RARITY_WEIGHT * rarity)).argmin()]
        kept[dropped], worth[:, dropped] = False, np.inf
        sightings -= shares[dropped] > 0
    return [frame for frame, keep in zip(frames, kept, strict=True) if keep]


def surface_shares(points: Array, seen: dict[int, Array]) -> Array:
    """(views, cells): each view's share of its picture in each cell of the surface. Depths should be about 1."""
    cell_of = np.unique(points // CELL, axis=0, return_inverse=True)[1].ravel()
    counts = np.array([np.bincount(cell_of[seen[frame]], minlength=cell_of.max() + 1) for frame in sorted(seen)], "f4")
    return np.asarray(counts / counts.sum(1, keepdims=True))


def filmed_area(shares: Array) -> float:
    """In pictures: all the views over those that show a typical place. Filming a place again adds nothing."""
    sightings = np.maximum((shares > 0).sum(0), 1)
    return float(len(shares) / np.exp((shares @ np.log(sightings)).mean()))


def keyframe_count(shares: Array, keyframes: int) -> int:
    """`keyframes` serve the usual area, and a larger area gets more in proportion."""
    return min(max(keyframes, round(keyframes * filmed_area(shares) / USUAL_AREA)), MAX_VIEWS)


def keyframes_for(bundle: "Bundle", keyframes: int) -> int:
    """`keyframe_count` for a map at any scale."""
    depth = median_depth(bundle.cameras, bundle.points, bundle.seen)
    return keyframe_count(surface_shares(bundle.points / depth, bundle.seen), keyframes)


def _relative(blur: Array) -> Array:
    """Against the neighbours in time, since the measure also depends on what is in view."""
    return np.asarray(blur / median_filter(blur, 15, mode="nearest"))


def is_held_out(frames: Array, hold_out: int) -> Array:
    return np.asarray(frames % hold_out == hold_out - 1) if hold_out else np.zeros(frames.shape, bool)
