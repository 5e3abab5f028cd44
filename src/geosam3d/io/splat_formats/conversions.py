"""Conversions that several formats share."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import COLUMNS, SH_DC, Gaussians

BLOCK = 4096  # rows handled at once: few enough to stay in the CPU's cache
FLAT = -20.0  # the log scale of an axis with no thickness
_SURE = 1e-6  # keeps the logits of 0 and 1 finite
OTHER_THREE = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK))


def blank(count: int, terms: int, *, antialiased: bool = False) -> Gaussians:
    """Gaussians for a reader to fill in."""
    shapes = (count, 3), (count, 3), (count, 4), (count,), (count, terms, 3)
    means, log_scales, quats, logits, sh = (np.zeros(shape, np.float32) for shape in shapes)
    return Gaussians(means, log_scales, quats, logits, sh, antialiased)


def logits_of(opacities: Array) -> Array:
    clipped = np.clip(opacities.astype(np.float64), _SURE, 1 - _SURE)
    return np.asarray(np.log(clipped / (1 - clipped)))


def logs_of(scales: Array) -> Array:
    return np.where(scales == 0, FLAT, np.log(np.abs(scales)))


def base_harmonic(colors: Array) -> Array:
    return (colors - 0.5) / SH_DC


def to_bytes(values: Array) -> Array:
    return np.asarray(np.clip(np.rint(values), 0, 255), np.uint8)


def bit_fields(words: Array, *widths: int) -> Array:
    """(N, len(widths)): the low bits of `words`, split from the highest field down."""
    shifts = sum(widths) - np.cumsum(widths)
    return np.asarray((words[:, None] >> shifts) & ((1 << np.array(widths)) - 1))


def from_smallest_three(others: Array, largest: Array) -> Array:
    """Unit quaternions from the index of their largest component and the rest, scaled to [-1, 1]."""
    others = others * np.sqrt(0.5)
    quats = np.repeat(np.sqrt(np.maximum(0, 1 - (others**2).sum(1, keepdims=True))), 4, axis=1)
    np.put_along_axis(quats, OTHER_THREE[largest], others, axis=1)
    return quats


def to_smallest_three(quats: Array) -> tuple[Array, Array]:
    """The inverse of `from_smallest_three`."""
    quats = unit_quats(quats)
    largest = np.abs(quats).argmax(1)
    quats *= np.sign(np.take_along_axis(quats, largest[:, None], 1))
    return np.sqrt(2) * np.take_along_axis(quats, OTHER_THREE[largest], 1), largest


def unit_quats(quats: Array) -> Array:
    lengths = np.linalg.norm(quats.astype(np.float64), axis=1, keepdims=True)
    return np.where(lengths > 0, quats / lengths, [1, 0, 0, 0])


def without_nan(gaussians: Gaussians) -> Gaussians:
    """For formats that cannot hold NaN: a broken row keeps its place, as a transparent dot at the origin."""
    g = gaussians
    sound = ~np.isnan(g.opacity_logits) & (g.log_scales < 80).all(1)  # a logit may be infinite, and a scale 0
    for values in (g.means, g.quats, g.sh):
        sound &= np.isfinite(values).all(tuple(range(1, values.ndim)))
    if sound.all():
        return g
    columns = {name: getattr(g, name).copy() for name in COLUMNS}
    for values, harmless in zip(columns.values(), (0, FLAT, [1, 0, 0, 0], -np.inf, 0), strict=True):
        values[~sound] = harmless
    return replace(g, **columns)
