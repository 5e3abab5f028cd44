"""The random walker (Grady, 2006), with soft seeds."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.propagate.cloud import Cloud, Propagator
from geosam3d.propagate.diffusion import diffuse
from geosam3d.propagate.operators.feature_pool import POOLING, with_pooling
from geosam3d.propagate.operators.shared import EDGES, FEATURES, GRIP, IGNORED, SEEDS, Search, in_typical_units, weighed

_TOLERANCE = 0.02


@dataclass(frozen=True)
class RandomWalker:
    """A point's label is the chance that a walk from it stops at positive evidence before any other."""

    k: int = 24
    position: float = 1.1
    color: float = 0.25
    feature: float | None = None
    grip: float = 0.1  # how strongly typical evidence stops a walk, beside a typical edge's pull
    loss: float = 0.0001  # the same for getting lost, which counts as negative
    lean: float = 2
    SEARCH: ClassVar[Search] = EDGES | SEEDS | GRIP | {"loss": (3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01, 0.03)}

    def prepare(self, cloud: Cloud) -> Propagator:
        graph = weighed(cloud, self.k, self.position, self.color, self.feature)
        topology = graph.topology
        time = len(graph) / max(float(graph.weights.sum()), 1e-30)
        # In proportion to a point's pull, or one that contrast has nearly cut off would always get lost.
        lost = (self.loss * (1e-3 + time * np.bincount(topology.sources, graph.weights, len(graph)))).astype(np.float32)

        def propagate(positive: Array, negative: Array) -> Array:
            ours, theirs = (
                self.grip * side[topology.order] for side in in_typical_units(positive, negative, self.lean)
            )
            mass = ours + theirs + lost
            return diffuse(topology, graph.weights, time, mass, ours, ours / mass, _TOLERANCE).clip(0, 1)[topology.rank]

        return propagate


@dataclass(frozen=True)
class FeatureRandomWalker(RandomWalker):
    """The same walk, with all that feature-aware heat takes from the features."""

    feature: float | None = 0.5
    fill: float = 0.35
    spread: float = 0.15
    k: int = 16
    position: float = 0.75
    color: float = IGNORED
    lean: float = 1
    grip: float = 0.1
    loss: float = 0.0003
    SEARCH: ClassVar[Search] = RandomWalker.SEARCH | FEATURES | POOLING

    def prepare(self, cloud: Cloud) -> Propagator:
        return with_pooling(super().prepare(cloud), cloud, self.fill, self.spread)
