"""Who neighbours whom: symmetric k-nearest-neighbour lists, numbered so that neighbours lie close in memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import kernel, parallel_ranges
from geosam3d.geometry.neighbours import KDTree

_MORTON_BITS = 20
_SAMPLE = 4096
BLOCK = 32  # nodes in a row, and so close together, that a query can pass over at once
_QUERIES = 1 << 16  # at a time, so that the answers' buffers are reused


@dataclass(frozen=True, eq=False)
class Topology:
    """Compressed sparse rows over nodes. Every edge is stored in both directions."""

    order: Array  # (N,) int64, the point that each node stands for
    indptr: Array  # (N + 1,) uint32: node i's edges are indptr[i]:indptr[i + 1]
    targets: Array  # (E,) uint32, the node that each edge leads to

    def __len__(self) -> int:
        return len(self.order)

    @cached_property
    def rank(self) -> Array:
        """(N,) the node of each point."""
        rank = np.empty_like(self.order)
        rank[self.order] = np.arange(len(self))
        return rank

    @cached_property
    def degrees(self) -> Array:
        """(N,) how many edges leave each node."""
        return np.diff(self.indptr).astype(np.int64)

    @cached_property
    def sources(self) -> Array:
        """(E,) the node that each edge leaves."""
        return np.repeat(np.arange(len(self)), self.degrees)

    @cached_property
    def reverse(self) -> Array:
        """(E,) the same edge in the other direction."""
        return _reverse_edges(self.indptr, self.targets)

    def highest_around(self, values: Array) -> Array:
        """For each block, the largest of `values` (N,) in it and in the blocks that its edges lead to."""
        starts, blocks = self._block_rows
        in_blocks = np.maximum.reduceat(values, np.arange(0, len(self), BLOCK))
        return np.asarray(np.maximum.reduceat(in_blocks[blocks], starts))

    @cached_property
    def _block_rows(self) -> tuple[Array, Array]:
        count = -(-len(self) // BLOCK)
        starts, blocks = np.empty(count, np.int64), np.empty(count + len(self.targets), np.int32)
        return starts, blocks[: _join_blocks(self.indptr, self.targets, starts, np.full(count, -1), blocks)].copy()

    def edges_of(self, nodes: Array) -> Array:
        """The edges that leave `nodes`, node after node."""
        counts = self.degrees[nodes]
        return np.asarray(np.repeat(self.indptr[nodes] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum()))


def thinned(values: Array) -> Array:
    """A few thousand evenly spaced rows: enough for a quantile."""
    return values[:: len(values) // _SAMPLE + 1]


def nearest_neighbours(points: Array, k: int) -> Topology:
    """Join each point to its `k` < N nearest, in both directions."""
    # Centred first, so that float32 resolves a scene that lies far from the origin.
    centred = points - np.median(thinned(points), axis=0).astype(np.float64)
    centred = (centred / (np.abs(centred).max() or 1.0)).astype(np.float32)
    low, high = np.quantile(thinned(centred), [0.002, 0.998], axis=0)  # outliers must not coarsen the grid
    cells = np.clip((centred - low) / ((high - low).max() or 1.0), 0, 1) * (2**_MORTON_BITS - 1)
    order = np.argsort(_morton_codes(cells.astype(np.int64)), kind="stable")
    centred = np.take(centred, order, axis=0)
    tree, nearest = KDTree(centred), np.empty((len(points), k), np.uint32)
    for start in range(0, len(points), _QUERIES):
        found = tree.query(centred[start : start + _QUERIES], k + 1)[1]
        _drop_self(start, found.reshape(-1, k + 1), nearest)
    one_way = np.empty(nearest.shape, np.bool_)
    parallel_ranges(_find_one_way, len(points), nearest, one_way)
    return Topology(order, *_symmetric_rows(nearest, one_way))


@kernel
def _morton_codes(cells: Array) -> Array:
    codes = np.zeros(len(cells), np.int64)
    for i in range(len(cells)):
        for axis in range(cells.shape[1]):
            for bit in range(_MORTON_BITS):
                codes[i] |= (cells[i, axis] >> bit & 1) << (3 * bit + axis)
    return codes


@kernel
def _drop_self(start: int, found: Array, nearest: Array) -> None:
    # Among duplicates a point need not be its own first hit, or a hit at all.
    for row in range(len(found)):
        passed = 0
        for slot in range(nearest.shape[1]):
            if found[row, slot] == start + row:
                passed = 1
            nearest[start + row, slot] = found[row, slot + passed]


@kernel
def _find_one_way(start: int, stop: int, nearest: Array, one_way: Array) -> None:
    for i in range(start, stop):
        for slot in range(nearest.shape[1]):
            j, returned = nearest[i, slot], False
            for other in range(nearest.shape[1]):
                returned |= nearest[j, other] == np.uint32(i)
            one_way[i, slot] = not returned


@kernel
def _symmetric_rows(nearest: Array, one_way: Array) -> tuple[Array, Array]:
    """Each row holds the node's own neighbours, nearest first, and then the nodes that only chose it."""
    count, k = nearest.shape
    indptr = np.zeros(count + 1, np.uint32)
    for i in range(count):
        for slot in range(k):
            indptr[nearest[i, slot] + 1] += one_way[i, slot]
    for i in range(count):
        indptr[i + 1] += indptr[i] + k
    targets = np.empty(indptr[count], np.uint32)
    free = indptr[:count] + k
    for i in range(count):
        for slot in range(k):
            j = nearest[i, slot]
            targets[indptr[i] + slot] = j
            if one_way[i, slot]:
                targets[free[j]] = i
                free[j] += 1
    return indptr, targets


@kernel
def _join_blocks(indptr: Array, targets: Array, starts: Array, last_from: Array, blocks: Array) -> int:
    """Lists each block and then its neighbours, from `starts` on in `blocks`. Returns how much of that is used."""
    used = 0
    for block in range(len(starts)):
        starts[block], blocks[used], last_from[block] = used, block, block
        used += 1
        for edge in range(indptr[block * BLOCK], indptr[min((block + 1) * BLOCK, len(indptr) - 1)]):
            other = targets[edge] // np.uint32(BLOCK)
            if last_from[other] != block:
                blocks[used], last_from[other] = other, block
                used += 1
    return used


@kernel
def _reverse_edges(indptr: Array, targets: Array) -> Array:
    reverse = np.arange(len(targets))
    for i in range(len(indptr) - 1):
        for edge in range(indptr[i], indptr[i + 1]):
            j = targets[edge]
            for back in range(indptr[j], indptr[j + 1]):
                if targets[back] == i:
                    reverse[edge] = back
    return reverse
