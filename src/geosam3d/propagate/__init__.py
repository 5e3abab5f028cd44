"""Neighbour graphs over points, and heat that carries distances and labels along them.

Seeds are weights of zero or more, at any scale. For lifted masks, pass the rendering weight inside them as `positive`,
and that outside as `negative`. Two seeds split the graph at their geodesic midpoint, and where no path leads the label
is 0. NaN, infinity, weights below zero and wrong shapes raise `InputError`. More than k copies of one point neighbour
only each other, so merge them or raise k.

An edge's weight is a product of Gaussians, one for each cue in `Bandwidths`. Position is the edge's length over
sqrt(r_i r_j), where r is a point's distance to its k-th neighbour. `graph.edges()` lines up with `graph.lengths` and
`graph.weights`, and holds every edge in both directions. To set weights, use `dataclasses.replace(graph, weights=...)`
and keep the two directions equal; zero cuts an edge.

Arrays in give arrays out, and torch is not imported. If the points, cues, bandwidths, weights, heat time or seeds hold
a tensor, the result is a tensor with first-order gradients to them. Those hold the neighbour lists fixed, and the set
of points that have a seed. The solvers run on the CPU.
"""

from geosam3d.propagate.cloud import Cloud, Operator, Propagator
from geosam3d.propagate.graph import Bandwidths, Graph, graph_laplacian, knn_graph
from geosam3d.propagate.heat import HeatGeodesicKernel

__all__ = [
    "Bandwidths",
    "Cloud",
    "Graph",
    "HeatGeodesicKernel",
    "Operator",
    "Propagator",
    "graph_laplacian",
    "knn_graph",
]
