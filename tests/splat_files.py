"""Small splat files of every kind, built without the code under test. Packed formats hold random bytes."""

import base64
import gzip
import io
import json
import struct
import zipfile

import numpy as np
from PIL import Image

from geosam3d import Gaussians
from geosam3d.io.splat_formats.spz import zstd

KHR = "KHR_gaussian_splatting"
PLY_TYPES = {"f4": "float", "f8": "double", "u1": "uchar", "i4": "int", "u4": "uint"}


def random_splat(seed=0, count=300, degree=3, **fields):
    """Within the ranges that every format holds."""
    rng = np.random.default_rng(seed)
    return Gaussians(
        rng.uniform(-3, 3, (count, 3)),
        rng.uniform(-6, -1, (count, 3)),
        rng.normal(size=(count, 4)),
        rng.uniform(-5, 5, count),
        rng.uniform(-0.95, 0.95, (count, (degree + 1) ** 2, 3)),
        **fields,
    )


def ply_columns(g):
    columns = dict(zip("xyz", g.means.T, strict=True)) | {"opacity": g.opacity_logits}
    rest = g.sh[:, 1:].transpose(0, 2, 1).reshape(len(g), -1)
    for stem, table in {"f_dc": g.sh[:, 0], "f_rest": rest, "scale": g.log_scales, "rot": g.quats}.items():
        columns |= {f"{stem}_{index}": values for index, values in enumerate(table.T)}
    return columns


def ply(encoding="binary_little_endian", comments=(), **elements):
    header, body = ["ply", f"format {encoding} 1.0", *(f"comment {text}" for text in comments)], b""
    for element, columns in elements.items():
        codes = {name: values.dtype.str[1:] for name, values in columns.items()}
        order = ">" if "big" in encoding else "<"
        table = np.rec.fromarrays(list(columns.values()), [(name, order + code) for name, code in codes.items()])
        header += [f"element {element} {len(table)}", *(f"property {PLY_TYPES[c]} {n}" for n, c in codes.items())]
        if encoding == "ascii":
            body += "".join(" ".join(map(repr, row)) + "\n" for row in table.tolist()).encode()
        else:
            body += table.tobytes()
    return "\n".join([*header, "end_header", ""]).encode() + body


def compressed_ply(count=300, colour_ranges=True):
    rng, chunks = np.random.default_rng(0), -(-count // 256)
    groups = ["xyz", ["scale_x", "scale_y", "scale_z"], *["rgb"] * colour_ranges]
    ranges = {
        f"{end}_{name}": rng.uniform(low, low + 1, chunks).astype("f4")
        for group in groups
        for end, low in (("min", -2), ("max", 0))
        for name in group
    }
    names = ("position", "rotation", "scale", "color")
    words = {f"packed_{name}": rng.integers(0, 2**32, count, "u4") for name in names}
    harmonics = {f"f_rest_{index}": rng.integers(0, 256, count, "u1") for index in range(24)}
    return ply(chunk=ranges, vertex=words, sh=harmonics)


def spz(version, count=50, claimed=None, degree=1, flags=0):
    rng = np.random.default_rng(0)
    widths = [9, 1, 3, 3, 3 if version == 2 else 4, 3 * degree * (degree + 2)]
    streams = [rng.bytes(count * width) for width in widths if width]
    header = struct.pack("<4sIIBBB", b"NGSP", version, claimed or count, degree, 20, flags)
    if version != 4:
        return gzip.compress(header + b"\0" + b"".join(streams))
    frames = [zstd.compress(stream) for stream in streams]
    contents = [struct.pack("<QQ", len(frame), len(stream)) for frame, stream in zip(frames, streams, strict=True)]
    return b"".join([header, struct.pack("<BI12x", len(frames), 32), *contents, *frames])


def webp(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "WEBP", lossless=True, exact=True, method=0)
    return file.getvalue()


def sog_files(version=2, **changes):
    """Name to content, for 60 Gaussians of degree 1."""
    rng = np.random.default_rng(0)
    pictures = {
        name: rng.integers(0, 256, (8, 8, 4), "u1") for name in ("lo", "hi", "scales", "quats", "sh0", "labels")
    }
    pictures["palette"] = rng.integers(0, 256, (8, 192, 4), "u1")
    pictures["quats"][..., 3] |= 252
    pictures["labels"][..., 1:3] &= np.array([1, 0], "u1")
    meta = {
        "means": {"mins": [-1, -2, 0], "maxs": [1, 1, 2], "files": ["lo.webp", "hi.webp"]},
        **{name: {"files": [f"{name}.webp"]} for name in ("scales", "quats", "sh0")},
        "shN": {"count": 512, "bands": 1, "files": ["palette.webp", "labels.webp"]},
    }
    if version == 1:
        meta["means"]["shape"] = [60, 3]
        meta["scales"] |= {"mins": [-6, -5, -4], "maxs": [-1, -2, -3]}
        meta["sh0"] |= {"mins": [-1, -2, -1, -4], "maxs": [1, 2, 3, 5]}
        meta["shN"] |= {"mins": -0.5, "maxs": 0.7}
    else:
        meta |= {"version": version, "count": 60}
        for name in ("scales", "sh0", "shN"):
            meta[name]["codebook"] = rng.uniform(-3, 1, 256).round(2).tolist()
    files = {f"{name}.webp": webp(pixels) for name, pixels in pictures.items()}
    return files | {"meta.json": json.dumps(meta | changes).encode()}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return file.getvalue()


def gltf(g, **replacements):
    """A glTF's JSON, with the numbers of `g` as they are, in one interleaved and embedded buffer."""
    columns = {
        "POSITION": g.means,
        f"{KHR}:ROTATION": np.roll(g.quats, -1, 1),
        f"{KHR}:SCALE": g.scales,
        f"{KHR}:OPACITY": g.opacities[:, None],
    }
    for term in range(g.sh.shape[1]):
        degree = int(term**0.5)
        columns[f"{KHR}:SH_DEGREE_{degree}_COEF_{term - degree**2}"] = g.sh[:, term]
    columns |= {f"{KHR}:{name}": values for name, values in replacements.items()}
    accessors, offset = [], 0
    for values in columns.values():
        kind = {"f4": 5126, "i1": 5120, "u1": 5121, "i2": 5122, "u2": 5123}[values.dtype.str[1:]]
        shape = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}[values.shape[1]]
        place = {"bufferView": 0, "byteOffset": offset, "count": len(g)}
        accessors.append(place | {"componentType": kind, "type": shape, "normalized": kind != 5126})
        offset += values[0].nbytes
    data = np.hstack([np.ascontiguousarray(values).view("u1") for values in columns.values()]).tobytes()
    attributes = {name: index for index, name in enumerate(columns)}
    return {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"mode": 0, "attributes": attributes, "extensions": {KHR: {"kernel": "ellipse"}}}]}],
        "accessors": accessors,
        "bufferViews": [{"buffer": 0, "byteLength": len(data), "byteStride": offset}],
        "buffers": [
            {"byteLength": len(data), "uri": f"data:application/gltf-buffer;base64,{base64.b64encode(data).decode()}"}
        ],
    }


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def save_folder(folder, files):
    for name, content in files.items():
        save(folder / name, content)
    return folder
