"""What all layouts of training data share: classes and instances, the frames that are fit to use, and the splits.

The classes are the objects' categories, in sorted order. Those that differ only in case, spacing or Unicode form are
one. An instance's id counts from 1, holds in all frames, and is used by no other clip.

When scenes are merged, a name takes the objects of that name or category, in any case, and each scene must have one.
Every scene then adds its other objects of the same categories. With one scene, a notice names those left out.

A frame is left out if something that moves hides over 10% of an object. Less is cut out of the mask, which is then
marked `covered`. An object that never looks as it was fitted, such as a playing screen, is not checked, and a notice
names it.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.names import folded, slug
from geosam3d.core.parallel import parallel_map
from geosam3d.core.progress import Notice, Progress, Stage
from geosam3d.export import splits
from geosam3d.export.frame_masks import MAX_HIDDEN, Shot, Trace, Tracer, batches, shots_of, tracer_of
from geosam3d.export.request import Named, Request, SceneObjects
from geosam3d.io.atomic import write_json
from geosam3d.recon.sfm.frame_choice import blur_of

LABELLED = "Model-labelled: rendered from objects selected in 3D with GeoSAM-3D"
BLUR_PIXELS = 480 * 320
SPLIT = "{split}"
REASONS = {
    "blurred": "blurred",
    "duplicate": "nearly duplicate",
    "covered": "with an object behind something that moves",
    "gap": "in the gap between training and validation",
}
Record = dict[str, Any]


@dataclass(frozen=True)
class Instance:
    id: int  # from 1, the same in all frames, and no other clip's
    class_index: int


@dataclass(frozen=True, eq=False)
class Clip:
    number: int
    objects: SceneObjects
    named: Named
    instances: dict[str, Instance]

    @property
    def source(self) -> str:
        return self.objects.capture.store.manifest.source

    @property
    def identity(self) -> str:
        """The same for all scenes of one piece of footage."""
        capture = self.objects.capture
        return capture.footage.fingerprint() if capture.footage else capture.store.manifest.gaussians_key


@dataclass(eq=False)
class Sample:
    """One labelled frame. Its files wait in `drafts` until its split is known."""

    clip: Clip
    frame: int
    camera: Camera
    drafts: Path
    objects: list[Record]  # as in frames.json, in the order of the outlines
    split: str = "train"
    listed: dict[str, str] = field(default_factory=dict)  # the files that frames.json names
    details: Record = field(default_factory=dict)  # the layout's own
    _files: dict[str, Path] = field(default_factory=dict)

    @property
    def stem(self) -> str:
        return f"{self.clip.number:02}-{slug(Path(self.clip.source).stem)}-{self.frame:06}"

    @property
    def classes(self) -> set[int]:
        return {self.clip.instances[each["name"]].class_index for each in self.objects}

    def file(self, name: str, key: str | None = None) -> Path:
        """Where to write the file `name`, which holds `SPLIT`. With a `key`, frames.json names it."""
        self._files[name] = self.drafts / f"{self.stem}-{len(self._files)}{Path(name).suffix}"
        self.listed |= {key: name} if key else {}
        return self._files[name]

    def move_into(self, folder: Path) -> None:
        for name, draft in self._files.items():
            place = folder / name.replace(SPLIT, self.split)
            place.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(place)

    def record(self) -> Record:
        place = {"clip": self.clip.source, "split": self.split, "frame": self.frame}
        files = {key: name.replace(SPLIT, self.split) for key, name in self.listed.items()}
        size = {"width": self.camera.width, "height": self.camera.height}
        covered = any(each["covered"] for each in self.objects)
        return place | files | size | {"covered": covered, "objects": self.objects}


FrameWriter = Callable[[Sample, Shot, Trace], None]


class TrainingSet:
    def __init__(self, request: Request) -> None:
        self._request, self._left_out = request, Counter[str]()
        scenes = _with_same_categories(request)
        spellings: dict[str, str] = {}
        for _, named in scenes:
            for name, selection in named.items():
                spellings.setdefault(folded(category := selection.category_as(name)), category)
        self.classes = sorted(spellings.values())
        indices = {folded(each): at for at, each in enumerate(self.classes)}
        self.clips: list[Clip] = []
        for objects, named in scenes:
            numbered = enumerate(named.items(), self.instance_count + 1)
            instances = {name: Instance(at, indices[folded(each.category_as(name))]) for at, (name, each) in numbered}
            self.clips.append(Clip(len(self.clips), objects, named, instances))

    @property
    def instance_count(self) -> int:
        return sum(len(clip.instances) for clip in self.clips)

    def write(self, writer: FrameWriter, prepare: Callable[[Shot], Shot] = lambda shot: shot) -> list[Sample]:
        """Have `writer` write each frame, as `prepare` gives it. Returns those that are in the set."""
        folder = self._request.path
        samples: list[Sample] = []
        (drafts := folder / "drafts").mkdir()
        for clip in self.clips:
            tracer = tracer_of(clip.objects.capture, clip.named)
            label = partial(self._label, clip, tracer, drafts, writer, prepare)
            for batch in batches(self._shots(clip)):
                labelled = parallel_map(label, batch)
                self._left_out["covered"] += labelled.count(None)
                samples += filter(None, labelled)
            for name in sorted(tracer.never_cut):
                message = f"{name!r} of {clip.source} changes its look all the time, as a screen does"
                self._request.listener(Notice(f"{message}, so what passes in front of it stays in its mask."))
        if not samples:
            raise CaptureError(
                "Something that moves covers an object in every frame, so no label can be trusted. "
                "Leave that object out, or choose a smaller stride."
            )
        samples = self._split(samples)
        for sample in samples:
            sample.move_into(folder)
        shutil.rmtree(drafts)
        index = {"description": LABELLED, "classes": self.classes, "instances": list(self._instances())}
        left_out = {reason: self._left_out[reason] for reason in REASONS}
        write_json(
            folder / "frames.json", index | {"left_out": left_out, "frames": [each.record() for each in samples]}
        )
        for message in self._notes(samples):
            self._request.listener(Notice(message))
        return samples

    def _shots(self, clip: Clip) -> Iterator[Shot]:
        request, capture = self._request, clip.objects.capture
        if request.all_frames:
            yield from (shot for shot in shots_of(capture, request.stride, request.listener) if shot.camera)
            return
        cameras, blur = {}, []
        for shot in shots_of(capture, request.stride, request.listener, BLUR_PIXELS):
            if shot.camera:
                cameras[shot.frame] = shot.camera
                blur.append(blur_of(cv2.cvtColor(shot.picture, cv2.COLOR_RGB2GRAY)))
        sharpness, places = 1 - np.array(blur), splits.viewpoints([*cameras.values()], capture.scale)
        sharp = np.flatnonzero(~splits.are_blurred(sharpness))
        frames = np.array([*cameras])[sharp[~splits.are_duplicates(places[sharp], sharpness[sharp])]].tolist()
        self._left_out.update(blurred=len(cameras) - len(sharp), duplicate=len(sharp) - len(frames))
        for done, (frame, picture) in enumerate(capture.pictures(frames), 1):
            yield Shot(frame, picture, cameras[frame])
            request.listener(Progress(Stage.FRAMES, done, len(frames)))

    def _label(
        self, clip: Clip, tracer: Tracer, drafts: Path, writer: FrameWriter, prepare: Callable[[Shot], Shot], shot: Shot
    ) -> Sample | None:
        shot = prepare(shot)
        assert shot.camera
        if (trace := tracer.trace(shot)).hidden > MAX_HIDDEN:
            return None
        objects = [
            self._identity(clip, each.name) | {"box": each.box, "area": each.area, "covered": each.covered}
            for each in trace.outlines
        ]
        sample = Sample(clip, shot.frame, shot.camera, drafts, objects)
        writer(sample, shot, trace)
        return sample

    def _identity(self, clip: Clip, name: str) -> Record:
        instance = clip.instances[name]
        return {"name": name, "category": self.classes[instance.class_index], "instance_id": instance.id}

    def _instances(self) -> Iterator[Record]:
        for clip in self.clips:
            for name, selection in clip.named.items():
                yield self._identity(clip, name) | {"clip": clip.source, "confidence": selection.confidence}

    def _split(self, samples: list[Sample]) -> list[Sample]:
        """By clip. Where no clip can validate another, each gives a block of its viewpoints."""
        identities = [clip.identity for clip in self.clips]
        by_footage: dict[str, list[Sample]] = {}
        for sample in samples:
            by_footage.setdefault(identities[sample.clip.number], []).append(sample)
        groups = list(by_footage.values())
        chosen = splits.validation_clips([set[int]().union(*(each.classes for each in group)) for group in groups])
        for at, group in enumerate(groups):
            if not chosen:
                self._hold_out_block(group)
            for sample in group if at in chosen else ():
                sample.split = "val"
        self._left_out["gap"] = sum(each.split == "gap" for each in samples)
        return [each for each in samples if each.split != "gap"]

    def _hold_out_block(self, samples: list[Sample]) -> None:
        """The first scene of this footage decides, and a frame that only the others have follows the nearest."""
        first = [each for each in samples if each.clip is samples[0].clip]
        places = splits.viewpoints([each.camera for each in first], first[0].clip.objects.capture.scale)
        shown = np.array([np.isin(range(len(self.classes)), [*each.classes]) for each in first])
        block, gap = splits.validation_block(places, shown)
        frames = np.array([each.frame for each in first])
        for sample in samples:
            at = np.abs(frames - sample.frame).argmin()
            sample.split = "val" if block[at] else "gap" if gap[at] else "train"

    def _notes(self, samples: list[Sample]) -> Iterator[str]:
        counts, left_out = Counter(each.split for each in samples), self._left_out
        reasons = ", ".join(f"{left_out[key]} {words}" for key, words in REASONS.items() if left_out[key])
        yield f"Frames: {counts['train']} to train on, {counts['val']} to validate on." + (
            reasons and f" Left out: {reasons}."
        )
        if not counts["val"]:
            yield "One frame leaves nothing to validate on. Choose a smaller stride, or add a scene of another clip."
        trained = set[int]().union(*(each.classes for each in samples if each.split == "train"))
        if untrained := [repr(each) for at, each in enumerate(self.classes) if at not in trained]:
            yield f"No training frame shows {', '.join(untrained)}. Choose a smaller stride, or add a clip of it."
        for clip in self.clips:
            for name, selection in clip.named.items():
                if selection.doubt:
                    yield f"Check {name!r} of {clip.source} before you train on it. {selection.doubt}"
            for name in _others_called(clip.objects, clip.named, self.classes):
                yield f"{name!r} of {clip.source} is of one of the classes, but counts as background. Name it too."


def _with_same_categories(request: Request) -> list[tuple[SceneObjects, Named]]:
    """Merged scenes add their objects of the set's categories, however those are called."""
    if len(request.scenes) == 1:
        return request.scenes
    categories = {each.category_as(name) for _, named in request.scenes for name, each in named.items()}
    return [
        (objects, named | {name: objects.capture.own(name) for name in _others_called(objects, named, categories)})
        for objects, named in request.scenes
    ]


def _others_called(objects: SceneObjects, named: Named, categories: Iterable[str]) -> list[str]:
    """The scene's saved objects of these categories that `named` does not hold."""
    store, wanted = objects.capture.store, set(map(folded, categories))
    held = np.logical_or.reduce([each.mask for each in named.values()])
    saved = {name: store.load_object(name) for name in store.object_names() if name not in named}
    return [
        name
        for name, each in saved.items()
        if folded(each.category_as(name)) in wanted and 2 * np.count_nonzero(each.mask & held) < each.mask.sum()
    ]
