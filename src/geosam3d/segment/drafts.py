"""From a candidate's masks to labels on the nodes."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.objects.cohesion import main_piece
from geosam3d.objects.masks import LiftedMask, votes
from geosam3d.objects.outlines import outline
from geosam3d.propagate import Propagator
from geosam3d.segment.candidates import NOTHING, Candidate, Finder, Ranking

GUESS_VIEWS = 0.5  # against the masks, what the operator makes of them weighs as much as this many views


@dataclass(frozen=True, eq=False)
class Draft:
    """A selection in the making."""

    probability: Array  # (M,) by node
    sources: tuple[Candidate, ...] = ()  # what it is made of
    belief: float = 1  # the chance that those are what was meant
    rivals: Ranking = NOTHING  # what else its first prompt may have meant

    @cached_property
    def rows(self) -> Array:
        return np.flatnonzero(self.probability > 0.5).astype(np.int32)

    def __or__(self, other: "Draft") -> "Draft":
        probability = np.maximum(self.probability, other.probability)
        return Draft(probability, self.sources + other.sources, min(self.belief, other.belief))


class Labeller:
    """The masks vote, and the operator carries their votes to what they leave open."""

    def __init__(self, finder: Finder, propagate: Propagator) -> None:
        self._finder = finder
        self._propagate = propagate
        pixels = finder.table.pixels
        self.firmness = pixels + np.float32(0.3 * pixels.mean() + 1e-6)  # (M,) what one view says of each node
        self._indexed = lru_cache(64)(lambda track: self._label(finder.indexed(track)))

    def outlines(self, candidate: Candidate) -> list[LiftedMask]:
        if candidate.track in self._finder.index.outlines:
            return self._finder.index.outlines[candidate.track]
        return outline(candidate.table, [candidate.masks], self._finder.views.surveyed)[0]

    def votes(self, candidate: Candidate) -> tuple[Array, Array]:
        return votes(len(self.firmness), candidate.table.visibilities, self.outlines(candidate))

    def probability(self, candidate: Candidate) -> Array:
        return self._label(candidate) if candidate.track is None else self._indexed(candidate.track)

    def draft(self, ranking: Ranking) -> Draft:
        """Of the likeliest candidate."""
        best = ranking.candidates[0]
        return Draft(self.probability(best), (best,), float(ranking.beliefs[0]), ranking)

    def settle(self, inside: Array, outside: Array) -> Array:
        """(M,) labels from evidence for and against each node."""
        guess = GUESS_VIEWS * self.firmness
        spread = self._propagate(inside.copy(), outside.copy())
        return np.asarray((inside + spread * guess) / (inside + outside + guess), np.float32)

    def _label(self, candidate: Candidate) -> Array:
        probability, table = self.settle(*self.votes(candidate)), candidate.table
        rows = np.flatnonzero(probability > 0.5)
        probability[np.setdiff1d(rows, main_piece(rows, table.points, table.pixels), assume_unique=True)] = 0
        return probability
