"""Moving a rendered outline onto a picture's edges."""

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import kernel

F = np.float32
COLOUR_SIGMA = 12.0  # of 255
REACH = 4  # taps to each side


def snap(share: Array, picture: Array, step: float = 1.0) -> Array:
    """(H, W) in [0, 1]: near the outline of `share`, each pixel sides with the neighbours that have its colour.

    `picture` is (H, W, 3) uint8, and `step` is the size, in its pixels, of a pixel that the scene was fitted at.
    """
    firm = np.clip(2 * share - 0.5, 0, 1, dtype=np.float32)
    window = np.ones((2 * round(3 * step) + 1,) * 2, np.uint8)
    near = cv2.morphologyEx((share > 0.5).astype(np.uint8), cv2.MORPH_GRADIENT, window)
    result = firm.copy()
    _vote(firm, np.ascontiguousarray(picture), near, step, result)
    return np.asarray(result)


@kernel
def _vote(firm: Array, picture: Array, near: Array, step: float, result: Array) -> None:
    height, width = firm.shape
    for row in range(height):
        for column in range(width):
            if not near[row, column]:
                continue
            votes, weights = F(0), F(0)
            for down in range(-REACH, REACH + 1):
                y = min(max(row + round(down * step), 0), height - 1)
                for right in range(-REACH + down % 2, REACH + 1, 2):  # a chequerboard of taps is enough
                    x = min(max(column + round(right * step), 0), width - 1)
                    cost = F(down * down + right * right) / F(18)
                    for channel in range(3):
                        change = F(picture[y, x, channel]) - F(picture[row, column, channel])
                        cost += change * change / F(2 * COLOUR_SIGMA**2)
                    if cost < 8:
                        weight = np.exp(-cost)
                        votes, weights = votes + weight * firm[y, x], weights + weight
            result[row, column] = votes / weights
