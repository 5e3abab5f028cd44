"""An object: a soft mask over one scene's Gaussians."""

import hashlib
from collections.abc import Callable
from dataclasses import InitVar, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from geosam3d.core.arguments import described
from geosam3d.core.arrays import Array
from geosam3d.core.errors import PromptError
from geosam3d.core.names import default_category, digest, folded
from geosam3d.core.prompts import Prompt

_COMBINE = "Load a saved object with scene.load(name), or give a selection"


@dataclass(frozen=True, eq=False)
class Selection:
    """Combine selections with `|`, `&` and `-`, and invert one with `~`."""

    probability: Array  # (N,) float32 in [0, 1]
    scene_key: str  # identifies the Gaussians that the rows refer to
    prompts: tuple[Prompt, ...] = ()
    confidence: float = 1.0  # in [0, 1]
    doubt: str | None = None  # the likely cause, where the confidence is low
    category: str | None = None  # as it was given, or the words that found it. None: it follows the object's name
    # How its scene shows it in a notebook. `replace` passes this on, but it is no field, so it is never stored.
    _to_html: InitVar[Callable[["Selection"], str] | None] = None

    def __post_init__(self, _to_html: Callable[["Selection"], str] | None) -> None:
        object.__setattr__(self, "_to_html", _to_html)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_to_html": None}

    def __repr__(self) -> str:
        category = f", category {self.category!r}" if self.category else ""
        doubt = f". {self.doubt}" if self.doubt else ""
        size = f"{self.mask.sum():,} of {self.mask.size:,} Gaussians"
        return f"<Selection of {size}, confidence {self.confidence:.2f}{category}{doubt}>"

    def _repr_html_(self) -> str | None:
        to_html = vars(self)["_to_html"]
        return to_html(self) if to_html else None

    def category_as(self, name: str) -> str:
        """Its class in a training set, as the object called `name`."""
        return self.category or default_category(name)

    @cached_property
    def mask(self) -> Array:
        """(N,) bool."""
        return np.asarray(self.probability > 0.5)

    @cached_property
    def key(self) -> str:
        """Follows the scene and the values."""
        return digest(self.scene_key, hashlib.sha256(self.probability.astype("<f4").tobytes()).hexdigest())

    def edited(self, probability: Array) -> "Selection":
        """This selection with other values, which its prompts no longer describe."""
        if np.shape(probability) != self.probability.shape:
            raise PromptError(
                f"A selection's values cannot be {described(probability)}. Give one for each of the scene's "
                f"{len(self.probability)} Gaussians."
            )
        return replace(self, probability=np.array(probability, np.float32), prompts=())

    def __invert__(self) -> "Selection":
        return replace(self.edited(np.where(self.probability == 0.5, 1, 1 - self.probability)), category=None)

    def __or__(self, other: "Selection") -> "Selection":
        return self._combined(other, np.maximum)

    def __and__(self, other: "Selection") -> "Selection":
        return self._combined(other, np.minimum)

    def __sub__(self, other: "Selection") -> "Selection":
        check_selection(other, _COMBINE)
        return self & ~other

    def _combined(self, other: "Selection", operation: Callable[[Array, Array], Array]) -> "Selection":
        check_selection(other, _COMBINE)
        if other.scene_key != self.scene_key:
            raise PromptError("These selections belong to different scenes. Combine selections of one scene.")
        weaker = min(self, other, key=lambda selection: selection.confidence)
        disagree = other.category and folded(other.category) != folded(self.category or "")
        combined = weaker.edited(operation(self.probability, other.probability))
        return replace(combined, category=None if disagree else self.category)


SelectionOrName = Selection | str  # the name of a saved object


def check_selection(value: object, remedy: str) -> None:
    if isinstance(value, Selection):
        return
    if hasattr(value, "selection"):
        hint = "an inventory's item has one as item.selection"
    elif isinstance(value, np.ndarray):
        hint = "pass the selection itself, not its mask, or make one with selection.edited(values)"
    else:
        hint = "scene.segment makes one from prompts"
    raise PromptError(f"Cannot use {described(value)} as a selection. {remedy}: {hint}.")
