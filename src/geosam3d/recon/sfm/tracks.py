"""Image points that show the same spot in several views."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from geosam3d.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Tracks:
    """One row an observation, sorted by track and then by view. Tracks are numbered from 0 with no gaps."""

    track: Array  # (O,)
    view: Array  # (O,)
    pixel: Array  # (O, 2), with pixel centres at +0.5

    @classmethod
    def of(cls, track: Array, view: Array, pixel: Array) -> Self:
        """From rows in any order. Tracks seen only once are dropped."""
        rows = np.lexsort((view, track))
        _, lengths = np.unique(track, return_counts=True)
        rows, lengths = rows[np.repeat(lengths > 1, lengths)], lengths[lengths > 1]
        return cls(np.repeat(np.arange(len(lengths)), lengths), view[rows].astype(np.int64), pixel[rows].astype(float))

    def __len__(self) -> int:
        return len(self.lengths)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            np.concatenate([self.track, other.track + len(self)]),
            np.concatenate([self.view, other.view]),
            np.concatenate([self.pixel, other.pixel]),
        )

    @cached_property
    def lengths(self) -> Array:
        return np.bincount(self.track)

    @cached_property
    def starts(self) -> Array:
        """(tracks + 1,): track t owns rows starts[t] to starts[t + 1]."""
        return np.concatenate([[0], np.cumsum(self.lengths)])

    def where(self, rows: Array) -> Self:
        return self.of(self.track[rows], self.view[rows], self.pixel[rows])

    def shared(self, views: int) -> Array:
        """(views, views): how many tracks each two views have in common."""
        seen = sparse.csr_array((np.ones(len(self.view), int), (self.track, self.view)), (len(self), views))
        return np.asarray((seen.T @ seen).toarray() * (1 - np.eye(views, dtype=int)))

    def spread(self, cell: float) -> Array:
        """(tracks,) bool: the longest track in each square of `cell` pixels in each view."""
        column, row = np.maximum(self.pixel // cell, 0).astype(np.int64).T
        order = np.argsort(-self.lengths[self.track], kind="stable")
        _, first = np.unique(((self.view << 32) + (row << 16) + column)[order], return_index=True)
        return np.bincount(self.track[order[first]], minlength=len(self)) > 0

    def thinned(self, cell: float) -> Self:
        return self.where(self.spread(cell)[self.track])
