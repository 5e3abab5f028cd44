"""From a candidate's masks to labels on the nodes, and how likely those are to be right."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import expit

from geosam3d.core.arrays import Array
from geosam3d.objects.masks import LiftedMask, votes
from geosam3d.objects.outlines import outline
from geosam3d.objects.scores import Decision, Scores
from geosam3d.objects.tracks import main_piece
from geosam3d.propagate import Propagator
from geosam3d.segment.candidates import NOTHING, Candidate, Finder, Ranking

GUESS_VIEWS = 0.5  # against the masks, what the operator makes of them weighs as much as this many views
LOW = 0.6
ENOUGH_VIEWS = 3
FEW_VIEWS = "Few views show it, so its far side is a guess. Film it from more sides, or prompt it in more frames."
AMBIGUOUS = "The prompt could as well mean a part, a larger whole or a neighbour. Add a click, or draw a box."
DISAGREEING = "The views disagree on its outline, as for thin, shiny or fused things. Film it closer, or add clicks."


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


def assess(draft: Draft, pixels: Array, mask_views: int, scores: Scores) -> tuple[float, str | None]:
    """The chance that it is good, and the likeliest cause if that is low. `mask_views` had the user's own masks."""
    offered = mask_views / (mask_views + 2)  # without a track, each mask counts as a click that offers it
    views = float(mask_views)
    if draft.sources:
        shares = [pixels[each.rows] @ draft.probability[each.rows] + 1e-9 for each in draft.sources]
        offered = max(offered, np.average([each.cues["offered"] for each in draft.sources], weights=shares))
        views += np.average([each.cues["views"] for each in draft.sources], weights=shares)
    cues = {"bias": np.ones(1), "belief": np.array([draft.belief]), "offered": np.array([offered])}
    confidence = float(expit(scores.logits(Decision.CONFIDENCE, cues, [draft.rows])[0]))
    if confidence >= LOW:
        return confidence, None
    return confidence, FEW_VIEWS if views < ENOUGH_VIEWS else AMBIGUOUS if draft.belief < offered else DISAGREEING
