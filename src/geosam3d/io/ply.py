"""The binary PLY layout of 3D Gaussian Splatting."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import recfunctions

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians

_TYPES = {
    **dict.fromkeys(("char", "int8"), "i1"),
    **dict.fromkeys(("uchar", "uint8"), "u1"),
    **dict.fromkeys(("short", "int16"), "i2"),
    **dict.fromkeys(("ushort", "uint16"), "u2"),
    **dict.fromkeys(("int", "int32"), "i4"),
    **dict.fromkeys(("uint", "uint32"), "u4"),
    **dict.fromkeys(("float", "float32"), "f4"),
    **dict.fromkeys(("double", "float64"), "f8"),
}
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
_MAX_HEADER = 1 << 16


def _property_names(terms: int) -> list[list[str]]:
    """Of the means, base colour, other harmonics, opacity, scales and rotation, in the usual order."""

    def numbered(stem: str, count: int) -> list[str]:
        return [f"{stem}_{index}" for index in range(count)]

    rest = numbered("f_rest", 3 * (terms - 1))
    return [["x", "y", "z"], numbered("f_dc", 3), rest, ["opacity"], numbered("scale", 3), numbered("rot", 4)]


def read_ply(path: Path) -> Gaussians:
    with path.open("rb") as file:
        try:
            count, layout = _read_header(file)
        except (ValueError, LookupError) as error:
            raise InputError(f"{path} is not a binary splat PLY. Export it again as a plain binary PLY.") from error
        present = layout.names or ()
        terms = 1 + sum(name.startswith("f_rest_") for name in present) // 3
        groups = _property_names(terms)
        missing = [name for group in groups for name in group if name not in present]
        if missing or terms not in (1, 4, 9, 16):
            raise InputError(
                f"{path} lacks {', '.join(missing[:4]) or 'some harmonics'}, so it is a point cloud, a mesh or a "
                "compressed splat. Give a plain Gaussian splat PLY."
            )
        if not 0 <= count * layout.itemsize <= path.stat().st_size - file.tell():
            raise InputError(f"{path} is cut short: its header promises {count} Gaussians. Copy it again.")
        table = np.fromfile(file, layout, count)

    def columns(names: list[str]) -> Array:
        return recfunctions.structured_to_unstructured(table[names], np.float32) if names else np.empty((count, 0))

    means, base, rest, opacity, log_scales, quats = map(columns, groups)
    sh = np.empty((count, terms, 3), np.float32)
    sh[:, 0], sh[:, 1:] = base, rest.reshape(count, 3, terms - 1).transpose(0, 2, 1)  # the file goes colour by colour
    return Gaussians(means, log_scales, quats, opacity[:, 0], sh)


def write_ply(path: Path, gaussians: Gaussians) -> None:
    g, terms = gaussians, gaussians.sh.shape[1]
    properties = [f"property float {name}" for group in _property_names(terms) for name in group]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(g)}", *properties, "end_header", ""]
    parts = g.means, g.sh[:, 0], *g.sh[:, 1:].transpose(2, 0, 1), g.opacity_logits[:, None], g.log_scales, g.quats
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        file.write(np.concatenate(parts, axis=1, dtype="<f4").tobytes())


def _read_header(file: BinaryIO) -> tuple[int, np.dtype[np.void]]:
    """The count and the row layout of the vertices, which must come first."""
    lines: list[list[str]] = []
    while (line := file.readline(_MAX_HEADER)).strip() != b"end_header":
        if not line or file.tell() > _MAX_HEADER:
            raise ValueError("no header")
        lines.append(line.decode("latin-1").split())
    (magic,), (_, encoding, _), (_, element, count), *rest = (
        words for words in lines if words and words[0] not in ("comment", "obj_info")
    )
    if (magic, element) != ("ply", "vertex"):
        raise ValueError("no vertices")
    fields = []
    for words in rest:
        if words[0] == "element":
            break
        fields.append((words[2], _BYTE_ORDERS[encoding] + _TYPES[words[1]]))
    return int(count), np.dtype(fields)
