"""Niantic's SPZ: a stream of bytes for each attribute, in one gzip (versions 2 and 3) or a Zstandard frame each (4)."""

import gzip
import io
import struct
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.io.splat_formats.conversions import (
    OTHER_THREE,
    bit_fields,
    blank,
    blocks,
    from_smallest_three,
    logits_of,
    to_bytes,
    unit_quats,
    without_nan,
)
from geosam3d.io.splat_formats.guards import Damaged, Unusable, check_count, terms_of

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_HEADER = struct.Struct("<4sIIBBBB")
_MAGIC = b"NGSP"
_ANTIALIASED, _HAS_EXTENSIONS = 1, 2
_COLOR_STEP = 1 / (0.15 * 255)
_LARGEST_FIXED = 2**23 - 1
_USUAL_FRACTION_BITS = 12
_MAX_EXTENSION_BYTES = 1 << 26


@dataclass(frozen=True)
class _Header:
    magic: bytes
    version: int
    count: int
    degree: int
    fraction_bits: int
    flags: int
    stream_count: int

    @property
    def widths(self) -> list[int]:
        """Bytes a Gaussian, of the positions, opacities, colours, scales, rotations and harmonics."""
        return [9, 1, 3, 3, 3 if self.version == 2 else 4, 3 * (terms_of(self.degree) - 1)]


def read(path: Path) -> Gaussians:
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        header = _Header(*_HEADER.unpack(_take(file, _HEADER.size)))
        if header.magic != _MAGIC:
            raise Unusable("is not an SPZ file: it lacks the NGSP mark. Check its suffix, or export it again.")
        if not 2 <= header.version <= 4:
            raise Unusable(f"is SPZ version {header.version}, and only 2 to 4 are known. Export it as one of those.")
        if header.fraction_bits > 31:
            raise Damaged(f"it claims {header.fraction_bits} fractional bits in a position")
        check_count(header.count, path.stat().st_size)
        streams = _framed_streams(file, header) if header.version == 4 else _joined_streams(file, header)
    return _decode(header, streams)


def _take(file: io.BufferedIOBase, size: int) -> bytes:
    data = file.read(size)
    if len(data) < size:
        raise Damaged("it ends before all that its header promises")
    return data


def _check_end(file: io.BufferedIOBase, allowance: int = 0) -> None:
    """Reaching the end also tests the checksum."""
    if len(file.read(allowance + 1)) > allowance:
        raise Damaged("it unpacks to more than its header declares")


def _joined_streams(file: io.BufferedIOBase, header: _Header) -> list[bytes]:
    streams = [_take(file, header.count * width) for width in header.widths]
    _check_end(file, _MAX_EXTENSION_BYTES if header.flags & _HAS_EXTENSIONS else 0)
    return streams


def _framed_streams(file: io.BufferedIOBase, header: _Header) -> list[bytes]:
    if isinstance(file, gzip.GzipFile):
        raise Damaged("it claims version 4, which is never gzipped")
    sizes = [header.count * width for width in header.widths]
    file.seek(int.from_bytes(_take(file, 4), "little"))
    contents = list(struct.iter_unpack("<QQ", _take(file, 16 * header.stream_count)))
    if [size for _, size in contents if size] != [size for size in sizes if size]:
        raise Damaged(f"its streams do not match its {header.count:,} Gaussians")
    start = file.tell()
    if start + sum(stored for stored, _ in contents) > file.seek(0, io.SEEK_END):
        raise Damaged("it ends before its last stream does")
    file.seek(start)
    streams = []
    for stored, size in contents:
        frame = io.BytesIO(file.read(stored))
        if size:
            try:
                with zstd.ZstdFile(frame) as stream:
                    streams.append(_take(stream, size))
                    _check_end(stream)
            except zstd.ZstdError as error:
                raise Damaged(error) from error
    return streams + [b""] * (len(sizes) - len(streams))


