"""A reconstructed scene."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self, get_args

import numpy as np

from geosam3d.core.arguments import as_path, check_count, check_listener, check_type
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import GeoSamError, PromptError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.names import as_category, check_category, check_name, digest
from geosam3d.core.progress import Listener, reporting_waits, silent
from geosam3d.core.prompts import Box3D, Frame, Lasso, Mask, Prompt, Text
from geosam3d.core.report import QualityReport
from geosam3d.core.selection import Selection, SelectionOrName
from geosam3d.export.exporter import Exporter
from geosam3d.export.frame_sheet import frame_sheet
from geosam3d.geometry.bounds import oriented_box
from geosam3d.geometry.samples import some_of
from geosam3d.io.store import SceneStore
from geosam3d.models import MaskModel, resolve_device
from geosam3d.objects.indexer import Indexer
from geosam3d.propagate import Operator
from geosam3d.recon.capture import Capture
from geosam3d.render import rasterize
from geosam3d.render.device import render_device
from geosam3d.scene.choices import Choices
from geosam3d.scene.inventory import Inventory, Item
from geosam3d.scene.notebook import figure, paragraph
from geosam3d.segment.candidates import Candidate
from geosam3d.segment.checks import check_prompts, check_region, check_text, is_positive
from geosam3d.segment.edits import connected_piece, dilate, inside_region
from geosam3d.segment.labels import Draft, assess
from geosam3d.segment.points import Point, point_of
from geosam3d.segment.segmenter import Level, Segmenter

SHOWN_FRAMES, SHOWN_SIDE = 3, 240  # in a notebook


class Scene:
    """Gaussians with their cameras and named objects.

    Wherever a frame is taken, a `Camera` is taken too, and wherever a selection is, a saved object's name.
    """

    def __init__(self, indexer: Indexer, choices: Choices | None = None, listener: Listener = silent) -> None:
        check_type(indexer, Indexer, "The argument of Scene()", "Open a scene folder with Scene.open(path).")
        assert choices
        self.store = indexer.capture.store
        self.indexer = indexer
        self.choices = choices
        self._capture = indexer.capture
        self._listener = listener

    @classmethod
    def open(
        cls,
        path: str | Path,
        *,
        device: str = "auto",
        sam: str | Path | None = None,
        siglip: str | Path | None = None,
        mask_model: str | Path | MaskModel | None = None,
        operator: str | Operator | None = None,
        remember: bool = False,
        listener: Listener = silent,
    ) -> Self:
        """Open a scene folder. `sam` and `siglip` are hub names or folders of weights.

        `mask_model` stands in for SAM: a folder of masks, "module:Class" or an instance. `operator` turns evidence
        into labels: a name in `propagate.operators.OPERATORS`, "module:Class" or an instance. Left out, they are the
        scene's own, and "default" overrules those. With `remember`, the ones given become the scene's own.
        """
        check_listener(listener)
        check_type(siglip, str | Path | None, "`siglip`", "Give a hub name or a folder.")
        store, device = SceneStore(as_path(path, "The scene").absolute(), listener), resolve_device(device)
        capture = Capture(store, render_device(device, listener))
        choices = Choices(capture, sam, mask_model, operator, device)
        if remember:
            with reporting_waits(listener):
                choices.remember()
        choices.announce(listener)
        return cls(Indexer(capture, lambda: choices.outliner, siglip, device, listener), choices, listener)

    def __repr__(self) -> str:
        scale = self.export.metres_per_unit
        facts = [
            f"{len(self.gaussians):,} Gaussians",
            f"frames 0 to {self.frame_count - 1}",
            f"one unit is {scale:.4g} m" if scale else "arbitrary scale",
            f"objects {self.objects}",
        ]
        return f"<Scene '{self.folder}': {', '.join(facts)}>"

    def _repr_html_(self) -> str:
        frames = some_of(self.keyframes, 2 * SHOWN_FRAMES + 1)[1::2]
        sheet = frame_sheet(((frame, self.render(frame)) for frame in frames or self.keyframes), SHOWN_FRAMES)
        return figure(sheet, "\n".join([repr(self), *(self.report.warnings if self.report else ())]))

    @cached_property
    def segmenter(self) -> Segmenter:
        return Segmenter(self.indexer, self.choices.operator)

    @property
    def gaussians(self) -> Gaussians:
        return self._capture.gaussians

    @property
    def report(self) -> QualityReport | None:
        """None for a splat that was imported and not fitted."""
        return self.store.manifest.report

    @property
    def seconds(self) -> dict[str, float]:
        """How long each stage of the reconstruction took."""
        return dict(self.store.manifest.seconds)

    @property
    def folder(self) -> Path:
        return self.store.folder

    @property
    def frame_count(self) -> int:
        return self._capture.poses.frames_total

    @property
    def keyframes(self) -> list[int]:
        """The frames that the Gaussians were fitted to."""
        return list(self._capture.keyframes)

    @property
    def up(self) -> Array:
        """(3,) the direction that is up, in the scene's coordinates."""
        return np.array(self._capture.upright[2])

    @property
    def segmenter_key(self) -> str:
        """Changes with whatever changes a prompt's result: the Gaussians, the mask model and the operator."""
        indexer = self.indexer
        return digest(self.store.manifest.gaussians_key, indexer.key, indexer.scores.weights, self.choices.operator_key)

    def camera(self, frame: int) -> Camera:
        """A source frame's camera, found now if it was not before."""
        return self._capture.camera(frame)

    def picture(self, frame: int) -> Array:
        """(H, W, 3) uint8: the source frame itself."""
        return self._capture.picture(frame)

    def pictures(self, frames: Iterable[int], max_pixels: int | None = None) -> Iterator[tuple[int, Array]]:
        """Many source frames in one pass, in ascending order, each with its number."""
        check_type(frames, Iterable, "The frames", "Give a list of frame numbers, or use `picture` for one.")
        if max_pixels is not None:
            check_count(max_pixels, "`max_pixels`", 1)
        return self._capture.pictures(frames, max_pixels)

    def render(self, frame: Frame, gaussians: Gaussians | None = None) -> Array:
        """(H, W, 3) uint8, with the frame's exposure and lens distortion: the scene, or else `gaussians`.

        What `export` gave in metres lines up too. Other Gaussians, and a `Camera`, must be in the scene's units.
        """
        return self._capture.render(frame, gaussians=_in_scene_units(gaussians))

    def render_depth(self, frame: Frame, gaussians: Gaussians | None = None) -> Array:
        """(H, W) float32: the depth along the camera's z axis of what `render` shows, and 0 where it shows nothing.

        It is in the scene's units, as `camera(frame).unproject` takes it. Multiply by `export.metres_per_unit` for
        metres. Along an outline, it is a blend of the two sides' depths.
        """
        capture, given = self._capture, _in_scene_units(gaussians)
        view = rasterize(self.gaussians if given is None else given, capture.camera(frame), device=capture.device)
        return capture.without_bars(frame, np.where(view.alpha >= 0.5, view.depth, 0))

    def render_mask(self, selection: SelectionOrName, frame: Frame) -> Array:
        """(H, W) bool: where the selection shows, from the Gaussians alone."""
        return self._capture.render_mask(selection, frame)

    def prepare(self) -> None:
        """Do now what the first prompt would otherwise wait for."""
        with reporting_waits(self._listener):
            self.segmenter.prepare()

    def segment(self, *prompts: Prompt, level: Level = "object") -> Selection:
        """The object that the prompts point at, or by `level` the part under the click or the group round it."""
        if level not in get_args(Level):
            raise PromptError(f"There is no level {level!r}. Choose one of {', '.join(get_args(Level))}.")
        check_prompts(prompts, self._capture.size)
        words = next((prompt.text for prompt in prompts if isinstance(prompt, Text)), None)
        with reporting_waits(self._listener):
            return self._selection(self.segmenter.segment(prompts, level), prompts, words)

    def alternatives(self, *prompts: Prompt) -> dict[Level, Selection]:
        """The part, the object and the group, smallest first, as far as they differ."""
        found = {level: self.segment(*prompts, level=level) for level in get_args(Level)}
        whole = found["object"]
        return {level: each for level, each in found.items() if each is whole or (each.mask != whole.mask).any()}

    def find(self, text: str) -> list[Selection]:
        """Every object that `text` names, the best match first."""
        check_text(text)
        with reporting_waits(self._listener):
            matches = self.segmenter.match(text)
            return list(map(partial(self._candidate, words=text), matches.candidates, matches.beliefs.tolist()))

    def inventory(self, *, names: bool = False, text: str | None = None) -> Inventory:
        """All the objects, or those that `text` names, largest first. `names` adds a model's guess at each name."""
        if text is not None:
            check_text(text)
        with reporting_waits(self._listener):
            return self._inventory(names, text)

    def _inventory(self, names: bool, text: str | None) -> Inventory:
        indexer, items = self.indexer, Inventory()
        if text is None:
            index = indexer.index
            found = [(self.segmenter.finder.indexed(track), index.support[track]) for track in index.objects.tolist()]
        else:
            matches = self.segmenter.match(text)
            found = sorted(
                zip(matches.candidates, matches.beliefs, strict=True), key=lambda each: -each[0].cues["size"]
            )
        labels = indexer.labels() if names else {}
        scale = self.export.metres_per_unit
        for candidate, belief in found:
            if (
                candidate.track is not None
                and (selection := self._candidate(candidate, float(belief), text)).mask.any()
            ):
                box = oriented_box(self.gaussians.means[selection.mask], self._capture.upright)
                draw = partial(indexer.thumbnail, candidate.track)
                match = None if text is None else float(belief)
                label = labels.get(candidate.track)
                items.append(Item(selection, np.array(box.center), np.array(box.size), label, draw, match, scale))
        return items

    def distance(self, selection: SelectionOrName) -> Array:
        """(N,) geodesic distance from the selection's clicks, or from its middle. Object borders lengthen it."""
        nodes, selection = self._capture.nodes, self._capture.own(selection)
        distances = nodes.spread(self.segmenter.distance(selection.prompts, nodes.mean(selection.mask)))
        return np.where(nodes.owners < len(nodes), distances, np.inf)

    def select(self, region: Lasso | Box3D) -> Selection:
        """Exactly the Gaussians in `region`, to join to a selection or subtract from it."""
        check_region(region)
        inside = inside_region(self._capture, region).astype(np.float32)
        return self._own(Selection(inside, self.store.manifest.gaussians_key))

    def grow(self, selection: SelectionOrName, steps: int = 1) -> Selection:
        """Add `steps` rings of neighbouring Gaussians."""
        selection = self._own(selection)
        check_count(steps, "The number of steps", 0)
        return selection.edited(
            dilate(selection.probability, self._capture.nodes, self.indexer.plain_cloud.graph(), steps)
        )

    def shrink(self, selection: SelectionOrName, steps: int = 1) -> Selection:
        """Take `steps` rings off, wherever the selection touches something else."""
        selection = self._own(selection)
        return selection.edited((~self.grow(~selection, steps)).probability)

    def connected(self, selection: SelectionOrName, at: Point | None = None) -> Selection:
        """Keep one connected piece: the largest, or the one nearest to `at`, a click or a point of the scene."""
        selection = self._own(selection)
        point = None if at is None else point_of(self._capture, at)
        return selection.edited(selection.probability * connected_piece(self.gaussians, selection.mask, point))

    @property
    def objects(self) -> list[str]:
        """The names of the saved objects."""
        return self.store.object_names()

    def save(
        self, name: str, selection: SelectionOrName, *, category: str | None = None, overwrite: bool = False
    ) -> None:
        """Keep an object. `category` replaces the selection's own."""
        check_name(name)
        selection = self._capture.own(selection)
        if category is not None:
            check_category(category)
            selection = replace(selection, category=as_category(category))
        self.store.save_object(name, selection, overwrite)

    def category(self, name: str) -> str:
        """An object's class: as it was given, or the words that found it, or its name without a trailing number."""
        return self.store.category(name)

    def load(self, name: str) -> Selection:
        return self._own(self.store.load_object(name))

    def rename(self, name: str, new_name: str) -> None:
        """Give an object a name that no other has."""
        selection = self.load(name)
        if self.store.preview_path(name) != self.store.preview_path(new_name):
            self.save(new_name, selection)
            self.delete(name)

    def delete(self, name: str) -> None:
        self.store.delete_object(name)

    @cached_property
    def export(self) -> Exporter:
        """Objects as files and pictures."""
        return Exporter(self.indexer, self.inventory)

    def _candidate(self, candidate: Candidate, belief: float, words: str | None) -> Selection:
        probability = self.segmenter.labeller.probability(candidate)
        return self._selection(Draft(probability, (candidate,), belief), (), words)

    def _selection(self, draft: Draft, prompts: tuple[Prompt, ...], words: str | None) -> Selection:
        masks = sum(isinstance(prompt, Mask) and is_positive(prompt) for prompt in prompts)
        confidence, doubt = assess(draft, self.indexer.survey.table.pixels, masks, self.indexer.scores)
        probability = self._capture.nodes.spread(draft.probability)
        category = as_category(words or "") or None
        key = self.store.manifest.gaussians_key
        return self._own(Selection(probability, key, prompts, confidence, doubt, category))

    def _own(self, selection: SelectionOrName) -> Selection:
        """A selection of this scene, which can show itself without keeping the scene's models in memory."""
        return replace(self._capture.own(selection), _to_html=partial(_selection_html, weakref.ref(self), self.folder))


def _selection_html(opened: weakref.ref[Scene], folder: Path, selection: Selection) -> str:
    with suppress(GeoSamError):  # it is empty, or its scene is gone
        scene = opened() or Scene.open(folder)
        return figure(scene.export.preview(selection, SHOWN_SIDE, trim=False), repr(selection))
    return paragraph(repr(selection))


def _in_scene_units(gaussians: Gaussians | None) -> Gaussians | None:
    check_type(gaussians, Gaussians | None, "`gaussians`", "Give Gaussians, such as scene.export.extract(mug).")
    return None if gaussians is None else gaussians.rescaled(None)
