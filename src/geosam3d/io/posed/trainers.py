"""The result folders of MonoGS and of the original 3D Gaussian Splatting trainer."""

import json
from pathlib import Path

import numpy as np
import yaml
from pydantic import BaseModel, Field, TypeAdapter

from geosam3d.core.errors import InputError
from geosam3d.io.frames import MAX_FRAMES
from geosam3d.io.photos import natural_order
from geosam3d.io.posed.lens import GivenLens
from geosam3d.io.posed.shots import (
    PHOTO_FOLDERS,
    CameraSet,
    PosedPhoto,
    check_count,
    find_photos,
    inverted,
    parsing,
    small_file,
)

CAMERA_LIST = "cameras.json"
Row = tuple[float, float, float]


def trained_splat(folder: Path) -> Path | None:
    """The final splat, or else that of the last iteration."""
    found = folder.glob("point_cloud/*/point_cloud.ply")
    return max(found, key=lambda file: (file.parent.name == "final", natural_order(file.parent)), default=None)


def find_trajectory(folder: Path) -> Path | None:
    """MonoGS's final trajectory, or else its latest."""
    return max(folder.glob("plot/trj_*.json"), key=natural_order, default=None)


class _Pinhole(BaseModel):
    fx: float
    fy: float
    cx: float
    cy: float


class _Stereo(BaseModel):
    opt: _Pinhole  # after rectification


class _Calibration(BaseModel):
    width: int
    height: int
    cam0: _Stereo | None = None


class _Trajectory(BaseModel):
    trj_id: list[int] = Field(min_length=1)
    trj_est: list[list[tuple[float, float, float, float]]]  # world from camera, OpenCV axes


def read_monogs(trajectory: Path) -> CameraSet:
    """The keyframes, under MonoGS's own frame numbers. It undistorts its frames, so their lens is a pinhole."""
    with parsing(config := trajectory.parents[1] / "config.yml"):
        try:
            # This loader builds only strings, lists and dictionaries, whatever tags the file has.
            record = yaml.load(small_file(config), yaml.BaseLoader)["Dataset"]["Calibration"]
        except (yaml.YAMLError, TypeError, KeyError) as error:
            raise InputError(f"{config} has no readable Dataset.Calibration. Add the camera's values there.") from error
        calibration = _Calibration.model_validate(record)
        pinhole = calibration.cam0.opt if calibration.cam0 else _Pinhole.model_validate(record)
        # Calibrations follow OpenCV, whose pixel centres are whole numbers. MonoGS's renderer does not shift them.
        lens = GivenLens(calibration.width, calibration.height, pinhole.fx, pinhole.fy, pinhole.cx, pinhole.cy)
    with parsing(trajectory):
        path = _Trajectory.model_validate(json.loads(small_file(trajectory)))
        check_count(len(path.trj_id))
        if len(set(path.trj_id)) != len(path.trj_est) or not all(0 <= frame < MAX_FRAMES for frame in path.trj_id):
            raise ValueError("its frame numbers do not match its poses")
        poses = zip(path.trj_id, path.trj_est, strict=True)
        return CameraSet(trajectory, [PosedPhoto(str(n), lens, inverted(np.array(pose)), frame=n) for n, pose in poses])


class _Listed(BaseModel):
    img_name: str
    width: int
    height: int
    fx: float
    fy: float
    position: Row
    rotation: tuple[Row, Row, Row]  # world from camera, OpenCV axes


def read_camera_list(path: Path, photos: Path | None) -> CameraSet:
    """The cameras.json that the original trainer and its forks write."""
    with parsing(path):
        listed = TypeAdapter(list[_Listed]).validate_python(json.loads(small_file(path)))
        check_count(len(listed))
        folders = [photos] if photos else [path.parent / name for name in PHOTO_FOLDERS]
        shots = []
        for each, photo in zip(listed, find_photos([each.img_name for each in listed], folders), strict=True):
            lens = GivenLens(each.width, each.height, each.fx, each.fy, each.width / 2, each.height / 2)
            shots.append(
                PosedPhoto(each.img_name, lens, inverted(np.column_stack([each.rotation, each.position])), photo)
            )
        return CameraSet(path, shots)
