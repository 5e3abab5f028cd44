"""A labelled capture as a bench: reconstructed by the product, and prompted as a user would."""

import gc
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.names import MANIFEST, digest, file_digest, slug
from geosam3d.core.plugins import USE_DEFAULT
from geosam3d.core.progress import Event, Listener, Progress
from geosam3d.core.prompts import Click, Frame, Prompt
from geosam3d.evaluate import buckets
from geosam3d.evaluate.bench import Bench, Case, Row, Seeds
from geosam3d.evaluate.clicks import draw_prompts
from geosam3d.evaluate.data.labelled import Labelled
from geosam3d.evaluate.judges import SurfaceJudge, ViewJudge, alignment
from geosam3d.evaluate.meter import Meter
from geosam3d.evaluate.seeds import cases_from, gather_seeds
from geosam3d.evaluate.store import CODE, Store
from geosam3d.geometry.nodes import Nodes
from geosam3d.geometry.samples import some_of
from geosam3d.io.source import open_source
from geosam3d.models import MaskModel, Sam2
from geosam3d.propagate import Cloud
from geosam3d.scene import Scene, reconstruct
from geosam3d.segment.labels import Labeller

PROMPT_FRAMES, SCORED_FRAMES = 12, 12  # at most, evenly spread: the mask model and the renderer cost time for each
MIN_POINTS = 20  # of true surface, for an object to be scored


@dataclass(frozen=True)
class Setup:
    """How scenes are made and prompted."""

    preset: str
    seed: int
    device: str
    sam: str | Path | None
    siglip: str | Path | None
    mask_model: str | Path | MaskModel | None

    def mask_model_for(self, labelled: Labelled) -> str | Path | MaskModel | None:
        """A folder of masks has a subfolder for each capture."""
        if isinstance(self.mask_model, str | Path) and Path(self.mask_model).is_dir():
            return Path(self.mask_model) / labelled.name
        return self.mask_model


def footage_key(labelled: Labelled) -> str:
    return open_source(labelled.source).fingerprint()


def scene_folder(labelled: Labelled, setup: Setup, store: Store) -> Path:
    """Where a capture is reconstructed. A scene that is there already is used as it is."""
    recipe = digest(footage_key(labelled), setup.preset, labelled.hold_out, setup.device, CODE)
    return store.folder / "scenes" / f"{slug(labelled.name)}-{recipe}"


def truth_key(labelled: Labelled) -> str:
    """File names count, since in NVOS and LERF-Mask they say which view and which words a mask is for."""
    files = [(path.parts[-2:], file_digest(path)) for path in labelled.truth_files]
    return digest(labelled.name, labelled.dataset, files)


