"""How far an object reaches."""

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.prompts import Box3D
from geosam3d.geometry.neighbours import close_pairs

STRAYS = 0.003  # share of the points, at each end, that may lie outside
MAX_CRUMB = 60  # Gaussians: more are a thing in their own right, however large the rest is


def attached(points: Array, gap: float, share: float) -> Array:
    """(N,) bool: false in crumbs, which hold under `share` of the points and lie over `gap` radii from the rest."""
    offsets = points - np.median(points, axis=0)
    cell = gap / 2 * np.quantile(np.linalg.norm(offsets, axis=1), 0.8) + 1e-30
    keys = np.clip(np.floor(offsets / cell), -1e5, 1e5).astype(np.int64)
    _, first, owners = np.unique(keys @ [1, 1 << 20, 1 << 40], return_index=True, return_inverse=True)
    links = close_pairs(keys[first], 2.1)
    graph = sparse.coo_array((np.ones(len(links)), tuple(links.T)), (len(first), len(first)))
    pieces = connected_components(graph, directed=False)[1][owners]
    return np.asarray(np.bincount(pieces)[pieces] >= min(share * len(points), MAX_CRUMB, np.bincount(pieces).max()))


def solid_points(gaussians: Gaussians, limit: int = 20_000) -> Array:
    """Up to about `limit` centres of the Gaussians that are not haze."""
    solid = gaussians.means[gaussians.opacities >= min(0.3, float(np.median(gaussians.opacities)))]
    return np.asarray(solid[:: 1 + len(solid) // limit], np.float64)


def bounding_sphere(gaussians: Gaussians) -> tuple[Array, float]:
    """The centre and radius of all but a few strays."""
    points = solid_points(gaussians)
    centre = np.quantile(points, [STRAYS, 1 - STRAYS], axis=0).mean(0)
    reach = np.quantile(np.linalg.norm(points - centre, axis=1), 1 - STRAYS)
    return centre, float(reach + np.median(gaussians.scales.max(1)))


def extremes(points: Array, directions: Array) -> Array:
    """The points that reach farthest in some direction: a sample of their convex hull's corners."""
    reaches = (directions[at : at + 32] @ points.T for at in range(0, len(directions), 32))
    return np.asarray(points[np.unique(np.concatenate([each.argmax(1) for each in reaches]))])


def oriented_box(points: Array, upright: Array, floor: float | None = None) -> Box3D:
    """The tightest upright box round all but a few of (N, 3) points, in their own coordinates.

    `upright` (3, 3) turns them so that +Z is up, and `floor` is the height there at which the box starts.
    The box's size is its length, width and height, and the columns of its rotation are those directions.
    """
    level = points[np.isfinite(points).all(1)] @ upright.T
    middle = np.median(level, axis=0)
    level = level - middle
    kept = np.clip(level, *np.quantile(level, [STRAYS, 1 - STRAYS], axis=0))
    _, (along, across), degrees = cv2.minAreaRect(kept[:, :2].astype(np.float32))
    angle = np.radians(degrees + 90 * (across > along))
    axes = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])
    low, high = np.quantile(level @ axes, [STRAYS, 1 - STRAYS], axis=0)
    if floor is not None:
        low[2] = min(floor - middle[2], high[2])
    centre = (axes @ (low + high) / 2 + middle) @ upright
    return Box3D(tuple(centre.tolist()), tuple((high - low).tolist()), upright.T @ axes)


def corners(box: Box3D) -> Array:
    """(8, 3)."""
    signs = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
    return np.asarray(box.center + signs * box.size @ np.asarray(box.rotation).T)
