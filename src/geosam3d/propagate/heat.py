"""Distances and labels from seeds, by heat that flows along a graph.

One front leaves the positive evidence and one the negative, and weak seeds leave late. An edge costs length * s +
sqrt(r_i r_j) * max(s - 1, 0)^2, where r is a point's distance to its k-th neighbour, and 1 / s^2 is the share of the
edge's weight that colour and features leave. The winning front gives each point a prior q, with a smooth step where the
two meet. Then, with seeds y, confidences C and L divided by the mean degree, labels solve (C + 0.1 I + t L) p = C y +
0.1 q.
"""

from typing import Any

import numpy as np

from geosam3d.core.errors import InputError
from geosam3d.core.parallel import parallel_map
from geosam3d.propagate.backend import Backend
from geosam3d.propagate.graph import Graph
from geosam3d.propagate.topology import thinned
from geosam3d.propagate.values import Values, as_numpy, backend_for, checked, checked_positive, is_tensor

DEFAULT_HEAT_TIME = 1.0
DEFAULT_TOLERANCE = 1e-2
# Both are confidences, where a typical seed has 1.
_PRIOR = 0.1  # how firmly a point holds the label of the nearest evidence
_PROMPT = 0.25  # a seed's front starts at once from here up, and ever later below
_FAINTEST = 1e-20  # weights under this share of the largest count as this share, which keeps their delays finite


