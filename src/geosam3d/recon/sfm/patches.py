"""Find a 3D point in an image, to a fraction of a pixel, by aligning the patch around it in another view.

Unlike flow from frame to frame this does not drift, and it works between any two views of a surface.
"""

from dataclasses import dataclass

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import inlined, kernel
from geosam3d.recon.sfm.gray_frames import GrayFrame

RADIUS = 6
SIDE = 2 * RADIUS + 1
AREA = SIDE * SIDE
MIN_CORRELATION = 0.85
MAX_VIEW_ANGLE = 40  # degrees
MAX_ZOOM = 1.8
STIFFNESS = 0.003  # how firmly a patch keeps its predicted shape


@dataclass(frozen=True, eq=False)
class Patches:
    """Small squares of image, each pinned to a 3D point."""

    points: Array  # (N, 3)
    axes: Array  # (N, 2, 3): one pixel to the right and one down, in the world
    directions: Array  # (N, 3), unit, from the camera that saw them
    values: Array  # (N, AREA), of zero mean and unit length
    solvers: Array  # (N, 6, AREA): from a difference in values to a change of the affine warp

    def __getitem__(self, rows: Array) -> "Patches":
        return Patches(*(column[rows] for column in vars(self).values()))

    @staticmethod
    def concatenate(parts: list["Patches"]) -> "Patches":
        return Patches(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def cut_patches(image: GrayFrame, camera: Camera, points: Array, pixels: Array) -> Patches:
    """The patches around `pixels` of a gray image, at the depths of `points`."""
    depth = camera.project(points)[1]
    centres, right, down = (camera.unproject(depth, pixels + step) for step in ((0, 0), (1, 0), (0, 1)))
    directions = centres - camera.position
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12

    wide = _squares(image.pixels, np.ascontiguousarray(pixels - 0.5), RADIUS + 1)
    wide[~image.allows(pixels)] = 0
    values = wide[:, 1:-1, 1:-1].reshape(-1, AREA)
    values = values - values.mean(1, keepdims=True)
    length = np.linalg.norm(values, axis=1, keepdims=True) + 0.1
    values /= length
    dx = (wide[:, 1:-1, 2:] - wide[:, 1:-1, :-2]).reshape(-1, AREA) / (2 * length)
    dy = (wide[:, 2:, 1:-1] - wide[:, :-2, 1:-1]).reshape(-1, AREA) / (2 * length)
    y, x = (np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1) / RADIUS).astype(np.float32)
    slopes = np.stack([dx * x, dx * y, dx, dy * x, dy * y, dy], 1)
    slopes -= slopes.mean(2, keepdims=True)  # brightness and contrast are free, so they explain no motion
    slopes -= slopes @ values[:, :, None] * values[:, None]
    ridge = np.diag([STIFFNESS, STIFFNESS, 1e-5] * 2)
    solvers = np.linalg.inv(slopes @ slopes.transpose(0, 2, 1) + ridge).astype(np.float32) @ slopes
    return Patches(centres, np.stack([right - centres, down - centres], 1), directions, values, solvers)


def find_patches(patches: Patches, image: GrayFrame, camera: Camera, reach: float) -> tuple[Array, Array]:
    """The indices of the patches found within `reach` pixels of where `camera` expects them, and their pixels."""
    expected, depth = camera.project(patches.points)
    offsets = patches.points - camera.position
    facing = (offsets * patches.directions).sum(1) > np.cos(np.radians(MAX_VIEW_ANGLE)) * np.linalg.norm(
        offsets, axis=1
    )
    inside = ((expected > RADIUS) & (expected < (camera.width - RADIUS, camera.height - RADIUS))).all(1)
    rows = np.flatnonzero(facing & inside & (depth > 0) & image.allows(expected))
    shape = camera.project(patches.points[rows, None] + patches.axes[rows])[0] - expected[rows, None]
    alike = np.abs(np.log(np.abs(np.linalg.det(shape)) + 1e-12)) < 2 * np.log(MAX_ZOOM)
    rows, shape = rows[alike], shape[alike]
    warps = np.concatenate([shape.transpose(0, 2, 1), expected[rows, :, None] - 0.5], 2)
    found = _align(image.pixels, patches.values, patches.solvers, rows, np.ascontiguousarray(warps), reach)
    return rows[found[:, 2] > MIN_CORRELATION], found[found[:, 2] > MIN_CORRELATION, :2] + 0.5


