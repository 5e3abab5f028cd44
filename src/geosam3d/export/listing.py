"""What an export put in its folder, and so what a later one may delete."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from geosam3d.io.leftovers import is_clutter

LISTING = ".geosam3d-export.json"  # each file's path and digest


def write_listing(folder: Path) -> None:
    digests = {name: _digest(folder / name) for name in entries(folder) if (folder / name).is_file()}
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
    return _digest(path) != digest if digest else path.stat().st_mtime_ns > listing.stat().st_mtime_ns


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
