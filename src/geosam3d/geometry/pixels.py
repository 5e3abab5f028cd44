"""Regions of a picture."""

import cv2
import numpy as np

from geosam3d.core.arrays import Array


def inset(region: Array, exact: bool = False) -> Array:
    """Each pixel's distance from the nearest one outside an (H, W) bool region or the picture."""
    window = cv2.DIST_MASK_PRECISE if exact else cv2.DIST_MASK_3
    return np.asarray(cv2.distanceTransform(np.pad(region, 1).astype(np.uint8), cv2.DIST_L2, window)[1:-1, 1:-1])


def overlap(found: Array, box: Array) -> Array:
    """The IoU of one or many rectangles (..., 4) with `box` (4,)."""
    low, high = found[..., :2], found[..., 2:]
    shared = (np.minimum(high, box[2:]) - np.maximum(low, box[:2])).clip(min=0).prod(-1)
    return np.asarray(shared / np.maximum((high - low).prod(-1) + (box[2:] - box[:2]).prod() - shared, 1e-30))