def _decode(header: _Header, streams: list[bytes]) -> Gaussians:
    g = blank(header.count, terms_of(header.degree), antialiased=bool(header.flags & _ANTIALIASED))
    tables = [np.frombuffer(s, np.uint8).reshape(len(g), w) for s, w in zip(streams, header.widths, strict=True)]
    for rows in blocks(len(g)):
        positions, alphas, colors, scales, rotations, harmonics = (table[rows] for table in tables)
        words = np.zeros((len(positions), 3, 4), np.uint8)
        words[..., 1:] = positions.reshape(-1, 3, 3)  # in the high bytes, so that the sign is the word's own
        g.means[rows] = words.view("<i4")[..., 0] * 2.0 ** -(8 + header.fraction_bits)
        g.opacity_logits[rows] = logits_of(alphas[:, 0] / 255)
        g.log_scales[rows] = scales / 16 - 10
        g.quats[rows] = np.roll(_unpack_xyzw(rotations), 1, axis=1)
        g.sh[rows, 0] = (colors - 127.5) * _COLOR_STEP
        g.sh[rows, 1:] = (harmonics * np.float32(1 / 128) - 1).reshape(g.sh[rows, 1:].shape)
    return g


def _unpack_xyzw(rotations: Array) -> Array:
    if rotations.shape[1] == 3:
        xyz = rotations / 127.5 - 1
        return np.column_stack([xyz, np.sqrt(np.maximum(0, 1 - (xyz**2).sum(1)))])
    fields = bit_fields(rotations.view("<u4")[:, 0], 2, 1, 9, 1, 9, 1, 9)
    return from_smallest_three((1 - 2 * fields[:, 1::2]) * fields[:, 2::2] / 511, fields[:, 0])


def write(path: Path, gaussians: Gaussians) -> None:
    """Version 3: as exact as 4, and more viewers read it."""
    g = without_nan(gaussians)
    bits, degree = _fraction_bits(g), round(g.sh.shape[1] ** 0.5) - 1
    packed = [_encode(g[rows], bits) for rows in blocks(len(g))]
    # No name and no time, so that equal splats give equal files. Higher levels gain little on such noisy bytes.
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw, mtime=0) as file:
        file.write(_HEADER.pack(_MAGIC, 3, len(g), degree, bits, _ANTIALIASED * g.antialiased, 0))
        for stream in zip(*packed, strict=True):
            file.writelines(piece.tobytes() for piece in stream)


def _fraction_bits(g: Gaussians) -> int:
    """As many as the farthest Gaussian leaves free. Refuses a splat that the format would ruin."""
    reach = float(np.abs(g.means).max(initial=1e-9))
    bits = min(23, int(np.floor(np.log2(_LARGEST_FIXED / reach))))
    log_size = np.median(g.log_scales.max(1)) if len(g) else 0
    if not -10 <= log_size <= 255 / 16 - 10:
        raise Unusable(
            f"cannot hold this splat: its Gaussians are about {np.exp(log_size):.2g} units wide, and SPZ's are from "
            "0.000045 to 380. Write a PLY or a GLB, or scale the splat."
        )
    if bits < 0 or (bits < _USUAL_FRACTION_BITS and -bits * np.log(2) > log_size):
        raise Unusable(
            f"cannot hold this splat: it reaches {reach:.3g} units from the origin, where SPZ's 24-bit positions are "
            "coarser than its Gaussians. Write a PLY or a GLB, or centre the splat."
        )
    return bits


def _encode(g: Gaussians, fraction_bits: int) -> list[Array]:
    fixed = np.rint(g.means * 2.0**fraction_bits).astype("<i4")
    return [
        fixed.view(np.uint8).reshape(-1, 3, 4)[..., :3],
        to_bytes(255 * g.opacities),
        to_bytes(g.sh[:, 0] / _COLOR_STEP + 127.5),
        to_bytes(16 * (g.log_scales + 10)),
        _pack_xyzw(np.roll(unit_quats(g.quats), -1, axis=1)),
        to_bytes(128 * g.sh[:, 1:] + 128),
    ]


def _pack_xyzw(quats: Array) -> Array:
    largest = np.abs(quats).argmax(1)
    others = np.take_along_axis(quats, OTHER_THREE[largest], 1) * np.sign(quats[np.arange(len(quats)), largest, None])
    fields = np.rint(np.abs(others) * np.sqrt(2) * 511).astype(np.int64) + 512 * (others < 0)
    return np.asarray((largest << 30) + (fields << [20, 10, 0]).sum(1), "<u4")
