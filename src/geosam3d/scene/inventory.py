"""What a scene's inventory lists."""

from collections.abc import Callable
from dataclasses import dataclass, field

from geosam3d.core.arrays import Array
from geosam3d.core.selection import Selection


@dataclass(frozen=True, eq=False)
class Item:
    """One object of a scene's inventory."""

    selection: Selection
    center: Array  # (3,) of its upright box, in scene units
    size: Array  # (3,) its length, width and height
    label: str | None  # a model's guess, if names were asked for and one clearly fits
    _draw: Callable[[], Array] = field(repr=False)
    match: float | None = None  # in [0, 1], how surely the text that was asked for names it

    @property
    def thumbnail(self) -> Array:
        """(H, W, 3) uint8. Drawing them takes longer than all the rest, so it waits until one is wanted."""
        return self._draw()
