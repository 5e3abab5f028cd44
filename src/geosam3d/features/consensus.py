"""Masks from different views that show the same thing."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from geosam3d.core.arrays import Array
from geosam3d.features.masks import LiftedMask
from geosam3d.features.sighting import Sighting

SAMPLE = 24_000  # Gaussians that overlaps are measured on
ROOT = 0.75
MATCH = 0.6  # the IoU from which a mask shows the same thing


@dataclass(frozen=True, eq=False)
class Track:
    """One thing, as the masks that show it."""

    masks: Array  # the best one in each view that has any
    rows: Array  # the sampled Gaussians that those masks vote for
    overlaps: Array  # (masks,) its IoU with every mask, in that mask's view
    areas: Array  # (views,) its size in each view


class Consensus:
    """Compares sets of Gaussians with all masks at once."""

    def __init__(self, count: int, sightings: list[Sighting], masks: list[LiftedMask]) -> None:
        self.sample = np.flatnonzero(np.random.default_rng(0).random(count) < SAMPLE / count)
        # Roots of the weights: by area alone, a few large Gaussians would make a sample noisy.
        weights = np.zeros((count, len(sightings)), np.float32)
        for view, sighting in enumerate(sightings):
            weights[sighting.rows, view] = sighting.weights**ROOT
        self.weights = weights[self.sample]
        self.areas = self.weights.sum(1).astype(float) ** (1 / ROOT)
        position = np.full(count, -1, np.int32)
        position[self.sample] = np.arange(len(self.sample))
        members = [position[sightings[mask.view].rows[mask.members]] for mask in masks]
        self.members = [rows[rows >= 0] for rows in members]
        self.views = np.array([mask.view for mask in masks], int)
        self.quality = np.array([mask.quality for mask in masks])
        lengths = [len(rows) for rows in self.members]
        columns = np.concatenate([np.empty(0, np.int32), *self.members])
        values = self.weights[columns, self.views.repeat(lengths)]
        self._by_mask = sparse.csr_array((values, columns, np.cumsum([0, *lengths])), (len(masks), len(self.sample)))
        self._by_gaussian = self._by_mask.T.tocsr()
        self.sizes = self._by_mask.sum(1)

    def measure(self, masks: Array) -> Track:
        """The thing that `masks` vote for."""
        votes = np.zeros(len(self.sample), np.float32)
        for mask in masks:
            votes[self.members[mask]] += self.weights[self.members[mask], self.views[mask]]
        rows = np.flatnonzero(votes)
        rows = rows[2 * votes[rows] > self.weights[rows][:, self.views[masks]].sum(1)]
        return Track(masks, rows, self.overlaps(rows), self.weights[rows].sum(0))

    def overlaps(self, rows: Array) -> Array:
        """The IoU of some sampled Gaussians with every mask, in that mask's view."""
        shared = np.ones(len(rows), np.float32) @ self._by_gaussian[rows]
        return np.asarray(shared / (self.weights[rows].sum(0)[self.views] + self.sizes - shared + 1e-6))

    def follow(self, masks: Array) -> Track:
        """Add matching masks from other views, whose Gaussians in turn match views from further round."""
        track = self.measure(masks)
        for _ in range(5):
            matching = np.flatnonzero(track.overlaps > MATCH)
            matching = matching[np.argsort(-track.overlaps[matching] * self.quality[matching] ** 0.5, kind="stable")]
            best = matching[np.unique(self.views[matching], return_index=True)[1]]
            if not len(best) or np.array_equal(best, track.masks):
                break
            track = self.measure(best)
        return track

    def tracks(self, limit: int) -> list[Track]:
        """Up to `limit` distinct things, starting from the surest masks."""
        found: list[Track] = []
        spent = np.array([len(rows) < 4 for rows in self.members], bool)
        for seed in np.argsort(-self.quality, kind="stable"):
            if spent[seed]:
                continue
            track = self.follow(np.array([seed]))
            repeats = spent[track.masks].mean() > 0.5 and any(
                other.overlaps[track.masks].mean() > 0.9 * track.overlaps[track.masks].mean() for other in found
            )
            spent |= track.overlaps > 0.75
            if not repeats and len(track.rows):
                found.append(track)
            if len(found) == limit:
                break
        return found
