"""Baselines that give each point the label of what is nearest: in space, along the graph, or in features."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.geometry.neighbours import KDTree
from geosam3d.propagate.cloud import Cloud, Propagator
from geosam3d.propagate.fronts import arrival_times
from geosam3d.propagate.operators.shared import EDGES, FAINTEST, SEEDS, Search, hard_seeds, in_typical_units, weighed

_REACH: Search = FAINTEST | {"reach": (0.1, 0.2, 0.35, 0.6, 1, 2, 4, 8, 16)}


def _extent(points: Array, radii: Array) -> float:
    """The median distance of seeds from their middle, or for very few, a neighbourhood's radius."""
    return float(max(np.median(np.linalg.norm(points - np.median(points, axis=0), axis=1)), np.median(radii), 1e-12))


@dataclass(frozen=True)
class EuclideanKnn:
    """The seeds nearest in space vote."""

    voters: int = 16
    faintest: float = 0.3  # the least evidence that makes a seed
    reach: float = 1  # from a positive seed, in extents of them all
    lean: float = 1
    SEARCH: ClassVar[Search] = {"voters": (1, 2, 4, 8, 16, 32, 64, 128)} | _REACH | SEEDS

    def prepare(self, cloud: Cloud) -> Propagator:
        points, graph = np.ascontiguousarray(cloud.points, np.float32), cloud.graph()
        radii = graph.radii[graph.topology.rank]

        def propagate(positive: Array, negative: Array) -> Array:
            inside, outside = hard_seeds(positive, negative, self.lean, self.faintest)
            labels = np.zeros(len(points), np.float32)
            if not inside.any():
                return labels
            reach = self.reach * _extent(points[inside], radii[inside])
            near = np.flatnonzero(np.isfinite(KDTree(points[inside]).query(points, distance_upper_bound=reach)[0]))
            seeds = np.flatnonzero(inside | outside)
            voters = KDTree(points[seeds]).query(points[near], k=min(self.voters, len(seeds)))[1]
            voters = seeds[voters.reshape(len(near), -1)]
            votes = self.lean * positive[voters].sum(1)
            labels[near] = votes / (votes + negative[voters].sum(1))
            return labels

        return propagate


@dataclass(frozen=True)
class ShortestPath:
    """The seed nearest along the graph decides, by Dijkstra's algorithm. Colour contrast lengthens an edge."""

    k: int = 8
    color: float = 0.5
    faintest: float = 0.6
    reach: float = 4
    lean: float = 1
    SEARCH: ClassVar[Search] = {name: EDGES[name] for name in ("k", "color")} | _REACH | SEEDS

    def prepare(self, cloud: Cloud) -> Propagator:
        graph = weighed(cloud, self.k, 1, self.color)
        topology, costs = graph.topology, graph.lengths * np.sqrt(graph.closeness / graph.weights)

        def propagate(positive: Array, negative: Array) -> Array:
            seeds = np.stack(hard_seeds(positive, negative, self.lean, self.faintest))
            if not seeds[0].any():
                return np.zeros(len(cloud), np.float32)
            reach = self.reach * _extent(cloud.points[seeds[0]], graph.radii[topology.rank[seeds[0]]])
            ours, theirs = arrival_times(topology, costs, np.where(seeds[:, topology.order], 0, np.inf), 0)[0]
            return np.asarray(ours < np.minimum(theirs, reach), np.float32)[topology.rank]

        return propagate


@dataclass(frozen=True)
class FeaturesOnly:
    """No geometry: a point belongs if its features are near the positive seeds' mean, within a fitted radius."""

    rounds: int = 2  # each finds the mean again, without the seeds that the last left out
    caution: float = 0.003  # what a point without evidence counts against a wider radius
    lean: float = 3
    SEARCH: ClassVar[Search] = {"rounds": (1, 2, 4), "caution": (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3)} | SEEDS

    def prepare(self, cloud: Cloud) -> Propagator:
        features, steps = cloud.features.astype(np.float32), 256

        def propagate(positive: Array, negative: Array) -> Array:
            positive, negative = in_typical_units(positive, negative, self.lean)
            gains = positive - negative - self.caution * (positive + negative == 0)
            belongs = np.ones(len(features), bool)
            for _ in range(self.rounds):
                mean = (positive * belongs) @ features
                cosines = features @ mean / max(float(np.linalg.norm(mean)), 1e-12)
                rings = (np.arccos(cosines.clip(-1, 1)) * (steps / np.pi)).astype(int)
                belongs = rings < np.append(0, np.bincount(rings, gains).cumsum()).argmax()
            return belongs.astype(np.float32)

        return propagate


@dataclass(frozen=True)
class Votes:
    """A point's label is the share of its own evidence that is positive. With none, it is left out."""

    SEARCH: ClassVar[Search] = {}

    def prepare(self, cloud: Cloud) -> Propagator:
        def propagate(positive: Array, negative: Array) -> Array:
            total = positive + negative
            return np.asarray(positive / np.where(total > 0, total, 1), np.float32)

        return propagate
