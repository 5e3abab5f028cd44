"""Neighbour graphs over points, and heat that carries distances and labels along them."""

from geosam3d.propagate.graph import Bandwidths, Graph, graph_laplacian, knn_graph
from geosam3d.propagate.heat import HeatGeodesicKernel

__all__ = ["Bandwidths", "Graph", "HeatGeodesicKernel", "graph_laplacian", "knn_graph"]
