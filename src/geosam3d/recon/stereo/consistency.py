"""Where depth maps agree with each other."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import kernel
from geosam3d.recon.stereo.match import pixel_warp

F = np.float32


def cross_check(
    camera: Camera, inverse_depth: Array, others: list[tuple[Camera, Array]], tolerance: float
) -> tuple[Array, Array, Array]:
    """Per pixel: how many other maps confirm it, how many see through it, and the mean of its confirmed values.

    Maps hold inverse depth, with 0 for unknown. `tolerance` is a share of the depth.
    """
    tallies = np.zeros((3, *inverse_depth.shape), np.float32)
    for other_camera, other in others:
        _tally(inverse_depth, pixel_warp(camera, other_camera).astype(np.float32), other, tolerance, tallies)
    agreeing, seeing_through, ratios = tallies
    return agreeing, seeing_through, inverse_depth * (1 + ratios) / (1 + agreeing)


@kernel
def _tally(inverse_depth: Array, warp: Array, other: Array, tolerance: float, tallies: Array) -> None:
    height, width = other.shape
    for row in range(inverse_depth.shape[0]):
        for column in range(inverse_depth.shape[1]):
            x, y, here = F(column), F(row), inverse_depth[row, column]
            if not here > 0:
                continue
            scale = F(1) / (warp[2, 0] * x + warp[2, 1] * y + warp[2, 2] + warp[2, 3] * here)
            u = (warp[0, 0] * x + warp[0, 1] * y + warp[0, 2] + warp[0, 3] * here) * scale
            v = (warp[1, 0] * x + warp[1, 1] * y + warp[1, 2] + warp[1, 3] * here) * scale
            if not (scale > 0 and 0 <= u < width - 1 and 0 <= v < height - 1):
                continue
            i, j = np.uint32(v), np.uint32(u)
            a, b, c, d = other[i, j], other[i, j + 1], other[i + 1, j], other[i + 1, j + 1]
            du, dv, nearest, farthest = u - F(j), v - F(i), max(a, b, c, d), min(a, b, c, d)
            if nearest - farthest < F(0.05) * nearest:
                there = (a + (b - a) * du) * (F(1) - dv) + (c + (d - c) * du) * dv
            else:
                there = other[np.uint32(v + F(0.5)), np.uint32(u + F(0.5))]
            ratio = there / (here * scale)
            if abs(ratio - F(1)) < tolerance:
                tallies[0, row, column] += 1
                tallies[2, row, column] += ratio
            elif farthest > 0 and nearest < here * scale * (F(1) - F(2) * tolerance):
                tallies[1, row, column] += 1
