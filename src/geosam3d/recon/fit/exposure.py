"""Each frame's exposure, as a coarse grid of gains: phones brighten parts of a picture, and lenses darken corners."""

from dataclasses import dataclass

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera

GRID = (6, 6)


def gain_grid(shown: Array, photo: Array, usable: Array) -> Array:
    """(*GRID, 3) gains from `shown` to `photo`, both (H, W, 3) in [0, 1]. Near 1 where little is `usable` (H, W)."""
    sums = [cv2.resize(each * usable[..., None], GRID, interpolation=cv2.INTER_AREA) + 0.02 for each in (photo, shown)]
    return np.asarray(np.clip(sums[0] / sums[1], 0.5, 2), np.float32)


@dataclass(frozen=True, eq=False)
class Exposure:
    frames: Array  # (K,) the keyframes, ascending
    gains: Array  # (K, 3) over the whole picture
    grids: Array  # (K, *GRID, 3) on top of those

    def at(self, frame: int, camera: Camera, keyframe_cameras: dict[int, Camera]) -> Array:
        """(H, W, 3), interpolated among the keyframes. Typical depths are 1.

        A camera sets its exposure by what it sees, and takes time to, so near poses count most, and then near frames.
        """
        others = [keyframe_cameras[at] for at in self.frames.tolist()]
        gaps = np.linalg.norm(np.array([each.viewpoint for each in others]) - camera.viewpoint, axis=1)
        steps = np.abs(np.arange(len(others)) - np.interp(frame, self.frames, np.arange(len(others))))
        weights = 1 / ((gaps + 1e-3) ** 4 * np.sqrt(steps + 1e-6))
        grid = np.exp(np.tensordot(weights / weights.sum(), np.log(self.grids * self.gains[:, None, None]), 1))
        return cv2.resize(np.asarray(grid, np.float32), (camera.width, camera.height))
