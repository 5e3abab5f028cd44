"""The stages from a scene's Gaussians to its objects: masks, index, features, names. Each is kept in its cache."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import one_ahead
from geosam3d.core.progress import Listener, Progress, Stage
from geosam3d.core.prompts import Frame
from geosam3d.models import ImageEmbedding, ImageTextModel, Siglip
from geosam3d.objects import names
from geosam3d.objects.cloud import Partition, learn_features, partitions_of, plain_cloud
from geosam3d.objects.crops import Cropper
from geosam3d.objects.index import VERSION, ObjectIndex, build_index
from geosam3d.objects.names import VOCABULARY
from geosam3d.objects.outliner import Outliner, model_key
from geosam3d.objects.prompter import PICTURE_PIXELS, Prompter, pack_embedding, unpack_embedding
from geosam3d.objects.scores import Cues, Scores
from geosam3d.objects.survey import Survey, survey_views
from geosam3d.objects.tracks import find_tracks
from geosam3d.objects.views import PromptViews
from geosam3d.objects.visibility import Visibility
from geosam3d.propagate import Bandwidths, Cloud
from geosam3d.recon.capture import Capture
from geosam3d.recon.presets import preset_named

_EMBEDDINGS = 20  # kept in memory, at 17 MB each
_NEIGHBOURS = list(range(8))


class Indexer:
    """Built at the first need, and again if the cache is deleted."""

    def __init__(
        self,
        capture: Capture,
        outliner: Callable[[], Outliner],
        siglip: str | Path | None,
        device: str,
        listener: Listener,
    ) -> None:
        self.capture = capture
        self.scores = Scores.fitted()
        self._outliner = outliner
        self._siglip = siglip or Siglip.DEFAULT
        self._device = device
        self._listener = listener
        self._cache = capture.store.cache
        self.embedding = lru_cache(_EMBEDDINGS)(self._embed)
        self.names_key = model_key(self._siglip)

    @property
    def outliner(self) -> Outliner:
        return self._outliner()

    @cached_property
    def cameras(self) -> dict[int, Camera]:
        """Of the frames that the mask model surveys."""
        manifest = self.capture.store.manifest
        count = preset_named(manifest.preset).grown_to(manifest.report.keyframes if manifest.report else 0).mask_views
        return self.capture.spread_cameras(count, self.outliner.frames)

    @cached_property
    def survey(self) -> Survey:
        capture = self.capture

        def look(shot: tuple[int, Array]) -> tuple[Camera, Visibility, ImageEmbedding]:
            frame, picture = shot
            camera, usable = self.cameras[frame], capture.poses.usable.get(frame)
            return camera, Visibility.of(capture.nodes, camera, capture.device, usable), self._embed(frame, picture)

        def prompters() -> Iterator[tuple[Camera, Prompter]]:
            self._listener(Progress(Stage.OBJECTS, 0, len(self.cameras) + 3))
            model, shots = self.outliner.model, capture.pictures(self.cameras, PICTURE_PIXELS)
            views = one_ahead(look, shots) if self.outliner.is_sam else map(look, shots)  # a plug-in gets one thread
            for view, (camera, visibility, embedding) in enumerate(views):
                yield camera, Prompter(view, visibility, model, embedding)
                self._listener(Progress(Stage.OBJECTS, view + 1, len(self.cameras) + 3))

        def read(arrays: dict[str, Array]) -> Survey:
            if len(arrays["shown"]) != len(self.cameras):
                raise ValueError("not these views")
            return Survey.from_arrays(arrays, capture.nodes.gaussians.means)

        return self._cache.get("masks", self.key, lambda: survey_views(capture.nodes, prompters()).to_arrays(), read)

    @cached_property
    def views(self) -> PromptViews:
        return PromptViews(self.capture, list(self.cameras), self.survey, lambda: self.outliner.model, self.embedding)

    @cached_property
    def index(self) -> ObjectIndex:
        survey = self.survey

        def make() -> dict[str, Array]:
            self._listener(Progress(Stage.OBJECTS, len(self.cameras) + 1, len(self.cameras) + 3))
            neighbours = self.plain_cloud.graph().neighbours(_NEIGHBOURS)
            index = build_index(survey, find_tracks(survey.table), neighbours, self.scores, self.views.surveyed)
            self._listener(Progress(Stage.OBJECTS, len(self.cameras) + 3, len(self.cameras) + 3))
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
    def looks(self) -> names.Looks:
        """Of the index's `nameable` tracks."""
        things = [self.index.rows[track] for track in self.index.nameable]

        def make() -> dict[str, Array]:
            self._listener(Progress(Stage.NAMES, 0, 1))
            words = names.embed_vocabulary(self._name_model, self.names_key)
            looks = names.Looks.of(self._name_model, self._cropper.in_context(things), words)
            self._listener(Progress(Stage.NAMES, 1, 1))
            return vars(looks)

        def read(arrays: dict[str, Array]) -> names.Looks:
            looks = names.Looks(**arrays)
            if len(looks.embeddings) != len(things) or looks.common.shape != (len(things), len(VOCABULARY)):
                raise ValueError("not these things")
            return looks

        identity = self.key, self.names_key, VOCABULARY, self.index.nameable.tolist()
        return self._cache.get("looks", identity, make, read)

    def labels(self) -> dict[int, str | None]:
        return dict(zip(self.index.nameable.tolist(), self.looks.labels, strict=True))

    def fits(self, text: str) -> Cues:
        """How well `text` fits each of the index's `nameable` tracks."""
        return self.looks.cues(self._name_model, text)

    @property
    def key(self) -> tuple[int, str]:
        return VERSION, self.outliner.key

    @property
    def _index_key(self) -> object:
        return self.key, self.scores.weights["click"]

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