class CaptureBench(Bench):
    def __init__(self, labelled: Labelled, setup: Setup, store: Store, listener: Listener) -> None:
        self.name, self.dataset, self.labelled = labelled.name, labelled.dataset, labelled
        self.names = {thing.id: thing.name for thing in labelled.things}
        self._setup, self._store = setup, store
        folder = scene_folder(labelled, setup, store)
        mask_model = setup.mask_model_for(labelled)
        build = partial(
            reconstruct,
            labelled.source,
            folder,
            preset=setup.preset,
            hold_out=labelled.hold_out,
            device=setup.device,
            sam=setup.sam,
            mask_model=mask_model,
        )
        meter = Meter()

        def listen(event: Event) -> None:
            if isinstance(event, Progress):
                meter.begin(event.stage)
            listener(event)

        fresh = not folder.exists()
        if fresh or not (folder / MANIFEST).exists():
            with meter.running("Reading"):
                build(listener=listen)
            gc.collect()  # the scene that `reconstruct` opened
        mask_model = mask_model or USE_DEFAULT  # like the operator, whatever an earlier run left the scene to remember
        self.scene = Scene.open(
            folder,
            device=setup.device,
            sam=setup.sam,
            siglip=setup.siglip,
            mask_model=mask_model,
            operator=USE_DEFAULT,
            listener=listener,
        )
        self.capture = self.scene.indexer.capture
        self.up, self.device = self.capture.upright[2], self.capture.device
        # Stages that a resumed run skipped would look free, so only a whole run is recorded.
        self.stages = store.record(
            ("stages", folder.name, self.scene.segmenter_key), lambda: meter.stages if fresh else {}
        )
        by_name = any("text" in thing.prompts for thing in labelled.things)  # then the seeds come from SigLIP
        models = self.scene.segmenter_key, by_name and self.scene.indexer.names_key
        self.key = digest(folder.name, models, truth_key(labelled), setup.seed)

    @property
    def nodes(self) -> Nodes:
        return self.capture.nodes

    @property
    def plain_cloud(self) -> Cloud:
        return self.scene.indexer.plain_cloud

    @property
    def cloud(self) -> Cloud:
        return self.scene.indexer.cloud

    def blended(self, seeds: Seeds, labels: Array) -> Array:
        labeller = Labeller(self.scene.segmenter.finder, lambda positive, negative: labels)
        return labeller.settle(seeds.positive, seeds.negative)

    def partitions(self) -> list[tuple[Array, Array, Array]]:
        return self.scene.indexer.partitions()

    @cached_property
    def surface(self) -> SurfaceJudge | None:
        surface = self.labelled.surface
        if surface is None:
            return None
        return SurfaceJudge(self.capture.gaussians, surface, alignment(self.capture.poses.cameras, surface))

    @cached_property
    def views(self) -> ViewJudge:
        cameras = {frame: self.camera(frame) for frame in some_of(self.labelled.scored_frames, SCORED_FRAMES)}
        return ViewJudge(self.capture.gaussians, cameras, self.labelled.outline, self.device)

    @cached_property
    def prompts(self) -> dict[int, tuple[dict[str, tuple[Prompt, ...]], list[Click]]]:
        """For each object that can be scored: its prompts by policy, and a series of clicks."""
        frames = [frame for frame in some_of(self.labelled.prompt_frames, PROMPT_FRAMES) if self.camera(frame)]
        found = {}
        for thing in self.labelled.things:
            if not self._can_score(thing.id):
                continue
            masks = {frame: self.labelled.outline(frame, thing.id)[0] for frame in frames}
            behind = partial(self._pixels_of, self.surface.points_in_scene(thing.id)) if self.surface else None
            drawn, series = draw_prompts(masks, behind, np.random.default_rng([self._setup.seed, thing.id]))
            if drawn or thing.prompts:
                found[thing.id] = drawn | dict(thing.prompts), series
        return found

    @cached_property
    def cases(self) -> list[Case]:
        return cases_from(self._store.arrays(("seeds", self.key), lambda: gather_seeds(self.scene, self.prompts)))

    @cached_property
    def signs(self) -> dict[int, dict[str, float]]:
        if self.surface is None or self.node_labels is None:
            return {}
        return buckets.signs(self.surface, self.plain_cloud.graph(), self.node_labels, self.prompts)

    def bucket(self, thing: int) -> str | None:
        return buckets.bucket_of(self.signs[thing], self.labelled.dynamic) if thing in self.signs else None

    def card(self) -> Row:
        reason = "too little of it is seen to prompt or to score"
        unscored = {f"{name} ({thing})": reason for thing, name in self.names.items() if thing not in self.prompts}
        model, report = self._setup.mask_model, self.scene.report
        card = super().card() | {
            "reconstruction": f"geosam3d, {self._setup.preset} preset, no depth prior",
            "mask_model": _model_name(model or self._setup.sam or Sam2.DEFAULT),
            "frames": self.scene.frame_count,
            "keyframes": len(self.scene.keyframes),
            "scored_frames": list(self.views.cameras),
            "seed": self._setup.seed,
            "excluded": dict(self.labelled.excluded) | unscored,
            "stages": self.stages,
            "quality": report and asdict(report),
        }
        if self.surface:
            card["floaters"] = self.surface.floaters
            card["bucket"] = buckets.scene_bucket(self.bucket(thing) or "" for thing in self.signs)
        return card

    def camera(self, frame: Frame) -> Camera | None:
        with suppress(CaptureError):
            return self.capture.camera(frame)
        return None

    def _can_score(self, thing: int) -> bool:
        """With few labelled frames, an object may be in none of the scored ones, where any answer would score 0."""
        if self.surface:
            return self.surface.size(thing) >= MIN_POINTS
        return any(self.labelled.outline(frame, thing)[0].any() for frame in self.views.cameras)

    def _pixels_of(self, points: Array, frame: int) -> Array:
        camera = self.capture.camera(frame)
        return camera.project(points[camera.sees(points)])[0]


def _model_name(model: str | Path | MaskModel) -> str:
    """Without the user's path, since a report is for sharing."""
    if not isinstance(model, str | Path):
        return type(model).__name__
    return Path(model).name if Path(model).is_absolute() or Path(model).exists() else str(model)
