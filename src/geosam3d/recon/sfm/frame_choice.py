"""Choose the frames to map, and the frames to fit."""

import cv2
import numpy as np
from scipy.ndimage import median_filter

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera

MIN_VIEWS = 60  # mapping needs its own density of views, however few are fitted
MAX_EXTRA_VIEWS = 90
MIN_SEEN = 10  # points in a keyframe
MAX_STEP = 0.11  # image diagonals between mapped views, where the budget allows


def blur_of(image: Array) -> float:
    """The share of a gray image's edge contrast that survives more blur, along its worse axis: 0 sharp to 1."""
    shares = []
    for dx, dy in ((1, 0), (0, 1)):
        edges = cv2.Sobel(image, cv2.CV_32F, dx, dy)
        shares.append((cv2.norm(cv2.blur(edges, (1 + 6 * dx, 1 + 6 * dy))) + 1) / (cv2.norm(edges) + 1))
    return max(shares)


def view_budget(keyframes: int) -> int:
    """The most views that are mapped."""
    return max(keyframes, MIN_VIEWS) + MAX_EXTRA_VIEWS


def choose_views(motion: Array, blur: Array, held_out: Array, keyframes: int) -> list[int]:
    """Indices of video frames to map: the sharpest in each stretch of equal motion, so that a pause gives one."""
    count = int(np.clip(motion.sum() / MAX_STEP, max(keyframes, MIN_VIEWS), view_budget(keyframes)))
    if len(motion) <= count:
        return list(range(len(motion)))
    motion = motion + 1e-6
    for _ in range(20):  # a jump can fill one stretch at most
        motion = np.minimum(motion, motion.sum() / count)
    position = (np.cumsum(motion) - motion / 2) / motion.sum() * count
    cost = _relative(blur) + 0.05 * np.abs(position % 1 - 0.5) + 10 * held_out
    stretches = [np.flatnonzero(position.astype(int) == stretch) for stretch in range(count)]
    return [int(frames[cost[frames].argmin()]) for frames in stretches if len(frames)]


def choose_keyframes(cameras: dict[int, Camera], blur: dict[int, float], count: int) -> list[int]:
    """Drop the views that leave the smallest gaps, blurred ones first, down to `count`. Depths should be about 1."""
    frames = sorted(cameras)
    places = np.array([[*cameras[frame].position, *cameras[frame].rotation[2]] for frame in frames])
    distance = np.linalg.norm(places[:, None] - places, axis=2) + 1e-6
    np.fill_diagonal(distance, np.inf)
    worth = distance / _relative(np.array([blur[frame] for frame in frames]))[:, None] ** 4
    kept = np.ones(len(frames), bool)
    while kept.sum() > count:
        gaps = np.sort(worth[kept][:, kept])[:, :2].sum(1)
        kept[np.flatnonzero(kept)[gaps.argmin()]] = False
    return [frame for frame, keep in zip(frames, kept, strict=True) if keep]


def _relative(blur: Array) -> Array:
    """Against the neighbours in time, since the measure also depends on what is in view."""
    return np.asarray(blur / median_filter(blur, 15, mode="nearest"))


def is_held_out(frames: Array, hold_out: int) -> Array:
    return np.asarray(frames % hold_out == hold_out - 1) if hold_out else np.zeros(frames.shape, bool)
