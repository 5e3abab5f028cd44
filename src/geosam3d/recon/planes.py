"""The large planes of a scene: floors, walls and table tops."""

import numpy as np

from geosam3d.core.arrays import Array

UP = np.array([0.0, 0.0, 1.0])
_TRIALS = 900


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


def find_walls(points: Array, tolerances: Array, viewpoints: Array, count: int) -> Array:
    """Upright planes, facing inwards, with many points on them and few beyond.

    A plain wall may show nothing but the line where it meets the floor, which `find_planes` gives to the floor.
    """
    walls: list[Array] = []
    step = max(1, len(points) // 8000)
    plan, tolerances = points[::step, :2].astype(np.float32), tolerances[::step].astype(np.float32)
    angles = np.radians(np.arange(0, 360, 0.5, dtype=np.float32))
    inwards = np.column_stack([np.cos(angles), np.sin(angles)])
    heights = inwards @ plan.T
    if len(plan) < 500:
        return np.empty((0, 4))
    ranks = np.geomspace(5, 0.03 * len(plan), 8).astype(int)
    offsets = np.sort(heights, axis=1)[:, ranks]
    scores = np.empty(offsets.shape)
    for column in range(len(ranks)):
        inside = (heights - offsets[:, column, None]) / tolerances
        scores[:, column] = (np.abs(inside) < 1).sum(1) - 0.5 * (inside < -2).sum(1)
    scores[offsets > (inwards @ viewpoints[:, :2].T).min(1, keepdims=True)] = 0
    while len(walls) < count and scores.max() > 0.004 * len(plan):
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        walls.append(np.array([*inwards[row], 0, -offsets[row, column]]))
        scores[inwards @ inwards[row] > np.cos(np.radians(50))] = 0
    return np.reshape(walls, (-1, 4))


def encloses(planes: Array, points: Array, tolerances: Array, viewpoints: Array) -> Array:
    """Which planes have next to nothing behind them, as a floor or a wall has and a table top has not."""
    facing = np.sign(planes[:, :3] @ viewpoints.mean(0) + planes[:, 3])
    return np.asarray((facing * (points @ planes[:, :3].T + planes[:, 3]) < -5 * tolerances[:, None]).mean(0) < 0.015)


def _refit(points: Array, tolerances: Array, normal: Array) -> Array:
    """Least squares, leaning on the old `normal` where the points lie along a line."""
    centre = np.average(points, axis=0, weights=tolerances**-2)
    offsets = (points - centre) / tolerances[:, None]
    scatter = offsets.T @ offsets / len(points) + 10 * (np.eye(3) - np.outer(normal, normal))
    normal = np.linalg.eigh(scatter)[1][:, 0]
    return np.append(normal, -normal @ centre).astype(np.float32)
