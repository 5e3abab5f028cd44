"""Ways to point at an object.

`frame` is a source frame's number, or any `Camera`, whose rendered view is then the picture pointed at.
Pixels are those of that picture at its full size.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.masks import binary_mask

Frame = int | Camera


@dataclass(frozen=True)
class Click:
    """The pixel that holds (x, y) is on the object or, if not `positive`, off it."""

    frame: Frame
    x: float
    y: float
    positive: bool = True


@dataclass(frozen=True)
class Box:
    """The object fills this box. `x1` and `y1` are exclusive."""

    frame: Frame
    x0: float
    y0: float
    x1: float
    y1: float


@dataclass(frozen=True, eq=False)
class Mask:
    """The object's outline in this view. All false says that the object is not in the view."""

    frame: Frame
    mask: Array  # (H, W) bool, to which probabilities, logits and grey levels are turned

    def __post_init__(self) -> None:
        object.__setattr__(self, "mask", binary_mask(self.mask))


@dataclass(frozen=True, eq=False)
class Scribble:
    """Strokes on the object or, if not `positive`, off it. They say nothing about other pixels."""

    frame: Frame
    mask: Array  # (H, W) bool, as in a `Mask`
    positive: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "mask", binary_mask(self.mask))


@dataclass(frozen=True)
class Text:
    """The object's name, in English."""

    text: str


Prompt = Click | Box | Mask | Scribble | Text


@dataclass(frozen=True)
class Lasso:
    """Exactly the Gaussians whose centres fall inside a polygon, hidden ones included."""

    frame: Frame
    points: Sequence[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Box3D:
    """Exactly the Gaussians whose centres lie inside a box in the scene."""

    center: Sequence[float]
    size: Sequence[float]
    rotation: Array | None = None  # (3, 3), whose columns are the box's axes
