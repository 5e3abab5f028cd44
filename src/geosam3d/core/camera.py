"""A posed camera."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from geosam3d.core.arrays import Array

NO_DISTORTION = (0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Camera:
    """OpenCV axes: x right, y down, z forward. The centre of the top left pixel is (0.5, 0.5)."""

    width: int
    height: int
    fx: float  # pixels, like fy, cx and cy
    fy: float
    cx: float
    cy: float
    cam_from_world: Array = field(default_factory=lambda: np.eye(4))  # (4, 4)
    distortion: tuple[float, float] = NO_DISTORTION  # radial k1, k2, as in OpenCV

    @classmethod
    def looking_at(
        cls, eye: Array, target: Array, up: Array, width: int = 640, height: int = 480, fov_degrees: float = 50
    ) -> Self:
        """A pinhole camera at `eye`. The field of view spans the shorter side."""
        forward = np.subtract(target, eye) / np.linalg.norm(np.subtract(target, eye))
        right = np.cross(forward, up)
        if np.linalg.norm(right) < 1e-9:
            right = np.cross(forward, np.roll(up, 1) * (1, -1, 1))
        right /= np.linalg.norm(right)
        pose = np.eye(4)
        pose[:3, :3] = right, np.cross(forward, right), forward
        pose[:3, 3] = -pose[:3, :3] @ eye
        focal = float(min(width, height) / 2 / np.tan(np.radians(fov_degrees) / 2))
        return cls(width, height, focal, focal, width / 2, height / 2, pose)

    @property
    def matrix(self) -> Array:
        """The (3, 3) intrinsic matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def rotation(self) -> Array:
        """(3, 3), from world axes to the camera's."""
        return self.cam_from_world[:3, :3]

    @property
    def position(self) -> Array:
        """(3,), in the world."""
        return np.asarray(-self.rotation.T @ self.cam_from_world[:3, 3])

    @property
    def viewpoint(self) -> Array:
        """(6,) its position and direction. Where depths are about 1, near ones see much the same."""
        return np.concatenate([self.position, self.rotation[2]])

    def resized(self, width: int, height: int) -> Self:
        """The same view on another pixel grid."""
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=self.cx * x, cy=self.cy * y)

    def within(self, pixels: int) -> Self:
        """The same view, shrunk if it has more than `pixels` pixels."""
        return self.resized(*size_within(self.width, self.height, pixels))

    def project(self, points: Array) -> tuple[Array, Array]:
        """World points (..., 3) to pixels (..., 2) and depths (...). Pixels mean nothing where depth <= 0."""
        local = points @ self.rotation.T + self.cam_from_world[:3, 3]
        depth = local[..., 2]
        plane = local[..., :2] / np.maximum(depth, 1e-9)[..., None]
        return plane * self._stretch(plane) * (self.fx, self.fy) + (self.cx, self.cy), depth

    def sees(self, points: Array) -> Array:
        """Which world points (..., 3) fall inside the picture, hidden or not."""
        pixels, depth = self.project(points)
        return np.asarray((depth > 0) & ((pixels >= 0) & (pixels < (self.width, self.height))).all(-1))

    def rays(self, pixels: Array | None = None) -> Array:
        """Directions (..., 3) in the camera's axes, with z = 1, through `pixels` or through every pixel's centre."""
        if pixels is None:
            pixels = np.stack(np.meshgrid(np.arange(self.width), np.arange(self.height)), -1) + 0.5
        plane = distorted = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        for _ in range(8 if any(self.distortion) else 0):
            plane = distorted / self._stretch(plane)
        return np.concatenate([plane, np.ones_like(plane[..., :1])], -1)

    def unproject(self, depth: Array, pixels: Array | None = None) -> Array:
        """World points (..., 3) at `depth` along z, behind `pixels` or behind every pixel's centre."""
        return np.asarray((self.rays(pixels) * depth[..., None]) @ self.rotation + self.position)

    @property
    def lens_reach(self) -> float:
        """The squared ray slope a little past the corners. Distortion is held there: its polynomial folds back."""
        x, y = max(self.cx, self.width - self.cx) / self.fx, max(self.cy, self.height - self.cy) / self.fy
        return 1.5 * (x * x + y * y)

    def _stretch(self, plane: Array) -> Array | float:
        if not any(self.distortion):
            return 1.0
        k1, k2 = self.distortion
        radius2 = np.minimum((plane**2).sum(-1, keepdims=True), self.lens_reach)
        return np.asarray(1 + radius2 * (k1 + k2 * radius2))


def size_within(width: int, height: int, pixels: int) -> tuple[int, int]:
    """The largest size of this shape, up to its own, with about `pixels` pixels at most."""
    scale = min(1.0, (pixels / (width * height)) ** 0.5)
    return max(1, round(width * scale)), max(1, round(height * scale))
