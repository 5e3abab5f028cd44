"""The scene folder.

Each file is written beside its place and then renamed, so a kill or a full disk leaves the old one. Changes take turns
under the operating system's file lock. Of two saves under one name the second is refused, and so is a second
reconstruction, or a save into a scene that was rebuilt since it was opened.

Stored video is remuxed, and JPEG keeps its compressed data. Other photos become PNG, and resampled ones JPEG. Colour
profiles and transparency are kept, and hidden colours are not. Several clips, or the parts of a trimmed one, lie in
`footage/video.parts`, each named for its first frame. `footage/masks-DIGEST` is the copy of a folder of masks. An
archive of arrays may unpack to 2 GiB at most.
"""

import hashlib
import os
import shutil
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from filelock import FileLock, Timeout

from geosam3d.core.errors import GeoSamError, InputError, SceneError
from geosam3d.core.gaussians import COLUMNS, Gaussians
from geosam3d.core.names import MANIFEST, check_is_text, check_name, digest, folded, hyphenated, is_name, printable
from geosam3d.core.progress import Listener, Notice, silent
from geosam3d.core.selection import Selection
from geosam3d.io.atomic import DAMAGE, OVERWRITE
from geosam3d.io.cache import KeyedCache
from geosam3d.io.frames import Footage
from geosam3d.io.manifest import Choice, Manifest
from geosam3d.io.objects import read_name, read_object, write_object

GAUSSIANS, POSES, FOOTAGE = "gaussians.ply", "cameras.npz", "footage"
EXPOSURE, OBJECTS, CACHE, LOCK, BUILDING = "exposure.npz", "objects", "cache", ".lock", ".building"
CONTENTS = (OBJECTS, CACHE, FOOTAGE, GAUSSIANS, POSES, EXPOSURE)
PENDING = f"{OBJECTS}/pending"  # outlines of the objects that a rebuild has yet to find again
MASKS = f"{FOOTAGE}/masks-"  # and a digest: the copy of a folder of masks
PATIENCE = 60  # seconds to wait for another process before a change to the objects is refused
_SCENE_REMEDY = "Restore it from a copy, or reconstruct the scene again with --overwrite, which keeps its objects."
_OBJECT_REMEDY = "Restore it from a copy, or delete it and segment that object again."


def gaussians_key(gaussians: Gaussians) -> str:
    return digest(*(hashlib.sha256(getattr(gaussians, name)).hexdigest() for name in COLUMNS))


def is_scene(folder: Path) -> bool:
    """Whether `folder` is a scene, however damaged, and not another program's that has a scene.json too."""
    with suppress(OSError):
        if Manifest.is_one(folder / MANIFEST):
            return True
    return all(os.path.lexists(folder / name) for name in (POSES, EXPOSURE))


@contextmanager
def locked(scene: Path, patience: float) -> Iterator[None]:
    """The right to change a scene. The system takes it back from a process that dies."""
    try:
        scene.mkdir(parents=True, exist_ok=True)
        if (scene / LOCK).is_symlink():
            (scene / LOCK).unlink()
        with FileLock(scene / LOCK, timeout=patience):
            yield
    except Timeout:
        raise SceneError(f"Another process is working in {scene}. Wait for it, or choose another folder.") from None
    except OSError as error:
        cause = error.strerror or error
        raise SceneError(f"Cannot write in {scene}: {cause}. Check its permissions and the free space.") from error


