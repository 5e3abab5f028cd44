"""Floor, walls and ceiling."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from geosam3d.core.arrays import Array
from geosam3d.synthetic import textures as paint
from geosam3d.synthetic.solids import BOX, ROD, Solid, placed

Cover = Callable[[Generator, int, int], Array]  # paints a surface of this many texels across and down
CEILING, WALL, DOOR = 2.5, 0.1, 1.2  # a height, a thickness and a width
FLOOR_TEXELS = 220  # per metre


def draw_shell(
    rng: Generator, low: Array, high: Array, *, plain: bool, bare_back: bool, doors: tuple[bool, bool] = (False, False)
) -> list[list[Solid]]:
    """A room between the corners `low` and `high` (x, y). With `bare_back`, nothing stands out from the wall at +y.

    `doors` opens the middle of the walls at -x and at +x.
    """
    (x, y), (half_width, half_depth) = (low + high) / 2, (high - low) / 2
    floor_cover, wall_cover = _covers(rng, plain)
    columns, rows = np.rint(FLOOR_TEXELS * (high - low)).astype(int)
    floor = Solid(BOX, (x, y, -0.05), (half_width, half_depth, 0.05), floor_cover(rng, columns, rows))
    groups = [[floor], [replace(floor, centre=(x, y, CEILING + 0.05), texture=paint.mottled(rng, paint.CREAM))]]
    if not plain and rng.random() < 0.5:
        radius = rng.uniform(0.8, 1.2)
        groups.append([Solid(ROD, (0, 0, 0), (radius, radius, 0.001), paint.rug(rng))])
    for foot, degrees, reach in (
        ((x, high[1], 0), 0, half_width),
        ((low[0], y, 0), 90, half_depth),
        ((x, low[1], 0), 180, half_width),
        ((high[0], y, 0), -90, half_depth),
    ):
        if {90: doors[0], -90: doors[1]}.get(degrees):
            groups.append(placed(_wall_with_door(rng, reach, wall_cover), foot, degrees))
            continue
        spots = rng.permutation([-0.5, 0, 0.5])[: rng.integers(3)] * reach
        pictures = {at: paint.landscape(rng, paint.paler(paint.dye(rng)), paint.dye(rng)) for at in spots}
        solids = placed(wall(rng, reach, pictures, wall_cover), foot, degrees)
        groups.append(solids[:1] if bare_back and degrees == 0 else solids)
    return groups


def _wall_with_door(rng: Generator, half_width: float, cover: Cover) -> list[Solid]:
    half = (half_width - DOOR / 2) / 2
    sides = [placed(wall(rng, half, {}, cover), (side * (half_width - half), 0, 0), 0) for side in (-1, 1)]
    sill = Solid(BOX, (0, WALL / 2, -0.05), (DOOR / 2, WALL / 2, 0.05), paint.wood(rng, (150, 110, 70)))
    return [*sides[0], *sides[1], sill, replace(sill, centre=(0, WALL / 2, CEILING + 0.05))]


def _covers(rng: Generator, plain: bool) -> tuple[Cover, Cover]:
    """For the floor, and for the walls."""
    ground, tint = paint.timber(rng), paint.dye(rng)
    if plain:
        return partial(paint.plaster, colour=paint.paler(ground, 0.3)), partial(paint.plaster, colour=paint.paler(tint))
    boards = partial(paint.floorboards, board=int(rng.integers(26, 48)), colour=paint.paler(ground, 0.25))
    stone = partial(paint.terrazzo, colour=paint.paler(ground, 0.5), spacing=int(rng.integers(22, 34)))
    paper = partial(paint.terrazzo, colour=paint.paler(tint, 0.7), spacing=int(rng.integers(24, 40)))
    return boards if rng.random() < 0.6 else stone, paper


def wall(
    rng: Generator, half_width: float, pictures: dict[float, Array], cover: Cover = paint.wallpaper
) -> list[Solid]:
    """A wall along x that faces -y, then its skirting board and pictures at the given x."""
    paper = cover(rng, round(440 * half_width), round(220 * CEILING))
    solids = [
        Solid(BOX, (0, WALL / 2, CEILING / 2), (half_width, WALL / 2, CEILING / 2), paper),
        Solid(BOX, (0, 0, 0.045), (half_width, 0.015, 0.055), paint.wood(rng, (240, 238, 230), 800, 24, 0.3)),
    ]
    for x, picture in pictures.items():
        solids.append(Solid(BOX, (x, 0, 0.82), (0.34, 0.02, 0.26), paint.wood(rng, (96, 66, 46)), rounding=0.004))
        solids.append(Solid(BOX, (x, 0, 0.82), (0.32, 0.022, 0.24), picture))
    return solids
