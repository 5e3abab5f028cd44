"""The PLY layout of 3D Gaussian Splatting, and its dialects."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import COLUMNS, Gaussians
from geosam3d.io.splat_formats import compressed_ply
from geosam3d.io.splat_formats.conversions import FLAT, base_harmonic, blank, blocks, logits_of
from geosam3d.io.splat_formats.guards import Unusable, check_count, reading
from geosam3d.io.splat_formats.ply_tables import TYPE_NAMES, Element, PlyFile, floats, numbered, rest_names

_NORMALS = ["nx", "ny", "nz"]
_RGB = ["red", "green", "blue"]
_EXTRA_NAME = re.compile(r"(?!([xyz]|opacity(_linear)?|(f_dc|scale)_[012]|rot_[0-3]|f_rest_.*)\Z)[!-~\x80-\xff]+")


def holds_splat(path: Path) -> bool:
    with path.open("rb") as file:
        return _is_splat(PlyFile(file))


def says_z_is_up(path: Path) -> bool:
    """As nerfstudio's exports do."""
    with path.open("rb") as file:
        return "vertical axis: z" in PlyFile(file).comments


def read_ply(path: Path) -> Gaussians:
    with reading(path), path.open("rb") as file:
        ply = PlyFile(file)
        if not _is_splat(ply):
            kind = "a mesh" if "face" in ply.elements and ply.elements["face"].count else "a plain point cloud"
            raise Unusable(
                f"is {kind}, not a Gaussian splat: its points have no scale or rotation. "
                "Give the splat that your trainer exports, or the photos."
            )
        vertices = ply.elements["vertex"]
        check_count(vertices.count, ply.size)
        ply.check_size()
        return compressed_ply.read(ply) if "packed_position" in vertices.types else _read_plain(ply, vertices)


def _is_splat(ply: PlyFile) -> bool:
    return "vertex" in ply.elements and bool(ply.elements["vertex"].types.keys() & {"rot_0", "packed_rotation"})


def _sources(vertices: Element) -> list[list[str]]:
    """The properties behind each of COLUMNS."""
    present = vertices.types
    # 2DGS stores two scales, and round Gaussians one. Repeats hold the place of the others.
    scales = numbered("scale", 3 if "scale_2" in present else 2 if "scale_1" in present else 1)
    opacity = "opacity_linear" if "opacity_linear" in present and "opacity" not in present else "opacity"
    base = _RGB if "red" in present and "f_dc_0" not in present else numbered("f_dc", 3)
    sources = [["x", "y", "z"], (scales * 3)[:3], numbered("rot", 4), [opacity], base + rest_names(vertices)]
    if missing := [name for names in sources for name in names if name not in present]:
        raise Unusable(f"lacks the properties {', '.join(missing)}. Export it again as a standard splat PLY.")
    return sources


def _read_plain(ply: PlyFile, vertices: Element) -> Gaussians:
    sources, present = _sources(vertices), list(vertices.types)
    g = blank(vertices.count, len(sources[-1]) // 3, antialiased=ply.antialiased)
    targets = [
        (getattr(g, column).reshape(len(g), len(names)), np.array([present.index(name) for name in names]))
        for column, names in zip(COLUMNS, sources, strict=True)
    ]
    others = [name for name in present if _EXTRA_NAME.fullmatch(name) and name not in sources[-1]]
    extras = np.empty(len(g), [(name, vertices.types[name]) for name in others])
    for rows, records in ply.rows(vertices):
        table = floats(records)
        for target, order in targets:
            np.take(table, order, axis=1, out=target[rows], mode="clip")  # the default mode copies twice
        if others:
            extras[rows] = records[others]
    if "scale_1" in present and "scale_2" not in present:
        g.log_scales[:, 2] = FLAT
    if "opacity" not in present:
        g.opacity_logits[:] = logits_of(g.opacity_logits)
    if "f_dc_0" not in present:
        g.sh[:, 0] = base_harmonic(g.sh[:, 0] / {"u1": 255, "u2": 65535}.get(vertices.types["red"], 1))
    # Normals that are all zero only fill the standard layout, and are written again as such.
    if not any(extras[name].any() for name in _NORMALS if name in others):
        others = [name for name in others if name not in _NORMALS]
    return replace(g, extras=extras[others].astype([(name, vertices.types[name]) for name in others])) if others else g


def write_ply(path: Path, gaussians: Gaussians) -> None:
    """Binary, in the original trainer's order, which the strictest importers need. Extras follow."""
    g, extra_types = gaussians, _extra_types(gaussians.extras)
    rest = numbered("f_rest", 3 * (g.sh.shape[1] - 1))
    after_normals = [*numbered("f_dc", 3), *rest, "opacity", *numbered("scale", 3), *numbered("rot", 4)]
    types = dict.fromkeys(["x", "y", "z", *_NORMALS, *after_normals], "f4") | extra_types
    header = ["ply", "format binary_little_endian 1.0", *["comment SplatRenderMode: mip"] * g.antialiased]
    header += [f"element vertex {len(g)}", *(f"property {TYPE_NAMES[code][0]} {name}" for name, code in types.items())]
    layout = np.dtype([(name, "<" + code) for name, code in types.items()])
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header", ""]).encode("latin-1"))
        for rows in blocks(len(g)):
            records = np.zeros(rows.stop - rows.start, layout)
            sh, logits = g.sh[rows], g.opacity_logits[rows, None]
            pieces = sh[:, 0], *sh[:, 1:].transpose(2, 0, 1), logits, g.log_scales[rows], g.quats[rows]
            _run(records, "x", 3)[:] = g.means[rows]
            np.concatenate(pieces, axis=1, out=_run(records, "f_dc_0", len(after_normals)))
            if g.extras is not None:
                records[list(extra_types)] = g.extras[rows]
            file.write(records.data)


def _run(records: Array, first: str, count: int) -> Array:
    """A view of `count` neighbouring float properties."""
    start = np.dtype(records.dtype).fields[first][1]  # type: ignore[index]
    return records.view(np.uint8).reshape(len(records), -1)[:, start : start + 4 * count].view("<f4")


def _extra_types(extras: Array | None) -> dict[str, str]:
    types = {} if extras is None else {name: extras.dtype[name].str[1:] for name in extras.dtype.names or ()}
    for name, code in types.items():
        if code not in TYPE_NAMES or not _EXTRA_NAME.fullmatch(name):
            raise InputError(
                f"A PLY cannot hold the extra property {name!r}. Give it a name of one word that the splat does not "
                "use, and a float or an integer of up to 32 bits."
            )
    return types
