"""The inner loops of bundle adjustment.

A pose is (3, 4), camera from world. A lens is (focal, k1, k2, cx, cy, fy / fx). Both have six unknowns.
Errors weigh in by the Cauchy loss, with a scale in pixels for each observation.
"""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import inlined, kernel

BEHIND = 1e3  # the error, in pixels, of a point behind its camera


@inlined
def _linearise(pose: Array, lens: Array, point: Array, pixel: Array, out: Array) -> float:
    """Fill `out` (2, 16) with the slopes by pose, lens and point, then the residual. Returns the squared error."""
    px = pose[0, 0] * point[0] + pose[0, 1] * point[1] + pose[0, 2] * point[2] + pose[0, 3]
    py = pose[1, 0] * point[0] + pose[1, 1] * point[1] + pose[1, 2] * point[2] + pose[1, 3]
    pz = pose[2, 0] * point[0] + pose[2, 1] * point[1] + pose[2, 2] * point[2] + pose[2, 3]
    if not pz > 1e-9:
        out[:] = 0
        return BEHIND * BEHIND
    x, y = px / pz, py / pz
    r2 = x * x + y * y
    stretch, growth = 1 + r2 * (lens[1] + lens[2] * r2), 2 * lens[1] + 4 * lens[2] * r2
    for axis in range(2):
        along, aspect = (y, lens[5]) if axis else (x, 1.0)
        focal = lens[0] * aspect
        dx = focal * (along * growth * x + (1 - axis) * stretch) / pz
        dy = focal * (along * growth * y + axis * stretch) / pz
        dz = -dx * x - dy * y
        out[axis, 0], out[axis, 1], out[axis, 2] = py * dz - pz * dy, pz * dx - px * dz, px * dy - py * dx
        out[axis, 3], out[axis, 4], out[axis, 5] = dx, dy, dz
        out[axis, 6], out[axis, 7], out[axis, 8] = aspect * along * stretch, focal * along * r2, focal * along * r2**2
        out[axis, 9], out[axis, 10], out[axis, 11] = 1 - axis, axis, axis * lens[0] * along * stretch
        for k in range(3):
            out[axis, 12 + k] = dx * pose[0, k] + dy * pose[1, k] + dz * pose[2, k]
        out[axis, 15] = focal * along * stretch + lens[3 + axis] - pixel[axis]
    return float(out[0, 15] ** 2 + out[1, 15] ** 2)


@inlined
def _whiten(normal: Array, vectors: Array, start: int, stop: int) -> None:
    """Multiply columns of `vectors` (3, N) by the inverse of the Cholesky factor in `normal`."""
    for k in range(start, stop):
        vectors[0, k] *= normal[0, 0]
        vectors[1, k] = (vectors[1, k] - normal[1, 0] * vectors[0, k]) * normal[1, 1]
        vectors[2, k] = (vectors[2, k] - normal[2, 0] * vectors[0, k] - normal[2, 1] * vectors[1, k]) * normal[2, 2]


@inlined
def _factor(normal: Array) -> None:
    """Cholesky of the left (3, 3) in place, with the diagonal inverted."""
    ridge = 1e-7 * (normal[0, 0] + normal[1, 1] + normal[2, 2]) + 1e-12
    normal[0, 0] = 1 / np.sqrt(normal[0, 0] + ridge)
    normal[1, 0] *= normal[0, 0]
    normal[2, 0] *= normal[0, 0]
    normal[1, 1] = 1 / np.sqrt(normal[1, 1] + ridge - normal[1, 0] ** 2)
    normal[2, 1] = (normal[2, 1] - normal[2, 0] * normal[1, 0]) * normal[1, 1]
    normal[2, 2] = 1 / np.sqrt(normal[2, 2] + ridge - normal[2, 0] ** 2 - normal[2, 1] ** 2)


