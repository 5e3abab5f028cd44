"""Things far apart are never one object."""

import numpy as np
from scipy import ndimage

from geosam3d.core.arrays import Array

CELLS = 6  # across a thing. So a gap of a third of its length always parts it, and one of under a sixth never does
_MARGIN = 6  # cells round it, beyond which a stray is not even looked at
_SAMPLE = 2000


def main_piece(rows: Array, points: Array, weights: Array) -> Array:
    """The heaviest cluster of some nodes, given the (N, 3) places and (N,) weights of all."""
    for _ in range(2):  # without what was far off, the cells are smaller
        if len(rows) < 2:
            break
        places = points.take(rows, axis=0)
        low, high = np.quantile(places[:: 1 + len(rows) // _SAMPLE], [0.02, 0.98], axis=0)
        across = min(CELLS, np.sqrt(len(rows)) / 2)  # a few nodes lie far apart even on one surface
        cell = max(np.linalg.norm(high - low) / across, 1e-20)
        side = CELLS + 2 * _MARGIN
        cells = np.floor(((places - low) / cell).clip(-_MARGIN, side - _MARGIN - 1)).astype(int) + _MARGIN
        flat = cells @ (side * side, side, 1)
        filled = np.zeros(side**3, bool)
        filled[flat] = True
        labels, count = ndimage.label(filled.reshape(side, side, side), np.ones((3, 3, 3)))
        if count == 1:
            break
        pieces = labels.ravel()[flat]
        rows = rows[pieces == np.bincount(pieces, weights[rows] + 1e-9).argmax()]
    return rows
