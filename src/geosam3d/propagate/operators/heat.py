"""Our heat kernel as an operator, and its form for evidence that points at an object without outlining it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.propagate.cloud import NEIGHBOURS, Cloud, Propagator
from geosam3d.propagate.heat import DEFAULT_TOLERANCE, HeatGeodesicKernel
from geosam3d.propagate.operators.feature_pool import POOLING, with_pooling
from geosam3d.propagate.operators.shared import EDGES, LOUDEST, SEEDS, Search, in_typical_units, weighed

_HEAT: Search = SEEDS | {"heat_time": (0.3, 1, 3, 10, 30, 100, 300), "confident": (0.25, 0.5, 1, 2, 4, 8, 16)}
_FACTORS = (0.35, 0.5, 0.7, 1, 1.4, 2, 4)
_VOTERS = 256


@dataclass(frozen=True)
class HeatGeodesic:
    """Fronts, then one implicit heat step, on edges weighed by position and colour."""

    k: int = 8
    position: float = 2
    color: float = 0.25
    heat_time: float = 100
    tolerance: float = DEFAULT_TOLERANCE
    lean: float = 1.4
    confident: float = 1  # typical seeds. One that is much weaker starts its front late, and holds its label loosely
    SEARCH: ClassVar[Search] = _HEAT | EDGES

    def kernel(self, cloud: Cloud) -> HeatGeodesicKernel:
        return HeatGeodesicKernel(weighed(cloud, self.k, self.position, self.color), self.heat_time, self.tolerance)

    def prepare(self, cloud: Cloud) -> Propagator:
        kernel = self.kernel(cloud)

        def propagate(positive: Array, negative: Array) -> Array:
            positive, negative = in_typical_units(positive, negative, self.lean)
            labels: Array = kernel.propagate_label(positive, negative, confident=self.confident)
            return labels

        return propagate


@dataclass(frozen=True)
class FeatureHeat(HeatGeodesic):
    """Features pool the evidence and weigh the edges. Bandwidths and heat time are factors on the fitted ones."""

    position: float = 0.7
    color: float = 1
    feature: float = 1
    fill: float = 0.45  # any less, and its fronts start too late to hold stray seeds back
    spread: float = 0.15
    k: int = NEIGHBOURS
    lean: float = 1
    heat_time: float = 10
    confident: float = 4
    # Not k, so that the product needs one graph for the features and the heat.
    SEARCH: ClassVar[Search] = _HEAT | POOLING | dict.fromkeys(("position", "color", "feature"), _FACTORS)

    def prepare(self, cloud: Cloud) -> Propagator:
        return with_pooling(super().prepare(cloud), cloud, self.fill, self.spread)

    def kernel(self, cloud: Cloud) -> HeatGeodesicKernel:
        fitted = cloud.bandwidths
        graph = weighed(
            cloud, self.k, self.position * fitted.position, self.color * fitted.color, self.feature * fitted.feature
        )
        return HeatGeodesicKernel(graph, self.heat_time * cloud.heat_time, self.tolerance)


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
