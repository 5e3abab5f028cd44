"""A click that the selection does not meet: every way to meet it is weighed, and the most natural one is taken."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.geometry.pixels import inset
from geosam3d.objects.masks import common_sizes, pair_overlaps
from geosam3d.objects.scores import Cues, Decision
from geosam3d.objects.visibility import PIXELS
from geosam3d.propagate import HeatGeodesicKernel
from geosam3d.recon.capture import Capture
from geosam3d.render import rasterize
from geosam3d.render.picture import to_masks
from geosam3d.segment.candidates import Candidate, Finder, Ranking, Spot
from geosam3d.segment.labels import Draft, Labeller

CONSIDERED = 12  # candidates of each kind, the likeliest
# Of a patch, in distances from the click to the selection's outline: for a click on that outline, and for any.
TOUCHES_UP, REACHES = (0, 0.5), (1, 2)
ON_OUTLINE = 0.15
_MARGIN = 0.05  # by which a clicked pixel is carried past one half, so that it shows so at any size
RIM = 0.1  # of the selection's radius: the width of its outline


class Kind(Enum):
    REREAD = auto()  # another of the first prompt's candidates, to which the selection grows or shrinks
    PIECE = auto()  # a candidate at the click, added or taken off
    PATCH = auto()  # what heat reaches from the click, added or taken off


@dataclass(frozen=True, eq=False)
class _Option:
    kind: Kind
    members: Array  # (M,) bool: the selection that it makes
    candidate: Candidate | None = None
    belief: float = 1  # in that candidate


class Corrector:
    def __init__(
        self,
        scene: Capture,
        finder: Finder,
        labeller: Labeller,
        rank: Callable[[Spot], Ranking],
        kernel: Callable[[], HeatGeodesicKernel],
    ) -> None:
        self._scene = scene
        self._finder = finder
        self._labeller = labeller
        self._rank = rank
        self._kernel = kernel
        self._pixels = finder.table.pixels

    def correct(self, draft: Draft, spot: Spot, earlier: tuple[Spot, ...]) -> Draft:
        """`draft`, decided again with `spot` as well as the `earlier` ones. It only grows, or only shrinks."""
        held = draft.probability > 0.5
        view = ClickedView(self._scene, spot, held)
        patches = self._patches(draft, spot, earlier, view.on_outline > ON_OUTLINE)
        options = [*self._rereadings(draft, spot), *self._pieces(held, spot), *patches]
        sets = [np.flatnonzero(option.members).astype(np.int32) for option in options]
        cues = self._cues(draft, view, earlier, options, sets)
        chosen = options[int(self._finder.scores.beliefs(Decision.CORRECTION, cues, sets, self._pixels).argmax())]
        if chosen.candidate is None:
            return replace(draft, probability=np.where(chosen.members == held, draft.probability, chosen.members))
        piece = self._labeller.probability(chosen.candidate)
        sources = (chosen.candidate,) if chosen.kind == Kind.REREAD else draft.sources
        belief = max(draft.belief, chosen.belief) if chosen.kind == Kind.REREAD else draft.belief
        if spot.positive:
            probability = np.maximum(draft.probability, piece)
            sources = tuple(dict.fromkeys((*sources, chosen.candidate)))
        else:
            probability = np.minimum(draft.probability, piece if chosen.kind == Kind.REREAD else 1 - piece)
        return Draft(probability, sources, belief, draft.rivals)

    def enforce(self, probability: Array, spot: Spot, others: Sequence[Spot]) -> Array:
        """Turn as little as will meet a spot: nodes that show most there, least elsewhere, and are least sure."""
        wrong = (probability[spot.rows] > 0.5) != spot.positive
        excess = spot.weights @ wrong - 0.5 + _MARGIN
        if excess <= 0:
            return probability
        opposed = np.isin(spot.rows, [row for other in others if other.positive != spot.positive for row in other.rows])
        cost = (self._pixels[spot.rows] + 1e-3) * np.abs(probability[spot.rows] - 0.5)
        order = np.lexsort([cost / spot.weights, opposed])
        order = order[wrong[order]]
        turned = order[: np.searchsorted(spot.weights[order].cumsum(), excess) + 1]
        probability = probability.copy()
        probability[spot.rows[turned]] = spot.positive
        return probability

    def _rereadings(self, draft: Draft, spot: Spot) -> list[_Option]:
        held, options = draft.probability > 0.5, []
        for each, belief in zip(draft.rivals.candidates, draft.rivals.beliefs.tolist(), strict=True):
            if spot.is_met_by(each.rows):
                members = held & spot.positive
                members[each.rows] = held[each.rows] | spot.positive
                options.append(_Option(Kind.REREAD, members, each, belief))
        return [option for option in options if option.members.any()][:CONSIDERED]

    def _pieces(self, held: Array, spot: Spot) -> list[_Option]:
        ranking, options = self._rank(spot), []
        for each, belief in zip(ranking.candidates, ranking.beliefs.tolist(), strict=True):
            members = held.copy()
            members[each.rows] = spot.positive
            if spot.share(each.rows) > 0.5 and members.any():
                options.append(_Option(Kind.PIECE, members, each, belief))
        return options[: 2 * CONSIDERED]

    def _patches(self, draft: Draft, spot: Spot, earlier: tuple[Spot, ...], is_on_outline: bool) -> list[_Option]:
        """What heat's front reaches from the click in a given time, or ahead of the positive clicks' front."""
        held, least = draft.probability > 0.5, self.enforce(draft.probability, spot, earlier) > 0.5
        seeds = np.zeros(len(held), np.float32)
        seeds[spot.rows] = spot.weights * (held[spot.rows] != spot.positive)
        arrivals = np.asarray(self._kernel().geodesic(seeds))
        beyond = arrivals[(held == spot.positive) & (self._pixels > 0)]
        # The outline is where the front has met a few nodes of the other side, since one may be a stray.
        outline = np.partition(beyond, 7)[7] if len(beyond) > 7 else np.inf
        reaches = (*TOUCHES_UP, *REACHES) if is_on_outline else REACHES  # further in, a dot mends nothing
        reached = [arrivals < reach * outline for reach in reaches] if np.isfinite(outline) else [held != least]
        if not spot.positive and (kept := [each for each in earlier if each.positive]):
            rivals = np.zeros(len(held), np.float32)
            for each in kept:
                rivals[each.rows] += each.weights
            reached.append(arrivals < self._kernel().geodesic(rivals))
        return [_Option(Kind.PATCH, np.where(patch, spot.positive, least)) for patch in reached]

    def _cues(
        self, draft: Draft, view: "ClickedView", earlier: tuple[Spot, ...], options: list[_Option], sets: list[Array]
    ) -> Cues:
        spot, held, on_outline = view.spot, draft.probability > 0.5, view.on_outline
        is_piece = np.array([each.kind == Kind.PIECE for each in options])
        changed = np.array([self._pixels @ (option.members != held) for option in options])
        change = np.log(changed / (self._pixels @ held + 1e-3) + 0.01)
        beliefs = np.array([option.belief for option in options])
        wholes = [*draft.sources, *draft.rivals.candidates, *(self._rank(spot).candidates if spot.positive else ())]
        likeness = pair_overlaps(common_sizes([*sets, *(each.rows for each in wholes)], self._pixels))
        # A candidate that the click rules out is no model for the result, unless that is a matter of its outline.
        is_open = [spot.is_met_by(each.rows) for each in wholes]
        offered = np.array([each.cues["offered"] for each in wholes]) * np.where(is_open, 1, on_outline)
        return view.cues([option.members for option in options]) | {
            "change": change,
            "change_on_outline": change * on_outline,
            "natural": (likeness[: len(sets), len(sets) :] ** 2 * offered).max(1, initial=0),  # of the result
            "offered": np.array([each.candidate.cues["offered"] if each.candidate else 0 for each in options]),
            "log_views": np.log1p([each.candidate.cues["views"] if each.candidate else 0 for each in options]),
            "log_piece_belief": is_piece * np.log(beliefs + 1e-3),
            "adds_object": is_piece * spot.positive * beliefs * (1 - on_outline),
            "undoes": np.array([not all(each.is_met_by(rows) for each in earlier) for rows in sets], float),
        }


class ClickedView:
    def __init__(self, scene: Capture, spot: Spot, held: Array) -> None:
        camera = spot.camera.within(PIXELS // 2)
        self.spot = spot
        self._nodes = scene.nodes
        self._rendering = rasterize(scene.nodes.scene, camera, device=scene.device)
        self._pixel = tuple((spot.place[::-1] * (camera.height, camera.width)).astype(int))
        [self._before] = self._masks([held])
        self._gap = inset(self._before != spot.positive)[self._pixel]
        radius = np.sqrt(self._before.sum() / np.pi)
        self.on_outline = float(np.exp(-self._gap / (RIM * radius + 1)))  # 1 there, and 0 far from it

    def cues(self, selections: Sequence[Array]) -> Cues:
        """Of the pixels that each of some (M,) bool selections would change."""
        depths = [inset(after != self._before) for after in self._masks(selections)]
        return {
            # People click in the middle of what is wrong.
            "centred": np.array([(each[self._pixel] + 1) / (each.max() + 1) for each in depths]),
            "sprawl": np.log([np.count_nonzero(each) / (self._gap + 1) ** 2 + 3 for each in depths]),
        }

    def _masks(self, selections: Sequence[Array]) -> Array:
        return to_masks(self._rendering, np.column_stack([self._nodes.spread(each) for each in selections]))
