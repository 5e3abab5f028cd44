"""Splat files, by suffix."""

from collections.abc import Callable
from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.io.atomic import replacing
from geosam3d.io.ply import read_ply, write_ply

_FORMATS = {".ply": (read_ply, write_ply)}


def read_splat(path: str | Path) -> Gaussians:
    """The Gaussians in a splat file, with their rows and values as stored."""
    try:
        return _format(Path(path))[0](Path(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error


def write_splat(path: str | Path, gaussians: Gaussians) -> None:
    """Write or replace a splat file."""
    write = _format(Path(path))[1]
    with replacing(Path(path)) as draft:
        write(draft, gaussians)


def _format(path: Path) -> tuple[Callable[[Path], Gaussians], Callable[[Path, Gaussians], None]]:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path} does not end in a known splat format. Use {', '.join(_FORMATS)}.")
    return _FORMATS[path.suffix.lower()]
