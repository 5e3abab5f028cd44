"""Images as the networks take them."""

import numpy as np
from PIL import Image

from geosam3d.core.arrays import Array

Statistics = tuple[tuple[float, float, float], tuple[float, float, float]]  # mean and deviation of R, G and B
IMAGENET: Statistics = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CENTRED: Statistics = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


def normalised(
    rgb: Array, width: int, height: int, statistics: Statistics, resample: Image.Resampling = Image.Resampling.BILINEAR
) -> Array:
    """(H, W, 3) uint8, stretched and standardised to (1, height, width, 3) float32."""
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        raise ValueError(f"An image must be (H, W, 3) uint8 and not empty, but this one is {rgb.shape} {rgb.dtype}")
    rows = np.asarray(Image.fromarray(rgb).resize((width, height), resample), np.float32).reshape(height, -1)
    mean, deviation = 255 * np.tile(np.array(statistics, np.float32), width)  # whole rows vectorise, triples do not
    return np.asarray((rows - mean) / deviation).reshape(1, height, width, 3)
