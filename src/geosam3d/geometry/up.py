"""Turn, scale and move a reconstruction so that it stands on its floor."""

from itertools import islice

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.geometry.neighbours import KDTree
from geosam3d.geometry.planes import normals_through, ransac_planes
from geosam3d.geometry.similarity import Similarity

PLANE_THICKNESS = 0.008  # of the median depth
MIN_PLANE_SHARE = 0.04
MIN_PLANE_POINTS = 20
PLANE_TRIES = 2000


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
    points = (points - eye) / thickness  # float32 is exact enough there, whatever the units

    def propose(rng: np.random.Generator, free: Array) -> tuple[Array, Array]:
        sample = points[rng.permutation(free)[:2000]]
        first = sample[rng.integers(len(sample), size=PLANE_TRIES)]
        _, around = KDTree(sample).query(first, len(sample) // 8 + 2)  # near points more often share a plane
        others = sample[around[np.arange(PLANE_TRIES), rng.integers(around.shape[1], size=(2, PLANE_TRIES))]]
        normals = normals_through(first, *others)
        normals *= -np.sign((first * normals).sum(1, keepdims=True))
        level = (np.median(np.abs(normals @ right.T), 1) < 0.2) & (normals @ -down.mean(0) > 0.4)
        plausible = level | (normals @ prior > np.cos(np.radians(15)))
        return normals[plausible], first[plausible]

    least = max(MIN_PLANE_POINTS, MIN_PLANE_SHARE * len(points))
    found = [
        (plane[:3] * np.sign(plane[3]), len(rows))
        for plane, rows in islice(ransac_planes(points, np.ones(len(points)), propose, least), 3)
    ]
    up = max(found, key=lambda each: each[1] * (each[0] @ prior), default=(prior, 0))[0].astype(float)
    return np.asarray(up / np.linalg.norm(up))
