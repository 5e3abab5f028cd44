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
        """(H, W, 3), interpolated between the keyframes on either side."""
        place = np.interp(frame, self.frames, np.arange(len(self.frames)))
        grid = np.zeros(self.grids.shape[1:], np.float32)
        for index, share in ((int(np.floor(place)), 1 - place % 1), (int(np.ceil(place)), place % 1)):
            # A grid describes one picture, so it fades as the camera moves. Typical depths are 1.
            other = keyframe_cameras[int(self.frames[index])]
            moved = np.linalg.norm([other.position - camera.position, other.rotation[2] - camera.rotation[2]])
            grid += share * self.gains[index] * self.grids[index] ** np.exp(-((moved / 0.35) ** 2))
        return cv2.resize(grid, (camera.width, camera.height))
