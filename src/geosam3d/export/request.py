"""What an export is asked for: which objects of which scene, and how."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from operator import or_
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from geosam3d.assets.coverage import Coverage, DepthView, coverage_of
from geosam3d.assets.refitter import Refitter
from geosam3d.assets.subject import Subject, shared_upright
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError, PromptError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.names import check_name
from geosam3d.core.parallel import parallel_map
from geosam3d.core.progress import Listener, Notice
from geosam3d.core.prompts import Click, Scribble
from geosam3d.core.selection import Selection, SelectionOrName
from geosam3d.export.kinds import ExportKind, Up
from geosam3d.export.placement import Placement
from geosam3d.geometry.bounds import corners
from geosam3d.recon.capture import Capture

One = SelectionOrName
Objects = One | Iterable[str] | Mapping[str, One] | None  # None: all that are saved
Named = dict[str, Selection]
COVERAGE_VIEWS = 32


class Listed(Protocol):
    """An item of the inventory."""

    @property
    def selection(self) -> Selection: ...

    @property
    def label(self) -> str | None: ...


class SceneObjects:
    """Finds the objects that a caller means, and keeps what was worked out for the last few."""

    def __init__(self, capture: Capture, refitter: Refitter | None = None) -> None:
        self.capture, self._refitter = capture, refitter
        self._subject_of = lru_cache(4)(self._new_subject)

    def exportable(self) -> list[str]:
        """The saved objects that select something, which is what "all objects" means."""
        store, names = self.capture.store, []
        for name in store.object_names():
            if store.load_object(name).mask.any():
                names.append(name)
            else:
                store.note(f"The object {name!r} is empty, so it is left out.")
        return names

    def named(self, objects: Objects) -> Named:
        store = self.capture.store
        if isinstance(objects, Mapping):
            named = {name: self.capture.own(each) for name, each in objects.items()}
        elif _is_row_mask(objects) or not isinstance(objects, Iterable | None):
            named = {"object": self.capture.own(cast(Selection, objects))}
        else:
            names = self.exportable() if objects is None else [objects] if isinstance(objects, str) else [*objects]
            if not all(isinstance(name, str) for name in names):
                raise InputError('Several selections need names. Pass them as {"mug": mug, "can": can}.')
            named = {name: store.load_object(name) for name in names}
        if not named:
            raise InputError(f"There is no object to export from {store.folder}. Make one with: geosam3d segment")
        for name, selection in named.items():
            check_name(name)
            if not self.capture.own(selection).mask.any():
                raise PromptError(f"The selection {name!r} is empty, so there is nothing to export. Select something.")
        return named

    def subject(self, selection: One, trim: bool | None) -> Subject:
        fitted = self.capture.store.manifest.report is not None
        whole, trim = union(self.named(selection)), fitted if trim is None else trim
        # What an edit or a negative prompt took away must stay away.
        excludes = any(isinstance(each, Click | Scribble) and not each.positive for each in whole.prompts)
        completes = trim and bool(whole.prompts) and not excludes
        return self._subject_of(np.packbits(whole.mask).tobytes(), trim, completes)

    def _new_subject(self, bits: bytes, trim: bool, completes: bool) -> Subject:
        capture = self.capture
        mask = np.unpackbits(np.frombuffer(bits, np.uint8), count=len(capture.gaussians)).astype(bool)
        refitter = self._refitter if trim else None
        return Subject(
            capture.gaussians, mask, self.cameras, capture.upright, refitter, capture.device, completes=completes
        )

    def coverage(self, selection: One) -> Coverage | None:
        subject = self.subject(selection, False)
        if self.capture.store.manifest.footage is None:
            return None
        return coverage_of(subject.gaussians, self._depth_views, self.capture.upright[2])

    @cached_property
    def _depth_views(self) -> dict[int, DepthView]:
        scene, device = self.capture.gaussians, self.capture.device
        cameras = self.capture.spread_cameras(COVERAGE_VIEWS)
        views = parallel_map(lambda camera: DepthView.of(scene, camera, device), cameras.values())
        return dict(zip(cameras, views, strict=True))

    @cached_property
    def cameras(self) -> list[Camera]:
        return [self.capture.camera(frame) for frame in self.capture.keyframes]


@dataclass(frozen=True)
class Request:
    """All that a kind's writer gets. The options are those of `Exporter.write`."""

    kind: ExportKind
    path: Path  # where to write, out of sight
    scenes: list[tuple[SceneObjects, Named]]  # more than one only where the kind merges
    inventory: Callable[..., Sequence[Listed]]  # the first scene's
    trim: bool | None
    upright: bool
    up: Up | None
    metres_per_unit: float | None
    patch: bool
    stride: int
    all_frames: bool
    faces: int
    texture: bool
    mass: float | Mapping[str, float] | None
    density: float | None
    listener: Listener

    @property
    def objects(self) -> SceneObjects:
        return self.scenes[0][0]

    @property
    def capture(self) -> Capture:
        return self.objects.capture

    @property
    def named(self) -> Named:
        return self.scenes[0][1]

    @cached_property
    def subjects(self) -> dict[str, Subject]:
        return {name: self.objects.subject(each, self.trim) for name, each in self.named.items()}

    def note_unseen(self) -> None:
        """Tell the listener of each object of which much was never filmed."""
        for name, selection in self.named.items():
            is_valid = self.capture.gaussians[selection.mask].finite.any()
            if is_valid and (coverage := self.objects.coverage(selection)) and coverage.side:
                self.listener(Notice(f"Part of {name!r} is missing or a guess: {coverage}"))

    def placement(self, up: Up | None = None) -> Placement:
        """The scene's coordinates or, if that was asked for, the objects on the origin. `up` is the format's axis."""
        if not (self.upright or self.up):
            return Placement(metres_per_unit=self.metres_per_unit)
        subjects = list(self.subjects.values())
        points = np.concatenate([corners(each.box) for each in subjects])
        return Placement.standing(points, shared_upright(subjects), up or self.up or "z", self.metres_per_unit)

    def parts(self) -> list[Gaussians]:
        """Each object's Gaussians, for one file. Those that several share go to the smallest, as in `label_rows`."""
        labels, scene = label_rows(self.named), self.capture.gaussians
        parts = [
            each if np.array_equal(each.mask, labels == label) else each.edited(labels == label)
            for label, each in enumerate(self.named.values(), 1)
        ]
        return [
            self.objects.subject(part, self.trim).gaussians if scene.finite[part.mask].any() else scene[:0]
            for part in parts
        ]


