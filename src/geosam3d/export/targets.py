"""Where an export may go: nowhere that holds anything but what an earlier export wrote, as its listing says.

A folder's `.geosam3d-export.json` lists each file with a digest. Any other file, an edited one, a link or an empty
subfolder gets the folder refused, even with `overwrite`. What file managers and trainers drop there, such as
`Thumbs.db` or `train.cache`, is no obstacle, and goes with the export. A file's companions, such as `NAME.obj.mtl`, are
replaced with it.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.core.names import MANIFEST, file_digest, is_clutter, printable
from geosam3d.export.kinds import COMPANIONS, companion
from geosam3d.io.atomic import check_free
from geosam3d.io.scale import SCALE
from geosam3d.io.store import CACHE, CONTENTS, SceneStore

_SCENE_PARTS = {*CONTENTS, MANIFEST, SCALE} - {CACHE}
LISTING = ".geosam3d-export.json"  # each file's path and digest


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
        for ending in () if folder else COMPANIONS:
            check_free(companion(path, ending), overwrite)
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


def _some(names: list[str]) -> str:
    return printable(", ".join(names[:3])) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def write_listing(folder: Path) -> None:
    digests = {name: file_digest(folder / name) for name in entries(folder) if (folder / name).is_file()}
    (folder / LISTING).write_text(json.dumps(digests), encoding="utf-8")


def entries(folder: Path) -> list[str]:
    """The files, links and empty folders below `folder`, without clutter and the listing."""
    found = (each for each in _leaves(folder) if not _is_disposable(each, folder))
    return sorted(each.relative_to(folder).as_posix() for each in found)


def users_work(folder: Path) -> tuple[list[str], list[str]]:
    """The entries that no export wrote, and those that were edited since."""
    listed, added, edited = _read(folder), [], []
    parents = {parent.as_posix() for name in listed for parent in Path(name).parents}
    for name in entries(folder):
        path = folder / name
        if path.is_symlink() or not (name in listed if path.is_file() else path.is_dir() and name in parents):
            added.append(name)
        elif path.is_file() and _is_edited(path, listed[name], folder / LISTING):
            edited.append(name)
    return added, edited


def delete_export(folder: Path) -> None:
    """Delete what the export wrote, and the folder if that was all."""
    added, edited = users_work(folder)
    kept, listed = {*added, *edited}, _read(folder)
    for path in sorted(folder.rglob("*"), reverse=True):  # a folder after its contents, and the listing after both
        name = path.relative_to(folder).as_posix()
        if name not in kept and name != LISTING:
            with suppress(OSError):
                path.unlink() if name in listed or _is_disposable(path, folder) else path.rmdir()
    (folder / LISTING).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _leaves(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        inside = list(_leaves(path)) if path.is_dir() and not path.is_symlink() else []
        yield from [each for each in inside if not _is_clutter_file(each)] or [path]


def _is_clutter_file(path: Path) -> bool:
    return is_clutter(path.name) and path.is_file() and not path.is_symlink()


def _is_disposable(path: Path, folder: Path) -> bool:
    return path == folder / LISTING or _is_clutter_file(path)


def _read(folder: Path) -> dict[str, str | None]:
    try:
        listing = json.loads((folder / LISTING).read_bytes())
        return listing if isinstance(listing, dict) else dict.fromkeys(map(os.fspath, listing))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _is_edited(path: Path, digest: str | None, listing: Path) -> bool:
    """A listing may hold only names. It is written last, so a newer file was edited."""
    return file_digest(path) != digest if digest else path.stat().st_mtime_ns > listing.stat().st_mtime_ns
