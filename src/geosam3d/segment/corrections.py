"""A click that the selection does not meet: every way to meet it is weighed, and the most natural one is taken."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.objects.cues import Cues
from geosam3d.objects.masks import common_sizes, pair_overlaps
from geosam3d.objects.scores import Decision
from geosam3d.objects.visibility import PIXELS
from geosam3d.propagate import HeatGeodesicKernel
from geosam3d.render import rasterize
from geosam3d.render.picture import to_masks
from geosam3d.segment.candidates import Candidate, Finder, Ranking
from geosam3d.segment.context import SceneView
from geosam3d.segment.drafts import Draft, Labeller
from geosam3d.segment.spots import Spot

CONSIDERED = 12  # candidates of each kind, the likeliest
REACHES = (0.5, 1, 2)  # of a patch, in distances from the click to the selection's outline
_MARGIN = 0.05  # by which a clicked pixel is carried past one half, so that it shows so at any size


class Kind(Enum):
    REREAD = auto()  # another candidate, in place of the selection
    PIECE = auto()  # a candidate at the click, added or taken off
    PATCH = auto()  # what heat reaches from the click, added or taken off


@dataclass(frozen=True, eq=False)
class _Option:
    kind: Kind
    members: Array  # (M,) bool: the selection that it makes
    candidate: Candidate | None = None
    belief: float = 1  # in that candidate


@dataclass(frozen=True, eq=False)
class _Shown:
    """What C options would change in the clicked view, in pixels."""

    depth: Array  # (C,) of the click, inside each change
    deepest: Array  # (C,) of any pixel
    area: Array  # (C,)
    gap: float  # from the click to the selection's outline
    radius: float  # of the selection


class Corrector:
    def __init__(
        self,
        scene: SceneView,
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
        """`draft`, decided again with `spot` as well as the `earlier` ones."""
        held = draft.probability > 0.5
        options = [*self._rereadings(draft, spot), *self._pieces(held, spot), *self._patches(draft, spot, earlier)]
        sets = [np.flatnonzero(option.members).astype(np.int32) for option in options]
        cues = self._cues(draft, spot, earlier, options, sets)
        chosen = options[int(self._finder.scores.beliefs(Decision.CORRECTION, cues, sets, self._pixels).argmax())]
        if chosen.candidate is None:
            return replace(draft, probability=np.where(chosen.members == held, draft.probability, chosen.members))
        piece = self._labeller.probability(chosen.candidate)
        if chosen.kind == Kind.REREAD:
            return replace(
                draft, probability=piece, sources=(chosen.candidate,), belief=max(draft.belief, chosen.belief)
            )
        if spot.positive:
            return replace(
                draft, probability=np.maximum(draft.probability, piece), sources=(*draft.sources, chosen.candidate)
            )
        return replace(draft, probability=np.minimum(draft.probability, 1 - piece))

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

    def _members(self, rows: Array) -> Array:
        members = np.zeros(len(self._pixels), bool)
        members[rows] = True
        return members

    def _rereadings(self, draft: Draft, spot: Spot) -> list[_Option]:
        rivals = zip(draft.rivals.candidates, draft.rivals.beliefs.tolist(), strict=True)
        meeting = [(each, belief) for each, belief in rivals if spot.is_met_by(each.rows)]
        return [_Option(Kind.REREAD, self._members(each.rows), each, belief) for each, belief in meeting[:CONSIDERED]]

    def _pieces(self, held: Array, spot: Spot) -> list[_Option]:
        ranking, options = self._rank(spot), []
        for each, belief in zip(ranking.candidates, ranking.beliefs.tolist(), strict=True):
            members = held.copy()
            members[each.rows] = spot.positive
            if spot.share(each.rows) > 0.5 and members.any():
                options.append(_Option(Kind.PIECE, members, each, belief))
        return options[: 2 * CONSIDERED]

    def _patches(self, draft: Draft, spot: Spot, earlier: tuple[Spot, ...]) -> list[_Option]:
        """The least that will do, and heat's fronts at a few times. Contrast holds a front back."""
        held, least = draft.probability > 0.5, self.enforce(draft.probability, spot, earlier) > 0.5
        seeds = np.zeros(len(held), np.float32)
        seeds[spot.rows] = spot.weights * (held[spot.rows] != spot.positive)
        arrivals = np.asarray(self._kernel().geodesic(seeds))
        beyond = arrivals[(held == spot.positive) & (self._pixels > 0)]
        # The outline is where the front has met a few nodes of the other side, since one may be a stray.
        outline = np.partition(beyond, 7)[7] if len(beyond) > 7 else np.inf
        reached = [arrivals < reach * outline for reach in REACHES] if np.isfinite(outline) else []
        return [_Option(Kind.PATCH, np.where(patch, spot.positive, least)) for patch in [held != least, *reached]]

    def _cues(
        self, draft: Draft, spot: Spot, earlier: tuple[Spot, ...], options: list[_Option], sets: list[Array]
    ) -> Cues:
        held = draft.probability > 0.5
        shown = self._shown(held, spot, options)
        is_patch, is_piece = (np.array([each.kind == kind for each in options]) for kind in (Kind.PATCH, Kind.PIECE))
        changed = np.array([self._pixels @ (option.members != held) for option in options])
        change = np.log(changed / (self._pixels @ held + 1e-3) + 0.01)
        beliefs = np.array([option.belief for option in options])
        on_outline = np.exp(-shown.gap / (0.1 * shown.radius + 1))
        wholes = [*draft.rivals.candidates, *(self._rank(spot).candidates if spot.positive else ())]
        likeness = pair_overlaps(common_sizes([*sets, *(each.rows for each in wholes)], self._pixels))
        offered = np.array([each.cues["offered"] for each in wholes])
        return {
            "centred": (shown.depth + 1) / (shown.deepest + 1),  # people click in the middle of what is wrong
            "sprawl": np.log(shown.area / (shown.gap + 1) ** 2 + 3),
            "dot": is_patch * np.log((shown.deepest + 1) / (shown.gap + 1)).clip(max=0),  # far inside the error
            "change": change,
            "change_on_outline": change * on_outline,
            "natural": (likeness[: len(sets), len(sets) :] ** 2 * offered).max(1, initial=0),  # of the result
            "offered": np.array([each.candidate.cues["offered"] if each.candidate else 0 for each in options]),
            "log_views": np.log1p([each.candidate.cues["views"] if each.candidate else 0 for each in options]),
            "log_piece_belief": is_piece * np.log(beliefs + 1e-3),
            "adds_object": is_piece * spot.positive * beliefs * (1 - on_outline),
            "undoes": np.array([not all(each.is_met_by(rows) for each in earlier) for rows in sets], float),
        }

    def _shown(self, held: Array, spot: Spot, options: list[_Option]) -> _Shown:
        nodes, camera = self._scene.nodes, spot.camera.within(PIXELS // 2)
        members = np.column_stack([nodes.spread(each) for each in [held, *(option.members for option in options)]])
        before, *afters = to_masks(rasterize(nodes.scene, camera, device=self._scene.device), members)
        x, y = (spot.place * (camera.width, camera.height)).astype(int).tolist()
        depths = [_depth(after != before) for after in afters]
        return _Shown(
            depth=np.array([each[y, x] for each in depths]),
            deepest=np.array([each.max() for each in depths]),
            area=np.array([np.count_nonzero(each) for each in depths]),
            gap=float(_depth(before != spot.positive)[y, x]),
            radius=float(np.sqrt(before.sum() / np.pi)),
        )


def _depth(region: Array) -> Array:
    """Each pixel's distance from the nearest one outside the region or the picture."""
    return np.asarray(cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1])