def named_in_each(scenes: list[SceneObjects], objects: Objects) -> list[Named]:
    """A name need only be in one of the scenes. Selections belong to the first, and the others add their names."""
    if len(scenes) == 1:
        return [scenes[0].named(objects)]
    given = scenes[0].named(objects) if isinstance(objects, Selection | Mapping) else {}
    names = [*given] or ([objects] if isinstance(objects, str) else [*objects] if isinstance(objects, Iterable) else [])
    chosen: list[Named] = []
    for scene in scenes:
        own = scene.capture.store.objects_called(map(str, names)) or names or None
        chosen.append(given if given and not chosen else scene.named(own))
    for name in names:
        if name not in given and not any(scene.capture.store.objects_called([str(name)]) for scene in scenes):
            raise InputError(f"None of the scenes has an object {name!r}. List theirs with: geosam3d info SCENE")
    return chosen


def label_rows(named: Named) -> Array:
    """(N,) int32: 0 for the rest of the scene, 1 for the first object. Where objects overlap, the smallest wins."""
    masks = [each.mask for each in named.values()]
    labels = np.zeros(len(masks[0]), np.int32)
    for at in np.argsort([-mask.sum() for mask in masks], kind="stable"):
        labels[masks[at]] = at + 1
    return labels


def union(named: Named) -> Selection:
    return reduce(or_, named.values())


def _is_row_mask(objects: object) -> bool:
    return isinstance(objects, np.ndarray) and objects.dtype.kind in "biuf"
