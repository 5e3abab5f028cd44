"""Quantising values to a table of typical ones, by k-means."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.io.splat_formats.conversions import blocks

LEVELS = 256
_SAMPLE = 50_000
_ROUNDS = 6


def scalar_codebook(values: Array) -> tuple[Array, Array]:
    """(LEVELS,) ascending values, and for each of `values` the index of the nearest, as a byte."""
    sample = np.sort(values.ravel()[:: 1 + values.size // _SAMPLE]).astype(np.float64)
    # Half of the levels follow the values' density, and half cover the range, so that rare values stay close too.
    dense = np.quantile(sample, (np.arange(LEVELS // 2) + 0.5) / (LEVELS // 2))
    levels = np.sort([*dense, *np.linspace(values.min(), values.max(), LEVELS // 2)])
    for _ in range(_ROUNDS):
        codes = np.searchsorted((levels[1:] + levels[:-1]) / 2, sample)
        counts = np.bincount(codes, minlength=LEVELS)
        levels = np.where(counts > 0, np.bincount(codes, sample, LEVELS) / np.maximum(counts, 1), levels)
    return levels, np.searchsorted((levels[1:] + levels[:-1]) / 2, values).astype(np.uint8)


def vector_codebook(vectors: Array, size: int) -> tuple[Array, Array]:
    """Up to (size, D) entries, and each row's entry. Clustering in two levels keeps a large table quick."""
    if len(vectors) <= size:
        return vectors, np.arange(len(vectors))
    coarse, cells = _k_means(vectors, int(size**0.5))
    entries, labels, used = [], np.empty(len(vectors), np.int64), 0
    for rows in filter(len, np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells)))):
        centres, nearest = _k_means(vectors[rows], 1 + min(1000, (size - len(coarse)) * len(rows) // len(vectors)))
        entries.append(centres)
        labels[rows], used = used + nearest, used + len(centres)
    return np.concatenate(entries), labels


def _k_means(vectors: Array, count: int) -> tuple[Array, Array]:
    sample = vectors[np.random.default_rng(0).permutation(len(vectors))[:_SAMPLE]]
    centres = sample[:count].copy()
    for _ in range(_ROUNDS):
        labels = _nearest(sample, centres)
        sums = np.column_stack([np.bincount(labels, column, len(centres)) for column in sample.T])
        counts = np.bincount(labels, minlength=len(centres))
        centres[counts > 0] = sums[counts > 0] / counts[counts > 0, None]
    return centres, _nearest(vectors, centres)


def _nearest(vectors: Array, centres: Array) -> Array:
    lengths = (centres**2).sum(1) / 2
    return np.concatenate([(lengths - vectors[rows] @ centres.T).argmin(1) for rows in blocks(len(vectors))])
