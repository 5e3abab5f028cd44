"""Our heat kernel as an operator."""

from dataclasses import dataclass
from typing import ClassVar

from geosam3d.core.arrays import Array
from geosam3d.propagate.cloud import NEIGHBOURS, Cloud, Propagator
from geosam3d.propagate.heat import DEFAULT_TOLERANCE, HeatGeodesicKernel
from geosam3d.propagate.operators.pooling import POOLING, with_pooling
from geosam3d.propagate.operators.shared import EDGES, SEEDS, Search, in_typical_units, weighed

_HEAT: Search = SEEDS | {"heat_time": (0.3, 1, 3, 10, 30, 100, 300), "confident": (0.25, 0.5, 1, 2, 4, 8, 16)}
_FACTORS = (0.35, 0.5, 0.7, 1, 1.4, 2, 4)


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