class SceneStore:
    """Reads a finished scene, and keeps its named objects."""

    def __init__(self, folder: Path, listener: Listener = silent) -> None:
        self.folder, self._listener = folder, listener
        self._noted: set[str] = set()
        if not (folder / MANIFEST).is_file():
            if (folder / BUILDING).is_dir():
                raise SceneError(f"The scene at {folder} is not finished. Run the same reconstruct command again.")
            raise SceneError(f"There is no scene at {folder}. Make one with: geosam3d reconstruct VIDEO -o SCENE")
        with self.reading(MANIFEST) as path:
            self.manifest = Manifest.read(path)
        self.cache = KeyedCache(lambda name: self.path(f"{CACHE}/{name}"), self.manifest.gaussians_key)

    def path(self, name: str) -> Path:
        """A path in the scene. Someone else's scene cannot point outside itself, by name or by link."""
        path = self.folder / name
        inside = Path(os.path.realpath(path)).is_relative_to(self.folder.resolve())
        if not inside or (path.exists() and not (path.is_file() or path.is_dir())):  # a pipe or a device
            raise SceneError(f"{path} leads out of the scene's folder, so it is not used. Put the real file there.")
        return path

    @contextmanager
    def reading(self, name: str, remedy: str = _SCENE_REMEDY) -> Iterator[Path]:
        """The path of one of the scene's files. Failing to read it becomes a `SceneError`."""
        try:
            yield self.path(name)
        except DAMAGE as error:
            raise SceneError(f"{self.folder / name} is missing or damaged. {remedy}") from error

    def footage(self) -> Footage | None:
        """The stored frames, if the scene has any."""
        from geosam3d.io.footage import open_footage  # with its decoders, which `info` can do without

        if self.manifest.footage is None:
            return None
        with self.reading(self.manifest.footage) as path:
            for file in path.iterdir() if path.stat() and path.is_dir() else ():
                self.path(f"{self.manifest.footage}/{file.name}")
            return open_footage(path)

    def record_seconds(self, stage: str, seconds: float) -> None:
        """Note how long a stage took, the first time. A scene that is read-only goes without."""
        if stage not in self.manifest.seconds:
            with suppress(GeoSamError), self._changing():
                self._update_manifest({"seconds": self.manifest.seconds | {stage: round(seconds, 2)}})

    def record_choices(self, choices: dict[str, Choice | None]) -> None:
        """Set the manifest's `mask_model` or `operator`, and drop a copy of masks that is no longer used."""
        with self._changing():
            self._update_manifest(choices)
            used = self.manifest.mask_model and self.folder / f"{MASKS}{self.manifest.mask_model.name}"
            for copy in self.folder.glob(f"{MASKS}*"):
                if copy != used:
                    shutil.rmtree(self.path(f"{FOOTAGE}/{copy.name}"), ignore_errors=True)

    def keep_masks(self, key: str, write: Callable[[Path], None]) -> None:
        """Have `write` fill the scene's folder for the masks with this digest, unless it is there."""
        folder, draft = self.path(f"{MASKS}{key}"), self.path(f"{MASKS}partial")
        if not folder.is_dir():
            with self._changing():
                shutil.rmtree(draft, ignore_errors=True)
                write(draft)
                draft.rename(folder)

    def masks_folder(self, key: str) -> Path:
        if not (key.isalnum() and (folder := self.path(f"{MASKS}{key}")).is_dir()):
            raise SceneError(f"{self.folder} has lost its copy of its masks. Give them with --mask-model --remember.")
        for file in (*folder.glob("*"), *folder.glob("*/*")):
            self.path(file.relative_to(self.folder).as_posix())
        return folder

    def object_names(self) -> list[str]:
        """Of the objects that can be loaded. Each other file is named in a notice."""
        names = []
        for file in sorted(self.path(OBJECTS).glob("[!.]*.npz")):
            try:
                names.append(self._checked_name(f"{OBJECTS}/{file.name}"))
            except SceneError as error:
                if os.path.lexists(file):  # and not deleted just now
                    self.note(f"{error} Until then it is left out.")
        if any(self.path(PENDING).glob("*.npz")):
            self.note("A rebuild has not found all saved objects again yet. Run the same reconstruct command again.")
        return sorted(names)

    def note(self, message: str) -> None:
        """Tell the listener, once."""
        if message not in self._noted:
            self._noted.add(message)
            self._listener(Notice(printable(message)))

    def _checked_name(self, file: str) -> str:
        """The name of the object in `file`, if it is whole, in its place and made for these Gaussians."""
        with self.reading(file, _OBJECT_REMEDY) as path:
            name, scene_key = _read_identity(path, *_version(path))
        if object_file(name) != file:
            if self.path(object_file(name)).exists():
                raise SceneError(f"{path} is a second file for {name!r}. Delete it, or put it in the first's place.")
            raise SceneError(f"{path} was renamed. Move it away, or call it {object_file(name)} again.")
        if scene_key != self.manifest.gaussians_key:
            raise SceneError(f"{path} was made in another scene, whose Gaussians differ. Delete it or move it back.")
        return name

    def check_not_own(self, path: Path) -> None:
        """Refuse to write an export over the scene's own files, or among them."""
        own = [self.folder / name for name in (MANIFEST, LOCK, BUILDING, *CONTENTS)]
        places = [place for place in (path.resolve(), *path.resolve().parents) if place.exists()]
        if any(file.exists() and place.samefile(file) for file in own for place in places):
            raise InputError(f"{path} is part of the scene itself. Export to another file.")

    def preview_path(self, name: str) -> Path:
        return self.path(object_file(name).removesuffix(".npz") + ".png")

    def check_unused(self, name: str, overwrite: bool) -> None:
        """Raise unless an object can be saved as `name`."""
        check_name(name)
        if self.path(object_file(name)).exists() and not overwrite:
            self._checked_name(object_file(name))  # a file that is not listed needs other advice
            raise SceneError(f"The scene already has an object {name!r}. Choose another name, or {OVERWRITE}.")

    def save_object(self, name: str, selection: Selection, overwrite: bool) -> None:
        with self._changing():
            self.check_unused(name, overwrite)
            self.preview_path(name).unlink(missing_ok=True)
            write_object(self.path(object_file(name)), name, selection)

    def load_object(self, name: str) -> Selection:
        with self.reading(self._existing(name), _OBJECT_REMEDY) as path:
            return read_object(path)

    def object_version(self, name: str) -> tuple[int, ...]:
        """Changes whenever the object is saved, and reads nothing of it."""
        with self.reading(self._existing(name), _OBJECT_REMEDY) as path:
            return _version(path)

    def category(self, name: str) -> str:
        return self.load_object(name).category_as(name)

    def objects_called(self, words: Iterable[str]) -> list[str]:
        """The objects whose name or category is one of `words`, whatever its case or Unicode form."""
        wanted = set(map(folded, words))
        return [name for name in self.object_names() if wanted & {folded(name), folded(self.category(name))}]

    def delete_object(self, name: str) -> None:
        with self._changing():
            self.path(self._existing(name)).unlink()
            self.preview_path(name).unlink(missing_ok=True)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """The lock on a scene that is still the one that was opened."""
        if not self.folder.is_dir():
            raise SceneError(f"{self.folder} was moved or deleted since it was opened. Open the scene again.")
        with locked(self.folder, PATIENCE):
            if SceneStore(self.folder).manifest.gaussians_key != self.manifest.gaussians_key:
                raise SceneError(f"{self.folder} was rebuilt since it was opened. Open it again, and segment there.")
            yield

    def _update_manifest(self, fields: Mapping[str, object]) -> None:
        """On top of what other processes have recorded since the scene was opened."""
        self.manifest = SceneStore(self.folder).manifest.model_copy(update=fields)
        self.manifest.write(self.folder / MANIFEST)

    def _existing(self, name: str) -> str:
        if not self.path(object_file(name)).exists():
            known = ", ".join(map(repr, self.object_names())) or "none yet"
            raise SceneError(f"The scene has no object {name!r} (it has {known}). Make one with: geosam3d segment")
        return object_file(name)


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@lru_cache(4096)
def _read_identity(path: Path, *version: int) -> tuple[str, str]:
    """An object's name and scene key. The whole file is read to check it, but only once for each `version`."""
    if not is_name(name := read_name(path)):
        raise ValueError("not a name")
    return name, read_object(path).scene_key


def object_file(name: str) -> str:
    """A file name that is safe everywhere. The digest keeps apart names that a file system would confuse."""
    check_is_text(name)
    name = unicodedata.normalize("NFC", name)
    readable = hyphenated(name, ascii_only=True) or "object"
    return f"{OBJECTS}/{readable}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}.npz"
