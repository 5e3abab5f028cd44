"""PlayCanvas's SOG: a meta.json and a lossless WebP for each attribute, in a folder or a zip."""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, NonNegativeInt

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.io.splat_formats.codebooks import scalar_codebook, vector_codebook
from geosam3d.io.splat_formats.conversions import (
    FLAT,
    blank,
    blocks,
    from_smallest_three,
    logits_of,
    to_bytes,
    to_smallest_three,
    without_nan,
)
from geosam3d.io.splat_formats.guards import Damaged, Unusable, check_count, file_within, parse_json

META = "meta.json"
_MAX_META_BYTES = 1 << 22
_SPARE_PIXELS = 1 << 20
_MAX_PALETTE_PIXELS = 15 << 18
_PALETTE_SIZE = 1024, 65536  # that is written: the least and the most
_TERMS_BY_PALETTE_WIDTH = {64 * terms: terms for terms in (3, 8, 15)}


class _Attribute(BaseModel):
    files: Annotated[list[str], Field(min_length=1, max_length=2)]
    codebook: Annotated[list[float | None], Field(max_length=256)] | None = None
    mins: list[float] | float | None = None
    maxs: list[float] | float | None = None
    shape: list[NonNegativeInt] = []

    def between_bounds(self, fractions: Array) -> Array:
        if self.mins is None or self.maxs is None:
            raise Damaged(f"{META} gives no range or codebook for {self.files[0]!r}")
        return np.asarray(np.add(self.mins, np.subtract(self.maxs, self.mins) * fractions))

    def values(self, codes: Array) -> Array:
        """Version 1 spreads its bytes over a range, and later ones look them up."""
        if self.codebook is None:
            return self.between_bounds(codes / 255)
        if codes.max(initial=0) >= len(self.codebook):
            raise Damaged(f"the codebook of {self.files[0]!r} is too short")
        return np.asarray(np.array(self.codebook, np.float32)[codes])


class _Version(BaseModel):
    version: int = 1


class _Meta(_Version):
    count: NonNegativeInt | None = None
    model: str = "default"
    antialias: bool = False
    means: _Attribute
    scales: _Attribute
    quats: _Attribute
    sh0: _Attribute
    harmonics: _Attribute | None = Field(None, alias="shN")


class _Files:
    def __init__(self, place: zipfile.ZipFile | Path) -> None:
        self._place = place

    def read(self, name: str, limit: int) -> bytes:
        with self._open(name) as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise Damaged(f"{name!r} unpacks to far more than its Gaussians need")
        return data

    def _open(self, name: str) -> IO[bytes]:
        if isinstance(self._place, Path):
            return file_within(self._place, name).open("rb")
        if name not in self._place.namelist():
            raise Damaged(f"it lacks {name[:80]!r}")
        member = self._place.getinfo(name)
        # zipfile bounds the memory of these two methods alone.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
            raise Unusable("is a zip that is encrypted, or packed by a rare method. Unpack it, and give the folder.")
        return self._place.open(member)

    def stored_bytes(self, names: list[str]) -> int:
        """On disk, since what a zip says that it unpacks to proves nothing."""
        if isinstance(self._place, Path):
            return sum(file_within(self._place, name).stat().st_size for name in set(names))
        return Path(str(self._place.filename)).stat().st_size

    def picture(self, name: str, max_pixels: int) -> Array:
        data = self.read(name, 4 * max_pixels)
        try:
            with Image.open(io.BytesIO(data), formats=["WEBP", "PNG"]) as image:
                if image.width * image.height > max_pixels:
                    raise Image.DecompressionBombError
                return np.asarray(image.convert("RGBA"))
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise Damaged(f"{name!r} has far more pixels than its Gaussians need") from error
        except (OSError, SyntaxError) as error:
            raise Damaged(f"{name!r} is not a whole WebP picture") from error


@contextmanager
def _opened(path: Path) -> Iterator[_Files]:
    if path.is_dir() or path.suffix.lower() == ".json":
        yield _Files(path if path.is_dir() else path.parent)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            yield _Files(archive)
    except NotImplementedError as error:
        raise Damaged(error) from error


def holds_splat(path: Path) -> bool:
    """Other data sets have a meta.json too."""
    with _opened(path) as files:
        return b'"sh0"' in files.read(META, _MAX_META_BYTES)


def read(path: Path) -> Gaussians:
    with _opened(path) as files:
        text = files.read(META, _MAX_META_BYTES)
        if (version := parse_json(_Version, text).version) not in (1, 2, 3):
            raise Unusable(f"is SOG version {version}, and only 1 to 3 are known. Export it as one of those.")
        meta = parse_json(_Meta, text)
        count = next(iter(meta.means.shape), None) if meta.count is None else meta.count
        if count is None or len(meta.means.files) != 2 or (meta.harmonics and len(meta.harmonics.files) != 2):
            raise Damaged(f"its {META} lacks the count or the name of a picture")
        names = [*meta.means.files, meta.scales.files[0], meta.quats.files[0], meta.sh0.files[0]]
        names += meta.harmonics.files[1:] if meta.harmonics else []
        check_count(count, files.stored_bytes(names))
        tables = [files.picture(name, 2 * count + _SPARE_PIXELS).reshape(-1, 4)[:count] for name in names]
        if any(len(table) < count for table in tables):
            raise Damaged(f"its pictures are too small for its {count:,} Gaussians")
        palette = np.empty((1, 0, 3))
        if meta.harmonics:
            palette = _palette(meta.harmonics, files.picture(meta.harmonics.files[0], _MAX_PALETTE_PIXELS))
    return _decode(meta, tables, palette)


