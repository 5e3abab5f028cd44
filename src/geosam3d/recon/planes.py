"""The large planes of a scene: floors, walls and table tops."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from geosam3d.core.arrays import Array

UP = np.array([0.0, 0.0, 1.0])
_TRIALS = 900
_WALL_STEP, _WALL_BINS = 0.006, 400


def find_planes(points: Array, normals: Array, tolerances: Array, count: int) -> Array:
    """Up to `count` planes (nx, ny, nz, offset), best supported first. A point may lie `tolerances` off its plane."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([points, np.ones(len(points))]).astype(np.float32) / tolerances[:, None].astype(np.float32)
    normals = normals.astype(np.float32)

    def support(planes: Array, among: Array) -> Array:
        return np.asarray((np.abs(planes @ rows[among].T) < 1) & (np.abs(planes[..., :3] @ normals[among].T) > 0.5))

    planes: list[Array] = []
    free = np.arange(len(points))
    while len(planes) < count and len(free) > 100:
        first, second, third = points[rng.choice(free, (3, _TRIALS))]
        # Two points fix an upright plane and one a level plane, which finds walls that show only a line or a picture.
        third[: _TRIALS * 2 // 3] = first[: _TRIALS * 2 // 3] + UP
        directions = np.cross(second - first, third - first)
        directions[: _TRIALS // 10] = UP
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12
        trials = np.column_stack([directions, -(directions * first).sum(1)]).astype(np.float32)
        plane = trials[support(trials, rng.choice(free, 2000)).sum(1).argmax()]
        for _ in range(3):
            members = free[support(plane, free)]
            if len(members) < max(30, 0.004 * len(points)):
                return np.reshape(planes, (-1, 4))
            plane = _refit(points[members], tolerances[members], plane[:3])
        planes.append(plane)
        free = np.setdiff1d(free, free[np.abs(rows[free] @ plane) < 2])
    return np.reshape(planes, (-1, 4))


def find_walls(points: Array, viewpoints: Array, count: int) -> Array:
    """Upright planes, facing inwards, with a line of points on them and few beyond.

    A plain wall may show nothing but the line where it meets the floor, which `find_planes` gives to the floor.
    """
    centre = viewpoints[:, :2].mean(0)
    plan = (points[:: max(1, len(points) // 12_000), :2] - centre).astype(np.float32)
    if len(plan) < 500:
        return np.empty((0, 4))
    angles = np.radians(np.arange(0, 360, 0.5))
    outwards = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    # Errors grow with distance, so the votes go into bins that do too.
    distances = np.quantile(np.linalg.norm(plan, axis=1), 0.99) * 1.1 * np.exp(-_WALL_STEP * np.arange(_WALL_BINS))
    bins = np.log(distances[0] / np.maximum(outwards @ plan.T, distances[-1])) / _WALL_STEP
    votes = np.array([np.bincount(row, minlength=_WALL_BINS) for row in np.rint(bins).clip(min=0).astype(int)], float)
    votes[:, -1] = 0
    beyond = np.pad(votes.cumsum(1), [(0, 0), (12, 0)])[:, :_WALL_BINS]
    scores = 3 * (uniform_filter1d(votes, 3) - uniform_filter1d(votes, 15))
    scores[beyond > np.minimum(0.03 * len(plan), 1.5 * scores)] = 0
    # A line that the camera came this near is more likely the edge of a table.
    scores[0.8 * distances < (outwards @ (viewpoints[:, :2] - centre).T).max(1, keepdims=True)] = 0
    scores[:, :3] = 0
    walls: list[Array] = []
    while len(walls) < count and scores.max() > 0.003 * len(plan):
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        walls.append(np.array([*-outwards[row], 0, distances[column] + outwards[row] @ centre]))
        scores[outwards @ outwards[row] > np.cos(np.radians(50))] = 0
    return np.reshape(walls, (-1, 4))


def encloses(planes: Array, points: Array, tolerances: Array, viewpoints: Array) -> Array:
    """Which planes have next to nothing behind them, as a floor or a wall has and a table top has not."""
    sides = np.sign(viewpoints @ planes[:, :3].T + planes[:, 3]).mean(0)
    behind = np.sign(sides) * (points @ planes[:, :3].T + planes[:, 3]) < -8 * tolerances[:, None]
    return np.asarray((behind.mean(0) < 0.015) & (np.abs(sides) > 0.9))


def _refit(points: Array, tolerances: Array, normal: Array) -> Array:
    """Least squares, leaning on the old `normal` where the points lie along a line."""
    centre = np.average(points, axis=0, weights=tolerances**-2)
    offsets = (points - centre) / tolerances[:, None]
    scatter = offsets.T @ offsets / len(points) + 10 * (np.eye(3) - np.outer(normal, normal))
    normal = np.linalg.eigh(scatter)[1][:, 0]
    return np.append(normal, -normal @ centre).astype(np.float32)
