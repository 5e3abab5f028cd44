"""Open videos and photos: one file, a folder, a ZIP or a list of those."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.io.archive import unpack
from geosam3d.io.clips import Clips
from geosam3d.io.frames import Footage
from geosam3d.io.photos import PHOTO_SUFFIXES, Photos, is_photo, natural_order
from geosam3d.io.video import PARTS, USUAL_RATE, VIDEO_SUFFIXES, Video

__all__ = ["Footage", "open_footage"]

LIVE_PHOTO_SECONDS = 5


def open_footage(source: str | Path | Sequence[str | Path]) -> Footage:
    """The frames of local files. A list's come in its order, and a folder's or a ZIP's in natural name order."""
    paths = [Path(source)] if isinstance(source, str | Path) else list(map(Path, source))
    with _reading(paths[0]):
        if len(paths) == 1 and is_photo(paths[0]):
            raise InputError(f"{paths[0]} is one photo, and 3D needs many views. Give a folder of photos, or a video.")
        return _joined(paths[0], [path.resolve() if is_photo(path) else _open(path) for path in paths])


def _open(path: Path) -> Footage:
    with _reading(path):
        if path.is_dir():
            return _stored_parts(path) if path.name == PARTS else _folder(path)
        if not path.is_file():
            raise InputError(f"There is no file or folder at {path}. Give the path of a local video or photo folder.")
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty. Copy it from the camera again.")
        return _archive(path) if path.suffix.lower() == ".zip" else Video(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error


def _is_media(name: str) -> bool:
    return Path(name).suffix.lower() in PHOTO_SUFFIXES + VIDEO_SUFFIXES and not name.startswith(".")


def _folder(path: Path) -> Footage:
    files = [file for file in path.resolve().iterdir() if _is_media(file.name) and file.is_file()]
    return _joined(path, _without_live_photo_clips(sorted(files, key=natural_order)))


def _archive(path: Path) -> Footage:
    """Unpacked into a temporary folder, which lasts as long as the footage does."""
    folder = Path(tempfile.mkdtemp(prefix="geosam3d-"))
    try:
        footage = _joined(path, _without_live_photo_clips(unpack(path, folder, _is_media)))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(footage, shutil.rmtree, folder, ignore_errors=True)
    return footage


def _without_live_photo_clips(files: list[Path]) -> list[Path | Footage]:
    """The photos' paths and the opened videos, but not the moment of film that a phone saves beside a photo."""
    photos = {file.with_suffix("") for file in files if is_photo(file)}
    items = [file if is_photo(file) else _open(file) for file in files]
    return [
        item
        for item in items
        if isinstance(item, Path)
        or item.path.with_suffix("") not in photos
        or len(item) > LIVE_PHOTO_SECONDS * (item.rate or USUAL_RATE)
    ]


def _stored_parts(path: Path) -> Footage:
    items = [file if is_photo(file) else Video(file) for file in sorted(path.resolve().glob("[0-9]*"))]
    start = 0
    for item in items:
        file, frames = (item, 1) if isinstance(item, Path) else (item.path, len(item))
        if file.stem != f"{start:06}":
            raise InputError(f"A part of the video in {path} is missing. Restore the folder from a copy.")
        start += frames
    return _joined(path, items)


def _joined(path: Path, items: Sequence[Path | Footage]) -> Footage:
    """Of footage, and of the paths of single photos."""
    parts: list[Footage] = []
    for are_photos, run in groupby(items, lambda item: isinstance(item, Path)):
        if are_photos:
            parts.append(Photos(path, [item for item in run if isinstance(item, Path)]))
        else:
            parts += [item for item in run if isinstance(item, Footage)]
    if not parts:
        raise InputError(
            f"There are no photos or videos in {path}. Give the folder that holds the JPEG, PNG, HEIC or MP4 files."
        )
    return parts[0] if len(parts) == 1 else Clips(path, parts)
