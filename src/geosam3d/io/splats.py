"""Splat files, by suffix. A format's module loads when it is first needed."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from geosam3d.core.arguments import as_path, check_type
from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.io import ply
from geosam3d.io.atomic import replacing
from geosam3d.io.splat_formats import compressed_ply
from geosam3d.io.splat_formats.guards import Unusable, reading

WRITABLE = (".ply", ".spz", ".splat", ".glb", ".sog")
_SOG_META = "meta.json"
_MODULES = {".spz": "spz", ".splat": "dot_splat", ".glb": "gltf", ".gltf": "gltf", ".sog": "sog", _SOG_META: "sog"}


def read_splat(path: str | Path) -> Gaussians:
    """The Gaussians in a PLY, compressed PLY, SPZ, SOG (also its folder or meta.json), .splat, glTF or GLB.

    Rows and values are as stored. Only glTF's coordinates are turned, half round Z, which `write_splat` undoes.
    """
    path = as_path(path)
    with reading(path):
        kind = _kind(path)
        if kind != ".ply" and kind not in _MODULES:
            raise Unusable(f"is not a known kind of splat. Give one of .ply, {', '.join(_MODULES)}.")
        if path.exists() and not (path.is_file() or path.is_dir()):  # a pipe would keep us waiting for ever
            raise Unusable("is not a plain file. Save the splat to disk first.")
        gaussians: Gaussians = ply.read_ply(path) if kind == ".ply" else _module(kind).read(path)
    return gaussians


def write_splat(path: str | Path, gaussians: Gaussians) -> None:
    """Write or replace a PLY, .compressed.ply, SPZ, SOG, .splat or GLB. Only a plain PLY keeps every value."""
    path = as_path(path)
    check_type(gaussians, Gaussians, "What is written", "Give Gaussians, such as scene.export.extract(selection).")
    kind = path.suffix.lower()
    if kind not in WRITABLE:
        raise InputError(f"{path} does not end in a splat format that can be written. Use {', '.join(WRITABLE)}.")
    if not len(gaussians) and kind in (".splat", ".glb", ".sog"):
        raise InputError(f"There are no Gaussians to write, and a {kind} file cannot be empty. Select some first.")
    if kind == ".ply":
        write = compressed_ply.write if path.name.lower().endswith(".compressed.ply") else ply.write_ply
    else:
        write = _module(kind).write
    try:
        with replacing(path) as draft, np.errstate(all="ignore"):
            write(draft, gaussians)
    except Unusable as error:
        raise InputError(f"{path} {error}") from error


def is_splat(path: str | Path) -> bool:
    """Whether `path` is meant as a splat, by its name and its header. Point clouds and meshes are not.

    A damaged file counts as one, so that `read_splat` can say what is wrong with it.
    """
    path = Path(path)
    kind = _kind(path)
    if (kind != ".ply" and kind not in _MODULES) or not (path / _SOG_META if path.is_dir() else path).is_file():
        return False
    with suppress(InputError), reading(path):
        if kind == ".ply":
            return ply.holds_splat(path)
        if kind in (".glb", ".gltf", _SOG_META):
            return bool(_module(kind).holds_splat(path))
    return kind != _SOG_META


def usual_up(path: str | Path) -> Array:
    """(3,): up by the format's convention, in the coordinates of `read_splat` and `write_splat`.

    It is -Y, but +Y for SPZ, and +Z for an existing PLY whose header says so. Many files do not keep to their
    convention, so take it as a first guess. For a file that you are about to write, give just its suffix.
    """
    path = Path(path)
    kind = _kind(path)
    if kind == ".ply" and path.is_file():
        with suppress(InputError), reading(path):
            if ply.says_z_is_up(path):
                return np.array([0.0, 0.0, 1.0])
    return np.array([0.0, 1.0 if ".spz" in (kind, str(path)) else -1.0, 0.0])


def _kind(path: Path) -> str:
    return _SOG_META if path.is_dir() or path.name == _SOG_META else path.suffix.lower()


def _module(kind: str) -> ModuleType:
    return import_module(f"geosam3d.io.splat_formats.{_MODULES[kind]}")
