"""A scene's objects as the networks find them, kept in its cache."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError, PromptError
from geosam3d.core.progress import Listener, Progress
from geosam3d.core.selection import Selection
from geosam3d.features import naming
from geosam3d.features.crops import object_crops
from geosam3d.features.evidence import Evidence
from geosam3d.features.hierarchy import Kind
from geosam3d.features.index import VERSION, ObjectIndex
from geosam3d.features.indexing import build_index, learn_features, plain_cloud
from geosam3d.features.survey import PICTURE_PIXELS, Survey
from geosam3d.features.vocabulary import VOCABULARY
from geosam3d.io.atomic import load_arrays, save_arrays
from geosam3d.io.store import CACHE, DAMAGE, SceneStore, digest
from geosam3d.models import ImageTextModel, MaskModel, Siglip, resolve_device
from geosam3d.propagate import Cloud, Operator
from geosam3d.recon.presets import preset_named
from geosam3d.render.device import render_device
from geosam3d.scene.capture import Capture
from geosam3d.scene.choices import Choices
from geosam3d.scene.outliner import Outliner, model_key
from geosam3d.segment.asking import Asker
from geosam3d.segment.checks import check_text
from geosam3d.segment.segmenter import Segmenter

T = TypeVar("T", Evidence, ObjectIndex, naming.Looks)
_FILES: dict[type, str] = {Evidence: "evidence", ObjectIndex: "index", naming.Looks: "looks"}


@dataclass(frozen=True, eq=False)
class Item:
    """One object of a scene's inventory."""

    selection: Selection
    center: Array  # (3,) of its upright box, in scene units
    size: Array  # (3,) its length, width and height
    label: str | None  # a model's guess, if names were asked for
    _draw: Callable[[], Array] = field(repr=False)

    @property
    def thumbnail(self) -> Array:
        """(H, W, 3) uint8. Drawing them takes longer than all the rest, so it waits until one is wanted."""
        return self._draw()


