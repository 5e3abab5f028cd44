"""Where an export may go, and folders that appear whole or not at all."""

import json
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.export.scale import SCALE
from geosam3d.io.atomic import check_free, replacing
from geosam3d.io.store import CACHE, CONTENTS, MANIFEST, SceneStore

LISTING = ".geosam3d-export.json"  # lists what an export put in its folder
_SCENE_PARTS = {*CONTENTS, MANIFEST, SCALE} - {CACHE}


def slug(name: str) -> str:
    """The letters and digits of a user's text, for use in a file's name."""
    plain = re.sub(r"\W+", "-", name.lower())[:40].strip("-") or "object"
    return f"_{plain}" if re.fullmatch(r"con|prn|aux|nul|(com|lpt)\d", plain) else plain  # devices, on Windows


def check_target(store: SceneStore, path: Path, folder: bool, overwrite: bool) -> None:
    """Raise if writing at `path` would harm the scene, or lose anything unasked."""
    try:
        place, scene = path.resolve(), store.folder.resolve()
        store.check_not_own(path)
        if place.is_relative_to(scene) and (*place.relative_to(scene).parts, MANIFEST)[0].lower() in _SCENE_PARTS:
            raise InputError(f"{path} is part of the scene itself. Export to another place.")
        if path.exists() and path.is_dir() != folder:
            found, wanted = ("file", "folder") if folder else ("folder", "file")
            raise InputError(f"{path} is a {found}, and this export is a {wanted}. Choose another name.")
        if path.is_dir() and _files(path) - _exported(path):
            raise InputError(f"{path} holds files that no export wrote. Choose a new or empty folder.")
        if not path.is_dir() or _files(path):
            check_free(path, overwrite)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path and its permissions.") from error


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """A temporary folder beside `path`, which takes its place once the block has finished."""
    place = path.resolve()
    draft, old = (place.parent / f".{uuid.uuid4().hex[:12]}.{role}" for role in ("partial", "old"))
    try:
        draft.mkdir(parents=True)
        yield draft
        write_json(draft / LISTING, sorted(_files(draft)))
        if place.exists() and not any(place.iterdir()):  # it may be where the user's shell stands
            for item in list(draft.iterdir()):
                item.rename(place / item.name)
            return
        if place.exists():
            place.rename(old)
        draft.rename(place)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path and the free space.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_json(path: Path, record: object, indent: int | None = None) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(record, indent=indent), encoding="utf-8")


def _files(folder: Path) -> set[str]:
    found = (each for each in folder.rglob("*") if not each.is_dir() and each.name not in (LISTING, ".DS_Store"))
    return {each.relative_to(folder).as_posix() for each in found}


def _exported(folder: Path) -> set[str]:
    try:
        return set(json.loads((folder / LISTING).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return set()
