"""Frames for tools that know no lens distortion, and take the middle of a picture for its principal point."""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import NO_DISTORTION, Camera
from geosam3d.export.frame_masks import Shot

SLACK = 0.5  # pixels at the border that may be filled in from their neighbours


def as_pinhole(shot: Shot) -> Shot:
    """At the same size, narrowed until the photo fills it."""
    camera = shot.camera
    assert camera
    if not any(camera.distortion) and (camera.cx, camera.cy) == (camera.width / 2, camera.height / 2):
        return shot
    lens = camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy
    pinhole, sources = _pinhole(lens, tuple(camera.distortion))
    picture = cv2.remap(shot.picture, sources, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return Shot(shot.frame, picture, replace(pinhole, cam_from_world=camera.cam_from_world))


@lru_cache(2)
def _pinhole(
    lens: tuple[int, int, float, float, float, float], distortion: tuple[float, float]
) -> tuple[Camera, Array]:
    """The camera, and for each of its pixels the place in the photo, as OpenCV counts."""
    camera, size = Camera(*lens, distortion=distortion), np.array(lens[:2])
    grid = np.stack(np.meshgrid(*2 * [np.linspace(0, 1, 17)]), -1) * size
    centred = replace(camera, cx=camera.width / 2, cy=camera.height / 2, distortion=NO_DISTORTION)
    for zoom in (1.005 ** np.arange(280)).tolist():  # up to four times, for a principal point far off the middle
        pinhole = replace(centred, fx=camera.fx * zoom, fy=camera.fy * zoom)
        if (np.abs(camera.project(pinhole.rays(grid))[0] - size / 2) <= size / 2 + SLACK).all():
            break
    return pinhole, (camera.project(pinhole.rays())[0] - 0.5).astype(np.float32)
