"""Where an export may go."""

import json
import re
from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.export.listing import entries, users_work
from geosam3d.export.scale import SCALE
from geosam3d.io.atomic import check_free, replacing
from geosam3d.io.manifest import printable
from geosam3d.io.store import CACHE, CONTENTS, MANIFEST, SceneStore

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
        if path.is_dir():
            check_untouched(path, path)
        if not path.is_dir() or entries(path):
            check_free(path, overwrite)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path and its permissions.") from error


def check_untouched(folder: Path, shown: Path) -> None:
    """Raise if `folder`, which the user knows as `shown`, holds anything but an export as it was written."""
    added, edited = users_work(folder)
    if added:
        raise InputError(
            f"{shown} holds things that no export wrote: {_some(added)}. Move them, or choose a new or empty folder."
        )
    if edited:
        raise InputError(
            f"{shown} holds files that were edited since their export: {_some(edited)}. So it is not replaced. "
            "Choose another folder, or delete those files."
        )


def write_json(path: Path, record: object, indent: int | None = None) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(record, indent=indent), encoding="utf-8")


def _some(names: list[str]) -> str:
    return printable(", ".join(names[:3])) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
