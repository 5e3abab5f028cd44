"""Solve the normal equations of bundle adjustment, in time that grows with the length of a walk and not its cube.

A view shares points only with those near it, so in a good order the matrix is a band. What all of them share, such
as a lens, makes a dense border. In a small scene that is everything.
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from geosam3d.core.arrays import Array

HUB_SHARE = 0.5  # of the blocks: one that is linked to more goes into the border
SIX = np.arange(6)


class BlockSolver:
    """For a symmetric matrix of (6, 6) blocks, which are zero except where `linked` (B, B) is true."""

    def __init__(self, linked: Array) -> None:
        count = len(linked)
        rows, columns = np.nonzero(np.triu(linked) | np.eye(count, dtype=bool))
        self.slots = np.zeros((count, count), np.int32)  # the place of each upper block in a list of them
        self.slots[rows, columns] = np.arange(len(rows))
        is_hub = linked.mean(1) > HUB_SHARE
        chain = np.flatnonzero(~is_hub)
        if len(chain):
            chain = chain[reverse_cuthill_mckee(sparse.csr_array(linked[np.ix_(chain, chain)]), symmetric_mode=True)]
        self._place = np.argsort(np.concatenate([chain, np.flatnonzero(is_hub)]))
        self._banded = 6 * len(chain)
        self._rows, self._columns = rows, columns

    def solve(self, blocks: Array, target: Array, movable: Array, damping: float) -> Array | None:
        """(B, 6), with only the `movable` unknowns free. None unless the damped matrix is positive definite."""
        own, banded, size = np.diagonal(self.slots), self._banded, len(target)
        diagonal = blocks[own][:, SIX, SIX]
        free = movable.reshape(-1, 6) & (diagonal > 0)
        blocks = blocks * (free[self._rows, :, None] & free[self._columns, None])
        blocks[own[:, None], SIX, SIX] = np.where(free, (1 + damping) * diagonal, 1)
        first, second = np.broadcast_arrays(
            6 * self._place[self._rows, None, None] + SIX[:, None], 6 * self._place[self._columns, None, None] + SIX
        )
        low, high = np.minimum(first, second), np.maximum(first, second)
        in_band = high < banded
        offsets = (high - low)[in_band]
        band, border = np.zeros((offsets.max(initial=0) + 1, banded), order="F"), np.zeros((size, size - banded))
        band[offsets, low[in_band]] = blocks[in_band]
        border[low[~in_band], high[~in_band] - banded] = blocks[~in_band]
        ordered = np.empty_like(diagonal)
        ordered[self._place] = free * target.reshape(-1, 6)
        try:
            return _solve_bordered(band, border[:banded], border[banded:], ordered.ravel()).reshape(-1, 6)[self._place]
        except (linalg.LinAlgError, ValueError):  # the latter for values that are not finite
            return None


def _solve_bordered(band: Array, border: Array, corner: Array, target: Array) -> Array:
    """By the Schur complement of the band. Only the upper half of `corner` is read."""
    head, tail = np.split(target, [len(border)])
    solved = np.column_stack([head, border])
    if len(head):
        solved = linalg.solveh_banded(band, solved, lower=True)
    if len(tail):
        tail = linalg.cho_solve(linalg.cho_factor(corner - border.T @ solved[:, 1:]), tail - border.T @ solved[:, 0])
    return np.concatenate([solved[:, 0] - solved[:, 1:] @ tail, tail])
