"""The scene folder."""

import hashlib
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from geosam3d.core.errors import InputError, SceneError
from geosam3d.core.gaussians import COLUMNS, Gaussians
from geosam3d.core.selection import Selection
from geosam3d.io.manifest import Manifest
from geosam3d.io.objects import read_name, read_object, write_object

MANIFEST, GAUSSIANS, POSES, FOOTAGE = "scene.json", "gaussians.ply", "cameras.npz", "footage"
EXPOSURE, OBJECTS, CACHE, LOCK = "exposure.npz", "objects", "cache", ".lock"
MAX_NAME = 200
DAMAGE = (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


def digest(*parts: object) -> str:
    """A short key that follows the values of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def gaussians_key(gaussians: Gaussians) -> str:
    return digest(*(hashlib.sha256(getattr(gaussians, name)).hexdigest() for name in COLUMNS))


class SceneStore:
    """Reads a finished scene, and keeps its named objects."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / MANIFEST).is_file():
            raise SceneError(f"There is no scene at {folder}. Make one with: geosam3d reconstruct VIDEO -o SCENE")
        with self.reading(MANIFEST) as path:
            self.manifest = Manifest.read(path)

    def path(self, name: str) -> Path:
        """A path in the scene. Someone else's scene cannot point outside itself, by name or by link."""
        path = self.folder / name
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise SceneError(f"{path} leads out of the scene's folder, so it is not used. Put the real file there.")
        return path

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """The path of one of the scene's files. Failing to read it becomes a `SceneError`."""
        try:
            yield self.path(name)
        except DAMAGE as error:
            raise SceneError(
                f"{self.folder / name} is missing or damaged. Restore it from a copy, or reconstruct the scene again."
            ) from error

    def object_names(self) -> list[str]:
        names = []
        for file in self.path(OBJECTS).glob("[!.]*.npz"):
            with self.reading(f"{OBJECTS}/{file.name}") as path:
                names.append(read_name(path))
        return sorted(names)

    def check_not_own(self, path: Path) -> None:
        """Refuse to write an export over the scene's own Gaussians."""
        if path.exists() and path.samefile(self.path(GAUSSIANS)):
            raise InputError(f"{path} is the scene itself. Export to another file.")

    def preview_path(self, name: str) -> Path:
        return self.path(_object_file(name)).with_suffix(".png")

    def check_unused(self, name: str, overwrite: bool) -> None:
        """Raise unless an object can be saved as `name`."""
        check_name(name)
        if self.path(_object_file(name)).exists() and not overwrite:
            raise SceneError(f"The scene already has an object {name!r}. Choose another name, or ask to overwrite it.")

    def save_object(self, name: str, selection: Selection, overwrite: bool) -> None:
        try:
            with FileLock(self.path(LOCK)):
                self.check_unused(name, overwrite)
                self.preview_path(name).unlink(missing_ok=True)
                write_object(self.path(_object_file(name)), name, selection)
        except OSError as error:
            raise SceneError(f"Cannot save in {self.folder}: {error.strerror}. Check its permissions.") from error

    def load_object(self, name: str) -> Selection:
        with self.reading(self._existing(name)) as path:
            return read_object(path)

    def delete_object(self, name: str) -> None:
        self.path(self._existing(name)).unlink()
        self.preview_path(name).unlink(missing_ok=True)

    def _existing(self, name: str) -> str:
        if not self.path(_object_file(name)).exists():
            known = ", ".join(map(repr, self.object_names())) or "none yet"
            raise SceneError(f"The scene has no object {name!r} (it has {known}). Make one with: geosam3d segment")
        return _object_file(name)


def check_name(name: str) -> None:
    if not name.strip() or len(name) > MAX_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise InputError(f"An object's name needs 1 to {MAX_NAME} characters and no control codes. Choose another.")


def _object_file(name: str) -> str:
    """A file name that is safe everywhere. The digest keeps apart names that a file system would confuse."""
    name = unicodedata.normalize("NFC", name)
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "object"
    return f"{OBJECTS}/{readable}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}.npz"
