"""Upright rectangles, as x0, y0, x1, y1."""

import numpy as np

from geosam3d.core.arrays import Array


def overlap(found: Array, box: Array) -> Array:
    """The IoU of one or many rectangles (..., 4) with `box` (4,)."""
    low, high = found[..., :2], found[..., 2:]
    shared = (np.minimum(high, box[2:]) - np.maximum(low, box[:2])).clip(min=0).prod(-1)
    return np.asarray(shared / np.maximum((high - low).prod(-1) + (box[2:] - box[:2]).prod() - shared, 1e-30))
