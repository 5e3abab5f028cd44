"""Saved objects survive a rebuild: as they are where the Gaussians are the same, and else found again.

Those that do not fit move to `objects/earlier/KEY/`, by the key of the Gaussians that they were made for. One that is
to be found again also has its outlines in `objects/pending/` until then.

Its prompts are tried at each level, then its outlines in up to 8 keyframes, which carries edits by hand roughly. The
best is kept if its IoU with those outlines is above 0.5. Objects that other frames cannot bring back are named before
the work starts: by a warning, if there is no listener.
"""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError, GeoSamError
from geosam3d.core.progress import Listener, Notice, Progress, Stage, silent
from geosam3d.core.prompts import Mask, Prompt, Text
from geosam3d.core.selection import Selection
from geosam3d.io.atomic import DAMAGE
from geosam3d.io.footage import Footage
from geosam3d.io.objects import read_name, read_object, write_object
from geosam3d.io.scale import read_scale
from geosam3d.io.store import OBJECTS, PENDING, SceneStore, object_file
from geosam3d.recon.capture import Capture
from geosam3d.scene.scene import Scene

OUTLINE_VIEWS = 8
CLOSE_IOU = 0.9  # with its old outlines, above which an object's prompts still give it
LEAST_IOU = 0.5  # below which what was found is another thing
SAME_FRAME_ERROR = 3  # grey levels in a thumbnail, which allows for the stored copy's re-encoding
EARLIER = f"{OBJECTS}/earlier"


class Predecessor:
    """The scene that a reconstruction is about to replace. It may be missing or damaged."""

    def __init__(self, folder: Path, footage: Footage | None, recipe: str) -> None:
        self._folder, self._names, self._has_same_frames = folder, [], False
        self._capture: Capture | None = None
        with suppress(GeoSamError):
            store = SceneStore(folder)
            self._capture, self._names = Capture(store, "cpu"), store.object_names()
            self._has_same_frames = store.manifest.recipe == recipe or _same_frames(store.footage(), footage)

    def warn(self, gaussians_key: str | None, listener: Listener) -> None:
        """Say what will not be in the new scene, whose key is known beforehand only for an imported splat."""
        is_same = self._capture and self._capture.store.manifest.gaussians_key == gaussians_key
        if self._names and not (is_same or self._has_same_frames):
            _tell(
                f"The new scene has other frames, so it will not have these objects: {', '.join(self._names)}. Their "
                f"files move to {self._folder / EARLIER}. To keep the old scene, stop now and choose another folder.",
                listener,
            )

    def note_lost_length(self, gaussians_key: str, listener: Listener) -> None:
        """Other Gaussians have other units."""
        with suppress(GeoSamError):
            store = self._capture and self._capture.store
            if store and store.manifest.gaussians_key != gaussians_key and read_scale(store):
                _tell(
                    "The known length does not hold for the new Gaussians, so exports are no longer in metres. "
                    "Give it again with: geosam3d scale",
                    listener,
                )

    def hand_over(self, draft: Path, gaussians_key: str) -> None:
        carry_objects(self._folder, draft, gaussians_key)
        if not (self._capture and self._has_same_frames):
            shutil.rmtree(draft / PENDING, ignore_errors=True)
        elif self._capture.store.manifest.gaussians_key != gaussians_key:
            for name in self._names:
                outlines = Selection(
                    np.zeros(0, np.float32), self._capture.store.manifest.gaussians_key, _outlines(self._capture, name)
                )
                write_object(draft / PENDING / Path(object_file(name)).name, name, outlines)


def note_dropped_choices(folder: Path, given: dict[str, object], listener: Listener) -> None:
    """A rebuilt scene has the mask model and the operator that are `given`, and not those of the old one."""
    with suppress(GeoSamError):
        manifest = SceneStore(folder).manifest
        for role, value in given.items():
            if not value and (choice := getattr(manifest, role)):
                old = f"The old scene's {role.replace('_', ' ')} is {choice.title}"
                _tell(
                    f"{old}, and the new one's will be the default. To keep it, stop now and give it again.", listener
                )


def restore_objects(scene: Scene, listener: Listener) -> None:
    """Find the pending objects in the new Gaussians. It can be cut off and run again."""
    files = sorted(scene.store.path(PENDING).glob("[!.]*.npz"))
    for done, file in enumerate(files, 1):
        with scene.store.reading(f"{PENDING}/{file.name}", "Delete it.") as path:
            name, pending = read_name(path), read_object(path)
        if not scene.store.path(object_file(name)).exists():
            earlier = replace(pending, prompts=())
            with suppress(*DAMAGE):
                earlier = read_object(scene.store.path(f"{EARLIER}/{pending.scene_key}/{file.name}"))
            _restore(scene, name, earlier, [each for each in pending.prompts if isinstance(each, Mask)], listener)
        path.unlink(missing_ok=True)
        listener(Progress(Stage.RESTORING, done, len(files)))


