"""Smoothing that stops at the edges of a picture."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.lanes import LANES, load, store
from geosam3d.core.parallel import inlined, kernel


def smooth_within_edges(values: Array, image: Array, reach: float, contrast: float) -> Array:
    """Blur (H, W, C <= 16) values over `reach` pixels, but hardly across a colour step of `contrast` levels."""
    colours = image.astype(np.float32)
    steps = np.array([np.abs(np.diff(colours, axis=axis, prepend=0)).max(-1) for axis in (0, 1)])
    # Squared, so that noise and slow shading cost next to nothing.
    carry = np.exp(-1 / reach - (steps / contrast) ** 2).astype(np.float32)
    padded = np.zeros((*values.shape[:2], LANES), np.float32)
    padded[..., : values.shape[2]] = values
    _filter(padded, carry)
    return padded[..., : values.shape[2]]


@inlined
def _pull(values: Array, row: int, column: int, from_row: int, from_column: int, share: float) -> None:
    here = load(values, (row, column, 0))
    store(values, (row, column, 0), here + (load(values, (from_row, from_column, 0)) - here) * share)


@kernel
def _filter(values: Array, carry: Array) -> None:
    height, width = values.shape[:2]
    for _ in range(3):
        for row in range(height):
            for column in range(1, width):
                _pull(values, row, column, row, column - 1, carry[1, row, column])
            for column in range(width - 1, 0, -1):
                _pull(values, row, column - 1, row, column, carry[1, row, column])
        for row in range(1, height):
            for column in range(width):
                _pull(values, row, column, row - 1, column, carry[0, row, column])
        for row in range(height - 1, 0, -1):
            for column in range(width):
                _pull(values, row - 1, column, row, column, carry[0, row, column])
        carry = carry * carry
