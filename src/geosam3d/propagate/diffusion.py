"""One implicit heat step, (diag(mass) + time * L) u = heat, by over-relaxed sweeps over the unsettled nodes.

From a good guess only the nodes near a change of label are unsettled, and the edges elsewhere are never read.
"""

from weakref import WeakKeyDictionary

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import kernel, parallel_map, parallel_ranges
from geosam3d.propagate.topology import BLOCK, Topology

_PARTS = 8  # fixed, so that the result does not depend on the number of cores
_GROUP = 8  # flags read as one word
_SEAM, _INSIDE, _ANYWHERE = 0, 1, 2  # where to sweep; each is the seam flag to skip
_WORTH_SHARING = 10_000  # fewer updates than this take less time than handing them to the pool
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
    temperatures = guess.copy()
    # Where a node has its own heat's temperature and so do all round it, nothing flows.
    is_uneven = topology.highest_around(guess) > -topology.highest_around(-guess)
    unsettled = is_uneven.repeat(BLOCK)
    unsettled[:count] |= np.abs(heat - mass * guess) > tolerance * mass
    unsettled[count:] = False
    state = (_seams[topology], temperatures, unsettled, unsettled.view(np.uint64))
    system = (topology.indptr, topology.targets, weights, time, mass, heat)
    precision = float(np.finfo(guess.dtype).eps)

    def sweep(start: int, stop: int, skipped: int) -> bool:
        return _sweep(start, stop, skipped, state, system, tolerance, precision)

    # Nodes off the seam touch only their own part, so parts run side by side without a race.
    while np.count_nonzero(unsettled) >= _WORTH_SHARING:
        parallel_map(lambda part: sweep(*part, _INSIDE), parts)
        sweep(0, count, _SEAM)
    while sweep(0, count, _ANYWHERE):
        pass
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
    skipped: int,
    state: tuple[Array, Array, Array, Array],
    system: tuple[Array, Array, Array, float, Array, Array],
    tolerance: float,
    precision: float,
) -> bool:
    seam, temperatures, unsettled, unsettled_groups = state
    indptr, targets, weights, time, mass, heat = system
    moved = False
    for group in range(start // _GROUP, (stop + _GROUP - 1) // _GROUP):
        if not unsettled_groups[np.uint32(group)]:
            continue
        for node in range(max(group * _GROUP, start), min((group + 1) * _GROUP, stop)):
            i = np.uint32(node)
            if not unsettled[i] or seam[i] == skipped:
                continue
            own = temperatures[i]
            inflow = degree = own - own
            first, last = indptr[i], indptr[np.uint32(node + 1)]
            for edge in range(first, last):
                inflow += weights[edge] * (temperatures[targets[edge]] - own)
                degree += weights[edge]
            residual, diagonal = heat[i] - mass[i] * own + time * inflow, mass[i] + time * degree
            # The error is at most the largest residual / mass, down to what the number type can resolve.
            unsettled[i] = abs(residual) > tolerance * mass[i] + 16 * precision * abs(own) * diagonal
            if unsettled[i]:
                # Young's factor, with the neighbours' share of the diagonal for the Jacobi rate.
                relaxation = 2 / (1 + np.sqrt(1 - (time * degree / diagonal) ** 2))
                temperatures[i] = own + min(relaxation, 1.8) * residual / diagonal
                moved = True
                for edge in range(first, last):
                    unsettled[targets[edge]] = True
    return moved