def _palette(harmonics: _Attribute, picture: Array) -> Array:
    """(entries, terms - 1, 3)."""
    if picture.shape[1] not in _TERMS_BY_PALETTE_WIDTH:
        raise Unusable("has a palette of harmonics of no degree from 1 to 3. Export it again, with degree 3.")
    return harmonics.values(picture[..., :3]).reshape(-1, _TERMS_BY_PALETTE_WIDTH[picture.shape[1]], 3)


def _decode(meta: _Meta, tables: list[Array], palette: Array) -> Gaussians:
    g = blank(len(tables[0]), 1 + palette.shape[1], antialiased=meta.antialias or meta.model == "antialiased")
    for rows in blocks(len(g)):
        low, high, scales, quats, rgba, *labels = (table[rows] for table in tables)
        squeezed = meta.means.between_bounds((low[:, :3] + 256.0 * high[:, :3]) / 65535)
        g.means[rows] = np.sign(squeezed) * np.expm1(np.abs(squeezed))
        g.log_scales[rows] = meta.scales.values(scales[:, :3])
        g.quats[rows] = _from_half_angles(quats) if meta.version == 3 else _from_tagged(quats)
        if meta.version == 1:
            g.sh[rows, 0], g.opacity_logits[rows, None] = np.hsplit(meta.sh0.values(rgba), [3])
        else:
            g.sh[rows, 0] = meta.sh0.values(rgba[:, :3])
            g.opacity_logits[rows] = logits_of((rgba[:, 3] / 204) ** 2 if meta.version == 3 else rgba[:, 3] / 255)
        if labels:
            entries = labels[0][:, :3] @ np.array([1, 256, 65536 if meta.version == 3 else 0])
            if entries.max() >= len(palette):
                raise Damaged("its harmonics point past the end of their palette")
            g.sh[rows, 1:] = palette[entries]
    return g


def _from_tagged(pixels: Array) -> Array:
    """Alpha, from 252, says which component is left out."""
    quats = from_smallest_three(pixels[:, :3] / 127.5 - 1, pixels[:, 3] & 3)
    return np.where(pixels[:, 3:] >= 252, quats, [1, 0, 0, 0])


def _from_half_angles(pixels: Array) -> Array:
    """The colour is the axis, times half the angle."""
    vectors = (pixels[:, :3] - 128.0) * (np.pi / 2 / 127)
    angles = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.hstack([np.cos(angles), vectors * np.sinc(angles / np.pi)])


def write(path: Path, gaussians: Gaussians) -> None:
    """Version 2, which every viewer of SOG reads, as one zip."""
    g = without_nan(gaussians)
    squeezed = np.sign(g.means) * np.log1p(np.abs(g.means, dtype=np.float64))
    low, high = squeezed.min(0), squeezed.max(0)
    places = np.rint(65535 * (squeezed - low) / np.where(high > low, high - low, 1)).astype(np.uint16)
    others, largest = to_smallest_three(g.quats)
    scale_levels, scales = scalar_codebook(np.maximum(g.log_scales, FLAT))
    colour_levels, colours = scalar_codebook(g.sh[:, 0])
    tables = {
        "means_l": places & 255,
        "means_u": places >> 8,
        "scales": scales,
        "quats": np.column_stack([to_bytes(127.5 * (others + 1)), 252 + largest]),
        "sh0": np.column_stack([colours, to_bytes(255 * g.opacities)]),
    }
    meta: dict[str, object] = {
        "version": 2,
        "count": len(g),
        **({"model": "antialiased"} if g.antialiased else {}),
        "means": {"mins": low.tolist(), "maxs": high.tolist(), "files": ["means_l.webp", "means_u.webp"]},
        "scales": {"codebook": scale_levels.tolist(), "files": ["scales.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": {"codebook": colour_levels.tolist(), "files": ["sh0.webp"]},
    }
    width = 4 * math.ceil(len(g) ** 0.5 / 4)
    pictures = {name: _webp(table, width) for name, table in tables.items()}
    if terms := g.sh.shape[1] - 1:
        entries, labels = vector_codebook(g.sh[:, 1:].reshape(len(g), -1), int(np.clip(len(g) // 2, *_PALETTE_SIZE)))
        levels, codes = scalar_codebook(entries)
        pictures["shN_centroids"] = _webp(codes.reshape(-1, 3), 64 * terms)
        pictures["shN_labels"] = _webp(np.column_stack([labels & 255, labels >> 8, np.zeros_like(labels)]), width)
        palette = {"count": len(entries), "bands": math.isqrt(terms + 1) - 1, "codebook": levels.tolist()}
        meta["shN"] = palette | {"files": ["shN_centroids.webp", "shN_labels.webp"]}
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(META), json.dumps(meta))
        for name, data in pictures.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.webp"), data)


def _webp(table: Array, width: int) -> bytes:
    """A row of three or four bytes for each pixel."""
    pixels = np.full((-(-len(table) // width) * width, 4), (0, 0, 0, 255), np.uint8)
    pixels[: len(table), : table.shape[1]] = table
    file = io.BytesIO()
    # Without `exact`, the colour under a transparent pixel is dropped.
    Image.fromarray(pixels.reshape(-1, width, 4)).save(file, "WEBP", lossless=True, exact=True, quality=25, method=2)
    return file.getvalue()
