"""What pose estimation hands on.

In cameras.npz, `seen` holds each keyframe's indices into `points`, end to end, and `seen_counts` their lengths.
`figures` is JSON of the plain fields. `usableFRAME`, `windows` and `up` are optional.
"""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Self

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.io.atomic import load_arrays
from geosam3d.io.frames import MAX_FRAMES, check_camera
from geosam3d.recon.sfm.checks import MIN_SIDE

MAX_KEYFRAMES = 1000  # those of a whole house, but few enough to choose among
OPTIONAL = ("windows", "up")


@dataclass(frozen=True, eq=False)
class Poses:
    """Unless the poses were given, the world has +Z up, the floor near z = 0, and a median depth of 1."""

    cameras: dict[int, Camera]  # by frame, in source pixels
    keyframes: list[int]  # ascending; none is held out
    points: Array  # (M, 3), each seen in two or more frames that are not held out
    seen: dict[int, Array]  # for each keyframe, indices into `points`
    frames_total: int
    frames_tried: int  # fewer than the total in a long clip, where `locate` poses the rest
    parallax_degrees: float = 0  # median over the points of the angle that their views span
    blur: float = 0  # median over the keyframes: about 0.5 is sharp, and 1 has no detail left
    reprojection_error: float = 0  # mean, in source pixels
    pieces_dropped: int = 0  # runs of consecutive frames that could not be posed
    # By keyframe: (h, w) bool of any size over the picture, false on what is not the scene. With none, all of it is.
    usable: dict[int, Array] = field(default_factory=dict)
    cut_out: bool = False  # whether what is masked is empty space round a subject, and hides nothing
    windows: Array | None = None  # (frames_total, 4): x0, y0, x1, y1 of each picture, if any has black bars round it
    up: Array | None = None  # (3,): the best guess, where the poses were given

    @property
    def frames_posed(self) -> int:
        return len(self.cameras)

    def to_arrays(self) -> dict[str, Array]:
        figures = {each.name: getattr(self, each.name) for each in fields(self) if each.type in (int, float, bool)}
        columns = {
            "keyframes": self.keyframes,
            "points": self.points,
            "seen": np.concatenate([self.seen[frame] for frame in self.keyframes]),
            "seen_counts": [len(self.seen[frame]) for frame in self.keyframes],
            "figures": json.dumps(figures),
        }
        masks = {f"usable{frame}": mask for frame, mask in self.usable.items()}
        optional = {name: value for name in OPTIONAL if (value := getattr(self, name)) is not None}
        arrays = {name: np.asarray(values) for name, values in columns.items()}
        return camera_arrays(self.cameras) | arrays | masks | optional

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **self.to_arrays())

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.from_arrays(load_arrays(path))

    @classmethod
    def from_arrays(cls, file: dict[str, Array]) -> Self:
        """Raises `ValueError`, among others, for a file that is damaged."""
        cameras = read_cameras(file)
        keyframes = file["keyframes"].tolist()
        seen = dict(zip(keyframes, np.split(file["seen"], np.cumsum(file["seen_counts"])[:-1]), strict=True))
        usable = {frame: file[f"usable{frame}"] for frame in keyframes if f"usable{frame}" in file}
        if not all(mask.dtype == bool and mask.ndim == 2 and mask.size for mask in usable.values()):
            raise ValueError("impossible masks")
        figures = json.loads(str(file["figures"])) | {name: file.get(name) for name in OPTIONAL}
        poses = cls(cameras, keyframes, file["points"], seen, usable=usable, **figures)
        if poses.windows is not None and not _are_windows(poses.windows, poses.frames_total):
            raise ValueError("impossible windows")
        numbered = isinstance(poses.frames_total, int) and all(isinstance(at, int) for at in (*cameras, *keyframes))
        if not (numbered and keyframes and 0 <= min(cameras) <= max(cameras) < poses.frames_total <= MAX_FRAMES):
            raise ValueError("impossible frame numbers")
        if len(keyframes) > MAX_KEYFRAMES or set(keyframes) - set(cameras):
            raise ValueError("impossible keyframes")
        if not np.isfinite(poses.points[file["seen"]] @ np.ones(3)).all():
            raise ValueError("impossible points")
        return poses


def camera_arrays(by_frame: dict[int, Camera]) -> dict[str, Array]:
    cameras = by_frame.values()
    return {
        "frames": np.array(list(by_frame)),
        "sizes": np.array([(camera.width, camera.height) for camera in cameras]),
        "lenses": np.array([(camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion) for camera in cameras]),
        "cam_from_world": np.array([camera.cam_from_world for camera in cameras]),
    }


def read_cameras(file: dict[str, Array]) -> dict[int, Camera]:
    rows = zip(*(file[name].tolist() for name in ("frames", "sizes", "lenses", "cam_from_world")), strict=True)
    cameras = {
        frame: Camera(width, height, fx, fy, cx, cy, np.array(pose), (k1, k2))
        for frame, (width, height), (fx, fy, cx, cy, k1, k2), pose in rows
    }
    for camera in cameras.values():
        check_camera(camera)
    return cameras


def _are_windows(windows: Array, frames: int) -> bool:
    is_table = windows.shape == (frames, 4) and windows.dtype.kind == "i"
    return bool(is_table and (windows >= 0).all() and (windows[:, 2:] - windows[:, :2] >= MIN_SIDE).all())
