"""Exact edits, which no model has a say in."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geosam3d.core.arrays import Array
from geosam3d.core.errors import PromptError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.prompts import Box3D, Lasso
from geosam3d.geometry.neighbours import KDTree
from geosam3d.geometry.nodes import Nodes
from geosam3d.propagate import Graph
from geosam3d.recon.capture import Capture

NEIGHBOURS = 16
REACH = 2.0  # standard deviations, within which a Gaussian touches another


@dataclass(frozen=True, eq=False)
class MetricBox(Box3D):
    """A box in metres, which remembers the scale so that it still selects the same Gaussians."""

    metres_per_unit: float = 1.0


def inside_region(scene: Capture, region: Lasso | Box3D) -> Array:
    """(N,) bool."""
    means = scene.nodes.scene.means
    if isinstance(region, Box3D):
        centre, size = np.asarray(region.center, float), np.asarray(region.size, float)
        rotation = np.eye(3) if region.rotation is None else np.asarray(region.rotation, float)
        if (centre.shape, size.shape, rotation.shape) != ((3,), (3,), (3, 3)) or not (size > 0).all():
            raise PromptError("A 3D box needs a centre (x, y, z), three sizes above zero, and any rotation as 3x3.")
        if isinstance(region, MetricBox):
            centre, size = centre / region.metres_per_unit, size / region.metres_per_unit
        return np.asarray((np.abs((means - centre) @ rotation) <= size / 2).all(1))
    corners = np.asarray(region.points, float)
    if corners.ndim != 2 or corners.shape[1] != 2 or len(corners) < 3 or not np.isfinite(corners).all():
        raise PromptError("A lasso needs three or more (x, y) points.")
    pixels, depth = scene.camera(region.frame).project(means)
    near = np.flatnonzero((depth > 0) & ((pixels >= corners.min(0)) & (pixels <= corners.max(0))).all(1))
    (x, y), crossed_oddly = pixels[near].T, np.zeros(len(near), bool)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0), strict=True):
        if y0 != y1:
            crossed_oddly ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return np.isin(np.arange(len(means)), near[crossed_oddly])


def dilate(probability: Array, nodes: Nodes, graph: Graph, steps: int) -> Array:
    """Let each Gaussian take the highest value among its neighbours, `steps` times."""
    neighbours = graph.neighbours(list(range(6)))
    grown = nodes.mean(probability)
    for _ in range(steps):
        grown = np.maximum(grown, grown[neighbours].max(1))
    return np.maximum(probability, nodes.spread(grown)) if steps else probability


def connected_piece(scene: Gaussians, mask: Array, point: Array | None) -> Array:
    """(N,) bool: of the pieces that `mask` falls into, the one nearest to `point`, or else the most opaque in all."""
    rows, kept = np.flatnonzero(mask & scene.finite), np.zeros(len(scene), bool)
    if not len(rows):
        return kept
    chosen = scene[rows]
    tree, reach = KDTree(chosen.means), REACH * chosen.scales.max(1)
    gaps, near = tree.query(chosen.means, NEIGHBOURS)
    touches = gaps <= reach[:, None] + np.append(reach, 0)[near]
    links = sparse.coo_array((np.ones(touches.sum(), bool), (touches.nonzero()[0], near[touches])), (len(rows),) * 2)
    pieces = connected_components(links, directed=False)[1]
    voters = np.arange(len(rows))
    if point is not None:  # several vote, since the very nearest may be a speck
        voters = tree.query(point[None], NEIGHBOURS)[1][0, : len(rows)]
    kept[rows] = pieces == np.bincount(pieces[voters], chosen.opacities[voters]).argmax()
    return kept
