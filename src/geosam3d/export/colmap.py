"""The cameras as a binary COLMAP model, with undistorted frames: what splat and NeRF trainers start from.

It is `sparse/0/*.bin`, `images` and `transform.json`. Every frame that has a camera is undistorted to a PINHOLE whose
principal point is the middle of the picture. The points are Gaussians' centres and have no tracks. So give gsplat's
trainer `--data_factor 1`, and leave its depth loss off.
"""

import struct
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from geosam3d.core.camera import Camera
from geosam3d.core.parallel import parallel_map
from geosam3d.export.datasets import save_frame
from geosam3d.export.frame_masks import Shot, batches, shots_of
from geosam3d.export.pinhole import as_pinhole
from geosam3d.export.request import Request
from geosam3d.io.atomic import write_json

MAX_POINTS = 100_000
PINHOLE = 1  # COLMAP's number for that model
_NAME = "{:06}.jpg"


def write_colmap(request: Request) -> None:
    """The points are the centres of solid Gaussians, so they have no tracks."""
    folder, scene, placement = request.path, request.capture.gaussians, request.placement()
    (folder / "images").mkdir()
    lenses: dict[bytes, int] = {}
    images = []
    for batch in batches(shot for shot in shots_of(request.capture, request.stride, request.listener) if shot.camera):
        for shot, pinhole in zip(batch, parallel_map(partial(_write_frame, folder), batch), strict=True):
            camera = placement.camera(pinhole)
            lens = struct.pack(
                "<iQQ4d", PINHOLE, camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy
            )
            pose = *Rotation.from_matrix(camera.rotation).as_quat(scalar_first=True), *camera.cam_from_world[:3, 3]
            head = struct.pack("<I7dI", shot.frame + 1, *pose, lenses.setdefault(lens, len(lenses) + 1))
            images.append(head + _NAME.format(shot.frame).encode() + struct.pack("<xQ", 0))
    rows = np.flatnonzero(scene.finite & (scene.opacities > 0.3))
    solid = scene[rows[:: 1 + len(rows) // MAX_POINTS]]
    colours = np.rint(255 * solid.colors.clip(0, 1)).astype(int).tolist()
    points = enumerate(zip(placement.points(solid.means).tolist(), colours, strict=True), 1)
    files = {
        "cameras.bin": [struct.pack("<I", number) + lens for lens, number in lenses.items()],
        "images.bin": images,
        "points3D.bin": [struct.pack("<Q3d3BdQ", number, *point, *colour, 0, 0) for number, (point, colour) in points],
    }
    (folder / "sparse" / "0").mkdir(parents=True)
    for name, records in files.items():
        (folder / "sparse" / "0" / name).write_bytes(struct.pack("<Q", len(records)) + b"".join(records))
    write_json(folder / "transform.json", placement.record, indent=1)


def _write_frame(folder: Path, shot: Shot) -> Camera:
    shot = as_pinhole(shot)
    assert shot.camera
    save_frame(folder / "images" / _NAME.format(shot.frame), shot)
    return shot.camera
