"""COLMAP's sparse models, as text or binary. With rigs too, the images file holds each camera's own pose."""

import os
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.io.posed.lens import Distortion, GivenLens
from geosam3d.io.posed.shots import PHOTO_FOLDERS, CameraSet, PosedPhoto, check_count, find_photos, parsing

# By the number that binary files use. Each "k" is the next radial term, and each "d" the next of the divisor.
MODELS = {
    0: ("SIMPLE_PINHOLE", "f cx cy"),
    1: ("PINHOLE", "f fy cx cy"),
    2: ("SIMPLE_RADIAL", "f cx cy k"),
    3: ("RADIAL", "f cx cy k k"),
    4: ("OPENCV", "f fy cx cy k k p1 p2"),
    5: ("OPENCV_FISHEYE", "f fy cx cy k k k k"),
    6: ("FULL_OPENCV", "f fy cx cy k k p1 p2 k d d d"),
    7: ("FOV", "f fy cx cy omega"),
    8: ("SIMPLE_RADIAL_FISHEYE", "f cx cy k"),
    9: ("RADIAL_FISHEYE", "f cx cy k k"),
    10: ("THIN_PRISM_FISHEYE", "f fy cx cy k k p1 p2 k k sx sy"),
    14: ("SIMPLE_FISHEYE", "f cx cy"),
    15: ("FISHEYE", "f fy cx cy"),
}
# Where projects keep their models. The first of these that has any is used.
LAYOUTS = (".", "sparse/*", "sparse", "colmap/sparse/*", "colmap_sparse/*", "colmap_text", "[0-9]")
_OBSERVATION = np.dtype([("pixel", "<f8", 2), ("point", "<i8")])

Image = tuple[str, int, tuple[float, ...], Array]  # name, camera, quaternion and translation, ids of the points seen


def find_models(folder: Path) -> list[Path]:
    """The cameras file of each sub-model."""
    for layout in LAYOUTS:
        found = {file.parent: file for kind in ("txt", "bin") for file in folder.glob(f"{layout}/cameras.{kind}")}
        if models := sorted(file for file in found.values() if file.with_stem("images").is_file()):
            return models
    return []


def read_colmap(folder: Path, photos: Path | None) -> CameraSet:
    """The sub-model with the most images."""
    listed = {}
    for model in find_models(folder):
        with parsing(file := model.with_stem("images")):
            listed[model] = list(_binary_images(file) if file.suffix == ".bin" else _text_images(file))
            check_count(len(listed[model]))
    model = max(listed, key=lambda each: len(listed[each]))
    binary, images = model.suffix == ".bin", listed[model]
    with parsing(model):
        lenses = dict(_binary_lenses(model) if binary else _text_lenses(model))
    with parsing(file := model.with_stem("points3D")):
        rows = (_binary_points(file) if binary else _text_points(file)) if file.exists() else ()
        table: Array = np.fromiter(rows, np.dtype((float, 5)))  # id, x, y, z, error
        table = table[np.isfinite(table).all(1)]
        table = table[np.argsort(table[:, 0])]
    known = np.append(table[:, 0], np.nan)  # which sorts last, and equals no id

    def rows_of(ids: Array) -> Array:
        rows = np.searchsorted(known, ids)
        return np.unique(rows[known[rows] == ids])

    with parsing(model.with_stem("images")):
        if unknown := {camera for _, camera, _, _ in images} - set(lenses):
            raise ValueError(f"camera {min(unknown)} is not in {model.name}")
        shots = [PosedPhoto(name, lenses[camera], _pose(pose), seen=rows_of(ids)) for name, camera, pose, ids in images]
        files = find_photos([shot.name for shot in shots], [photos] if photos else _photo_folders(folder, model))
        shots = [replace(shot, photo=file) for shot, file in zip(shots, files, strict=True)]
        errors = table[table[:, 4] >= 0, 4]
        return CameraSet(model.parent, shots, table[:, 1:4], float(errors.mean()) if len(errors) else 0.0)


def _photo_folders(folder: Path, model: Path) -> list[Path]:
    """Beside the model or a few levels above it, nearest first."""
    return [*(base / name for base in model.resolve().parents[:4] for name in PHOTO_FOLDERS), folder]


def _pose(values: tuple[float, ...]) -> Array:
    if not np.isfinite(values).all() or abs(np.abs(values[:4]).max() - 0.75) > 0.3:
        raise ValueError("a pose is not a unit quaternion and a translation")
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(values[:4], scalar_first=True).as_matrix(), values[4:]
    return pose


