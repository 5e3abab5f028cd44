"""The planes that bound a scene."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from geosam3d.core.arrays import Array

_WALL_STEP, _WALL_BINS = 0.006, 400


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