def _restore(scene: Scene, name: str, earlier: Selection, outlines: list[Mask], listener: Listener) -> None:
    """Its prompts come first. But they hold neither its level nor edits by hand, so its old outlines are the judge."""
    outlines = [each for each in outlines if _is_posed(scene, each)]
    best, best_iou = None, LEAST_IOU
    for selection in _attempts(scene, earlier.prompts, outlines):
        if (iou := _agreement(scene, selection, outlines)) > best_iou:
            best, best_iou = selection, iou
        if best_iou >= CLOSE_IOU:
            break
    if best is None:
        where = scene.folder / EARLIER
        _tell(f"{name!r} was not found in the rebuilt scene. Segment it again. Its old file is in {where}.", listener)
        return
    scene.save(name, replace(best, category=earlier.category))
    match = f"matches its old outlines by {best_iou:.0%}" if outlines else "came from its prompts alone"
    listener(Notice(f"{name!r} was selected again in the new Gaussians, and {match}."))


def _attempts(scene: Scene, prompts: tuple[Prompt, ...], outlines: list[Mask]) -> Iterator[Selection]:
    # A free camera's pose is in the old scene's coordinates.
    if prompts and not any(not isinstance(each, Text) and isinstance(each.frame, Camera) for each in prompts):
        for level in ("object", "part", "group"):
            with suppress(GeoSamError):
                yield scene.segment(*prompts, level=level)
    with suppress(GeoSamError):
        yield scene.segment(*outlines)


def _agreement(scene: Scene, selection: Selection, outlines: list[Mask]) -> float:
    """The IoU over all the views, or 1 where there is none to judge by."""
    both = either = 0
    for outline in outlines:
        shown = scene.render_mask(selection, outline.frame)
        both += int((shown & outline.mask).sum())
        either += int((shown | outline.mask).sum())
    return both / either if either else 1


def _outlines(capture: Capture, name: str) -> tuple[Mask, ...]:
    """Where the object shows in the old scene, as far as that can still be read."""
    with suppress(GeoSamError):
        selection = capture.own(name)
        means = capture.gaussians.means[selection.mask]
        facing = [frame for frame in capture.keyframes if capture.camera(frame).sees(means).any()]
        frames = capture.spread_cameras(OUTLINE_VIEWS, facing)
        return tuple(Mask(int(frame), capture.render_mask(selection, frame)) for frame in frames)
    return ()


def _is_posed(scene: Scene, outline: Mask) -> bool:
    with suppress(CaptureError):
        camera = outline.frame if isinstance(outline.frame, Camera) else scene.camera(outline.frame)
        return outline.mask.shape == (camera.height, camera.width)
    return False


def _same_frames(stored: Footage | None, given: Footage | None) -> bool:
    """By their pixels, since the stored copy's bytes differ from the source's."""
    if stored is None or given is None or len(stored) != len(given):
        return False
    frames = sorted({0, len(given) // 2, len(given) - 1})
    if any(stored.size(frame) != given.size(frame) for frame in frames):
        return False
    pairs = zip(stored.read(frames, 128 * 128), given.read(frames, 128 * 128), strict=True)
    return all(np.abs(old.astype(int) - new).mean() < SAME_FRAME_ERROR for (_, old), (_, new) in pairs)


def _tell(message: str, listener: Listener) -> None:
    """A loss must be heard even by a program that listens to nothing."""
    if listener is silent:
        warnings.warn(message, stacklevel=2)
    listener(Notice(message))


def carry_objects(scene: Path, draft: Path, gaussians_key: str) -> None:
    """Copy the objects of `scene`, which may be damaged, into the `draft` of the scene that replaces it."""
    if not (scene / OBJECTS).is_dir() or (scene / OBJECTS).is_symlink():
        return
    shutil.copytree(scene / OBJECTS, draft / OBJECTS, ignore=_not_plain, copy_function=shutil.copyfile)
    for file in sorted((draft / OBJECTS).glob("*.npz")):
        key = gaussians_key  # a damaged file stays where it is, and is reported there
        with suppress(*DAMAGE):
            key = read_object(file).scene_key
        if key != gaussians_key and key.isalnum():
            (draft / EARLIER / key).mkdir(parents=True, exist_ok=True)
            for each in filter(Path.exists, (file, file.with_suffix(".png"))):
                each.replace(draft / EARLIER / key / each.name)


def _not_plain(folder: str, names: list[str]) -> list[str]:
    """Links and devices in someone else's scene are not followed."""
    paths = (Path(folder, name) for name in names)
    return [path.name for path in paths if path.is_symlink() or not (path.is_file() or path.is_dir())]