class HeatGeodesicKernel:
    """Prepares a graph once, then answers any number of queries, from any thread.

    A longer `heat_time` smooths labels over more neighbours. If it, the graph or the seeds hold tensors,
    results are tensors that carry gradients to all three. Labels are solved to within `tolerance`.
    """

    def __init__(
        self, graph: Graph, heat_time: Values = DEFAULT_HEAT_TIME, tolerance: float = DEFAULT_TOLERANCE
    ) -> None:
        if not isinstance(graph, Graph):
            raise InputError(f"`graph` must come from `knn_graph`, but it is a {type(graph).__name__}.")
        weights = as_numpy(graph.weights)
        if (
            weights.shape != graph.topology.targets.shape
            or not 0 <= weights.min(initial=0) <= weights.max(initial=0) < np.inf
        ):
            raise InputError("The graph needs one finite weight of zero or more for each edge.")
        self.graph = graph
        self.heat_time = checked_positive(heat_time, "heat_time")
        self.tolerance = float(checked_positive(tolerance, "tolerance"))
        self._topology = graph.topology
        backend = backend_for(graph.weights, graph.lengths)
        self._fixed_edges = self._edges(backend) if backend.xp is np else None

    def geodesic(self, seeds: Values) -> Values:
        """(N,) distance from `seeds` (N,), which are weights of any scale; inf where no path leads.

        On a graph weighed by position alone it is in the points' units. Contrast lengthens edges.
        """
        backend = self._backend(seeds)
        (strengths,), _ = self._scaled(backend, seeds=seeds)
        starts = self._starts(backend, strengths)
        return self._at_points(backend, backend.arrival_times(self._topology, self._prepared(backend)[1], starts)[0])

    def propagate_label(self, positive: Values, negative: Values = None, *, confident: float | None = None) -> Values:
        """(N,) in [0, 1]: how surely each point belongs with the `positive` evidence (N,) and not the `negative`.

        A point's seed is positive / (positive + negative) and its confidence is their sum, measured against
        `confident`, which defaults to a typical sum. Points with little or none follow the nearest evidence.
        With no negative evidence, the result is the connected piece around the seeds, fading with distance.
        """
        backend = self._backend(positive, negative)
        negative = np.zeros(len(self.graph), np.float32) if negative is None else negative
        (positive, negative), largest = self._scaled(backend, positive=positive, negative=negative)
        if not negative.any():
            return self._at_points(backend, self._surroundings(backend, positive))
        total = positive + negative
        if confident is None:
            # A mean of roots: the plain mean of rendering weights is set by a few huge Gaussians.
            unit = (backend.root(total).sum() / backend.load(int((total > 0).sum()))) ** 2
        else:
            unit = (backend.load(checked_positive(confident, "confident")) / largest).clip(min=_FAINTEST)
        weights, costs = self._prepared(backend)
        prior = self._nearest_label(backend, costs, (positive - negative) / unit)
        mass, heat = total / unit + _PRIOR, positive / unit + _PRIOR * prior
        time = backend.load(self.heat_time) * (len(self.graph) / max(len(weights), 1))  # so that k does not matter
        labels = backend.diffuse(self._topology, weights, time, mass, heat, heat / mass, self.tolerance)
        return self._at_points(backend, labels.clip(0, 1))

    def _nearest_label(self, backend: Backend, costs: Values, evidence: Values) -> Values:
        """1 where the front from positive `evidence` arrives first, 0 where the other or neither does."""
        xp, reach = backend.xp, self._reach(backend)

        def start(evidence: Values, reach: Values) -> Values:
            return xp.where(evidence > 0, reach * (_PROMPT / evidence.clip(min=_FAINTEST) - 1).clip(min=0), np.inf)

        def label(ours: Values, theirs: Values) -> Values:
            # Finite stand-ins for "never", with ours the later, so that a point that neither reaches gets 0.
            lead = theirs.clip(max=1e200) - ours.clip(max=2e200)
            ramp = backend.load((lead / margin).clip(-1, 1))
            return 0.5 + ramp * (0.75 - 0.25 * ramp * ramp)

        starts = xp.stack([backend.elementwise(start, side, reach) for side in (evidence, -evidence)])
        sample = thinned(reach)
        margin = sample[sample.argsort()[len(sample) // 2]].clip(min=1e-30)
        arrivals = backend.arrival_times(self._topology, costs, starts, float(as_numpy(margin)))
        return backend.elementwise(label, *arrivals)

    def _surroundings(self, backend: Backend, seeds: Values) -> Values:
        """A Gaussian of distance, as wide as the seeds' connected piece. Only contrast takes it below one half."""
        xp, starts = backend.xp, self._starts(backend, seeds)
        costs, lengths = self._prepared(backend)[1], backend.load(self.graph.lengths)
        metrics = [costs] if costs is lengths else [costs, lengths]
        run: Any = parallel_map if xp is np else map  # whether torch records gradients is set for each thread
        fields = list(run(lambda metric: backend.arrival_times(self._topology, metric, starts)[0], metrics))
        distances, plain = fields[0], fields[-1]
        reached = distances < np.inf
        extent = xp.where(reached, plain, 0).max().clip(min=1e-30)
        return xp.exp(-0.5 * (xp.where(reached, distances, 0) / extent) ** 2) * reached

    def _starts(self, backend: Backend, strengths: Values) -> Values:
        """(1, N): heat falls by e over each reach, so a weaker seed is like a full one further off."""
        delays = self._reach(backend) * abs(backend.xp.log(strengths.clip(min=_FAINTEST)))
        return backend.xp.where(strengths > 0, delays, np.inf)[None]

    def _reach(self, backend: Backend) -> Values:
        return backend.load(self.graph.radii) * backend.load(self.heat_time) ** 0.5

    def _edges(self, backend: Backend) -> tuple[Values, Values]:
        """Weights and costs. Where conductivity is c times what position gives, heat gets sqrt(c) times as far."""
        xp, weights = backend.xp, backend.edge_weights(self._topology, self.graph.weights)

        def cost(lengths: Values, scales: Values, closeness: Values, weights: Values) -> Values:
            slowness = xp.sqrt(closeness / weights.clip(min=_FAINTEST))
            # Without this toll, fronts would slip across a sharp outline wherever two points nearly coincide.
            toll = scales * (slowness - 1).clip(min=0) ** 2
            return xp.where(weights > 0, lengths * slowness + toll, np.inf)

        graph, lengths = self.graph, backend.load(self.graph.lengths)
        if graph.weights is graph.closeness and not is_tensor(graph.weights):
            return weights, lengths
        scales = backend.end_means(self._topology, backend.load(graph.radii))
        return weights, backend.elementwise(cost, lengths, scales, backend.load(graph.closeness), weights)

    def _prepared(self, backend: Backend) -> tuple[Values, Values]:
        # Tensors are prepared for each query, because a backward pass frees what it has passed through.
        return self._fixed_edges if self._fixed_edges and backend.xp is np else self._edges(backend)

    def _backend(self, *seeds: Values) -> Backend:
        return backend_for(*seeds, self.graph.weights, self.graph.lengths, self.heat_time)

    def _scaled(self, backend: Backend, **named: Values) -> tuple[list[Values], Values]:
        """Checked weights in node order, divided by the largest of them, and that divisor."""
        fields = []
        for name, values in named.items():
            values = checked(values, name, (len(self.graph),))
            if as_numpy(values).min() < 0:
                raise InputError(f"`{name}` holds weights below zero. Give evidence against a point as `negative`.")
            fields.append(backend.gather(values, self._topology.order))
        largest = backend.xp.stack([values.max() for values in fields]).max()
        largest = largest if largest > 0 else 1.0
        return [backend.load(values / largest) for values in fields], largest

    def _at_points(self, backend: Backend, values: Values) -> Values:
        return backend.result(backend.gather(values, self._topology.rank))
