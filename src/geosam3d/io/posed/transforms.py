"""The transforms.json of nerfstudio, instant-ngp and the NeRF data sets."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from geosam3d.core.errors import InputError
from geosam3d.io.photos import MAX_PHOTOS, stored_layout
from geosam3d.io.posed.lens import Distortion, GivenLens
from geosam3d.io.posed.shots import PHOTO_FOLDERS, CameraSet, PosedPhoto, find_photos, inverted, parsing, small_file

FILE_NAMES = ("transforms.json", "transforms_train.json")
MASK_FOLDERS = tuple(name.replace("images", "masks") for name in PHOTO_FOLDERS)
MODELS = ("OPENCV", "OPENCV_FISHEYE", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL")
OPENGL_AXES = (1, -1, -1, 1)  # y up and z backward


class _Intrinsics(BaseModel):
    """Given for the whole file, for each frame, or both."""

    model_config = ConfigDict(allow_inf_nan=False)

    w: int | None = None
    h: int | None = None
    fl_x: float | None = None
    fl_y: float | None = None
    camera_angle_x: float | None = None
    camera_angle_y: float | None = None
    cx: float | None = None
    cy: float | None = None
    k1: float = 0
    k2: float = 0
    k3: float = 0
    k4: float = 0
    p1: float = 0
    p2: float = 0
    distortion_params: tuple[float, float, float, float, float, float] | None = None  # k1 to k4, p1, p2
    camera_model: str = "OPENCV"
    is_fisheye: bool = False
    latlong: bool = False
    equirectangular: bool = False


class _Frame(_Intrinsics):
    file_path: str
    mask_path: str | None = None
    transform_matrix: list[tuple[float, float, float, float]]


class _File(_Intrinsics):
    frames: list[_Frame] = Field(max_length=MAX_PHOTOS)


def read_transforms(path: Path, photos: Path | None) -> CameraSet:
    """Coordinates are those of the matrices as written: no `applied_transform`, scale or offset is applied."""
    with parsing(path):
        file = _File.model_validate(json.loads(small_file(path)))
        folders = [photos] if photos else [path.parent, *(path.parent / name for name in PHOTO_FOLDERS)]
        files = find_photos([frame.file_path for frame in file.frames], folders)
        example, shots = next(filter(None, files), None), []
        listed = [frame.mask_path for frame, photo in zip(file.frames, files, strict=True) if photo]
        masks = _find_masks(listed, path, files)
        for frame, photo in zip(file.frames, files, strict=True):
            own: dict[str, Any] = frame.model_dump(exclude_unset=True, exclude_none=True)
            lens = _lens(file.model_copy(update=own), photo or example, path)
            pose = inverted(np.array(frame.transform_matrix) * OPENGL_AXES)
            shots.append(PosedPhoto(frame.file_path, lens, pose, photo, mask=masks.get(frame.mask_path)))
        return CameraSet(path, shots)


def _find_masks(listed: list[str | None], path: Path, photos: list[Path | None]) -> dict[str | None, Path | None]:
    """The file of each listed name. Masks are often named as their photos are, which must not be taken for them."""
    names = sorted(set(filter(None, listed)))
    found = find_photos(names, [path.parent, *(path.parent / name for name in MASK_FOLDERS)])
    taken = {None, *photos}
    if missing := [name for name, file in zip(names, found, strict=True) if file in taken]:
        raise InputError(
            f"{len(missing)} of the masks that {path} lists were not found, such as {missing[0]!r}. Put them in a "
            "folder named masks beside it, or take mask_path out of it."
        )
    return dict(zip(names, found, strict=True))


def _lens(given: _Intrinsics, photo: Path | None, path: Path) -> GivenLens:
    model = given.camera_model.strip().upper()
    if model not in MODELS or given.latlong or given.equirectangular:
        raise InputError(
            f"{path} has panoramic or other unsupported cameras: its camera_model is {given.camera_model!r}. "
            f"Convert it to perspective views first, with one of {', '.join(MODELS)}."
        )
    if given.w is not None and given.h is not None:
        width, height = given.w, given.h
    elif photo:
        width, height = stored_layout(photo)[0]
    else:
        raise InputError(f"{path} gives no picture size, and its photos were not found. Say where the images are.")

    def focal(length: float | None, angle: float | None, side: int) -> float | None:
        return length or (angle and side / 2 / math.tan(angle / 2))

    fx, fy = focal(given.fl_x, given.camera_angle_x, width), focal(given.fl_y, given.camera_angle_y, height)
    if not (either := fx or fy):
        raise ValueError("it has neither fl_x nor camera_angle_x")
    *radial, p1, p2 = given.distortion_params or (given.k1, given.k2, given.k3, given.k4, given.p1, given.p2)
    fisheye = given.is_fisheye or "FISHEYE" in model
    cx, cy = width / 2 if given.cx is None else given.cx, height / 2 if given.cy is None else given.cy
    return GivenLens(
        width, height, either, fy or either, cx, cy, Distortion(tuple(radial), (), (p1, p2), fisheye=fisheye)
    )