def _parameters(model: int | str, path: Path) -> tuple[str, list[str]]:
    for number, (name, parameters) in MODELS.items():
        if str(model).upper() in (str(number), name):
            return name, parameters.split()
    raise InputError(
        f"{path} has camera model {model!r}, which is not supported. Run colmap image_undistorter, and give its output."
    )


def _lens(model: str, width: int, height: int, names: list[str], values: tuple[float, ...]) -> GivenLens:
    if len(values) != len(names):
        raise ValueError(f"{model} takes {len(names)} parameters, not {len(values)}")
    pairs = list(zip(names, values, strict=True))
    given = dict(pairs)
    distortion = Distortion(
        radial=tuple(value for name, value in pairs if name == "k"),
        divisor=tuple(value for name, value in pairs if name == "d"),
        tangential=(given.get("p1", 0), given.get("p2", 0)),
        prism=(given.get("sx", 0), given.get("sy", 0)),
        fisheye="FISHEYE" in model,
        omega=given.get("omega", 0),
    )
    return GivenLens(width, height, given["f"], given.get("fy", given["f"]), given["cx"], given["cy"], distortion)


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        yield from (line for line in map(str.strip, file) if line and not line.startswith("#"))


def _text_lenses(path: Path) -> Iterator[tuple[int, GivenLens]]:
    for number, model, width, height, *values in map(str.split, _lines(path)):
        name, names = _parameters(model, path)
        yield int(number), _lens(name, int(width), int(height), names, tuple(map(float, values)))


def _text_images(path: Path) -> Iterator[Image]:
    """An image's line is followed by its observations, in threes, unless it has none."""
    image: Image | None = None
    for line in _lines(path):
        words = line.split()
        if image and len(words) % 3 == 0 and words[-1].lstrip("-").isdecimal():
            yield *image[:3], np.array(words[2::3], float)
            image = None
            continue
        yield from [image] if image else []
        if len(words) < 10:
            raise ValueError(f"the line {line[:60]!r} is neither an image nor its points")
        image = line.split(maxsplit=9)[9], int(words[8]), tuple(map(float, words[1:8])), np.empty(0)
    yield from [image] if image else []


def _text_points(path: Path) -> Iterator[tuple[float, ...]]:
    for line in _lines(path):
        number, x, y, z, _, _, _, error = line.split(maxsplit=8)[:8]
        yield int(number), float(x), float(y), float(z), float(error)


class _Reader:
    """A count and then that many records. Nothing is allocated that the file does not hold."""

    def __init__(self, path: Path) -> None:
        self._data, self._at = path.read_bytes(), 0

    def records(self, least_bytes: int) -> range:
        (count,) = self.take("<Q")
        if count * least_bytes > len(self._data):
            raise ValueError(f"it is cut short: its header promises {count:,} entries")
        return range(count)

    def take(self, layout: str) -> tuple:  # type: ignore[type-arg]
        return struct.unpack(layout, self.span(struct.calcsize(layout)))

    def span(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._data):
            raise ValueError("it is cut short")
        return self._data[start : self._at]

    def text(self) -> str:
        end = self._data.find(0, self._at)
        return os.fsdecode(self.span(len(self._data) if end < 0 else end + 1 - self._at)[:-1])


def _binary_lenses(path: Path) -> Iterator[tuple[int, GivenLens]]:
    reader = _Reader(path)
    for _ in reader.records(48):
        number, model, width, height = reader.take("<IiQQ")
        name, names = _parameters(model, path)
        yield number, _lens(name, width, height, names, reader.take(f"<{len(names)}d"))


def _binary_images(path: Path) -> Iterator[Image]:
    reader = _Reader(path)
    records = reader.records(73)
    check_count(len(records))
    for _ in records:
        _, *pose, camera = reader.take("<I7dI")
        name, (count,) = reader.text(), reader.take("<Q")
        ids = np.frombuffer(reader.span(count * _OBSERVATION.itemsize), _OBSERVATION)["point"]
        yield name, camera, tuple(pose), ids[ids >= 0]


def _binary_points(path: Path) -> Iterator[tuple[float, ...]]:
    reader = _Reader(path)
    for _ in reader.records(51):
        *row, views = reader.take("<Q3d3xdQ")
        reader.span(8 * views)
        yield tuple(row)
