"""Lifted masks, arranged for sampling, and the attributes that the head reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.propagate.values import checked

# For one view, each (n,): the visible Gaussians, the mask that each falls in (-1 for none), and its confidence.
LiftedMasks: TypeAlias = tuple[Array, Array, Array]
SKETCH_SIZE = 32


@dataclass(frozen=True, eq=False)
class WeightedSampler:
    """Draws rows of `items` in proportion to their weights."""

    items: Array
    cumulative: Array

    @classmethod
    def of(cls, items: Array, weights: Array) -> Self:
        return cls(items, np.cumsum(weights, dtype=np.float64))

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """`count` rows with replacement, or none from an empty urn."""
        if not len(self.items):
            return self.items
        return np.asarray(self.items[np.searchsorted(self.cumulative, random.random(count) * self.cumulative[-1])])


@dataclass(frozen=True, eq=False)
class LabelledView:
    """One view's masks."""

    indices: Array  # (n,)
    labels: Array  # (n,), from 0 up without gaps, or -1
    confidences: Array  # (n,), in (0, 1]
    members: WeightedSampler  # of (index, label)
    outlines: WeightedSampler  # of (index, index): neighbours with different labels

    @classmethod
    def of(cls, indices: Array, labels: Array, weights: Array, neighbours: Array) -> Self:
        ids, groups = np.unique(np.maximum(labels, -1), return_inverse=True)
        labels = (groups - (ids[0] < 0)).astype(np.int32)
        confidences = np.minimum(weights / np.median(weights), 1).astype(np.float32)
        # Between drawing by area, which ignores small objects, and by mask, which dwells on specks.
        shares = confidences / np.sqrt(np.bincount(groups, confidences))[groups]
        places = np.full(len(neighbours), -1, np.int32)
        places[indices] = np.arange(len(indices))
        beside = places[np.take(neighbours, indices, axis=0)]
        here, slot = np.nonzero((beside >= 0) & (labels[beside] != labels[:, None]))
        there = beside[here, slot]
        outlines = WeightedSampler.of(
            np.stack([indices[here], indices[there]], 1), confidences[here] * confidences[there]
        )
        return cls(indices, labels, confidences, WeightedSampler.of(np.stack([indices, labels], 1), shares), outlines)


def usable_views(masks: Sequence[LiftedMasks], neighbours: Array) -> list[LabelledView]:
    """The views in which some Gaussian with a weight above zero falls in a mask."""
    views = []
    for number, (indices, labels, weights) in enumerate(masks):
        if not len(indices):
            continue
        indices, labels, weights = (
            checked(values, f"masks[{number}][{column}]", (len(indices),))
            for column, values in enumerate((indices, labels, weights))
        )
        whole = indices.dtype.kind in "iu" and labels.dtype.kind in "iu"
        if not whole or indices.min() < 0 or indices.max() >= len(neighbours) or weights.min() < 0:
            raise InputError(f"`masks[{number}]` needs indices of Gaussians, whole labels and weights of 0 or more.")
        seen = weights > 0
        if (labels[seen] >= 0).any():
            indices, labels = indices[seen].astype(np.int32), labels[seen].astype(np.int64)
            views.append(LabelledView.of(indices, labels, weights[seen].astype(np.float32), neighbours))
    if not views:
        raise InputError("No Gaussian falls in any mask, so there is nothing to learn features from.")
    return views


def attributes_of(gaussians: Gaussians, views: list[LabelledView], random: np.random.Generator) -> Array:
    """(N, A): position, colour, size, opacity, orientation, and last a sketch of the masks that each falls in.

    The sketch sums a random code for each mask. It is sharp at outlines, where position is slow to be learned.
    """
    sketch = np.zeros((len(gaussians), SKETCH_SIZE), np.float32)
    for view in views:
        codes = random.standard_normal((view.labels.max() + 2, SKETCH_SIZE), np.float32)
        codes[-1] = 0
        sketch[view.indices] += view.confidences[:, None] * codes[view.labels]
    # The floor keeps a glimpse from looking as sure as many good views.
    sketch /= np.sqrt(np.square(sketch).mean(1, keepdims=True) + 0.5)
    centred = gaussians.means - np.median(gaussians.means, axis=0)
    sizes = np.sort(gaussians.log_scales, axis=1)
    rows, columns = np.triu_indices(3)
    parts = [
        np.arcsinh(centred / (np.median(np.linalg.norm(centred, axis=1)) or 1)),  # draws far backgrounds in
        4 * (gaussians.colors - 0.5),
        np.tanh((sizes - np.median(sizes, axis=0)) / 2),
        gaussians.opacities[:, None] - 0.5,
        gaussians.normals[:, rows] * gaussians.normals[:, columns],  # the same for either sign of the normal
        sketch,
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)
