"""Renderings as pictures for people."""

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.render.rasterize import Rendering


def to_picture(view: Rendering, gain: Array | float = 1.0, background: Array | float | None = None) -> Array:
    """(H, W, 3) uint8 over a grey `background`. With none, gaps take the colours round them."""
    colour, alpha = cv2.merge(list(view.planes[:3])), view.alpha
    behind = _surroundings(colour, alpha) if background is None else np.asarray(background, np.float32)
    colour += (1 - alpha)[..., None] * behind
    colour *= np.asarray(255 * gain, np.float32)
    return np.asarray(cv2.convertScaleAbs(colour))


def to_masks(view: Rendering, members: Array) -> Array:
    """(C, H, W) bool: where each of C sets of Gaussians, given as (N, C) bool, shows more than all the others."""
    *shown, alpha = view.blend(np.column_stack([members, np.ones(len(members), bool)])).transpose(2, 0, 1)
    return np.asarray(shown > np.maximum(alpha / 2, 0.25))


def _surroundings(colour: Array, alpha: Array) -> Array:
    """The mean colour nearby, from ever wider neighbourhoods where nothing is near."""
    if min(alpha.shape) < 4:
        return np.asarray(colour.sum((0, 1)) / (alpha.sum() + np.float32(1e-6)) * np.ones_like(colour))
    colour_half, alpha_half = cv2.pyrDown(colour), cv2.pyrDown(alpha)
    boost = 1 / np.maximum(alpha_half, 0.05)  # a little colour close by outweighs much from further off
    colour_half, alpha_half = colour_half * boost[..., None], alpha_half * boost
    filled = colour_half + (1 - alpha_half)[..., None] * _surroundings(colour_half, alpha_half)
    return cv2.resize(filled, alpha.shape[::-1])
