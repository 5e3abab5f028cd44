"""Prompts to a mask over the nodes."""

from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from operator import or_
from typing import Literal

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import PromptError
from geosam3d.core.extras import lack_of
from geosam3d.core.prompts import Box, Click, Mask, Prompt, Scribble, Text
from geosam3d.objects.index import DUPLICATE, INSIDE
from geosam3d.objects.indexer import Indexer
from geosam3d.objects.masks import LEAN
from geosam3d.objects.visibility import PIXELS, lift_seen
from geosam3d.propagate import Cloud, HeatGeodesicKernel, Operator
from geosam3d.propagate.operators import HeatGeodesic, needs_features, prepared, reads_features
from geosam3d.segment.candidates import Candidate, Finder, Ranking, Spot, boxed, named, stroke_points
from geosam3d.segment.corrections import Corrector
from geosam3d.segment.labels import Draft, Labeller

Level = Literal["part", "object", "group"]
CANDIDATE_VIEWS = 2  # against the user's masks, the track that they resemble weighs as much as this many views
RESEMBLANCE = 0.5  # the IoU from which they resemble it
_REMEMBERED = 64  # steps of each kind, since every correction comes with all the prompts before it


class Segmenter:
    """The first prompt chooses among candidates, and each click that the result does not meet decides it again."""

    def __init__(self, indexer: Indexer, operator: Operator) -> None:
        self._indexer = indexer
        self._scene = scene = indexer.capture
        self._cloud = cloud = _cloud_for(operator, indexer)
        self.finder = finder = Finder(indexer.survey, indexer.index, indexer.views, indexer.scores)
        self.match = lru_cache(256)(self._match)
        self.labeller = Labeller(finder, prepared(operator, cloud))
        remembered = lru_cache(_REMEMBERED)
        self._spot = remembered(lambda click: Spot.at(scene.nodes, scene.camera(click.frame), click))
        self._rank = remembered(finder.at)
        self._corrector = Corrector(scene, finder, self.labeller, self._rank, lambda: self.kernel)
        self._correct = remembered(self._corrector.correct)
        self._clicked = remembered(lambda spot: self._draft(self._rank(spot)))
        self._boxed = remembered(self._box)

    @cached_property
    def kernel(self) -> HeatGeodesicKernel:
        """For distances, whichever operator gives the labels."""
        return HeatGeodesic(k=12, heat_time=1).kernel(self._cloud)

    def prepare(self) -> None:
        """Load the mask model's decoder and the kernels, by a click that is thrown away."""
        self.kernel  # noqa: B018
        self.finder.views.surveyed(0).click(np.array([[0.5, 0.5]]), np.zeros(1))

    def segment(self, prompts: tuple[Prompt, ...], level: Level) -> Draft:
        spots = [spot for prompt in prompts if isinstance(prompt, Click | Scribble) for spot in self._spots(prompt)]
        inside, outside = self._lift_masks([prompt for prompt in prompts if isinstance(prompt, Mask)])
        drafts = [self._masked(inside, outside)] if inside.any() else []
        drafts += [self._boxed(prompt) for prompt in prompts if isinstance(prompt, Box)]
        drafts += [self._named(prompt, spots) for prompt in prompts if isinstance(prompt, Text)]
        first = next((spot for spot in spots if spot.positive), None)
        met: tuple[Spot, ...] = ()
        if not drafts and first:
            drafts, met = [self._clicked(first)], (first,)
        draft = self._at_level(reduce(or_, drafts or [self._nothing()]), level, first)
        for spot in (spot for spot in spots if spot not in met):
            if not spot.is_met_by(draft.rows):
                draft = self._correct(draft, spot, met)
            met += (spot,)
        probability = draft.probability
        if outside.any() and not (inside.any() and len(drafts) == 1 and not spots):  # masks have the last word
            firmness = CANDIDATE_VIEWS * self.labeller.firmness
            probability = (inside + probability * firmness) / (inside + outside + firmness)
        for at, spot in enumerate(met):
            probability = self._corrector.enforce(probability, spot, met[:at])
        if not (probability > 0.5).any():
            raise PromptError("These prompts select nothing. Click nearer the middle of the object, or draw a box.")
        return replace(draft, probability=probability.astype(np.float32))

    def may_have_part(self, prompts: tuple[Prompt, ...]) -> bool:
        """Whether the level "part" has anything to try. Trying takes longer than the prompts themselves."""
        spots = (spot for prompt in prompts if isinstance(prompt, Click | Scribble) for spot in self._spots(prompt))
        first = next((spot for spot in spots if spot.positive), None)
        return first is not None and bool(self._parts(self.segment(prompts, "object").probability > 0.5, first))

    def distance(self, prompts: tuple[Prompt, ...], probability: Array) -> Array:
        """From the positive clicks and strokes among `prompts` or, with none, from the middle of `probability`."""
        seeds, rows = np.zeros(len(probability), np.float32), np.flatnonzero(probability > 0.5)
        for prompt in prompts:
            for spot in self._spots(prompt) if isinstance(prompt, Click | Scribble) and prompt.positive else []:
                seeds[spot.rows] += spot.weights
        if not seeds.any() and len(rows):
            means = self._scene.nodes.gaussians.means[rows]
            seeds[rows[np.linalg.norm(means - np.median(means, axis=0), axis=1).argmin()]] = 1
        return np.asarray(self.kernel.geodesic(seeds))

    def _match(self, text: str) -> Ranking:
        """The things that `text` names, best first."""
        if not len(self.finder.index.nameable):
            raise PromptError(f"{text!r} was not found, since no object stands out in the scene. Click on it.")
        fits = self._indexer.fits(text)
        ranking = named(self.finder, self.finder.index.nameable, fits)
        if not ranking.candidates:
            nearest = ", ".join(dict.fromkeys(self._indexer.looks.nearest[at] for at in np.argsort(-fits["fit"])[:3]))
            raise PromptError(f"{text!r} was not found in the scene (nearest: {nearest}). Try other words, or click.")
        return ranking

    def _spots(self, prompt: Click | Scribble) -> list[Spot]:
        points = [(prompt.x, prompt.y)] if isinstance(prompt, Click) else stroke_points(prompt.mask).tolist()
        spots = [self._spot(Click(prompt.frame, x, y, prompt.positive)) for x, y in points]
        return [spot for spot in spots if len(spot.rows)]

    def _nothing(self) -> Draft:
        return Draft(np.zeros(len(self._scene.nodes), np.float32), belief=0)

    def _draft(self, ranking: Ranking) -> Draft:
        return self.labeller.draft(ranking) if ranking.candidates else self._nothing()

    def _box(self, box: Box) -> Draft:
        camera = self._scene.camera(box.frame)
        place = (np.array([box.x0, box.y0, box.x1, box.y1]) / np.tile([camera.width, camera.height], 2)).clip(0, 1)
        return self._draft(boxed(self.finder, box.frame, place))

    def _named(self, text: Text, spots: list[Spot]) -> Draft:
        """Of several things by that name, one that is clicked on, and none that is clicked off."""
        ranking = self.match(text.text)
        met = [sum(spot.is_met_by(each.rows) for spot in spots) for each in ranking.candidates]
        at = int(np.argmax(met))
        return replace(self._draft(Ranking([ranking.candidates[at]], ranking.beliefs[[at]])), rivals=ranking)

    def _lift_masks(self, masks: list[Mask]) -> tuple[Array, Array]:
        sums = np.zeros((len(self._scene.nodes), 2), np.float32)
        for mask in masks:
            camera = self._scene.camera(mask.frame).within(PIXELS)
            pixels = cv2.resize(
                mask.mask.astype(np.float32), (camera.width, camera.height), interpolation=cv2.INTER_AREA
            )
            both = np.stack([pixels, 1 - pixels]).transpose(1, 2, 0)
            sums += lift_seen(self._scene.nodes, camera, both, self._scene.device)[:, :2]
        inside, outside = sums.clip(min=0).T
        return LEAN * inside, outside

    def _masked(self, inside: Array, outside: Array) -> Draft:
        """The user's masks, with the track that they resemble for the sides that they do not show."""
        finder = self.finder
        shared = inside @ finder.by_node
        overlaps = shared / (inside.sum() + outside @ finder.by_node + 1e-6)
        if overlaps.max(initial=0) < RESEMBLANCE:
            return Draft(self.labeller.settle(inside, outside))
        like = finder.indexed(
            int((overlaps * (1 + finder.index.cues["agreement"]) * (overlaps > RESEMBLANCE)).argmax())
        )
        weight = CANDIDATE_VIEWS * finder.table.pixels
        guess = weight * self.labeller.probability(like)
        return Draft(self.labeller.settle(inside + guess, outside + weight - guess), (like,))

    def _parts(self, held: Array, spot: Spot) -> list[Candidate]:
        """The spot's candidates that lie inside the `held` nodes and are smaller, the likeliest first."""
        pixels = self.finder.table.pixels
        most = DUPLICATE * (pixels @ held)
        return [
            each
            for each in self._rank(spot).candidates
            if spot.is_met_by(each.rows)
            and INSIDE * pixels[each.rows].sum() < pixels[each.rows] @ held[each.rows] < most
        ]

    def _at_level(self, draft: Draft, level: Level, spot: Spot | None) -> Draft:
        """A step down or up the hierarchy, if there is one."""
        pixels, index, held = self.finder.table.pixels, self.finder.index, draft.probability > 0.5
        size = pixels @ held

        def within(rows: Array) -> float:
            return float(pixels[rows] @ held[rows])

        if level == "part" and spot:
            parts = self._parts(held, spot)
            for first in range(len(parts)):  # what one view gave as a part may grow into the whole in the others
                part = self._draft(Ranking(parts[first:], np.ones(len(parts) - first)))
                if within(part.rows) < DUPLICATE * size:
                    return part
        if level == "group":
            things = index.objects.tolist()
            joined = [within(index.rows[at]) > 0.5 * min(size, pixels[index.rows[at]].sum()) for at in things]
            members = [
                self.finder.indexed(at) for at in index.objects[np.isin(index.groups, index.groups[joined])].tolist()
            ]
            return reduce(or_, (Draft(self.labeller.probability(each), (each,)) for each in members), draft)
        return draft


def _cloud_for(operator: Operator, indexer: Indexer) -> Cloud:
    """Many plug-ins never look at the features, so they run without torch too."""
    if not reads_features(operator):
        return indexer.plain_cloud
    if not needs_features(operator) and (lack := lack_of("torch")):
        indexer.capture.store.note(f"{type(operator).__name__} gets features that are all alike. Learning them {lack}")
        return indexer.plain_cloud
    return indexer.cloud
