"""PlayCanvas's compressed PLY: four words a Gaussian, scaled to the ranges of its chunk of 256."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.io.splat_formats.guards import Damaged
from geosam3d.io.splat_formats.packing import base_harmonic, bit_fields, blank, from_smallest_three, logits_of
from geosam3d.io.splat_formats.ply_tables import PlyFile, rest_names

_CHUNK = 256
_WORDS = {f"packed_{name}": "u4" for name in ("position", "rotation", "scale", "color")}
_SCALES = ("scale_x", "scale_y", "scale_z")
_HARMONICS = np.r_[-4, (np.arange(1, 255) + 0.5) / 32 - 4, 4].astype(np.float32)


def read(ply: PlyFile) -> Gaussians:
    vertices, chunks, harmonics = ply.elements["vertex"], ply.elements.get("chunk"), ply.elements.get("sh")
    if not vertices.types.items() >= _WORDS.items():
        raise Damaged(f"a compressed PLY needs {', '.join(_WORDS)} as 32-bit words")
    if chunks is None or chunks.count != -(-vertices.count // _CHUNK):
        raise Damaged(f"its chunks do not match its {vertices.count:,} Gaussians")
    if harmonics and (harmonics.count != vertices.count or set(harmonics.types.values()) - {"u1"}):
        raise Damaged("its harmonics are not a row of bytes for each Gaussian")
    rest = rest_names(harmonics) if harmonics else []
    g = blank(vertices.count, 1 + len(rest) // 3, antialiased=ply.antialiased)
    if not len(g):
        return g
    ranges = np.concatenate([table for _, table in ply.rows(chunks)])
    for rows, words in ply.rows(vertices):
        own = ranges[np.arange(rows.start, rows.stop) // _CHUNK]
        g.means[rows] = _spread(_fractions(words["packed_position"], 11, 10, 11), own, "x", "y", "z")
        g.log_scales[rows] = _spread(_fractions(words["packed_scale"], 11, 10, 11), own, *_SCALES)
        rotations = words["packed_rotation"]
        g.quats[rows] = from_smallest_three(2 * _fractions(rotations, 10, 10, 10) - 1, rotations >> 30)
        rgba = _fractions(words["packed_color"], 8, 8, 8, 8)
        g.sh[rows, 0] = base_harmonic(_spread(rgba[:, :3], own, *"rgb") if "min_r" in chunks.types else rgba[:, :3])
        g.opacity_logits[rows] = logits_of(rgba[:, 3])
    if harmonics and rest:
        order = [list(harmonics.types).index(name) for name in rest]
        for rows, table in ply.rows(harmonics):
            g.sh[rows, 1:] = _HARMONICS[table.view(np.uint8).reshape(len(table), -1)[:, order]].reshape(
                len(table), -1, 3
            )
    return g


def _fractions(words: Array, *widths: int) -> Array:
    return np.asarray(bit_fields(words, *widths) / ((1 << np.array(widths)) - 1))


def _spread(fractions: Array, ranges: Array, *names: str) -> Array:
    low, high = (np.column_stack([ranges[f"{end}_{name}"] for name in names]) for end in ("min", "max"))
    return np.asarray(low * (1 - fractions) + high * fractions)
