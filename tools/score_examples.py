"""Examples for the scores: prompts drawn from a capture's labels, the options that they raise, and how good each is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np

import geosam3d as gs
from geosam3d.core.arrays import Array
from geosam3d.evaluate.data.labelled import Labelled, Thing
from geosam3d.evaluate.judges import ViewJudge
from geosam3d.evaluate.studies import ABSENT
from geosam3d.geometry.pixels import inset
from geosam3d.objects.masks import LEAN
from geosam3d.objects.scores import Cues, Decision, Scores
from geosam3d.objects.visibility import PIXELS
from geosam3d.render import rasterize

FRAMES = 6  # of a capture, for prompts and for scoring alike
DRAWN_CLICKS, DRAWN_BOXES, CORRECTED_CLICKS, CORRECTIONS = 4, 3, 3, 2  # for each object
HARM_WEIGHT = 6  # IoU that a correction loses counts this many times as much as IoU that it gains
ABSENT_WEIGHT = 0.3  # people ask for absent things less often than the captures list them
MISREADING = 4.0  # noise on the last of those clicks' logits, so that there are enough mistakes to correct


@dataclass(frozen=True)
class Example:
    capture: str
    decision: Decision
    cues: Cues
    ious: Array  # of each option with what was meant
    weight: float = 1


class Recorder(Scores):
    """Decides as `scores` does, and notes each decision."""

    def __init__(self, scores: Scores) -> None:
        super().__init__(scores.weights)
        self.seen: list[tuple[Decision, Cues, Sequence[Array]]] = []
        self.noise: Callable[[int], Array] | None = None

    def logits(self, decision: Decision, cues: Cues, options: Sequence[Array] = ()) -> Array:
        if len(options):
            self.seen.append((decision, cues, options))
        logits = super().logits(decision, cues)
        return logits + self.noise(len(logits)) if self.noise and decision == Decision.CLICK else logits


class Trial:
    """A labelled capture's scene, which decides by the given scores."""

    def __init__(self, labelled: Labelled, folder: Path, scores: Scores) -> None:
        self.labelled = labelled
        self._scene = gs.Scene.open(folder)
        self._recorder = self._scene.indexer.scores = Recorder(scores)
        self._random = np.random.default_rng(0)
        self._frames = self._posed(labelled.prompt_frames)
        self._outline = lru_cache(64)(labelled.outline)
        cameras = {frame: self._scene.camera(frame) for frame in self._posed(labelled.scored_frames)}
        self._judge = ViewJudge(self._scene.gaussians, cameras, self._outline)

    def select(self, *prompts: gs.Click | gs.Box | gs.Text) -> gs.Selection | None:
        with suppress(gs.GeoSamError):
            return self._scene.segment(*prompts)
        return None

    def iou(self, selection: gs.Selection | None, thing: Thing) -> float:
        return self._judge.score([thing.id], [selection.mask])[0]["iou2d"] if selection else 0

    def listed(self) -> list[bool]:
        """Whether each labelled thing is in the inventory."""
        rows = [self._rows(item.selection) for item in self._scene.inventory()]
        return [self._ious(rows, [thing]).max(initial=0) >= 0.5 for thing in self.labelled.things]

    @property
    def named_things(self) -> list[Thing]:
        names = [thing.name for thing in self.labelled.things]
        return [thing for thing in self.labelled.things if names.count(thing.name) == 1]

    @property
    def absent_names(self) -> Sequence[str]:
        there = " ".join([*(thing.name for thing in self.labelled.things), *self.labelled.excluded]).lower()
        return self.labelled.absent or [name for name in ABSENT if name not in there]

    def correction(self, selection: gs.Selection, thing: Thing, slack: float = 0) -> gs.Click | None:
        """A click in the thickest error of any prompt frame, within `slack` of its greatest depth."""
        errors = []
        for frame in self._frames:
            (true, unknown), shown = self._outline(frame, thing.id), self._scene.render_mask(selection, frame)
            errors += [(frame, True, inset(true & ~shown)), (frame, False, inset(shown & ~true & ~unknown))]
        frame, positive, depths = max(errors, key=lambda error: error[2].max())
        if depths.max() < 3:
            return None
        y, x = self._random.choice(np.argwhere(depths >= (1 - slack) * depths.max())).tolist()
        return gs.Click(frame, x, y, positive)

    def examples(self, decisions: Sequence[Decision]) -> Iterator[Example]:
        for thing in self.labelled.things:
            own = [prompts[0] for prompts in thing.prompts.values()]
            if Decision.CLICK in decisions:
                for click in [each for each in own if isinstance(each, gs.Click)] + self._clicks(thing, DRAWN_CLICKS):
                    yield from self._answer(Decision.CLICK, [thing], click)
            if Decision.BOX in decisions:
                for box in [each for each in own if isinstance(each, gs.Box)] + self._boxes(thing):
                    yield from self._answer(Decision.BOX, [thing], box)
            if Decision.CORRECTION in decisions:
                yield from self._corrections(thing)
        if Decision.TEXT in decisions:
            for thing in self.named_things:
                yield from self._answer(Decision.TEXT, [thing], gs.Text(thing.name))
            for name in self.absent_names:
                yield from self._answer(Decision.TEXT, [], gs.Text(name))

    def _corrections(self, thing: Thing) -> Iterator[Example]:
        clicks = self._clicks(thing, CORRECTED_CLICKS)
        for click in clicks:
            if click is clicks[-1]:
                self._recorder.noise = lambda count: self._random.gumbel(0, MISREADING, count)
            prompts, selection = [click], self.select(click)
            self._recorder.noise = None
            for _ in range(CORRECTIONS):
                if selection and (correction := self.correction(selection, thing, slack=0.2)):
                    prompts.append(correction)
                    [before] = self._ious([self._rows(selection)], [thing])
                    for example in self._answer(Decision.CORRECTION, [thing], *prompts):
                        harm = (HARM_WEIGHT - 1) * np.maximum(before - example.ious, 0)
                        yield replace(example, ious=example.ious - harm)
                    selection = self.select(*prompts)
        other = self.labelled.things[self._random.integers(len(self.labelled.things))]
        if other is not thing and clicks and (second := self._clicks(other, 1)):  # a click that adds a thing
            yield from self._answer(Decision.CORRECTION, [thing, other], clicks[0], *second)

    def _answer(
        self, decision: Decision, meant: list[Thing], *prompts: gs.Click | gs.Box | gs.Text
    ) -> Iterator[Example]:
        """The last decision of this kind that the prompts lead to, and the confidence in their result."""
        self._recorder.seen.clear()
        selection = self.select(*prompts)
        seen = {kind: (cues, options) for kind, cues, options in self._recorder.seen}
        if decision in seen:
            cues, options = seen[decision]
            yield Example(self.labelled.name, decision, cues, self._ious(options, meant), 1 if meant else ABSENT_WEIGHT)
        if selection and len(meant) == 1 and decision != Decision.CORRECTION:
            iou = np.array([self.iou(selection, meant[0])])
            yield Example(self.labelled.name, Decision.CONFIDENCE, seen[Decision.CONFIDENCE][0], iou)

    def _rows(self, selection: gs.Selection) -> Array:
        return np.flatnonzero(self._scene.indexer.capture.nodes.mean(selection.mask) > 0.5)

    def _ious(self, options: Sequence[Array], meant: list[Thing]) -> Array:
        """Over the nodes, each as heavy as it is in the labelled frames. Selecting nothing is right if nothing is."""
        inside, seen = sum((self._lifted[thing.id] for thing in meant), np.zeros(1)), self._lifted[0]
        true = seen * (LEAN * inside > seen - inside)
        shared, sizes = (np.array([weights[rows].sum() for rows in options]) for weights in (true, seen))
        return np.asarray(
            shared / (true.sum() + sizes - shared + 1e-9) if meant else [len(rows) == 0 for rows in options], float
        )

    @cached_property
    def _lifted(self) -> dict[int, Array]:
        """Each node's rendering weight in each thing's labels, and under 0 in all that is labelled."""
        nodes, ids, sums = self._scene.indexer.capture.nodes, [thing.id for thing in self.labelled.things], np.zeros(1)
        for frame in [*self._frames, *self._judge.cameras]:
            camera = self._scene.camera(frame).within(PIXELS // 2)
            masks = [~self._outline(frame, ids[0])[1], *(self._outline(frame, each)[0] for each in ids)]
            small = [
                cv2.resize(mask.astype(np.float32), (camera.width, camera.height), interpolation=cv2.INTER_AREA)
                for mask in masks
            ]
            sums = sums + nodes.gather(rasterize(nodes.scene, camera).lift(np.dstack(small)))
        return dict(zip([0, *ids], np.ascontiguousarray(sums.T), strict=True))

    def _posed(self, frames: Sequence[int]) -> list[int]:
        posed = []
        for frame in frames[:: 1 + (len(frames) - 1) // FRAMES]:
            with suppress(gs.GeoSamError):
                self._scene.camera(frame)
                posed.append(frame)
        return posed

    def _clear_outlines(self, thing: Thing, count: int) -> list[tuple[int, Array]]:
        masks = {frame: self._outline(frame, thing.id)[0] for frame in self._frames}
        largest = max(mask.sum() for mask in masks.values())
        clear = [frame for frame, mask in masks.items() if mask.sum() > largest / 3]
        return [(frame, masks[frame]) for frame in self._random.choice(clear, count).tolist()] if clear else []

    def _clicks(self, thing: Thing, count: int) -> list[gs.Click]:
        clicks = []
        for frame, mask in self._clear_outlines(thing, count):
            depths = inset(mask)
            y, x = self._random.choice(np.argwhere(depths >= 0.15 * depths.max())).tolist()
            clicks.append(gs.Click(frame, x, y))
        return clicks

    def _boxes(self, thing: Thing) -> list[gs.Box]:
        """A little loose, as people draw them."""
        boxes = []
        for frame, mask in self._clear_outlines(thing, DRAWN_BOXES):
            x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
            looseness = self._random.uniform(-0.02, 0.08, 4) * (-width, -height, width, height)
            boxes.append(gs.Box(frame, *np.add((x, y, x + width, y + height), looseness).tolist()))
        return boxes
