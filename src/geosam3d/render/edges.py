"""Moving a rendered outline onto a picture's edges."""

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import kernel

F = np.float32
COLOUR_SIGMA = 12.0  # of 255
REACH = 4  # taps to each side
_TAPS = np.indices((2 * REACH + 1,) * 2).reshape(2, -1).T[::2] - REACH  # a chequerboard of them is enough
_NEARNESS = np.exp(-(_TAPS**2).sum(1) / 18).astype(F)
# By the squared difference in colour. Past four sigmas, a neighbour has no say.
_LIKENESS = np.append(np.exp(-np.arange((4 * COLOUR_SIGMA) ** 2) / (2 * COLOUR_SIGMA**2)), 0).astype(F)


def snap(share: Array, picture: Array, step: float = 1.0) -> Array:
    """(H, W) in [0, 1]: near the outline of `share`, each pixel sides with the neighbours that have its colour.

    `picture` is (H, W, 3) uint8, and `step` is the size, in its pixels, of a pixel that the scene was fitted at.
    """
    firm = np.clip(2 * share - 0.5, 0, 1, dtype=np.float32)
    window = np.ones((2 * round(3 * step) + 1,) * 2, np.uint8)
    near = cv2.morphologyEx((share > 0.5).astype(np.uint8), cv2.MORPH_GRADIENT, window)
    result = firm.copy()
    taps = np.rint(_TAPS * step).astype(np.int64)
    _vote(firm, np.ascontiguousarray(picture), near, taps, _NEARNESS, _LIKENESS, result)
    return np.asarray(result)


@kernel
def _vote(
    firm: Array, picture: Array, near: Array, taps: Array, nearness: Array, likeness: Array, result: Array
) -> None:
    height, width = firm.shape
    for row in range(height):
        for column in range(width):
            if not near[row, column]:
                continue
            votes, weights = F(0), F(0)
            for tap in range(len(taps)):
                y = np.uint64(min(max(row + taps[tap, 0], 0), height - 1))
                x = np.uint64(min(max(column + taps[tap, 1], 0), width - 1))
                distance = np.int64(0)
                for channel in range(3):
                    distance += (np.int64(picture[y, x, channel]) - np.int64(picture[row, column, channel])) ** 2
                weight = nearness[tap] * likeness[np.uint64(min(distance, np.int64(len(likeness) - 1)))]
                votes, weights = votes + weight * firm[y, x], weights + weight
            result[row, column] = votes / weights
