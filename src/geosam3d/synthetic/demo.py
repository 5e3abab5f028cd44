"""The one fixed room behind the demo clip."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.random import Generator

from geosam3d.core.camera import Camera
from geosam3d.synthetic import textures as paint
from geosam3d.synthetic import things
from geosam3d.synthetic.picture import TracedView, photograph
from geosam3d.synthetic.room import Orbit
from geosam3d.synthetic.shell import CEILING, wall
from geosam3d.synthetic.solids import BOX, ROD, Solid, placed
from geosam3d.synthetic.tracer import World, pack

# The room itself, with its rug and pictures, is 0.
OBJECT_IDS = {"chair": 1, "table": 2, "mug": 3, "book": 4, "can": 5, "bottle": 6, "ball": 7, "plant": 8}
RUG_TOP, TABLE_TOP = 0.004, 0.52
HALF_WIDTH, FRONT, BACK = 2.0, -2.1, 1.35


def cameras(count: int = 48, width: int = 640, height: int = 480, arc_degrees: float = 160) -> list[Camera]:
    """An arc round the front of the table and the chair, with the sway of a hand. Any `count` covers all of it."""
    orbit = Orbit(arc_degrees, radius=1.42, stretch=1.15, lift=1.17, bob=0.1, bob_rate=7, fov_degrees=52)
    return orbit.cameras(np.random.default_rng(1), count, width, height)


def render(camera: Camera, seed: int = 0) -> TracedView:
    return photograph(_world(seed), camera)


@cache
def _world(seed: int) -> World:
    return pack(furnish(seed))


def furnish(seed: int) -> list[tuple[int, list[Solid]]]:
    """Groups of nearby solids, each with its object's id. The seed picks the textures."""
    rng = np.random.default_rng(seed)
    standing = {
        "chair": placed(things.chair(rng, paint.TEAL), (-0.47, 0.16, RUG_TOP), 24),
        "table": placed(things.round_table(rng, paint.WALNUT), (0.33, 0, RUG_TOP), 20),
        "mug": placed(things.mug(rng, paint.BLUE), (0.14, -0.17, TABLE_TOP), -160),
        "book": placed(things.book(rng, paint.INK), (0.45, -0.17, TABLE_TOP), 25),
        "can": placed(things.can(rng, paint.RED), (0.53, 0.14, TABLE_TOP), 0),
        "bottle": placed(things.bottle(rng, (44, 112, 62)), (0.25, 0.22, TABLE_TOP), 10),
        "ball": placed(things.ball(rng, paint.RED), (-0.3, -0.42, RUG_TOP), 0),
        "plant": placed(things.plant(rng, paint.CLAY), (1.0, 0.92, 0), 0),
    }
    return [(0, group) for group in _shell(rng)] + [(OBJECT_IDS[name], solids) for name, solids in standing.items()]


def _shell(rng: Generator) -> list[list[Solid]]:
    middle, half_depth = (FRONT + BACK) / 2, (BACK - FRONT) / 2
    floor = Solid(BOX, (0, middle, -0.05), (HALF_WIDTH, half_depth, 0.05), paint.floorboards(rng, 1100, 950))
    ceiling = replace(floor, centre=(0, middle, CEILING + 0.05), texture=paint.mottled(rng, paint.CREAM))
    rug = Solid(ROD, (0, 0, 0), (0.98, 0.98, RUG_TOP), paint.rug(rng))
    dusk, noon = paint.landscape(rng, (238, 150, 104), paint.INK), paint.landscape(rng, (126, 184, 214), (30, 92, 76))
    dawn, dunes = paint.landscape(rng, (240, 196, 96), (130, 58, 52)), paint.landscape(rng, (150, 196, 200), paint.CLAY)
    return [
        [floor, rug],
        [ceiling],
        placed(wall(rng, HALF_WIDTH, {-0.95: dusk, 0.15: noon}), (0, BACK, 0), 0),
        placed(wall(rng, half_depth, {0.7: dawn}), (-HALF_WIDTH, middle, 0), 90),
        placed(wall(rng, half_depth, {-0.3: dunes}), (HALF_WIDTH, middle, 0), -90),
        placed(wall(rng, HALF_WIDTH, {}), (0, FRONT, 0), 180),
    ]
