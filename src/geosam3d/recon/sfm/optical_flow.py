"""Follow corners through a video with optical flow."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geosam3d.core.arrays import Array
from geosam3d.recon.sfm.gray_frames import GrayFrame
from geosam3d.recon.sfm.tracks import Tracks

CORNERS = 450
CORNER_SPACING = 14  # pixels
REFILL_BELOW = 0.8  # share of the corners left since the last refill
MIN_ROUNDNESS = 0.15
MAX_ROUND_TRIP = 0.7  # pixels between a corner and where it lands when followed there and back
LOST_MOTION = 0.25  # what losing every corner counts as, in image diagonals


@dataclass(frozen=True, eq=False)
class Corners:
    """The corners alive in one frame."""

    ids: Array  # (N,)
    pixels: Array  # (N, 2), with pixel centres at +0.5
    motion: float  # since the frame before, in image diagonals


class Tracker:
    """Takes gray frames in order."""

    def __init__(self) -> None:
        self._image: GrayFrame | None = None
        self._ids, self._pixels = np.empty(0, np.int64), np.empty((0, 2), np.float32)
        self._next_id = self._refilled_to = 0

    def step(self, image: GrayFrame, follows: bool = True) -> Corners:
        """Unless the frame `follows` the last, as in a video, all of its corners are new."""
        motion = 0.0
        if not follows:
            self._ids, self._pixels = self._ids[:0], self._pixels[:0]
        elif self._image is not None:
            moved, found = follow(self._image, image, self._pixels)
            motion = LOST_MOTION
            if found.sum() >= 10:
                # Not the median: a subject that the camera circles stays where it is in the picture.
                flow = np.quantile(np.linalg.norm(moved - self._pixels, axis=1)[found], 0.8) / np.hypot(*image.size)
                motion = float(flow + LOST_MOTION * (1 - found.mean()) ** 6)
            self._ids, self._pixels = self._ids[found], moved[found]
        if len(self._ids) <= REFILL_BELOW * self._refilled_to:
            fresh = _find_corners(image, self._pixels)
            self._ids = np.concatenate([self._ids, self._next_id + np.arange(len(fresh))])
            self._pixels = np.concatenate([self._pixels, fresh])
            self._next_id, self._refilled_to = self._next_id + len(fresh), len(self._ids)
        self._image = image
        return Corners(self._ids, self._pixels, motion)


def flow_tracks(corners: list[Corners]) -> Tracks:
    """The tracks through some frames, which become views 0, 1, ..."""
    views = np.repeat(np.arange(len(corners)), [len(frame.ids) for frame in corners])
    return Tracks.of(np.concatenate([c.ids for c in corners]), views, np.concatenate([c.pixels for c in corners]))


def follow(first: GrayFrame, second: GrayFrame, pixels: Array) -> tuple[Array, Array]:
    """Where `pixels` of one gray image went in another, and which of them were found."""
    source, target = first.pixels, second.pixels
    if not len(pixels) or source.shape != target.shape:
        return pixels, np.zeros(len(pixels), bool)
    # Flow assumes constant brightness, which auto exposure breaks.
    target = cv2.convertScaleAbs(target, alpha=(cv2.mean(source)[0] + 1) / (cv2.mean(target)[0] + 1))
    start = np.asarray(pixels - 0.5, np.float32)
    moved, found = _flow(source, target, start)
    back, returned = _flow(target, source, moved)
    inside = ((moved > 2) & (moved < np.array(target.shape[::-1]) - 3)).all(1)
    inside &= first.allows(pixels) & second.allows(moved + 0.5)
    return moved + 0.5, found & returned & inside & (np.linalg.norm(back - start, axis=1) < MAX_ROUND_TRIP)


def _flow(source: Array, target: Array, pixels: Array) -> tuple[Array, Array]:
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        source, target, pixels, pixels.copy(), winSize=(16, 16), maxLevel=4, criteria=criteria, minEigThreshold=1e-5
    )
    return moved.reshape(-1, 2), found.ravel() > 0


def _roundness(image: Array, x: Array, y: Array) -> Array:
    """How evenly the edges around each point face all ways: 0 on a line, along which flow would slide, up to 1."""
    squares = sliding_window_view(image, (13, 13))[y - 6, x - 6].astype(np.float32)
    dx, dy = squares[:, 1:-1, 2:] - squares[:, 1:-1, :-2], squares[:, 2:, 1:-1] - squares[:, :-2, 1:-1]
    xx, yy, xy = ((a * b).sum((1, 2)) for a, b in ((dx, dx), (dy, dy), (dx, dy)))
    return np.asarray(4 * (xx * yy - xy * xy) / (xx + yy + 1e-6) ** 2)


def _find_corners(frame: GrayFrame, taken: Array) -> Array:
    """New corners away from `taken`, evenly spread so that faint texture on floors and walls gets its share."""
    image = frame.pixels
    smooth = cv2.GaussianBlur(image, (3, 3), 0)
    strength = cv2.cornerMinEigenVal(smooth, 5)
    free = np.zeros(image.shape, np.uint8)
    free[8:-8, 8:-8] = 1
    for x, y in taken.astype(int).tolist():
        cv2.circle(free, (x, y), CORNER_SPACING, 0, -1)
    peaks = (strength >= cv2.dilate(strength, np.ones((15, 15), np.uint8))) & (strength > 4e-6) & (free > 0)
    y, x = np.nonzero(peaks)
    pinned = (_roundness(smooth, x, y) > MIN_ROUNDNESS) & frame.allows(np.stack([x, y], 1))
    y, x = y[pinned], x[pinned]
    order = np.argsort(-strength[y, x], kind="stable")
    pixels = np.concatenate([taken, np.stack([x, y], 1)[order] + 0.5]).astype(np.float32)
    cells = (pixels // (np.sqrt(image.size) / 6)).astype(int) @ (1, 1000)
    by_cell = np.argsort(cells, kind="stable")
    rank = np.empty(len(cells), int)
    rank[by_cell] = np.arange(len(cells)) - np.searchsorted(cells[by_cell], cells[by_cell])
    chosen = np.argsort(rank[len(taken) :], kind="stable")[: max(0, CORNERS - len(taken))]
    return np.asarray(pixels[len(taken) :][chosen])