@kernel
def settle_points(
    start: int,
    stop: int,
    cameras: tuple[Array, Array, Array],
    observations: tuple[Array, Array, Array, Array],
    points: Array,
    errors: Array,
    steps: int,
) -> None:
    """Move each point by Gauss-Newton with the cameras fixed, and note each observation's error in pixels."""
    poses, lenses, lens_of = cameras
    starts, view, pixel, scale = observations
    slopes, normal = np.empty((2, 16)), np.empty((3, 4))
    for p in range(start, stop):
        for step in range(steps + 1):
            normal[:] = 0
            for o in range(starts[p], starts[p + 1]):
                error2 = _linearise(poses[view[o]], lenses[lens_of[view[o]]], points[p], pixel[o], slopes)
                errors[o], weight = np.sqrt(error2), 1 / (scale[o] ** 2 + error2)
                for i in range(3):
                    for j in range(4):
                        normal[i, j] += weight * (
                            slopes[0, 12 + i] * slopes[0, 12 + j] + slopes[1, 12 + i] * slopes[1, 12 + j]
                        )
            if step < steps:
                _factor(normal)
                _whiten(normal, normal, 3, 4)
                z = normal[2, 3] * normal[2, 2]
                y = (normal[1, 3] - normal[2, 1] * z) * normal[1, 1]
                points[p, 0] -= (normal[0, 3] - normal[1, 0] * y - normal[2, 0] * z) * normal[0, 0]
                points[p, 1] -= y
                points[p, 2] -= z


@kernel
def reduced_system(
    start: int,
    stop: int,
    cameras: tuple[Array, Array, Array],
    observations: tuple[Array, Array, Array, Array],
    points: Array,
    slots: Array,
) -> tuple[Array, Array]:
    """The normal equations over poses and then lenses, with the points eliminated.

    The matrix comes as (6, 6) blocks. `slots` numbers those of its upper half that are not zero.
    """
    poses, lenses, lens_of = cameras
    starts, view, pixel, scale = observations
    blocks = len(poses) + len(lenses)
    matrix, gradient = np.zeros((slots.max() + 1, 6, 6)), np.zeros(6 * blocks)
    slopes, normal, coupling = np.empty((2, 16)), np.empty((3, 4)), np.zeros((3, 6 * blocks))
    used = np.zeros(blocks, np.bool_)
    for p in range(start, stop):
        normal[:] = 0
        for o in range(starts[p], starts[p + 1]):
            v, lens = view[o], len(poses) + lens_of[view[o]]
            weight = 1 / (scale[o] ** 2 + _linearise(poses[v], lenses[lens_of[v]], points[p], pixel[o], slopes))
            used[v] = used[lens] = True
            own, mixed, shared = slots[v, v], slots[v, lens], slots[lens, lens]
            for i in range(15):
                a, b = weight * slopes[0, i], weight * slopes[1, i]
                if i >= 12:
                    for j in range(4):
                        normal[i - 12, j] += a * slopes[0, 12 + j] + b * slopes[1, 12 + j]
                    continue
                row = 6 * v + i if i < 6 else 6 * lens + i - 6
                for j in range(6):
                    if i < 6:
                        matrix[own, i, j] += a * slopes[0, j] + b * slopes[1, j]
                    matrix[mixed if i < 6 else shared, i % 6, j] += a * slopes[0, 6 + j] + b * slopes[1, 6 + j]
                for j in range(3):
                    coupling[j, row] += a * slopes[0, 12 + j] + b * slopes[1, 12 + j]
                gradient[row] += a * slopes[0, 15] + b * slopes[1, 15]
        _factor(normal)
        _whiten(normal, normal, 3, 4)
        touched = np.flatnonzero(used)
        for block in touched:
            _whiten(normal, coupling, 6 * int(block), 6 * int(block) + 6)
        for first in range(len(touched)):
            top = np.uint64(6 * touched[first])  # unsigned, so that no index is checked for wrapping
            for row in range(top, top + np.uint64(6)):
                for k in range(3):
                    gradient[row] -= coupling[k, row] * normal[k, 3]
            for second in touched[first:]:
                slot, left = np.uint64(slots[touched[first], second]), np.uint64(6 * second)
                for i in range(6):
                    at = top + np.uint64(i)
                    a, b, c = coupling[0, at], coupling[1, at], coupling[2, at]
                    for j in range(6):
                        at = left + np.uint64(j)
                        matrix[slot, i, j] -= a * coupling[0, at] + b * coupling[1, at] + c * coupling[2, at]
        for block in touched:
            coupling[:, 6 * block : 6 * block + 6], used[block] = 0, False
    return matrix, gradient
