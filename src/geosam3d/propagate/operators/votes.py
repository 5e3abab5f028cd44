"""The baseline that propagates nothing."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.propagate.cloud import Cloud, Propagator
from geosam3d.propagate.operators.shared import Search


@dataclass(frozen=True)
class Votes:
    """A point's label is the share of its own evidence that is positive. With none, it is left out."""

    SEARCH: ClassVar[Search] = {}

    def prepare(self, cloud: Cloud) -> Propagator:
        def propagate(positive: Array, negative: Array) -> Array:
            total = positive + negative
            return np.asarray(positive / np.where(total > 0, total, 1), np.float32)

        return propagate
