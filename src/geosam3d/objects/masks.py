"""2D masks as sets of nodes, and a table that compares any set with all of them at once."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import kernel
from geosam3d.objects.visibility import Visibility

# A Gaussian on an outline shows half against what lies behind, yet belongs to the object. So inside counts for more.
LEAN = 1.6
_SAMPLE = 3000  # nodes of a large thing on which its overlaps are measured


@dataclass(frozen=True, eq=False)
class LiftedMask:
    view: int
    rows: Array  # the nodes inside it, ascending
    score: float = 1  # the model's own estimate of its IoU
    stability: float = 1  # the share of it that stays when the model's threshold moves
    cropped: float = 0  # the share of the picture's edge that it covers

    @property
    def quality(self) -> float:
        return self.score * self.stability


@dataclass(frozen=True, eq=False)
class Probe:
    """A click in one view, and the model's three readings of it."""

    node: int
    readings: tuple[LiftedMask, ...]


def votes(count: int, views: Sequence[Visibility], masks: Iterable[LiftedMask]) -> tuple[Array, Array]:
    """(count,) twice: each node's rendering weight inside the masks and outside them, as far as each is trusted."""
    inside, seen = np.zeros((2, count), np.float32)
    for mask in masks:
        view = views[mask.view]
        _vote(view.rows, view.weights, mask.rows, np.float32(mask.quality), inside, seen)
    return LEAN * inside, np.maximum(seen - inside, 0)


