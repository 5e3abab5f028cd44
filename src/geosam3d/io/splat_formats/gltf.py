"""glTF's KHR_gaussian_splatting.

glTF's Y points up where a splat PLY's points down, and converters turn the scene half round Z between them. So does
this, both ways. That changes only signs, so a GLB that is read and written again has the coordinates that it had.
"""

import json
import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import COLUMNS, Gaussians
from geosam3d.geometry.similarity import is_similarity, moved
from geosam3d.io.splat_formats.conversions import blank, blocks, logits_of, logs_of, to_bytes, unit_quats, without_nan
from geosam3d.io.splat_formats.gltf_document import GLB_START, TYPES, Document, Primitive, item
from geosam3d.io.splat_formats.guards import Damaged, Unusable, check_count, terms_of

_EXTENSION = "KHR_gaussian_splatting"
_ROTATION, _SCALE, _OPACITY = (f"{_EXTENSION}:{name}" for name in ("ROTATION", "SCALE", "OPACITY"))
_HARMONICS = [f"{_EXTENSION}:SH_DEGREE_{degree}_COEF_{n}" for degree in range(4) for n in range(2 * degree + 1)]
_MAX_PARTS = 2000

_HALF_TURN = np.array([-1, -1, 1], np.float32)
_HARMONIC_SIGNS = np.array([(-1) ** (n + degree) for degree in range(4) for n in range(2 * degree + 1)], np.float32)
# Times k, which also takes w x y z to x y z w: (w, x, y, z) becomes (-y, x, w, -z).
_QUAT_ORDER, _QUAT_SIGNS = [2, 1, 0, 3], np.array([-1, 1, 1, -1], np.float32)


@dataclass(frozen=True)
class _Part:
    """One primitive, at one place."""

    document: Document
    primitive: Primitive
    matrix: Array

    @property
    def terms(self) -> int:
        names = [name for name in self.primitive.attributes if name.startswith(f"{_EXTENSION}:SH_DEGREE_")]
        return terms_of(math.isqrt(max(len(names) - 1, 0)))

    def checked_count(self) -> int:
        widths = {"POSITION": 3, _ROTATION: 4, _SCALE: 3, _OPACITY: 1} | dict.fromkeys(_HARMONICS[: self.terms], 3)
        settings = self.primitive.extensions[_EXTENSION]
        if settings.get("extensions") or settings.get("kernel", "ellipse") != "ellipse":
            raise Unusable("holds a compressed or non-Gaussian kind of splat. Export it again without compression.")
        if missing := [name for name in widths if name not in self.primitive.attributes]:
            raise Unusable(f"lacks {missing[0]}, as early drafts of the extension do. Export it with a newer tool.")
        if not is_similarity(self.matrix):
            raise Unusable("stretches or shears its splat by a node. Give the node one scale on all axes.")
        counts = {len(self.document.stored(self.primitive.attributes[name], width)) for name, width in widths.items()}
        if len(counts) > 1:
            raise Damaged("the attributes of a splat differ in length")
        if self.primitive.indices is None:
            return counts.pop()
        indices = self.document.stored(self.primitive.indices, 1)
        if indices.dtype.kind != "u" or indices.max() >= counts.pop():
            raise Damaged("its indices point past its Gaussians")
        return len(indices)

    def values(self, name: str, width: int, rows: Array | slice) -> Array:
        return self.document.floats(self.primitive.attributes[name], width, rows)

    def decode(self, rows: Array | slice, scales_are_logs: bool) -> Gaussians:
        if self.primitive.indices is not None:
            rows = self.document.stored(self.primitive.indices, 1)[rows, 0]
        scales = self.values(_SCALE, 3, rows)
        g = Gaussians(
            self.values("POSITION", 3, rows) * _HALF_TURN,
            scales if scales_are_logs else logs_of(scales),
            (self.values(_ROTATION, 4, rows) * _QUAT_SIGNS)[:, _QUAT_ORDER],
            logits_of(self.values(_OPACITY, 1, rows)[:, 0]),
            np.stack([self.values(_HARMONICS[n], 3, rows) * _HARMONIC_SIGNS[n] for n in range(self.terms)], axis=1),
        )
        half_turn = np.diag([*_HALF_TURN, 1])
        return g if np.array_equal(self.matrix, np.eye(4)) else moved(g, half_turn @ self.matrix @ half_turn)


def holds_splat(path: Path) -> bool:
    return any(_EXTENSION in part.extensions for mesh in Document(path).root.meshes for part in mesh.primitives)