@inlined
def _sample(image: Array, x: float, y: float) -> np.float32:
    column, row, one = np.uint32(x), np.uint32(y), np.uint32(1)
    across, down = np.float32(x) - np.float32(column), np.float32(y) - np.float32(row)
    a, b = np.float32(image[row, column]), np.float32(image[row, column + one])
    c, d = np.float32(image[row + one, column]), np.float32(image[row + one, column + one])
    top = a + across * (b - a)
    return np.float32(top + down * (c + across * (d - c) - top))


@kernel
def _squares(image: Array, centres: Array, radius: int) -> Array:
    """Squares of the image. Those that cross its border are blank, and so are never found."""
    squares = np.zeros((len(centres), 2 * radius + 1, 2 * radius + 1), np.float32)
    for n in range(len(centres)):
        x, y = centres[n, 0] - radius, centres[n, 1] - radius
        if 0 <= x < image.shape[1] - 2 * radius - 1 and 0 <= y < image.shape[0] - 2 * radius - 1:
            for row in range(2 * radius + 1):
                for column in range(2 * radius + 1):
                    squares[n, row, column] = _sample(image, x + column, y + row)
    return squares


@kernel
def _align(image: Array, values: Array, solvers: Array, rows: Array, warps: Array, reach: float) -> Array:
    """Inverse compositional Lucas-Kanade from `warps` (N, 2, 3). Returns x, y and the correlation, 0 if lost."""
    found = np.zeros((len(rows), 3))
    seen, step = np.empty(AREA, np.float32), np.empty(6)
    for n in range(len(rows)):
        a, b, x = warps[n, 0, 0], warps[n, 0, 1], warps[n, 0, 2]
        c, d, y = warps[n, 1, 0], warps[n, 1, 1], warps[n, 1, 2]
        wanted, solver = values[rows[n]], solvers[rows[n]]
        for iteration in range(12):
            wide, tall = RADIUS * (abs(a) + abs(b)), RADIUS * (abs(c) + abs(d))
            if not (wide <= x < image.shape[1] - 1.01 - wide and tall <= y < image.shape[0] - 1.01 - tall):
                break
            for row in range(SIDE):
                left, top = x + b * (row - RADIUS) - a * RADIUS, y + d * (row - RADIUS) - c * RADIUS
                for column in range(SIDE):
                    seen[row * SIDE + column] = _sample(image, left + a * column, top + c * column)
            mean, energy, correlation = np.float32(0), np.float32(1e-6), np.float32(0)
            for k in range(AREA):
                mean += seen[k]
            mean /= np.float32(AREA)
            for k in range(AREA):
                energy += (seen[k] - mean) * (seen[k] - mean)
                correlation += (seen[k] - mean) * wanted[k]
            length = np.sqrt(energy)
            if iteration >= 2 and correlation < 0.6 * length:
                break
            for unknown in range(6):
                total = np.float32(0)
                for k in range(AREA):
                    total += solver[unknown, k] * (seen[k] - mean)
                step[unknown] = total / length
            e, f, g, h = 1 - step[0] / RADIUS, -step[1] / RADIUS, -step[3] / RADIUS, 1 - step[4] / RADIUS
            a, b, c, d = a * e + b * g, a * f + b * h, c * e + d * g, c * f + d * h
            x, y = x - a * step[2] - b * step[5], y - c * step[2] - d * step[5]
            if (x - warps[n, 0, 2]) ** 2 + (y - warps[n, 1, 2]) ** 2 > reach * reach:
                break
            if step[2] ** 2 + step[5] ** 2 < 0.03**2:
                found[n, 0], found[n, 1], found[n, 2] = x, y, correlation / length
                break
    return found
