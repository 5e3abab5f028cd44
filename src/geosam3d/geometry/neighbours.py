"""Nearest neighbours.

pykdtree is the quicker tree. On macOS it bundles a libomp, and so does torch, and a process that loads both aborts.
There SciPy's tree does the work, and pykdtree is not even installed. Nothing else may import it.
"""

import sys
from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import WORKERS

if sys.platform == "darwin":
    from scipy.spatial import KDTree as _Tree

    _QUERY_OPTIONS: dict[str, Any] = {"workers": WORKERS}
else:
    from pykdtree.kdtree import KDTree as _Tree

    _QUERY_OPTIONS: dict[str, Any] = {}


class KDTree:
    """Over (N, D) finite points, at least one. Distances are float32 if the points are, and otherwise float64."""

    def __init__(self, points: Array) -> None:
        self._dtype = np.float32 if points.dtype == np.float32 else np.float64
        self._count = len(points)
        self._tree = _Tree(np.ascontiguousarray(points, self._dtype))

    def query(self, points: Array, k: int = 1, distance_upper_bound: float = np.inf) -> tuple[Array, Array]:
        """Distances and indices, nearest first: (M,) for k=1, else (M, k). A missing neighbour is inf and N."""
        points = np.ascontiguousarray(points, self._dtype)
        distances, indices = self._tree.query(points, k, distance_upper_bound=distance_upper_bound, **_QUERY_OPTIONS)
        distances, indices = distances.astype(self._dtype, copy=False), indices.astype(np.intp, copy=False)
        missing = indices >= self._count
        distances[missing], indices[missing] = np.inf, self._count
        return distances, indices


def close_pairs(points: Array, reach: float) -> Array:
    """(P, 2) each two rows that lie within `reach` of each other."""
    return np.asarray(_radius_tree(points).query_pairs(reach, output_type="ndarray"))


def counts_within(points: Array, centres: Array, reach: float) -> Array:
    """How many of `points` lie within `reach` of each centre."""
    return np.asarray(_radius_tree(points).query_ball_point(centres, reach, return_length=True))


def _radius_tree(points: Array) -> Any:
    from scipy import spatial  # pykdtree has no search by radius

    return spatial.KDTree(points, balanced_tree=False)
