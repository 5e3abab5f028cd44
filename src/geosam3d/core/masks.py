"""Masks as models and paint programs give them, read as true and false."""

from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import PromptError

OVERSHOOT = 0.25  # how far bicubic resizing carries probabilities past 0 and 1
LIGHT = 128  # the least value that can be the white of a grey picture. Smaller numbers are labels
MAX_LABELS = 32  # more values than this are the shades of a soft mask
_THRESHOLD_IT = "Give a mask that is true on the object alone, as in `labels == 3` or `values > threshold`."


def binary_mask(mask: Any) -> Array:
    """(H, W) bool, from booleans, probabilities, logits or grey levels. Raises where the meaning is in doubt."""
    values = _as_plane(mask)
    if values.dtype == bool:
        return values.copy()
    if np.isnan(values).any():
        raise PromptError("The mask holds NaN, which is neither on the object nor off it. Use np.nan_to_num on it.")
    low, high = values.min(), values.max()
    if low == 0 and ((values == 0) | (values == high)).all():
        return np.asarray(values > 0)
    if low >= -OVERSHOOT and high <= 1 + OVERSHOOT:
        return np.asarray(values > 0.5)
    if low < 0:
        return np.asarray(values > 0)
    marked = np.asarray(values > high / 2)
    if low < high and (high < LIGHT or marked.all() or _has_several_regions(values)):
        raise PromptError(
            f"The mask holds {len(np.unique(values))} values from {low:g} to {high:g}, so it does not say which are "
            f"the object. {_THRESHOLD_IT}"
        )
    return marked


def painted_mask(rgba: Array) -> Array:
    """(H, W) bool, from (H, W, 4) uint8: what was painted on a clear ground, or else the light pixels."""
    alpha, lightness = rgba[..., 3], rgba[..., :3].max(-1)
    opaque = np.asarray(alpha > alpha.max() / 2)
    if opaque.all() or (opaque.mean() > 0.5 and _is_black_and_white(lightness[opaque])):
        return binary_mask(lightness * opaque)
    return opaque


def _as_plane(mask: Any) -> Array:
    try:
        values = np.asarray(mask)
    except (TypeError, ValueError, RuntimeError) as error:  # ragged lists, and tensors on a GPU or with a gradient
        raise PromptError(f"The mask cannot be read as an array ({error}). Give a NumPy array.") from error
    if values.dtype.kind not in "biuf":
        raise PromptError(f"A {type(mask).__name__} is not a mask. Give an array of numbers, (height, width).")
    while values.ndim > 2 and len(values) == 1:  # a model's batch and channel
        values = values[0]
    if values.ndim == 3 and values.shape[2] in (1, 3) and (values == values[..., :1]).all():  # grey, read as colour
        values = values[..., 0]
    if values.ndim != 2 or not values.size:
        raise PromptError(f"A mask of shape {values.shape} is not one outline in a picture. Pass (height, width).")
    return values


def _has_several_regions(values: Array) -> bool:
    """Whether more than two values fill areas, as labels do. The shades of a soft edge only form thin lines."""
    if len(np.unique(values)) > MAX_LABELS:
        return False
    middle = values[1:-1, 1:-1]
    sides = values[:-2, 1:-1], values[2:, 1:-1], values[1:-1, :-2], values[1:-1, 2:]
    areas = np.sort(np.unique(middle[np.all([side == middle for side in sides], 0)], return_counts=True)[1])
    return len(areas) > 2 and bool(areas[-3] > 0.05 * areas[-2])


def _is_black_and_white(lightness: Array) -> bool:
    """Such a picture is a mask in itself, whatever stray pixels or corners of it are clear."""
    black, white = lightness < 0.1 * lightness.max(), lightness > 0.9 * lightness.max()
    return bool(black.any() and (black | white).mean() > 0.9)