class Catalogue:
    """Built at the first need, and again if the cache is deleted."""

    def __init__(
        self,
        capture: Capture,
        choices: Choices,
        siglip: str | Path | None,
        device: str,
        listener: Listener,
    ) -> None:
        self.capture, self._device, self._listener = capture, device, listener
        self.choices, self._siglip = choices, siglip or Siglip.DEFAULT
        self.names_key = model_key(self._siglip)
        self._lock = threading.RLock()
        self.match = lru_cache(256)(self._match)

    @classmethod
    def open(
        cls,
        path: Path,
        device: str,
        sam: str | Path | None,
        siglip: str | Path | None,
        mask_model: str | Path | MaskModel | None,
        operator: str | Operator | None,
        listener: Listener,
    ) -> Self:
        store, device = SceneStore(path.absolute(), listener), resolve_device(device)
        capture = Capture(store, render_device(device, listener))
        return cls(capture, Choices(capture, sam, mask_model, operator, device), siglip, device, listener)

    @property
    def outliner(self) -> Outliner:
        return self.choices.outliner

    @property
    def operator(self) -> Operator:
        return self.choices.operator

    @property
    def operator_key(self) -> str:
        return self.choices.operator_key

    @cached_property
    def asker(self) -> Asker:
        return Asker(self.capture, lambda: self.outliner.model, self.capture.device)

    @cached_property
    def segmenter(self) -> Segmenter:
        return Segmenter(
            self.capture, self.index, self.cloud, self.operator, self.asker, self.match, self.capture.device
        )

    @cached_property
    def _name_model(self) -> ImageTextModel:
        return Siglip(self._siglip, self._device)

    @cached_property
    def _cameras(self) -> dict[int, Camera]:
        count = preset_named(self.capture.store.manifest.preset).mask_views
        return self.capture.spread_cameras(count, self.outliner.frames)

    @cached_property
    def _plain_cloud(self) -> Cloud:
        return plain_cloud(self.capture.nodes.gaussians)

    @cached_property
    def cloud(self) -> Cloud:
        index = self.index
        return self._plain_cloud.with_features(index.features, index.bandwidths, index.heat_time, index.visibility == 0)

    def evidence(self) -> Evidence:
        """Not kept in memory, since only a new index needs it."""
        capture = self.capture

        def build() -> Evidence:
            model, cameras = self.outliner.model, list(self._cameras.values())
            pictures = capture.pictures(self._cameras, PICTURE_PIXELS)
            survey = Survey(capture.nodes, capture.upright, cameras, pictures, model, capture.device, self._listener)
            return Evidence.of(survey, len(capture.nodes))

        return self._cached(Evidence, (), build, lambda evidence: evidence.weights.shape[1:] == (len(capture.nodes),))

    @cached_property
    def index(self) -> ObjectIndex:
        def build() -> ObjectIndex:
            evidence, gaussians = self.evidence(), self.capture.nodes.gaussians
            cloud = learn_features(gaussians, self._plain_cloud, evidence.partitions(), self._device, self._listener)
            return build_index(evidence, cloud, self.operator)

        return self._cached(
            ObjectIndex, self.operator_key, build, lambda index: len(index.visibility) == len(self.capture.nodes)
        )

    @cached_property
    def objects(self) -> Array:
        """The candidates that are whole objects seen from several places, largest first."""
        index = self.index
        found = np.flatnonzero(
            (index.kinds == Kind.OBJECT) & (index.views >= 3) & ((index.members > 0.5) @ index.visibility > 0)
        )
        return np.asarray(found[np.argsort(-index.sizes[found], kind="stable")])

    def thumbnail(self, candidate: int) -> Array:
        return self._thumbnails[candidate][0]

    @cached_property
    def _thumbnails(self) -> dict[int, list[Array]]:
        return dict(zip(self.objects.tolist(), self._crops(1), strict=True))

    def _crops(self, count: int) -> list[list[Array]]:
        capture = self.capture
        members = self.index.members[self.objects]
        return object_crops(
            capture.nodes, members, self._cameras, lambda frames: capture.pictures(frames, PICTURE_PIXELS), count
        )

    @cached_property
    def looks(self) -> naming.Looks:
        def build() -> naming.Looks:
            self._listener(Progress("Naming objects", 0, 1))
            names = naming.embed_vocabulary(self._name_model, self.names_key)
            looks = naming.Looks.of(self._name_model, self._crops(naming.CROPS), names)
            self._listener(Progress("Naming objects", 1, 1))
            return looks

        identity = self.names_key, VOCABULARY, digest(self.index.sizes.tolist())
        return self._cached(
            naming.Looks, identity, build, lambda looks: looks.common.shape == (len(self.objects), len(VOCABULARY))
        )

    def _match(self, text: str) -> list[int]:
        """The candidates that `text` names, best first."""
        check_text(text)
        order, count = self.looks.match(self._name_model, text, self.index.sizes[self.objects])
        if not count:
            nearest = ", ".join(dict.fromkeys(self.looks.labels[at] for at in order[:3])) or "none"
            raise PromptError(f"{text!r} was not found in the scene (nearest: {nearest}). Try other words, or click.")
        return [int(candidate) for candidate in self.objects[order[:count]]]

    def _cached(self, kind: type[T], identity: object, build: Callable[[], T], fits: Callable[[T], bool]) -> T:
        """What the cache holds if it is whole and `fits` the scene, or else what `build` makes."""
        store = self.capture.store
        key = digest(VERSION, store.manifest.gaussians_key, self.outliner.key, identity)
        path = store.path(f"{CACHE}/{_FILES[kind]}-{key}.npz")
        with self._lock:
            with suppress(*DAMAGE):
                if fits(stored := kind(**load_arrays(path))):
                    return stored
            made = build()
            with suppress(InputError):  # a scene that is read-only still works
                save_arrays(path, {each.name: getattr(made, each.name) for each in fields(made)})
            return made
