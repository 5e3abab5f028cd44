"""Regions of a picture."""

import cv2
import numpy as np

from geosam3d.core.arrays import Array


def inset(region: Array) -> Array:
    """Each pixel's rough distance from the nearest one outside an (H, W) bool region or the picture."""
    return np.asarray(cv2.distanceTransform(np.pad(region, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1])
