"""Find the picture between the bars that an editor or a player put round it."""

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.geometry.samples import some_of
from geosam3d.io.footage import Footage
from geosam3d.recon.sfm.checks import MIN_SIDE

SAMPLES = 8
TOLERANCE = 6  # gray levels from a bar's own
FLAT_SHARE = 0.9  # of a frame's outermost line, where there is a bar
MIN_FILL = 0.9  # the share of each of the picture's own outermost lines that differs from the bar at some time
MAX_CROSSING = 0.01  # the same for a line in the bar: a thing that stands out against it makes it a backdrop
BLOCK = 8  # pixels


def find_windows(footage: Footage) -> Array | None:
    """(frames, 4): x0, y0, x1, y1 of the picture in each frame. None if no frame has bars."""
    found = [(clip, window) for clip in footage.clips() if (window := _window(footage, clip))]
    if not found:
        return None
    windows = np.array([(0, 0, *footage.size(frame)) for frame in range(len(footage))], np.int32)
    for clip, window in found:
        windows[clip] = window
    return windows


def _window(footage: Footage, clip: list[int]) -> tuple[int, int, int, int] | None:
    live: Array | bool = False
    for _, image in footage.read(some_of(clip, SAMPLES), gray=True):
        sides = [side.astype(int) for side in (image[0], image[-1], image[:, 0], image[:, -1])]
        flatness = [(np.abs(side - np.median(side)) <= TOLERANCE).mean() for side in sides]
        if max(flatness) < FLAT_SHARE:  # so most footage costs one frame
            return None
        level = int(np.median(sides[int(np.argmax(flatness))]))
        live = live | (cv2.inRange(image, np.array(level - TOLERANCE), np.array(level + TOLERANCE)) == 0)
    live = np.asarray(live)
    rows, columns = (_longest_run(share > 0.5 * share.max()) for share in (live.mean(1), live.mean(0)))
    inside = live[rows, columns]
    if min(inside.shape) < MIN_SIDE or inside.shape == live.shape:
        return None
    # A plain sky or backdrop is flat too, but it does not end along a straight line.
    fills = [inside[2].mean(), inside[-3].mean(), inside[:, 2].mean(), inside[:, -3].mean()]
    beyond = [*_lines_beyond(live, rows), *_lines_beyond(live.T, columns)]
    if min(fills) < MIN_FILL or max(beyond) > MAX_CROSSING:
        return None
    return columns.start, rows.start, columns.stop, rows.stop


def _lines_beyond(live: Array, rows: slice) -> list[float]:
    """The live share of a row in each bar, past the block that compression shares with the picture."""
    bars = live[: rows.start][::-1], live[rows.stop :]
    return [float(bar[BLOCK].mean()) if len(bar) > BLOCK else 0 for bar in bars]


def _longest_run(flags: Array) -> slice:
    ends = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return slice(*max(ends, key=lambda run: run[1] - run[0], default=(0, 0)))
