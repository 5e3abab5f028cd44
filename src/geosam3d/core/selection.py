"""An object: a soft mask over one scene's Gaussians."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import PromptError
from geosam3d.core.prompts import Prompt


@dataclass(frozen=True, eq=False)
class Selection:
    """Combine selections with `|`, `&` and `-`, and invert one with `~`."""

    probability: Array = field(repr=False)  # (N,) float32 in [0, 1]
    scene_key: str = field(repr=False)  # identifies the Gaussians that the rows refer to
    prompts: tuple[Prompt, ...] = ()
    confidence: float = 1.0  # in [0, 1]
    doubt: str | None = None  # the likely cause, where the confidence is low

    @cached_property
    def mask(self) -> Array:
        """(N,) bool."""
        return np.asarray(self.probability > 0.5)

    def edited(self, probability: Array) -> "Selection":
        """This selection with other values, which its prompts no longer describe."""
        return replace(self, probability=probability.astype(np.float32), prompts=())

    def __invert__(self) -> "Selection":
        return self.edited(np.where(self.probability == 0.5, 1, 1 - self.probability))

    def __or__(self, other: "Selection") -> "Selection":
        return self._combined(other, np.maximum)

    def __and__(self, other: "Selection") -> "Selection":
        return self._combined(other, np.minimum)

    def __sub__(self, other: "Selection") -> "Selection":
        return self & ~other

    def _combined(self, other: "Selection", operation: Callable[[Array, Array], Array]) -> "Selection":
        if other.scene_key != self.scene_key:
            raise PromptError("These selections belong to different scenes. Combine selections of one scene.")
        weaker = min(self, other, key=lambda selection: selection.confidence)
        return weaker.edited(operation(self.probability, other.probability))
