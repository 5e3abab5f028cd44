"""What every kind of camera file gives, and how its photos are found."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PureWindowsPath
from struct import error as StructError

import numpy as np
from pydantic import ValidationError

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.io.photos import MAX_PHOTOS, is_photo
from geosam3d.io.posed.lens import GivenLens

MAX_TEXT_BYTES = 64 << 20  # of a JSON or YAML file
PHOTO_FOLDERS = ("images", "images_2", "images_4", "images_8")


@dataclass(frozen=True, eq=False)
class PosedPhoto:
    name: str  # as listed
    lens: GivenLens
    cam_from_world: Array  # (4, 4), OpenCV axes
    photo: Path | None = None
    seen: Array = field(default_factory=lambda: np.empty(0, np.int64))  # indices into the set's points
    frame: int | None = None  # where the tool numbers its frames itself
    mask: Path | None = None  # a picture that is black on what to leave out


@dataclass(frozen=True, eq=False)
class CameraSet:
    path: Path
    shots: list[PosedPhoto]
    points: Array = field(default_factory=lambda: np.empty((0, 3)))
    point_error: float = 0  # mean, in pixels

    def __post_init__(self) -> None:
        if not self.shots:
            raise ValueError("it lists no cameras")


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Failing to make sense of `path` becomes an `InputError`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror}. Check the path.") from error
    except (ValueError, LookupError, StructError, ArithmeticError, RecursionError) as error:
        cause = str(error) if isinstance(error, ValueError) else "it is cut short or damaged"
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc'])) or 'top level'}: {first['msg']}"
        raise InputError(f"Cannot read the cameras in {path}: {cause[:200]}. Export them again.") from error


def small_file(path: Path) -> bytes:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_TEXT_BYTES >> 20} MB")
    return path.read_bytes()


def check_count(count: int) -> None:
    if count > MAX_PHOTOS:
        raise ValueError(f"it lists {count:,} cameras, and the limit is {MAX_PHOTOS:,}")


def inverted(world_from_cam: Array) -> Array:
    """(3, 4) or (4, 4) to the (4, 4) pose the other way. An even scale, as modelling tools leave, is taken out."""
    if world_from_cam.shape not in ((3, 4), (4, 4)) or not np.isfinite(world_from_cam).all():
        raise ValueError("a pose is not a 4 x 4 matrix of numbers")
    u, scales, vt = np.linalg.svd(world_from_cam[:3, :3])
    if np.linalg.det(u @ vt) < 0 or scales[2] <= 0.98 * scales[0] or np.abs(world_from_cam[3:, :3]).sum() > 1e-4:
        raise ValueError("a pose is mirrored, skewed or transposed")
    pose = np.eye(4)
    pose[:3, :3] = (u @ vt).T
    pose[:3, 3] = -pose[:3, :3] @ world_from_cam[:3, 3]
    return pose


def find_photos(names: list[str], folders: list[Path]) -> list[Path | None]:
    """The file of each name, or None. A name never leads out of `folders`.

    Lists are often written on another machine, so leading folders are dropped, the same number from every name.
    """
    paths = [
        [part for part in path.parts[bool(path.anchor) :] if part != ".." and ":" not in part]
        for path in map(PureWindowsPath, names)  # which takes either slash
    ]

    @cache
    def listing(folder: Path) -> dict[str, Path]:
        photos = sorted(filter(is_photo, folder.iterdir())) if folder.is_dir() else []
        return {photo.stem: photo for photo in photos} | {photo.name: photo for photo in photos}

    def search(folder: Path, dropped: int) -> list[Path | None]:
        found = [
            listing(folder.joinpath(*parts[dropped:-1])).get(parts[-1]) if parts[dropped:] else None for parts in paths
        ]
        confused = len(set(found) - {None}) < len({tuple(p) for p, file in zip(paths, found, strict=True) if file})
        return [None] * len(names) if confused else found

    depth = min(max([1, *map(len, paths)]), 16)
    searches = (search(folder, dropped) for dropped in range(depth) for folder in folders)
    return max(searches, key=lambda found: sum(map(bool, found)), default=[None] * len(names))
