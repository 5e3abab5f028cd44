"""HLG and PQ to ordinary colour. FFmpeg's own conversion clips everything brighter than a sheet of paper."""

from functools import cache

import cv2
import numpy as np

from geosam3d.core.arrays import Array

PQ, HLG = 16, 18  # FFmpeg's numbers for the transfer functions
WHITE_NITS = 203  # diffuse white, by ITU-R BT.2408
KNEE = 0.4  # of diffuse white: light below it is kept, and the rest is compressed into what is left
BT709_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


def tone_mapped(signal: Array, transfer: int) -> Array:
    """(H, W, 3) uint16 RGB in BT.2020 to uint8 RGB for an ordinary screen."""
    light = np.maximum(cv2.transform(_light(transfer)[signal], BT709_FROM_BT2020), np.float32(1e-9))
    brightest = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2])  # one factor for all keeps the hue
    excess = np.maximum(brightest - KNEE, 0)
    light *= ((brightest - excess + excess / (1 + excess / (1 - KNEE))) / brightest)[..., None]
    return cv2.convertScaleAbs(cv2.pow(light, 1 / 2.2), alpha=255)


@cache
def _light(transfer: int) -> Array:
    """For each 16-bit signal level, the light that a screen shows, in units of diffuse white (ITU-R BT.2100)."""
    level = np.linspace(0, 1, 1 << 16)
    if transfer == PQ:
        root = level ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(level <= 0.5, level**2 / 3, (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    return np.asarray(nits / WHITE_NITS, np.float32)