class MaskTable:
    """K masks over V views. Sizes are sums of roots of rendering weights, so that no huge Gaussian speaks for all."""

    def __init__(self, points: Array, visibilities: Sequence[Visibility], masks: Sequence[LiftedMask]) -> None:
        self.points = points  # (N, 3) the nodes' places
        self.visibilities = list(visibilities)
        self.surveyed = len(visibilities)  # views after these came with a prompt
        self.weights = _root_weights(len(points), visibilities)  # (N, V)
        self.pixels = np.square(self.weights).mean(1)  # (N,) the rendering weight in a typical view
        self.masks: list[LiftedMask] = []
        self.views = np.zeros(0, int)
        self.quality = np.zeros(0)
        self.sizes = np.zeros(0)
        self._append(masks)
        self._indexed = len(masks)
        self._by_node = membership(len(points), [mask.rows for mask in masks]).T.tocsr()

    def extended(self, masks: Sequence[LiftedMask], visibilities: Sequence[Visibility] = ()) -> Self:
        """A table with a few more masks, and perhaps views, after these. It shares this one's index."""
        table = copy(self)
        if visibilities:
            table.visibilities = [*self.visibilities, *visibilities]
            table.weights = np.hstack([self.weights, _root_weights(len(self.weights), visibilities)])
        table._append(masks)
        return table

    def _append(self, masks: Sequence[LiftedMask]) -> None:
        self.masks = [*self.masks, *masks]
        self.views = np.append(self.views, [mask.view for mask in masks]).astype(int)
        self.quality = np.append(self.quality, [mask.quality for mask in masks])
        self.sizes = np.append(self.sizes, [self.weights[mask.rows, mask.view].sum() for mask in masks])

    def areas(self, rows: Array) -> Array:
        """(V,) the size of some nodes in each view."""
        return np.asarray(np.ones(len(rows), np.float32) @ self.weights.take(rows, axis=0))

    def shared(self, rows: Array) -> Array:
        """(K,) the size of what each mask has in common with some nodes."""
        shared = np.zeros(len(self.masks))
        sample = np.ascontiguousarray(rows[:: 1 + len(rows) // _SAMPLE])
        _sum_by_mask(self._by_node.indptr, self._by_node.indices, self.views, self.weights, sample, shared)
        if len(sample) < len(rows):
            shared = np.minimum(shared * (self.areas(rows) / (self.areas(sample) + 1e-6))[self.views], self.sizes)
        shared[self._indexed :] = self.shared_with(rows, self.masks[self._indexed :])
        return shared

    def shared_with(self, rows: Array, masks: Sequence[LiftedMask]) -> Array:
        """The same for a few masks, which need not be in the table."""
        return np.array([_sum_common(rows, mask.rows, self.weights, mask.view) for mask in masks])

    def overlap(self, rows: Array, mask: LiftedMask) -> float:
        """The IoU of some nodes with a mask, in its view."""
        shared, weights = _sum_common(rows, mask.rows, self.weights, mask.view), self.weights[:, mask.view]
        return float(shared / (weights[rows].sum() + weights[mask.rows].sum() - shared + 1e-6))

    def majority(self, masks: Array) -> Array:
        """The nodes that lie inside these masks more than outside, in the views that show them."""
        inside, trust = np.zeros(len(self.weights), np.float32), np.zeros(len(self.visibilities), np.float32)
        for at in masks.tolist():
            mask = self.masks[at]
            _add_weights(mask.rows, self.weights, mask.view, inside)
            trust[mask.view] += 1
        rows = np.flatnonzero(inside > 0).astype(np.int32)
        return np.asarray(rows[2 * inside[rows] > self.weights.take(rows, axis=0) @ trust])


def membership(count: int, sets: Sequence[Array]) -> sparse.csr_array:
    """(len(sets), count) bool."""
    columns = np.concatenate([np.zeros(0, np.int32), *sets])
    starts = np.cumsum([0, *map(len, sets)]).astype(np.int32 if len(columns) < 2**31 else np.int64)
    return sparse.csr_array((np.ones(len(columns), bool), columns, starts), (len(sets), count))


def common_sizes(sets: Sequence[Array], weights: Array) -> Array:
    """(C, C) the weight that each two sets of nodes have in common, and on the diagonal each one's own."""
    by_node = membership(len(weights), sets).T.tocsr()
    return _sum_pairs(by_node.indptr, by_node.indices, weights, len(sets))


def pair_overlaps(common: Array) -> Array:
    """`common_sizes` as IoU."""
    return np.asarray(common / (common.diagonal() + common.diagonal()[:, None] - common + 1e-9))


def pack_masks(masks: Sequence[LiftedMask], views: Sequence[Visibility]) -> dict[str, Array]:
    """As arrays, with a bit for each node that a mask's view shows."""
    members = np.zeros((len(masks), max(len(view.rows) for view in views)), bool)
    for row, mask in zip(members, masks, strict=True):
        row[views[mask.view].positions(mask.rows)] = True
    return {
        "mask_views": np.array([mask.view for mask in masks], int),
        "mask_members": np.packbits(members, axis=1),
        "mask_figures": np.array([(mask.score, mask.stability, mask.cropped) for mask in masks]).reshape(-1, 3),
    }


def unpack_masks(arrays: Mapping[str, Array], views: Sequence[Visibility]) -> list[LiftedMask]:
    check_indices(arrays["mask_views"], len(views))
    columns = arrays["mask_views"].tolist(), arrays["mask_members"], arrays["mask_figures"].tolist()
    return [
        LiftedMask(view, views[view].rows[np.unpackbits(bits, count=len(views[view].rows)).view(bool)], *figures)
        for view, bits, figures in zip(*columns, strict=True)
    ]


def check_indices(indices: Array, count: int) -> None:
    """For stored indices, which compiled code will trust."""
    if indices.dtype.kind not in "iu" or not ((indices >= 0) & (indices < count)).all():
        raise ValueError("An index is out of range")


def _root_weights(count: int, visibilities: Sequence[Visibility]) -> Array:
    weights = np.zeros((count, len(visibilities)), np.float32)
    for view, visibility in enumerate(visibilities):
        weights[visibility.rows, view] = np.sqrt(visibility.weights)
    return weights


@kernel
def _vote(shown: Array, weights: Array, members: Array, trust: np.float32, inside: Array, seen: Array) -> None:
    member = 0
    for at in range(len(shown)):
        seen[shown[at]] += trust * weights[at]
        if member < len(members) and members[member] == shown[at]:
            inside[shown[at]] += trust * weights[at]
            member += 1


@kernel
def _add_weights(rows: Array, weights: Array, view: int, sums: Array) -> None:
    for row in rows:
        sums[row] += weights[row, view]


@kernel
def _sum_by_mask(starts: Array, masks: Array, views: Array, weights: Array, rows: Array, sums: Array) -> None:
    for row in rows:
        for at in range(starts[row], starts[row + 1]):
            mask = np.uint32(masks[at])
            sums[mask] += weights[row, np.uint32(views[mask])]


@kernel
def _sum_pairs(starts: Array, owners: Array, weights: Array, count: int) -> Array:
    sums = np.zeros((count, count), np.float32)
    for row in range(len(weights)):
        for first in range(starts[row], starts[row + 1]):
            for second in range(starts[row], starts[row + 1]):
                sums[np.uint32(owners[first]), np.uint32(owners[second])] += weights[row]
    return sums


@kernel
def _sum_common(ours: Array, theirs: Array, weights: Array, view: int) -> float:
    total, at = 0.0, 0
    for row in ours:
        while at < len(theirs) and theirs[at] < row:
            at += 1
        if at < len(theirs) and theirs[at] == row:
            total += weights[row, view]
    return total
