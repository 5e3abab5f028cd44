"""Planes in a cloud of points, by RANSAC. A plane is (nx, ny, nz, offset)."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from geosam3d.core.arrays import Array

UP = np.array([0.0, 0.0, 1.0])
_TRIALS, _SAMPLE = 900, 2000
Proposer = Callable[
    [np.random.Generator, Array], tuple[Array, Array]
]  # from the free rows: normals, and a point on each


def ransac_planes(
    points: Array,
    tolerances: Array,
    propose: Proposer,
    least: float,
    normals: Array | None = None,
    min_cosine: float = 0.5,
    areas: Array | None = None,
) -> Iterator[tuple[Array, Array]]:
    """Planes with the rows on each, best supported first, while they hold `least` points. No point is on two.

    A point may lie `tolerances` off its plane. With `normals` it must face the same way, and `areas` weigh its support.
    """
    rng = np.random.default_rng(0)
    rows = np.column_stack([points, np.ones(len(points))]).astype(np.float32) / tolerances[:, None].astype(np.float32)
    facing = None if normals is None else normals.astype(np.float32)

    def support(planes: Array, among: Array) -> Array:
        near = np.asarray(np.abs(planes @ rows[among].T) < 1)
        return near if facing is None else near & (np.abs(planes[..., :3] @ facing[among].T) > min_cosine)

    free = np.arange(len(points))
    while len(free) >= least and len((proposed := propose(rng, free))[0]):
        directions, anchors = proposed
        trials = np.column_stack([directions, -(directions * anchors).sum(1)]).astype(np.float32)
        sample = rng.choice(free, _SAMPLE, p=None if areas is None else areas[free] / areas[free].sum())
        plane = trials[support(trials, sample).sum(1).argmax()]
        for _ in range(3):
            members = free[support(plane, free)]
            if len(members) < least:
                return
            plane = _refit(points[members], tolerances[members], plane[:3])
        yield plane, members
        free = np.setdiff1d(free, free[np.abs(rows[free] @ plane) < 2])


def find_planes(points: Array, normals: Array, tolerances: Array, count: int) -> Array:
    """Up to (count, 4) planes of a scene that has +Z up: floors, walls and table tops."""

    def propose(rng: np.random.Generator, free: Array) -> tuple[Array, Array]:
        first, second, third = points[rng.choice(free, (3, _TRIALS))]
        # Two points fix an upright plane and one a level plane, which finds walls that show only a line or a picture.
        third[: _TRIALS * 2 // 3] = first[: _TRIALS * 2 // 3] + UP
        directions = normals_through(first, second, third)
        directions[: _TRIALS // 10] = UP
        return directions, first

    found = ransac_planes(points, tolerances, propose, max(30, 0.004 * len(points)), normals)
    return np.reshape([plane for plane, _ in islice(found, count)], (-1, 4))


def normals_through(first: Array, second: Array, third: Array) -> Array:
    """(T, 3) of unit length, or zero where the three points lie on a line."""
    directions = np.cross(second - first, third - first)
    return np.asarray(directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12))


def _refit(points: Array, tolerances: Array, normal: Array) -> Array:
    """Least squares, leaning on the old `normal` where the points lie along a line."""
    centre = np.average(points, axis=0, weights=tolerances**-2)
    offsets = (points - centre) / tolerances[:, None]
    scatter = offsets.T @ offsets / len(points) + 10 * (np.eye(3) - np.outer(normal, normal))
    normal = np.linalg.eigh(scatter)[1][:, 0]
    return np.append(normal, -normal @ centre).astype(np.float32)
