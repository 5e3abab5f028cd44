"""A reconstructed scene."""

from functools import cached_property
from pathlib import Path
from typing import Self, get_args

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import PromptError, SceneError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.progress import Listener, silent
from geosam3d.core.prompts import Box3D, Frame, Lasso, Mask, Prompt, Text
from geosam3d.core.report import QualityReport
from geosam3d.core.selection import Selection
from geosam3d.export.cutout import cut_out
from geosam3d.export.preview import side_views, tinted
from geosam3d.io.store import SceneStore
from geosam3d.models import resolve_device
from geosam3d.render import rasterize
from geosam3d.render.device import render_device
from geosam3d.scene.capture import Capture
from geosam3d.scene.catalogue import Catalogue, Item
from geosam3d.segment.asking import Asker
from geosam3d.segment.checks import check_prompts, is_positive
from geosam3d.segment.confidence import assess
from geosam3d.segment.editing import dilate, inside_region
from geosam3d.segment.segmenter import Draft, Level, Segmenter


class Scene:
    """Gaussians with their cameras and named objects. Wherever a frame is taken, a `Camera` is taken too."""

    def __init__(self, capture: Capture, catalogue: Catalogue) -> None:
        self.store, self._capture, self._catalogue = capture.store, capture, catalogue

    @classmethod
    def open(
        cls,
        path: str | Path,
        *,
        device: str = "auto",
        sam: str | Path | None = None,
        siglip: str | Path | None = None,
        listener: Listener = silent,
    ) -> Self:
        """Open a scene folder. `sam` and `siglip` are hub names or folders of weights."""
        store, device = SceneStore(Path(path).absolute()), resolve_device(device)
        capture = Capture(store, render_device(device, listener))
        return cls(capture, Catalogue(capture, sam, siglip, device, listener))

    @property
    def gaussians(self) -> Gaussians:
        return self._capture.gaussians

    @property
    def report(self) -> QualityReport:
        return self.store.manifest.report

    @property
    def seconds(self) -> dict[str, float]:
        """How long each stage of the reconstruction took."""
        return dict(self.store.manifest.seconds)

    def camera(self, frame: int) -> Camera:
        """A source frame's camera, found now if it was not before."""
        return self._capture.camera(frame)

    def picture(self, frame: int) -> Array:
        """(H, W, 3) uint8: the source frame itself."""
        return self._capture.picture(frame)

    def render(self, frame: Frame) -> Array:
        """(H, W, 3) uint8, with the frame's exposure and lens distortion."""
        return self._capture.render(frame)

    def render_mask(self, selection: Selection, frame: Frame) -> Array:
        """(H, W) bool: where the selection shows, from the Gaussians alone."""
        view = rasterize(self.gaussians, self._capture.camera(frame), device=self._capture.device)
        shown = view.blend(np.column_stack([self._own(selection).mask, ~selection.mask]))
        return np.asarray(shown[..., 0] > np.maximum(shown[..., 1], 0.25))

    def prepare(self) -> None:
        """Do now what the first prompt would otherwise wait for."""
        self._segmenter.kernel  # noqa: B018

    def segment(self, *prompts: Prompt, level: Level = "object") -> Selection:
        """The object that the prompts point at, or by `level` the part under the click or the group round it."""
        if level not in get_args(Level):
            raise PromptError(f"There is no level {level!r}. Choose one of {', '.join(get_args(Level))}.")
        check_prompts(prompts, self._capture.size)
        return self._selection(self._segmenter.segment(prompts, level), prompts)

    def alternatives(self, *prompts: Prompt) -> dict[Level, Selection]:
        """The part, the object and the group, smallest first, as far as they differ."""
        found = {level: self.segment(*prompts, level=level) for level in get_args(Level)}
        whole = found["object"]
        return {level: each for level, each in found.items() if each is whole or (each.mask != whole.mask).any()}

    def find(self, text: str) -> list[Selection]:
        """Every object that `text` names, the best match first."""
        return [self._candidate(candidate) for candidate in self._catalogue.match(text)]

    def inventory(self, *, names: bool = False, text: str | None = None) -> list[Item]:
        """All the objects, or those that `text` names, largest first. `names` adds a model's guess at each name."""
        catalogue, items = self._catalogue, []
        labels = catalogue.looks.labels if names else [None] * len(catalogue.objects)
        wanted = catalogue.objects if text is None else catalogue.match(text)
        for candidate, crops, label in zip(catalogue.objects, catalogue.crops(1), labels, strict=True):
            if candidate in wanted and crops and (selection := self._candidate(int(candidate))).mask.any():
                items.append(Item(selection, *_upright_box(self.gaussians.means[selection.mask]), crops[0], label))
        return items

    def select(self, region: Lasso | Box3D) -> Selection:
        """Exactly the Gaussians in `region`, to join to a selection or subtract from it."""
        return Selection(inside_region(self._capture, region).astype(np.float32), self.store.manifest.gaussians_key)

    def grow(self, selection: Selection, steps: int = 1) -> Selection:
        """Add `steps` rings of neighbouring Gaussians."""
        return selection.edited(
            dilate(self._own(selection).probability, self._capture.nodes, self._segmenter.kernel.graph, steps)
        )

    def shrink(self, selection: Selection, steps: int = 1) -> Selection:
        """Take `steps` rings off, wherever the selection touches something else."""
        return ~self.grow(~selection, steps)

    @property
    def objects(self) -> list[str]:
        """The names of the saved objects."""
        return self.store.object_names()

    def save(self, name: str, selection: Selection, *, overwrite: bool = False) -> None:
        self.store.save_object(name, self._own(selection), overwrite)

    def load(self, name: str) -> Selection:
        return self._own(self.store.load_object(name))

    def delete(self, name: str) -> None:
        self.store.delete_object(name)

    def extract(self, selection: Selection, *, trim: bool = True) -> Gaussians:
        """The object alone. `trim` shortens or drops the Gaussians that stick out of it."""
        if not self._own(selection).mask.any():
            raise PromptError("The selection is empty, so there is nothing to extract. Select something first.")
        return cut_out(self.gaussians, selection.mask, self._cameras) if trim else self.gaussians[selection.mask]

    def turntable(self, selection: Selection, frames: int = 48, side: int = 400) -> list[Array]:
        """(side, side, 3) uint8 pictures of the object alone, along the arc from which it was filmed."""
        return side_views(self.extract(selection), self._cameras, frames, side)

    def preview(self, selection: Selection, side: int = 360) -> Array:
        """One picture: the object in a source frame, then alone from four sides."""
        sides = self.turntable(selection, 4, side)
        means = self.gaussians.means[selection.mask][::10]
        prompted = [
            prompt.frame for prompt in selection.prompts if not isinstance(prompt, Text) and is_positive(prompt)
        ]
        frame = (prompted or [max(self._capture.keyframes, key=lambda at: self.camera(at).sees(means).sum())])[0]
        context = tinted(self._capture.picture(frame), self.render_mask(selection, frame))
        width = round(side * context.shape[1] / context.shape[0])
        return np.hstack([cv2.resize(context, (width, side), interpolation=cv2.INTER_AREA), *sides])

    @cached_property
    def _segmenter(self) -> Segmenter:
        capture, catalogue = self._capture, self._catalogue
        asker = Asker(capture, lambda: catalogue.mask_model, capture.device)
        return Segmenter(capture, catalogue.index, asker, catalogue.match, capture.device)

    @cached_property
    def _cameras(self) -> list[Camera]:
        return list(self._capture.spread_cameras(16).values())

    def _candidate(self, candidate: int) -> Selection:
        return self._selection(self._segmenter.settled(candidate), ())

    def _selection(self, draft: Draft, prompts: tuple[Prompt, ...]) -> Selection:
        masks = sum(isinstance(prompt, Mask) and is_positive(prompt) for prompt in prompts)
        confidence, doubt = assess(draft, self._catalogue.index, self._segmenter.kernel.graph, masks)
        return Selection(
            self._capture.nodes.spread(draft.probability), self.store.manifest.gaussians_key, prompts, confidence, doubt
        )

    def _own(self, selection: Selection) -> Selection:
        fits = selection.probability.shape == (len(self.gaussians),)
        if not fits or selection.scene_key != self.store.manifest.gaussians_key:
            raise SceneError("This object was made in another scene, whose Gaussians differ. Segment it again here.")
        return selection


def _upright_box(points: Array) -> tuple[Array, Array]:
    """The centre, and the length, width and height, of the tightest upright box round all but a few strays."""
    low, high = np.quantile(points, [0.003, 0.997], axis=0)
    centre, sides, _ = cv2.minAreaRect(np.clip(points, low, high)[:, :2].astype(np.float32))
    return np.array([*centre, (low[2] + high[2]) / 2]), np.array([max(sides), min(sides), high[2] - low[2]])
