"""Linear scores on named cues, whose weights `tools/fit_scores.py` fits."""

import json
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import softmax

from geosam3d.core.arrays import Array
from geosam3d.objects.cues import Cues
from geosam3d.objects.masks import common_sizes, pair_overlaps

FITTED = Path(__file__).with_name("scores.json")


class Decision(StrEnum):
    CLICK = "click"
    BOX = "box"
    CORRECTION = "correction"
    TEXT = "text"
    CONFIDENCE = "confidence"


class Scores:
    def __init__(self, weights: Mapping[str, Mapping[str, float]]) -> None:
        self.weights = weights

    @classmethod
    def fitted(cls) -> Self:
        return cls(json.loads(FITTED.read_text("utf-8")))

    def logits(self, decision: Decision, cues: Cues, options: Sequence[Array] = ()) -> Array:
        """(C,). `options`, the nodes that each would select, are for a subclass that gathers examples."""
        return np.asarray(sum(weight * cues[name] for name, weight in self.weights[decision].items()))

    def beliefs(self, decision: Decision, cues: Cues, options: Sequence[Array], pixels: Array) -> Array:
        """(C,) the chance that each option is what was meant. Options that are nearly the same pool theirs."""
        return pooled(softmax(self.logits(decision, cues, options)), pair_overlaps(common_sizes(options, pixels)))


def pooled(chances: Array, overlaps: Array) -> Array:
    return np.asarray(overlaps**2 @ chances)
