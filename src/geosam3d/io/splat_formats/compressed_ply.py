"""PlayCanvas's compressed PLY: four words a Gaussian, scaled to the ranges of its chunk of 256."""

from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import SH_DC, Gaussians
from geosam3d.io.splat_formats.conversions import (
    base_harmonic,
    bit_fields,
    blank,
    blocks,
    from_smallest_three,
    logits_of,
    to_smallest_three,
    without_nan,
)
from geosam3d.io.splat_formats.guards import Damaged
from geosam3d.io.splat_formats.ply_tables import PlyFile, numbered, rest_names

_CHUNK = 256
_WORDS = {f"packed_{name}": "u4" for name in ("position", "rotation", "scale", "color")}
_SCALES = ("scale_x", "scale_y", "scale_z")
_RANGES = [f"{end}_{name}" for names in ("xyz", _SCALES, "rgb") for end in ("min", "max") for name in names]
_MAX_LOG_SCALE = 20  # as PlayCanvas clamps it
_MORTON_BITS = 10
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


def write(path: Path, gaussians: Gaussians) -> None:
    """Rows are sorted by place, because a chunk's precision is a share of its extent."""
    g = without_nan(gaussians)
    order, rest = _morton_order(g.means), numbered("f_rest", 3 * (g.sh.shape[1] - 1))
    header = ["ply", "format binary_little_endian 1.0", *["comment SplatRenderMode: mip"] * g.antialiased]
    header += [f"element chunk {-(-len(g) // _CHUNK)}", *(f"property float {name}" for name in _RANGES)]
    header += [f"element vertex {len(g)}", *(f"property uint {name}" for name in _WORDS)]
    header += [f"element sh {len(g)}", *(f"property uchar {name}" for name in rest)] if rest else []
    tables = [_packed(g[order[rows]]) for rows in blocks(len(g))]  # a block holds whole chunks
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header", ""]).encode())
        for element in zip(*tables, strict=True):
            file.writelines(table.tobytes() for table in element)


def _packed(g: Gaussians) -> tuple[Array, Array, Array]:
    """The rows of the elements chunk, vertex and sh."""
    log_scales = g.log_scales.clip(-_MAX_LOG_SCALE, _MAX_LOG_SCALE)
    spans = map(_within_chunks, (g.means, log_scales, 0.5 + SH_DC * g.sh[:, 0]))
    ranges, (means, scales, colours) = zip(*spans, strict=True)
    others, largest = to_smallest_three(g.quats)
    words = [
        _words(means, 11, 10, 11),
        _words((others + 1) / 2, 10, 10, 10) | largest << 30,
        _words(scales, 11, 10, 11),
        _words(np.column_stack([colours, g.opacities]), 8, 8, 8, 8),
    ]
    harmonics = (32 * (g.sh[:, 1:].transpose(0, 2, 1) + 4)).clip(0, 255)
    return np.hstack(ranges).astype("<f4"), np.column_stack(words).astype("<u4"), harmonics.astype(np.uint8)


def _within_chunks(values: Array) -> tuple[Array, Array]:
    """Each chunk's lows and then its highs, and the values as fractions of the way between."""
    starts, chunk = np.arange(0, len(values), _CHUNK), np.arange(len(values)) // _CHUNK
    low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    return np.hstack([low, high]), (values - low[chunk]) / np.where(high > low, high - low, 1)[chunk]


def _words(fractions: Array, *widths: int) -> Array:
    levels = np.rint(fractions.clip(0, 1) * ((1 << np.array(widths)) - 1)).astype(np.int64)
    return np.asarray((levels << (sum(widths) - np.cumsum(widths))).sum(1))


def _morton_order(means: Array) -> Array:
    """Along a Z curve over each axis's ranks, so that far outliers do not coarsen the grid."""
    codes = np.zeros(len(means), np.int64)
    for axis in range(3):
        cells = (np.searchsorted(np.sort(means[:, axis]), means[:, axis]) << _MORTON_BITS) // max(1, len(means))
        for bit in range(_MORTON_BITS):
            codes |= (cells >> bit & 1) << (3 * bit + axis)
    return np.argsort(codes, kind="stable")


def _fractions(words: Array, *widths: int) -> Array:
    return np.asarray(bit_fields(words, *widths) / ((1 << np.array(widths)) - 1))


def _spread(fractions: Array, ranges: Array, *names: str) -> Array:
    low, high = (np.column_stack([ranges[f"{end}_{name}"] for name in names]) for end in ("min", "max"))
    return np.asarray(low * (1 - fractions) + high * fractions)
