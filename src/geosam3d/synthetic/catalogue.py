"""Things by name, each drawn in a size and colour of its own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from numpy.random import Generator

from geosam3d.core.arrays import Array
from geosam3d.synthetic import textures as paint
from geosam3d.synthetic import things
from geosam3d.synthetic.solids import ROD, Solid, Vector, placed, scaled

Builder = Callable[[Generator, paint.Colour], list[Solid]]
SMALL: dict[str, Builder] = {
    "mug": things.mug,
    "book": things.book,
    "can": things.can,
    "bottle": things.bottle,
    "bowl": things.bowl,
    "vase": things.vase,
}
STANDING: dict[str, Builder] = {
    "chair": things.chair,
    "stool": things.stool,
    "floor lamp": things.floor_lamp,
    "shelf": things.shelf,
    "armchair": things.armchair,
    "cabinet": things.cabinet,
    "cardboard box": things.cardboard_box,
    "bin": things.waste_bin,
    "plant": things.plant,
    "ball": things.ball,
}
LEGGY = ("chair", "stool", "floor lamp", "shelf")
# These fill their bounding box where it matters, so two boxes that touch are two things that touch.
FLAT_SIDED, ROUND_SIDED = ("armchair", "cabinet", "cardboard box", "shelf"), ("can", "bottle", "vase")
WOODEN = ("table", "shelf")
THIN_RADIUS = 0.0055


@dataclass(frozen=True, eq=False)
class Furnishing:
    name: str
    solids: list[Solid]

    def at(self, foot: Array | Vector, degrees: float = 0) -> Self:
        return replace(self, solids=placed(self.solids, foot, degrees))


def draw_item(rng: Generator, name: str, thin: bool = False) -> Furnishing:
    """With `thin`, legs and poles are about a centimetre thick."""
    table = things.round_table if rng.random() < 0.5 else things.long_table
    build = table if name == "table" else (SMALL | STANDING)[name]
    colour = paint.timber(rng) if name in WOODEN else paint.dye(rng)
    solids = scaled(build(rng, colour), rng.uniform(0.88, 1.12))
    return Furnishing(name, [_thinned(solid) for solid in solids] if thin else solids)


def _thinned(solid: Solid) -> Solid:
    radius, _, half_length = solid.half_size
    if solid.shape != ROD or half_length < 6 * radius:
        return solid
    return replace(solid, half_size=(THIN_RADIUS, THIN_RADIUS, half_length), taper=0.0)
