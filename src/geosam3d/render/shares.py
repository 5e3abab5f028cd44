"""How much of each pixel an object makes up, for many objects at little more than the cost of their own area."""

from collections.abc import Iterator

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import inlined, kernel
from geosam3d.render.blend import CHANNELS, CpuBlender
from geosam3d.render.project import DEPTH, REACH_X, REACH_Y, X, Y
from geosam3d.render.rasterize import Rendering

CELL = 16  # pixels


def shares(view: Rendering, members: Array) -> Iterator[Array]:
    """The blend of each row of `members` (C, N), from only the splats that could hide a member."""
    width, height = view.camera.width, view.camera.height
    in_view = members.take(view.rows, axis=1)
    for first in range(0, len(members), CHANNELS):
        group = in_view[first : first + CHANNELS]
        needed = _in_front(view.splats, np.flatnonzero(group.any(0)), width // CELL + 1, height // CELL + 1)
        values = np.zeros((len(needed), CHANNELS), np.float32)
        values[:, : len(group)] = group.take(needed, axis=1).T
        yield from CpuBlender(view.splats[needed], width, height).forward(values)[: len(group)]


@inlined
def _cells(centre: float, reach: float, count: int) -> range:
    return range(int(min(max(centre - reach, 0) / CELL, count)), int(min(max(centre + reach, 0) / CELL + 1, count)))


@kernel
def _in_front(splats: Array, members: Array, columns: int, rows: int) -> Array:
    """The splats that share a cell with one of `members` and do not lie behind it."""
    farthest = np.zeros((rows, columns), np.float32)
    for at in members:
        for row in _cells(splats[at, Y], splats[at, REACH_Y], rows):
            for column in _cells(splats[at, X], splats[at, REACH_X], columns):
                farthest[row, column] = max(farthest[row, column], splats[at, DEPTH])
    needed = np.zeros(len(splats), np.bool_)
    for at in range(len(splats)):
        limit = np.float32(0)
        for row in _cells(splats[at, Y], splats[at, REACH_Y], rows):
            for column in _cells(splats[at, X], splats[at, REACH_X], columns):
                limit = max(limit, farthest[row, column])
        needed[at] = splats[at, DEPTH] <= limit
    return np.flatnonzero(needed)
