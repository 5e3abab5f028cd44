"""A camera's pose from known 3D points and their pixels."""

from dataclasses import replace

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera

MIN_INLIERS = 15
MIN_INLIER_SHARE = 0.4
MIN_GUESS_INLIERS = 8


def resect(lens: Camera, points: Array, pixels: Array, max_error: float) -> Camera | None:
    """An unconfirmed guess at the pose, from points of which a few agree to `max_error` pixels."""
    if len(points) < MIN_GUESS_INLIERS:
        return None
    plane = np.ascontiguousarray(lens.rays(pixels)[:, :2], float)
    found, turn, shift, inliers = cv2.solvePnPRansac(
        points,
        plane,
        np.eye(3),
        np.zeros(4),
        iterationsCount=500,
        reprojectionError=max_error / lens.fx,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(inliers) < MIN_GUESS_INLIERS or not np.isfinite([turn, shift]).all():
        return None
    return replace(lens, cam_from_world=_rigid(turn, shift))


def improve(camera: Camera, points: Array, pixels: Array, max_error: float) -> Camera | None:
    """From a close guess, by Gauss-Newton on a Cauchy loss that tightens. None unless many points agree."""
    if len(points) < MIN_INLIERS:
        return None
    plane, pose = camera.rays(pixels)[:, :2], camera.cam_from_world
    for tolerance in np.array([1, 0.5, 0.25, 0.2, 0.2]) * max_error / camera.fx:
        local = points @ pose[:3, :3].T + pose[:3, 3]
        near = 1 / np.maximum(local[:, 2], 1e-6)
        x, y, zero = local[:, 0] * near, local[:, 1] * near, np.zeros(len(near))
        residual = np.array([x, y]) - plane.T
        error2 = (residual**2).sum(0)
        slopes = np.array(
            [[-x * y, -1 - y * y], [1 + x * x, x * y], [-y, x], [near, zero], [zero, near], [-x * near, -y * near]]
        )
        weighted = (slopes * (local[:, 2] > 0) / (tolerance**2 + error2)).reshape(6, -1)
        step = -np.linalg.solve(weighted @ slopes.reshape(6, -1).T + 1e-6 * np.eye(6), weighted @ residual.ravel())
        pose = _rigid(step[:3], step[3:]) @ pose
    if (error2 < (max_error / camera.fx) ** 2).sum() < max(MIN_INLIERS, MIN_INLIER_SHARE * len(points)):
        return None
    return replace(camera, cam_from_world=pose)


def _rigid(turn: Array, shift: Array) -> Array:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(turn)[0], shift.ravel()
    return pose
