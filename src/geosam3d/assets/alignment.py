"""Camera poses, refined on one object."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from geosam3d.assets.loss import Goal
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.render import rasterize

SAMPLES = 2000
BLURS = 3, 1  # pixels: the first finds errors of several, and the last is exact
OUTLIER = 0.1  # a difference in grey that counts half
STIFFNESS = 0.1  # holds a pose that the picture says little about


class Alignment:
    """Each view's correction is a small motion of the object: a turn about its centre, and a shift, in radii."""

    def __init__(self, goals: list[Goal], centre: Array, radius: float) -> None:
        self._goals, self._centre, self._radius = goals, centre, radius
        self._given = [goal.camera for goal in goals]
        self._motions = np.zeros((len(goals), 6))

    def improve(self, gaussians: Gaussians, device: str) -> None:
        """Move each goal's camera to where its photo best matches the Gaussians, by Gauss-Newton."""
        self._motions += parallel_map(lambda at: self._step(at, gaussians, device), range(len(self._goals)))
        self._motions -= self._motions.mean(0)  # so that the object stays where the scene has it
        for goal, camera, motion in zip(self._goals, self._given, self._motions, strict=True):
            goal.camera = self._moved(camera, motion)

    def _moved(self, camera: Camera, motion: Array) -> Camera:
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_rotvec(motion[:3]).as_matrix()
        matrix[:3, 3] = self._centre + self._radius * motion[3:] - matrix[:3, :3] @ self._centre
        return replace(camera, cam_from_world=camera.cam_from_world @ matrix)

    def _step(self, at: int, gaussians: Gaussians, device: str) -> Array:
        goal = self._goals[at]
        camera, planes = goal.camera, rasterize(gaussians, goal.camera, device=device).planes
        rows = np.flatnonzero(cv2.erode(((planes[4] > 0.9) & (goal.weights[0] == 255)).view(np.uint8), np.ones((3, 3))))
        if len(rows) < 50:
            return np.zeros(6)
        y, x = np.unravel_index(rows[:: 1 + len(rows) // SAMPLES], planes[4].shape)
        depths, pixels = planes[3, y, x] / planes[4, y, x], np.column_stack([x, y]).astype(np.float32)
        flow, step = self._flow(camera, pixels + 0.5, depths), np.zeros(6)
        stiffness = STIFFNESS * (camera.fx * self._radius / np.median(depths)) ** 2
        grey = goal.colour.mean(0, np.float32) * np.float32(goal.white / 255)
        rendered = planes[:3].mean(0) + (1 - planes[4]) * grey  # over the photo, so that both have one background
        for blur in BLURS:
            shown, photo = (cv2.GaussianBlur(each, (0, 0), blur) for each in (rendered, grey))
            slopes = np.column_stack([cv2.Sobel(shown, -1, *axis, ksize=1)[y, x] / 2 for axis in ((1, 0), (0, 1))])
            jacobian = np.einsum("ni,nij->nj", slopes, flow)
            for _ in range(3):
                places = (pixels + flow @ step).astype(np.float32).T[:, None]
                seen = cv2.remap(photo, places[0], places[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
                errors = shown[y, x] - seen[0]
                errors -= np.median(errors)
                weighted = jacobian.T / (1 + (errors / OUTLIER) ** 2)
                pull = weighted @ errors - stiffness * (self._motions[at] + step)
                step += np.linalg.solve(weighted @ jacobian + stiffness * np.eye(6), pull)
        return step

    def _flow(self, camera: Camera, pixels: Array, depths: Array) -> Array:
        """(N, 2, 6): how the pixels move with each part of a motion."""
        rays = camera.rays(pixels)
        offsets = (rays * depths[:, None]) @ camera.rotation + camera.position - self._centre
        by_point = (camera.rotation[:2] - rays[:, :2, None] * camera.rotation[2]) * camera.fx / depths[:, None, None]
        return np.concatenate([np.cross(offsets[:, None], by_point), self._radius * by_point], axis=2)
