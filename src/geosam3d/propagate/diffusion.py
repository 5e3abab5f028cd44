"""One implicit heat step, (diag(mass) + time * L) u = heat, by Gauss-Seidel sweeps over the unsettled nodes.

From a good guess only the nodes near a change of label are unsettled, so most of the graph is read once.
"""

from weakref import WeakKeyDictionary

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import kernel, parallel_map, parallel_ranges
from geosam3d.propagate.topology import Topology

_PARTS = 8  # fixed, so that the result does not depend on the number of cores
_WORTH_SHARING = 4000  # fewer updates than this take less time than handing them to the pool
_seams: WeakKeyDictionary[Topology, Array] = WeakKeyDictionary()


def diffuse(
    topology: Topology, weights: Array, time: float, mass: Array, heat: Array, guess: Array, tolerance: float
) -> Array:
    """The temperatures u, to about `tolerance`. Every mass is above zero."""
    count = len(topology)
    parts = [(count * part // _PARTS, count * (part + 1) // _PARTS) for part in range(_PARTS)]
    if topology not in _seams:
        found = parallel_ranges(_find_seam, count, topology.indptr, topology.targets, parts=_PARTS)
        _seams[topology] = np.concatenate(found)
    temperatures, unsettled = guess.copy(), np.ones(count, np.bool_)
    system = (topology.indptr, topology.targets, weights, time, mass, heat, tolerance)
    state = (_seams[topology], temperatures, unsettled)

    def sweep_inside(part: tuple[int, int]) -> None:
        _sweep(*part, False, *state, *system)

    # Nodes off the seam touch only their own part, so parts run side by side without a race.
    while remaining := np.count_nonzero(unsettled):
        if remaining >= _WORTH_SHARING:
            parallel_map(sweep_inside, parts)
        else:
            sweep_inside((0, count))
        _sweep(0, count, True, *state, *system)
    return temperatures


@kernel
def _find_seam(start: int, stop: int, indptr: Array, targets: Array) -> Array:
    seam = np.zeros(stop - start, np.bool_)
    for i in range(start, stop):
        for edge in range(indptr[i], indptr[i + 1]):
            seam[i - start] |= not start <= targets[edge] < stop
    return seam


@kernel
def _sweep(
    start: int,
    stop: int,
    on_seam: bool,
    seam: Array,
    temperatures: Array,
    unsettled: Array,
    indptr: Array,
    targets: Array,
    weights: Array,
    time: float,
    mass: Array,
    heat: Array,
    tolerance: float,
) -> None:
    for i in range(np.uint32(start), np.uint32(stop)):
        if not (unsettled[i] & (seam[i] == on_seam)):
            continue
        unsettled[i] = False
        own = temperatures[i]
        inflow = degree = own - own
        for edge in range(indptr[i], indptr[i + 1]):
            inflow += weights[edge] * (temperatures[targets[edge]] - own)
            degree += weights[edge]
        residual = heat[i] - mass[i] * own + time * inflow
        # The error is at most the largest residual / mass. The second test stops at the type's precision.
        if abs(residual) > tolerance * mass[i]:
            temperatures[i] = own + residual / (mass[i] + time * degree)
            if temperatures[i] != own:
                for edge in range(indptr[i], indptr[i + 1]):
                    unsettled[targets[edge]] = True
