"""From the scene's coordinates to those of an export.

A file records `to_scene`, the matrix back: in a comment of an OBJ or a point cloud, in the scene's `extras` of a mesh's
GLB, in `boxes`, in `NAME.transform.json` beside an upright splat, and in a folder's `transform.json`. Without a known
length, all but splats say that their units are `arbitrary`.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.gaussians import Gaussians
from geosam3d.export.kinds import Up
from geosam3d.geometry.similarity import Similarity

FROM_Z_UP: dict[Up, Array] = {
    "z": np.eye(3),
    "y": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "-y": np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]),
}


@dataclass(frozen=True, eq=False)
class Placement:
    """Moves `origin` to zero, then turns, then scales."""

    origin: Array = field(default_factory=lambda: np.zeros(3))
    rotation: Array = field(default_factory=lambda: np.eye(3))
    metres_per_unit: float | None = None

    @classmethod
    def standing(cls, points: Array, upright: Array, up: Up, metres_per_unit: float | None) -> Self:
        """Puts the origin under the middle of `points`. `upright` turns the scene so that +Z is up."""
        level = points @ upright.T
        low, high = level.min(0), level.max(0)
        return cls(np.append((low + high)[:2] / 2, low[2]) @ upright, FROM_Z_UP[up] @ upright, metres_per_unit)

    @property
    def scale(self) -> float:
        return self.metres_per_unit or 1.0

    @property
    def units(self) -> str:
        return "metres" if self.metres_per_unit else "arbitrary"

    @property
    def similarity(self) -> Similarity:
        return Similarity(self.rotation, self.origin, self.scale)

    @property
    def record(self) -> dict[str, Any]:
        """What a file says of its coordinates. `to_scene` is the (4, 4) matrix from them back to the scene's."""
        return {"units": self.units, "to_scene": self.similarity.inverse.matrix.tolist()}

    def points(self, points: Array) -> Array:
        return self.similarity.points(points)

    def camera(self, camera: Camera) -> Camera:
        return self.similarity.camera(camera)

    def gaussians(self, gaussians: Gaussians) -> Gaussians:
        """A placement that moves nothing keeps every bit."""
        with np.errstate(invalid="ignore", over="ignore"):  # rows that hold NaN or infinity stay so
            return (
                gaussians if np.array_equal(self.similarity.matrix, np.eye(4)) else self.similarity.gaussians(gaussians)
            )
