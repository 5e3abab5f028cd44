"""Image points that show the same spot in several views."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from geosam3d.core.arrays import Array

LOOP_GAP = 10  # views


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

    def common(self, a: int, b: int) -> tuple[Array, Array]:
        """The pixels, in each of two views, of the tracks that both see."""
        here, there = np.flatnonzero(self.view == a), np.flatnonzero(self.view == b)
        _, in_a, in_b = np.intersect1d(self.track[here], self.track[there], return_indices=True)
        return self.pixel[here[in_a]], self.pixel[there[in_b]]

    def split(self, length: int) -> Self:
        """Cut into tracks of about `length` observations, with staggered ends so that the views stay linked."""
        place = np.arange(len(self.track)) - self.starts[self.track]
        part = np.where(self.lengths[self.track] > length, (place + self.track % length) // length, 0)
        return self.of((self.track << 16) + part, self.view, self.pixel)

    def spread(self, cell: float) -> Array:
        """(tracks,) bool: the longest track in each square of `cell` pixels in each view.

        Tracks that skip many views compete only among themselves, as they are short but close loops.
        """
        column, row = np.maximum(self.pixel // cell, 0).astype(np.int64).T
        skips = np.bincount(self.track[1:], (np.diff(self.view) > LOOP_GAP) & (np.diff(self.track) == 0)) > 0
        squares = ((2 * self.view + skips[self.track]) << 32) + (row << 16) + column
        order = np.argsort(-self.lengths[self.track], kind="stable")
        _, first = np.unique(squares[order], return_index=True)
        return np.bincount(self.track[order[first]], minlength=len(self)) > 0

    def thinned(self, cell: float, scarce: int = 0) -> Self:
        """The `spread` tracks, and all that step between two views with fewer than `scarce` tracks in common."""
        kept = self.spread(cell)
        links = self.shared(self.view.max(initial=0) + 1)[self.view[:-1], self.view[1:]]
        kept[self.track[1:][(links < scarce) & (np.diff(self.track) == 0)]] = True
        return self.where(kept[self.track])
