"""The graph cut (Boykov and Jolly, 2001), by SciPy's maximum flow."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from geosam3d.core.arrays import Array
from geosam3d.propagate.cloud import Cloud, Propagator
from geosam3d.propagate.operators.feature_pool import POOLING, with_pooling
from geosam3d.propagate.operators.shared import EDGES, FEATURES, GRIP, SEEDS, Search, in_typical_units, weighed

_STEPS = 1000  # whole numbers to the largest capacity of an edge, since the solver takes no others


@dataclass(frozen=True)
class GraphCut:
    """The labelling that costs least, in evidence overruled and in edges cut."""

    k: int = 12
    position: float = 1.1
    color: float = 0.25
    feature: float | None = None
    grip: float = 0.1  # the cost of overruling typical evidence, beside that of cutting a typical point loose
    lean: float = 2
    SEARCH: ClassVar[Search] = EDGES | SEEDS | GRIP

    def prepare(self, cloud: Cloud) -> Propagator:
        graph = weighed(cloud, self.k, self.position, self.color, self.feature)
        capacities = np.ceil(graph.weights * (_STEPS / graph.weights.max(initial=1e-30))).astype(np.int32)
        links = sparse.csr_array((capacities, tuple(graph.edges())), (len(graph), len(graph)))
        typical, radii = capacities.sum() / len(graph) or 1, graph.radii[graph.topology.rank]

        def propagate(positive: Array, negative: Array) -> Array:
            gains = np.subtract(*in_typical_units(positive, negative, self.lean)) * (self.grip * typical)
            return minimum_cut(links, gains, _surroundings(cloud.points, radii, gains)).astype(np.float32)

        return propagate


@dataclass(frozen=True)
class FeatureGraphCut(GraphCut):
    """The same cut, with all that feature-aware heat takes from the features."""

    feature: float | None = 0.25
    fill: float = 0.35
    spread: float = 0.15
    k: int = 8
    position: float = 0.5
    color: float = 0.25
    lean: float = 0.7
    grip: float = 0.01
    SEARCH: ClassVar[Search] = GraphCut.SEARCH | FEATURES | POOLING

    def prepare(self, cloud: Cloud) -> Propagator:
        return with_pooling(super().prepare(cloud), cloud, self.fill, self.spread)


def minimum_cut(links: sparse.csr_array, gains: Array, allowed: Array) -> Array:
    """(N,) bool: the smallest set of `allowed` points with the most `gains`, less the `links` that leave it."""
    degrees = links.sum(1)
    # A point whose gain outweighs all its links is settled, and acts on its neighbours as a gain of theirs.
    inside = allowed & (gains > degrees)
    free = np.flatnonzero(allowed & ~inside & (gains > -degrees))
    rows = links[free]
    among = rows[:, free].tocoo()
    pull = np.rint(gains[free]) + 2 * (rows @ inside) + among.sum(1) - degrees[free]
    source, sink, nodes = len(free), len(free) + 1, np.arange(len(free))
    starts = np.concatenate([among.row, np.where(pull > 0, source, nodes)]).astype(np.int32)
    ends = np.concatenate([among.col, np.where(pull > 0, nodes, sink)]).astype(np.int32)
    capacities = np.concatenate([among.data, np.abs(pull)]).astype(np.int32)
    network = sparse.csr_array((capacities, (starts, ends)), (sink + 1, sink + 1))
    spare = (network - maximum_flow(network, source, sink).flow) > 0
    inside[free[breadth_first_order(spare, source, return_predecessors=False)[1:]]] = True
    return np.asarray(inside)


def _surroundings(points: Array, radii: Array, gains: Array) -> Array:
    """The positive evidence, and a box three times as wide as most of it. The whole scene would take seconds."""
    favoured = gains > 0
    if not favoured.any():
        return favoured
    low, high = np.quantile(points[favoured], [0.02, 0.98], axis=0, weights=gains[favoured], method="inverted_cdf")
    margin = max((high - low).max(), 4 * np.median(radii[favoured]))
    return np.asarray(favoured | ((points > low - margin) & (points < high + margin)).all(1))
