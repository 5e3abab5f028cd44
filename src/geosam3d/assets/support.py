"""The floor, table or wall that an object touches."""

from dataclasses import dataclass

import numpy as np

from geosam3d.assets.close_ups import CloseUp
from geosam3d.core.arrays import Array
from geosam3d.geometry.planes import find_planes

MAX_GAP = 0.2  # radii between an object and a plane that it still counts as touching: its foot is often unseen
MAX_DIP = 0.15  # radii that it may reach through a plane, since a plain surface has no sure depth
MIN_POINTS = 30  # on a plane, of the thousand or so that each close-up is sampled at


@dataclass(frozen=True, eq=False)
class Plane:
    normal: Array  # (3,) towards the object
    offset: float
    tolerance: float  # how far off it the scene's own surface strays

    def heights(self, points: Array) -> Array:
        return np.asarray(points @ self.normal + self.offset)


def touching_planes(
    close_ups: list[CloseUp], points: Array, centre: Array, radius: float, upright: Array
) -> list[Plane]:
    """The planes round an object, given as `points`, that it reaches and does not cross. Best supported first."""
    around, normals = _surroundings(close_ups, centre, radius)
    if len(around) < 200:
        return []
    distance = np.median([np.linalg.norm(each.camera.position - centre) for each in close_ups])
    slack = float(0.012 * radius + 0.003 * distance)
    level = (around - centre) @ upright.T / radius
    planes: list[Plane] = []
    for found in find_planes(level, normals @ upright.T, np.full(len(level), slack / radius), 4):
        facing = np.abs(normals @ upright.T @ found[:3]) > 0.8
        near = around[facing & (np.abs(level @ found[:3] + found[3]) < slack / radius)]
        if len(near) < max(0.1 * len(around), MIN_POINTS * len(close_ups)):
            continue
        middle = near.mean(0)
        spreads, axes = np.linalg.eigh(np.cov(near.T))
        normal = axes[:, 0] * np.sign(np.median([(each.camera.position - middle) @ axes[:, 0] for each in close_ups]))
        plane = Plane(normal, float(-normal @ middle), max(2.5 * abs(spreads[0]) ** 0.5, 0.3 * slack))
        lowest, low = np.quantile(plane.heights(points), [0.005, 0.1])
        slanted = 0.35 < abs(normal @ upright[2]) < 0.93  # rare, so more likely a chance fit through clutter
        broad = len(near) > 0.4 * slanted * len(around) and spreads[1] > (0.15 * radius) ** 2
        new = all(normal @ other.normal < np.cos(np.radians(40)) for other in planes)
        bearings = np.arctan2(*((near - centre) @ axes[:, 1:]).T)
        surrounds = (np.histogram(bearings, 24, (-np.pi, np.pi))[0] > 0.005 * len(near)).mean() > 0.35
        if new and broad and surrounds and lowest < MAX_GAP * radius + slack and low > -MAX_DIP * radius - 2 * slack:
            planes.append(plane)
    return planes


def _surroundings(close_ups: list[CloseUp], centre: Array, radius: float) -> tuple[Array, Array]:
    """Points on the other surfaces near an object, and their normals."""
    points, normals = [np.empty((0, 3))], [np.empty((0, 3))]
    for each in close_ups:
        step = max(1, min(each.depth.shape) // 32)
        grid = each.points[::step, ::step].astype(np.float64)
        normal = np.cross(*np.gradient(grid, axis=(0, 1)))
        near = (each.outline[::step, ::step] < 0.05) & (np.linalg.norm(grid - centre, axis=-1) < 2.2 * radius)
        points.append(grid[near])
        normals.append(normal[near] / (np.linalg.norm(normal[near], axis=1, keepdims=True) + 1e-30))
    return np.concatenate(points), np.concatenate(normals)