def _parts(document: Document) -> list[_Part]:
    splats = [[part for part in mesh.primitives if _EXTENSION in part.extensions] for mesh in document.root.meshes]
    parts = []
    for mesh, matrix in document.placed_meshes() if any(splats) else ():
        parts += [_Part(document, primitive, matrix) for primitive in item(splats, mesh, "mesh")]
        if len(parts) > _MAX_PARTS:
            raise Unusable(f"places over {_MAX_PARTS:,} separate splats. Merge them, and export it again.")
    if not parts:
        raise Unusable(
            f"is a mesh or a plain point cloud, not a Gaussian splat: nothing in its scene uses {_EXTENSION}. "
            "Give the splat that your trainer exports, or the photos."
        )
    return parts


def read(path: Path) -> Gaussians:
    document = Document(path)
    parts = _parts(document)
    if unknown := [name for name in document.root.extensions_required if "compression" in name]:
        raise Unusable(f"is packed with {unknown[0][:60]!r}. Export it again without compression.")
    counts = []
    for part in parts:
        counts.append(part.checked_count())
        check_count(sum(counts), document.stored_bytes)
    scales = [document.stored(part.primitive.attributes[_SCALE], 3) for part in parts]
    check_count(sum(map(len, scales)), document.stored_bytes)  # with the rows that indices leave out
    # Drafts of the extension stored logarithms, mostly negative. The standard forbids a negative scale.
    scales_are_logs = sum(int((values < 0).sum()) for values in scales) > 0.1 * sum(map(np.size, scales))
    notes = [part.primitive.extras for part in parts if isinstance(part.primitive.extras, dict)]
    antialiased = any(note.get("antialiased") is True for note in notes)
    g, stop = blank(sum(counts), max(part.terms for part in parts), antialiased=antialiased), 0
    for part, count in zip(parts, counts, strict=True):
        for rows in blocks(count):
            piece = part.decode(rows, scales_are_logs)
            start, stop = stop, stop + len(piece)
            for name in COLUMNS[:-1]:
                getattr(g, name)[start:stop] = getattr(piece, name)
            g.sh[start:stop, : part.terms] = piece.sh
    return g


def _fallback_colors(g: Gaussians) -> Array:
    """For viewers that show the splat as points. Vertex colours are linear."""
    linear = np.where(g.colors < 0.04045, g.colors / 12.92, ((g.colors + 0.055) / 1.055) ** 2.4)
    return to_bytes(255 * np.column_stack([linear, g.opacities]))


def _attributes(g: Gaussians) -> Iterator[tuple[str, int, Callable[[], Array]]]:
    """The name, the width and the maker of each, so that only one is in memory at a time."""
    yield "POSITION", 3, lambda: g.means * _HALF_TURN
    yield "COLOR_0", 4, lambda: _fallback_colors(g)
    yield _ROTATION, 4, lambda: unit_quats(g.quats)[:, _QUAT_ORDER] * _QUAT_SIGNS
    yield _SCALE, 3, lambda: g.scales
    yield _OPACITY, 1, lambda: g.opacities
    for n in range(g.sh.shape[1]):
        yield _HARMONICS[n], 3, lambda n=n: g.sh[:, n] * _HARMONIC_SIGNS[n]  # type: ignore[misc]


def write(path: Path, gaussians: Gaussians) -> None:
    """As GLB, with one primitive and no node transform, which the most readers take."""
    g = without_nan(gaussians)
    views, accessors, size = [], list[dict[str, Any]](), 0
    for index, (name, width, _) in enumerate(_attributes(g)):
        kind = {"componentType": 5121, "normalized": True} if name == "COLOR_0" else {"componentType": 5126}
        length = len(g) * width * (1 if name == "COLOR_0" else 4)
        views.append({"buffer": 0, "byteOffset": size, "byteLength": length, "target": 34962})
        accessors.append({"bufferView": index, "count": len(g), "type": TYPES[width], **kind})
        size += length
    corners = np.array([g.means.min(0), g.means.max(0)]) * _HALF_TURN
    accessors[0] |= {"min": corners.min(0).tolist(), "max": corners.max(0).tolist()}
    primitive = {
        "mode": 0,
        "attributes": {name: index for index, (name, _, _) in enumerate(_attributes(g))},
        "extensions": {_EXTENSION: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
        "extras": {"antialiased": bool(g.antialiased)},
    }
    root = {
        "asset": {"version": "2.0", "generator": "GeoSAM-3D"},
        "extensionsUsed": [_EXTENSION],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": size}],
    }
    text = json.dumps(root).encode()
    text += b" " * (-len(text) % 4)
    total = GLB_START.size + len(text) + 8 + size
    if total >= 1 << 32:
        raise Unusable(f"cannot hold {len(g):,} Gaussians: a GLB ends at 4 GiB. Write a PLY or an SPZ.")
    with path.open("wb") as file:
        file.write(GLB_START.pack(b"glTF", 2, total, len(text), b"JSON") + text + struct.pack("<I4s", size, b"BIN\0"))
        for name, _, make in _attributes(g):
            file.write(np.ascontiguousarray(make(), "u1" if name == "COLOR_0" else "<f4").data)
