"""Feature-aware heat for evidence that points at an object without outlining it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.propagate.cloud import Cloud, Propagator
from geosam3d.propagate.operators.heat import FeatureHeat
from geosam3d.propagate.operators.shared import LOUDEST, Search, in_typical_units

_VOTERS = 256


@dataclass(frozen=True)
class WholeHeat(FeatureHeat):
    """One view's mask is often a part of what was meant, or holds a neighbour too. The features know whole objects, so
    the one with the most positive evidence becomes the seeds, and the others count against it.
    """

    position: float = 1
    heat_time: float = 100
    fill: float = 0.2
    same: float = 0.5  # the distance in features within which points belong to one object
    other: float = 0.8  # and beyond which they do not. Between the two, the evidence stands
    trust: float = 0.5  # typical seeds that the features add to each point
    SEARCH: ClassVar[Search] = FeatureHeat.SEARCH | {
        "same": (0.2, 0.3, 0.4, 0.5),
        "other": (0.5, 0.6, 0.8, 1),
        "trust": (0, 0.1, 0.25, 0.5, 1, 2),
    }

    def prepare(self, cloud: Cloud) -> Propagator:
        propagate, features = super().prepare(cloud), cloud.features.astype(np.float32)
        if not np.ptp(features, axis=0).any():  # they were never learned
            return propagate
        trust = np.float32(self.trust) * (1 if cloud.unseen is None else ~cloud.unseen)

        def completed(positive: Array, negative: Array) -> Array:
            positive, negative = in_typical_units(positive, negative, 1)
            total = positive + negative
            if not (positive > 0.1 * total).any():  # overruled everywhere, so it points at nothing
                return propagate(positive, negative)
            centre = _commonest(features, positive / np.maximum(total, LOUDEST), self.same)
            gaps = np.sqrt(np.maximum(2 - 2 * features @ centre, 0))
            ours, theirs = gaps < self.same, gaps > self.other
            decided = ours | theirs
            return propagate(
                np.where(decided, (total + trust) * ours, positive),
                np.where(decided, (total + trust) * theirs, negative),
            )

        return completed


def _commonest(features: Array, weights: Array, radius: float) -> Array:
    """The unit vector with the most weight within `radius` of it."""
    cumulative = np.cumsum(weights, dtype=float)
    voters = features[np.searchsorted(cumulative, (np.arange(_VOTERS) + 0.5) / _VOTERS * cumulative[-1])]
    alike = 2 - 2 * voters @ voters.T < radius**2
    centre = voters[alike[alike.sum(1).argmax()]].sum(0)
    return np.asarray(centre / max(np.linalg.norm(centre), 1e-12))
