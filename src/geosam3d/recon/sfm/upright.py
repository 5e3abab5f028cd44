"""Turn, scale and move a reconstruction so that it stands on its floor."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.similarity import moved

PLANE_THICKNESS = 0.008  # of the median depth
MIN_PLANE_SHARE = 0.04
MIN_PLANE_POINTS = 20
PLANE_TRIES = 2000


@dataclass(frozen=True, eq=False)
class Similarity:
    """new = scale * rotation @ (old - origin)"""

    rotation: Array
    origin: Array
    scale: float

    @property
    def inverse(self) -> "Similarity":
        return Similarity(self.rotation.T, -self.scale * self.rotation @ self.origin, 1 / self.scale)

    def points(self, points: Array) -> Array:
        return np.asarray(self.scale * (points - self.origin) @ self.rotation.T)

    def gaussians(self, gaussians: Gaussians) -> Gaussians:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.scale * self.rotation, self.points(np.zeros(3))
        return moved(gaussians, matrix)

    def camera(self, camera: Camera) -> Camera:
        pose = np.eye(4)
        pose[:3, :3] = camera.rotation @ self.rotation.T
        pose[:3, 3] = -pose[:3, :3] @ self.points(camera.position)
        return replace(camera, cam_from_world=pose)


def standing_on(up: Array) -> Array:
    """The (3, 3) rotation that takes the unit vector `up` to +Z, and keeps +X as far as it can."""
    right = np.eye(3)[int(abs(up[0]) > 0.9)]
    ahead = np.cross(up, right) / np.linalg.norm(np.cross(up, right))
    return np.array([np.cross(ahead, up), ahead, up])


def median_depth(cameras: dict[int, Camera], points: Array, seen: dict[int, Array]) -> float:
    return float(np.median(np.concatenate([cameras[frame].project(points[rows])[1] for frame, rows in seen.items()])))


def upright(cameras: dict[int, Camera], points: Array, seen: dict[int, Array], up: Array | None = None) -> Similarity:
    """The map to a world with +Z up, the floor near z = 0, the subject over the origin and a median depth of 1."""
    depth = median_depth(cameras, points, seen)
    views = [cameras[frame] for frame in seen]
    up = _up(views, points, PLANE_THICKNESS * depth) if up is None else up
    right = max(views[0].rotation[:2], key=lambda axis: np.linalg.norm(np.cross(up, axis)))
    ahead = np.cross(up, right) / np.linalg.norm(np.cross(up, right))
    rotation = np.array([np.cross(ahead, up), ahead, up])
    turned = points @ rotation.T
    middle = np.median(turned[np.concatenate(list(seen.values()))], 0)
    middle[2] = _floor_height(turned[:, 2], PLANE_THICKNESS * depth)
    return Similarity(rotation, middle @ rotation, 1 / depth)


def _floor_height(heights: Array, thickness: float) -> float:
    """The lowest crowded level, or else the bottom of the points."""
    heights = np.sort(heights)
    crowd = np.searchsorted(heights, heights + thickness) - np.searchsorted(heights, heights - thickness)
    if crowd.max() < MIN_PLANE_SHARE * len(heights):
        return float(np.percentile(heights, 2))
    lowest = heights[(crowd >= 0.3 * crowd.max()).argmax()]
    return float(heights[np.where(heights <= lowest + 4 * thickness, crowd, 0).argmax()])


def _up(cameras: list[Camera], points: Array, thickness: float) -> Array:
    """The normal of the best supported plane that could be a floor, or else what the cameras' axes suggest."""
    right, down, forward = np.array([camera.rotation for camera in cameras]).transpose(1, 0, 2)
    eye = np.mean([camera.position for camera in cameras], 0)
    # People pitch a camera freely but seldom roll it, so up is across every right axis.
    prior = np.linalg.eigh(right.T @ right + 0.02 * forward.T @ forward)[1][:, 0]
    prior *= np.sign(-(down + 0.1 * forward).mean(0) @ prior) or 1

    # One point a cell, so that a wide table outweighs the busy keyboard on it.
    points = points[np.unique(points // (8 * thickness), axis=0, return_index=True)[1]]
    rng = np.random.default_rng(0)
    sample = rng.permutation(points)[:2000]
    a = sample[rng.integers(len(sample), size=PLANE_TRIES)]
    _, around = KDTree(sample).query(a, range(1, len(sample) // 8 + 2))  # near points more often share a plane
    b, c = sample[around[np.arange(PLANE_TRIES), rng.integers(around.shape[1], size=(2, PLANE_TRIES))]]
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    normals *= np.sign(((eye - a) * normals).sum(1, keepdims=True))
    level = (np.median(np.abs(normals @ right.T), 1) < 0.2) & (normals @ -down.mean(0) > 0.4)
    plausible = level | (normals @ prior > np.cos(np.radians(15)))
    normals, anchors = normals[plausible], a[plausible]
    on_plane = np.abs(normals @ sample.T - (normals * anchors).sum(1, keepdims=True)) < thickness
    if not len(normals) or on_plane.sum(1).max() < max(MIN_PLANE_POINTS, MIN_PLANE_SHARE * len(sample)):
        return np.asarray(prior)
    best = (on_plane.sum(1) * (normals @ prior)).argmax()
    normal, anchor = normals[best], anchors[best]
    for _ in range(6):
        inliers = points[np.abs((points - anchor) @ normal) < thickness]
        anchor, fitted = inliers.mean(0), np.linalg.eigh(np.cov(inliers.T))[1][:, 0]
        normal = fitted * np.sign(fitted @ normal)
    return np.asarray(normal)
