"""Straight edges in the keyframes. The upright ones among them say which way is up."""

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.samples import some_of
from geosam3d.recon.sfm.gray_frames import GrayFrame

VIEWS = 12
MIN_LENGTH = 0.03  # image diagonals


def edge_planes(images: dict[int, GrayFrame], cameras: dict[int, Camera], frames: list[int]) -> Array:
    """(N, 3): for each edge in a few of `frames`, the normal of the plane through it and its camera, as long as it."""

    def planes(frame: int) -> Array:
        image, camera = images[frame], cameras[frame]
        found = cv2.createLineSegmentDetector().detect(image.pixels)[0]
        ends = np.empty((0, 2, 2)) if found is None else found.reshape(-1, 2, 2).astype(float) + 0.5
        lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) / np.hypot(*image.size)
        kept = (lengths > MIN_LENGTH) & image.allows(ends.mean(1))
        rays = camera.rays(ends[kept]) @ camera.rotation
        normals = np.cross(rays[:, 0], rays[:, 1])
        return np.asarray(normals * (lengths[kept] / np.linalg.norm(normals, axis=1))[:, None])

    return np.concatenate(parallel_map(planes, some_of(frames, VIEWS)))
