"""One tree over the tracks: parts lie in objects, and objects that touch make groups."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from geosam3d.core.arrays import Array
from geosam3d.objects.masks import pair_overlaps

ROOT, LEFT_OUT = -1, -2  # in place of a parent
# Of the smaller of two tracks: the share from which it lies inside the other, and up to which it lies outside.
INSIDE, OUTSIDE = 0.75, 0.25
DUPLICATE = 0.7  # the IoU from which two are readings of one thing
TOUCH = 0.05  # of the edges that leave a thing, the share that must reach another


def nest(common: Array, merit: Array) -> Array:
    """(C,) each track's parent, from the tracks' `common_sizes`. Of two that straddle each other, the better stays."""
    sizes = common.diagonal()
    within = common / (np.minimum(sizes, sizes[:, None]) + 1e-9)
    clashes = ((within > OUTSIDE) & (within < INSIDE)) | (pair_overlaps(common) > DUPLICATE)
    kept = np.zeros(len(sizes), bool)
    for track in np.argsort(-merit, kind="stable").tolist():
        kept[track] = not (clashes[track] & kept).any()
    parents = np.full(len(sizes), LEFT_OUT)
    for track in np.flatnonzero(kept).tolist():
        around = np.flatnonzero(kept & (within[track] >= INSIDE) & (sizes > sizes[track]))
        parents[track] = around[sizes[around].argmin()] if len(around) else ROOT
    return parents


def touching(things: list[Array], neighbours: Array) -> Array:
    """(len(things),) a label that is the same for things that touch, directly or through others. Largest come first."""
    owners = np.full(len(neighbours), len(things))
    for number, rows in enumerate(things):
        owners[rows] = number
    here, there = owners.repeat(neighbours.shape[1]), owners[neighbours].ravel()
    crossing = here != there
    shape = len(things) + 1, len(things) + 1
    edges = sparse.coo_array((np.ones(crossing.sum()), (here[crossing], there[crossing])), shape).toarray()
    links = edges[:-1, :-1] > TOUCH * edges[:-1].sum(1, keepdims=True)
    return np.asarray(connected_components(links, directed=False)[1]) if things else np.zeros(0, int)
