"""What a scene's inventory lists."""

from collections.abc import Callable
from dataclasses import dataclass

from geosam3d.core.arrays import Array
from geosam3d.core.selection import Selection
from geosam3d.scene.notebook import figure, figures, paragraph


@dataclass(frozen=True, eq=False)
class Item:
    """One object of a scene's inventory."""

    selection: Selection
    center: Array  # (3,) of its upright box, in scene units
    size: Array  # (3,) its length, width and height
    label: str | None  # a model's guess, if names were asked for and one clearly fits
    _draw: Callable[[], Array]
    match: float | None = None  # in [0, 1], how surely the text that was asked for names it
    _metres_per_unit: float | None = None

    @property
    def thumbnail(self) -> Array:
        """(H, W, 3) uint8. Drawing them takes longer than all the rest, so it waits until one is wanted."""
        return self._draw()

    def __repr__(self) -> str:
        return f"<Item: {', '.join(self._facts())}>"

    def _repr_html_(self) -> str:
        return figure(self.thumbnail, repr(self))

    def _facts(self) -> list[str]:
        scale = self._metres_per_unit
        facts = [
            self.label,
            f"{self.selection.mask.sum():,} Gaussians",
            " x ".join(f"{side * (scale or 1):.2f}" for side in self.size) + (" m" if scale else " units"),
            f"confidence {self.selection.confidence:.2f}",
            None if self.match is None else f"match {self.match:.2f}",
        ]
        return [each for each in facts if each]


class Inventory(list[Item]):
    """A list of items that shows itself, each under its index."""

    def __repr__(self) -> str:
        return "\n".join([self._title(), *(f"[{at}] {', '.join(item._facts())}" for at, item in enumerate(self))])

    def _repr_html_(self) -> str:
        captions = (f"[{at}] " + "\n".join(item._facts()) for at, item in enumerate(self))
        return paragraph(self._title()) + figures(zip((item.thumbnail for item in self), captions, strict=True))

    def _title(self) -> str:
        return f"Inventory of {len(self)} object{'' if len(self) == 1 else 's'}"
