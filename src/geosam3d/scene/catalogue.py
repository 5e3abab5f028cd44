"""A scene's objects as the networks find them, kept in its cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Self

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import PromptError
from geosam3d.core.progress import Listener, Progress
from geosam3d.core.prompts import Frame
from geosam3d.core.selection import Selection
from geosam3d.io.store import SceneStore, digest
from geosam3d.models import ImageEmbedding, ImageTextModel, MaskModel, Siglip, resolve_device
from geosam3d.objects import naming
from geosam3d.objects.cloud import Partition, learn_features, partitions_of, plain_cloud
from geosam3d.objects.crops import Cropper
from geosam3d.objects.embeddings import pack_embedding, unpack_embedding
from geosam3d.objects.index import VERSION, ObjectIndex, build_index
from geosam3d.objects.prompter import PICTURE_PIXELS, Prompter
from geosam3d.objects.scores import Scores
from geosam3d.objects.survey import Survey, survey_views
from geosam3d.objects.tracks import find_tracks
from geosam3d.objects.visibility import Visibility
from geosam3d.objects.vocabulary import VOCABULARY
from geosam3d.propagate import Bandwidths, Cloud, Operator
from geosam3d.propagate.operators import reads_features
from geosam3d.recon.presets import preset_named
from geosam3d.render.device import render_device
from geosam3d.scene.cache import StageCache
from geosam3d.scene.capture import Capture
from geosam3d.scene.choices import Choices
from geosam3d.scene.outliner import Outliner, model_key
from geosam3d.segment.candidates import Finder, Ranking
from geosam3d.segment.checks import check_text
from geosam3d.segment.segmenter import Segmenter
from geosam3d.segment.views import Views
from geosam3d.segment.words import named

_STAGE = "Finding objects"
_EMBEDDINGS = 20  # kept in memory, at 17 MB each
_NEIGHBOURS = list(range(8))


@dataclass(frozen=True, eq=False)
class Item:
    """One object of a scene's inventory."""

    selection: Selection
    center: Array  # (3,) of its upright box, in scene units
    size: Array  # (3,) its length, width and height
    label: str | None  # a model's guess, if names were asked for and one clearly fits
    _draw: Callable[[], Array] = field(repr=False)
    match: float | None = None  # in [0, 1], how surely the text that was asked for names it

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
        self.scores = Scores.fitted()
        self._cache = StageCache(capture.store)
        self._embedding = lru_cache(_EMBEDDINGS)(self._embed)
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
    def segmenter(self) -> Segmenter:
        cloud = self.cloud if reads_features(self.operator) else self.plain_cloud  # a missing operator fails first
        finder = Finder(self.survey, self.index, self.views, self.scores)
        return Segmenter(self.capture, finder, cloud, self.operator, self.match)

    @cached_property
    def cameras(self) -> dict[int, Camera]:
        """Of the frames that the mask model surveys."""
        count = preset_named(self.capture.store.manifest.preset).mask_views
        return self.capture.spread_cameras(count, self.outliner.frames)

    @cached_property
    def survey(self) -> Survey:
        capture = self.capture

        def prompters() -> Iterator[tuple[Camera, Prompter]]:
            for view, (frame, picture) in enumerate(capture.pictures(self.cameras, PICTURE_PIXELS)):
                self._listener(Progress(_STAGE, view, len(self.cameras) + 3))
                camera = self.cameras[frame]
                visibility = Visibility.of(capture.nodes, camera, capture.device)
                yield camera, Prompter(view, visibility, self.outliner.model, self._embed(frame, picture))

        def read(arrays: dict[str, Array]) -> Survey:
            if len(arrays["shown"]) != len(self.cameras):
                raise ValueError("not these views")
            return Survey.from_arrays(arrays, capture.nodes.gaussians.means)

        return self._cache.get("masks", self._key, lambda: survey_views(capture.nodes, prompters()).to_arrays(), read)

    @cached_property
    def views(self) -> Views:
        return Views(self.capture, list(self.cameras), self.survey, lambda: self.outliner.model, self._embedding)

    @cached_property
    def index(self) -> ObjectIndex:
        survey = self.survey

        def make() -> dict[str, Array]:
            self._listener(Progress(_STAGE, len(self.cameras), len(self.cameras) + 3))
            neighbours = self.plain_cloud.graph().neighbours(_NEIGHBOURS)
            index = build_index(survey, find_tracks(survey.table), neighbours, self.scores, self.views.surveyed)
            self._listener(Progress(_STAGE, len(self.cameras) + 3, len(self.cameras) + 3))
            return index.to_arrays(survey)

        return self._cache.get("index", self._index_key, make, lambda arrays: ObjectIndex.from_arrays(arrays, survey))

    @cached_property
    def plain_cloud(self) -> Cloud:
        return plain_cloud(self.capture.nodes.gaussians)

    def partitions(self) -> list[Partition]:
        return partitions_of(self.survey, self.index)

    @cached_property
    def cloud(self) -> Cloud:
        """With the feature head's features, which only some operators read."""
        plain, unseen = self.plain_cloud, self.survey.table.pixels == 0

        def make() -> dict[str, Array]:
            cloud = learn_features(self.capture.nodes.gaussians, plain, self.partitions(), self._device, self._listener)
            settings = np.array([*vars(cloud.bandwidths).values(), cloud.heat_time], float)
            return {"features": cloud.features, "settings": settings}

        def read(arrays: dict[str, Array]) -> Cloud:
            *bandwidths, heat_time = arrays["settings"].reshape(4).tolist()
            features = arrays["features"].reshape(len(plain), -1)
            return plain.with_features(features, Bandwidths(*bandwidths), heat_time, unseen)

        return self._cache.get("features", self._index_key, make, read)

    def thumbnail(self, track: int) -> Array:
        return (
            self._thumbnails[track] if track in self._thumbnails else self._cropper.cutouts([self.index.rows[track]])[0]
        )

    @cached_property
    def looks(self) -> naming.Looks:
        """Of the index's `nameable` tracks."""
        things = [self.index.rows[track] for track in self.index.nameable]

        def make() -> dict[str, Array]:
            self._listener(Progress("Naming objects", 0, 1))
            words = naming.embed_vocabulary(self._name_model, self.names_key)
            looks = naming.Looks.of(self._name_model, self._cropper.in_context(things), words)
            self._listener(Progress("Naming objects", 1, 1))
            return vars(looks)

        def read(arrays: dict[str, Array]) -> naming.Looks:
            looks = naming.Looks(**arrays)
            if len(looks.embeddings) != len(things) or looks.common.shape != (len(things), len(VOCABULARY)):
                raise ValueError("not these things")
            return looks

        identity = self._key, self.names_key, VOCABULARY, self.index.nameable.tolist()
        return self._cache.get("looks", identity, make, read)

    def labels(self) -> dict[int, str | None]:
        return dict(zip(self.index.nameable.tolist(), self.looks.labels, strict=True))

    def _match(self, text: str) -> Ranking:
        """The things that `text` names, best first."""
        check_text(text)
        if not len(self.index.nameable):
            raise PromptError(f"{text!r} was not found, since no object stands out in the scene. Click on it.")
        fits = self.looks.cues(self._name_model, text)
        ranking = named(self.segmenter.finder, self.index.nameable, fits)
        if not ranking.candidates:
            nearest = ", ".join(dict.fromkeys(self.looks.nearest[at] for at in np.argsort(-fits["fit"])[:3]))
            raise PromptError(f"{text!r} was not found in the scene (nearest: {nearest}). Try other words, or click.")
        return ranking

    @property
    def key(self) -> str:
        """Changes with whatever changes a prompt's result."""
        return digest(self.capture.store.manifest.gaussians_key, self._key, self.scores.weights, self.operator_key)

    @property
    def _key(self) -> tuple[int, str]:
        return VERSION, self.outliner.key

    @property
    def _index_key(self) -> object:
        return self._key, self.scores.weights["click"]

    @cached_property
    def _name_model(self) -> ImageTextModel:
        return Siglip(self._siglip, self._device)

    @cached_property
    def _cropper(self) -> Cropper:
        read = partial(self.capture.pictures, max_pixels=PICTURE_PIXELS)
        return Cropper(self.capture.nodes, self.survey.table, self.cameras, read)

    @cached_property
    def _thumbnails(self) -> dict[int, Array]:
        objects = self.index.objects.tolist()
        return dict(zip(objects, self._cropper.cutouts([self.index.rows[track] for track in objects]), strict=True))

    def _embed(self, frame: Frame, picture: Array | None = None) -> ImageEmbedding:
        """SAM's embeddings of the surveyed frames are kept. Those of a plug-in are its own affair."""
        capture = self.capture
        shown = capture.camera(frame) if capture.is_held_out(frame) else frame  # a held-out frame's pixels feed no mask

        def encode() -> ImageEmbedding:
            pixels = capture.picture(shown, PICTURE_PIXELS) if picture is None else picture
            return self.outliner.model.encode(pixels, None if isinstance(shown, Camera) else shown)

        if not (self.outliner.is_sam and frame in self.cameras):
            return encode()
        identity = self.outliner.key, int(frame)
        return self._cache.get("embedding", identity, lambda: pack_embedding(encode()), unpack_embedding)
