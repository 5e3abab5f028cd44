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
_MARGIN = 0.1  # by which a clicked pixel is carried past one half, so that it shows so at any size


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
        options = [*self._rereadings(draft, spot), *self._pieces(held, spot), *self._patches(held, spot, earlier)]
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
        """Turn as little as will meet a spot: the nodes that show most there and least elsewhere."""
        wrong = (probability[spot.rows] > 0.5) != spot.positive
        excess = spot.weights @ wrong - 0.5 + _MARGIN
        if excess <= 0:
            return probability
        opposed = np.isin(spot.rows, [row for other in others if other.positive != spot.positive for row in other.rows])
        order = np.lexsort([(self._pixels[spot.rows] + 1e-3) / spot.weights, opposed])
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

    def _patches(self, held: Array, spot: Spot, earlier: tuple[Spot, ...]) -> list[_Option]:
        """The least that will do, and heat's fronts at a few times. Contrast holds a front back."""
        least = self.enforce(held.astype(np.float32), spot, earlier) > 0.5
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
        held, size = draft.probability > 0.5, self._pixels[draft.rows].sum() + 1e-3
        depth, deepest, area, gap, radius = self._shown(held, spot, options)
        kind = {each: np.array([option.kind == each for option in options], float) for each in Kind}
        known = 1 - kind[Kind.PATCH]
        change = np.array([self._pixels @ (option.members != held) for option in options]) / size
        belief = np.log([option.belief + 1e-3 for option in options])
        near = np.exp(-gap / (0.1 * radius + 1))
        sign = 1.0 if spot.positive else -1.0

        wholes = [*draft.rivals.candidates, *self._rank(spot).candidates * spot.positive]
        likeness = pair_overlaps(common_sizes([*sets, *(each.rows for each in wholes)], self._pixels))[
            : len(sets), len(sets) :
        ]
        offered = np.array([each.cues["offered"] for each in wholes])

        def cue(name: str) -> Array:
            return np.array([option.candidate.cues[name] if option.candidate else 0 for option in options])

        return {
            "natural": (likeness**2 * offered).max(1, initial=0),
            "natural1": (likeness * offered**2).max(1, initial=0),
            "believed": np.log(likeness[:, : len(draft.rivals.beliefs)] ** 3 @ draft.rivals.beliefs + 0.01),
            "piece_offered": cue("offered") * kind[Kind.PIECE],
            "reread_offered": cue("offered") * kind[Kind.REREAD],
            "adds": kind[Kind.PIECE] * spot.positive * np.exp(belief) * (1 - near),
            "sure_patch": kind[Kind.PATCH] * draft.belief,
            "dot": kind[Kind.PATCH] * np.log((deepest + 1) / (gap + 1)).clip(max=0),
            "far_patch": kind[Kind.PATCH] * np.log1p(gap / (radius + 1)),
            "reread": kind[Kind.REREAD],
            "piece": kind[Kind.PIECE],
            "piece_sign": kind[Kind.PIECE] * sign,
            "patch_sign": kind[Kind.PATCH] * sign,
            "reread_belief": kind[Kind.REREAD] * belief,
            "piece_belief": kind[Kind.PIECE] * belief,
            "centred": np.log((depth + 1) / (deepest + 1)),
            "centred_linear": (depth + 1) / (deepest + 1),
            "spread": np.log(area / (gap + 1) ** 2 + 3),
            "change": np.log(change + 0.01),
            "change_patch": np.log(change + 0.01) * kind[Kind.PATCH],
            "change_near": np.log(change + 0.01) * near,
            "near_known": near * known,
            "agreement": cue("agreement"),
            "offered": cue("offered"),
            "views": np.log1p(cue("views")),
            "cropped": cue("cropped") ** 0.5,
            "unmet": np.array([sum(not each.is_met_by(rows) for each in earlier) for rows in sets], float).clip(max=1),
        }

    def _shown(self, held: Array, spot: Spot, options: list[_Option]) -> tuple[Array, Array, Array, float, float]:
        """In the clicked view, in pixels: how deep in each option's change the click lies, that change's greatest
        depth and its area; the click's distance from the outline; and the selection's radius."""
        nodes, camera = self._scene.nodes, spot.camera.within(PIXELS // 2)
        members = np.column_stack([nodes.spread(each) for each in [held, *(option.members for option in options)]])
        before, *afters = to_masks(rasterize(nodes.scene, camera, device=self._scene.device), members)
        x, y = (spot.place * (camera.width, camera.height)).astype(int).tolist()
        depths = [_depth(after != before) for after in afters]
        return (
            np.array([each[y, x] for each in depths]),
            np.array([each.max() for each in depths]),
            np.array([np.count_nonzero(each) for each in depths]),
            float(_depth(before != spot.positive)[y, x]),
            float(np.sqrt(before.sum() / np.pi)),
        )


def _depth(region: Array) -> Array:
    """Each pixel's distance from the nearest one outside the region or the picture."""
    return np.asarray(cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1])
