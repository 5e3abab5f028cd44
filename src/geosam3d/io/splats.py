"""Splat files, by suffix. A format's module loads when it is first needed.

What is read:

- .ply: text, or binary of either byte order; properties in any order and type; SH degree 0 to 3; NaN rows; one, two
  (2DGS) or three scales; `red green blue` in place of `f_dc`; `opacity_linear`. Other vertex properties arrive in
  `Gaussians.extras`, and go back into a PLY with their own types. PlayCanvas's compressed layout too.
- .spz, versions 2 to 4; .sog, its meta.json or its folder, versions 1 to 3; .splat.
- .gltf and .glb: every KHR_gaussian_splatting primitive of the default scene, depth first, with node transforms
  applied. A file with over a tenth of its scales negative is read as a draft of the extension, which stored their
  logarithm. `colorSpace` is not applied, so a linear-light splat looks darker.

Values become float32. A stored opacity of 0, or of 1 and above, becomes a logit of 13.8 in size, and a scale of 0, or
the third of 2DGS, becomes exp(-20). A PLY's logits and log scales are never touched. Other PLY comments and elements,
SPZ extensions, SOG's `blind` data, and glTF meshes and cameras are left out. SH degree 4, compressed or sparse glTF,
its drafts with _SCALE and _ROTATION, and nodes that stretch or shear are refused.

Anti-aliasing is read from a PLY's comment (`SplatRenderMode: mip`, `postshot.anti_aliasing=1` or `antialiased 1`),
SPZ's header, SOG's `model` or `antialias`, and our own `antialiased` in a glTF primitive's extras.

What is written, as position; scale; rotation; opacity and colour; higher harmonics:

- .ply: all exact, in the original trainer's layout, with zero normals if it has none and the extras last.
- .glb: exact; float32; float32, normalised; float32; exact. It ends at 4 GiB, or 17.8 million Gaussians of degree 3.
- .spz, version 3: 24 bits over the splat's reach; steps of 6% from 0.000045 to 380; 10 bits; 8 bits, with colour within
  -0.44 to 1.44; 8 bits within 1. A splat that this would ruin is refused.
- .sog, version 2: 16 bits over the logarithm of the reach; 256 levels; 8 bits; 8 bits and 256 levels; a palette of up
  to 65,536.
- .compressed.ply: 10 or 11 bits over the reach of 256 neighbours; 10 or 11 bits; 10 bits; 8 bits; 8 bits within 4. Only
  this format sorts the rows.
- .splat: exact; float32; 8 bits; 8 bits, with colour within 0 to 1; dropped, as is the anti-aliasing flag.

In all but a plain PLY, a row that holds NaN becomes a transparent dot at the origin.
"""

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
