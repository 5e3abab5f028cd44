"""Heat in the log domain and the short-time limit: fronts that cross each edge in the time it costs.

Arrival times solve time[j] = min(start[j], time[i] + cost[i, j]). They are sums, so nothing underflows.
The solver is Dijkstra's with a radix queue of buckets. A node that improves is queued again, so bucket
width affects the speed alone.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import inlined, kernel
from geosam3d.propagate.topology import Topology, thinned

_DIGIT_BITS = 8
_DIGITS = 1 << _DIGIT_BITS
_LEVELS = 7
_SLOTS = _LEVELS * _DIGITS
_LAST_KEY = float(1 << (_LEVELS * _DIGIT_BITS - 1))
_LOOK_AHEAD = 6
# Columns of `links`. Its rows are the states (front * N + node), then one list head for each slot.
_NEXT, _PREVIOUS, _HEAD, _VIA = range(4)


def arrival_times(topology: Topology, costs: Array, starts: Array, margin: float) -> tuple[Array, Array]:
    """When each of one or two fronts, leaving nodes at `starts` (F, N), reaches every node, and by which edge.

    Edges count from 1 here, and 0 is none.
    Of two fronts, each stops where it is over `margin` behind the other. Its times there are upper bounds.
    """
    sample = thinned(costs)
    sample = np.sort(sample[(sample > 0) & np.isfinite(sample)])
    width = float(sample[len(sample) // 5]) if len(sample) else 1.0
    times = np.array(starts, np.float64, order="C")
    links = np.zeros((times.size + _SLOTS, 4), np.uint32)
    _advance(topology.indptr, topology.targets, costs, times.reshape(-1), links, 1 / width, margin)
    return times, links[: times.size, _VIA].reshape(times.shape)


def arrival_gradients(topology: Topology, via: Array, time_gradients: Array) -> tuple[Array, Array]:
    """Gradients of the costs and of the starts: each time's gradient flows back along its path."""
    cost_gradients, start_gradients = np.zeros(len(topology.targets)), np.array(time_gradients, order="C")
    for front in range(len(via)):
        _flow_back(topology.sources, via[front].astype(np.int64) - 1, start_gradients[front], cost_gradients)
    return cost_gradients, start_gradients


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start loading array[index]. It never faults, even out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # read, keep, data cache
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


@inlined
def _enqueue(links: Array, state: Any, key: float, now: int) -> None:
    """Move a state to the slot named by the highest digit in which its key differs from `now`."""
    digits = max(int(min(key, _LAST_KEY)), now)
    difference, slot = digits ^ now, 0
    while difference >= _DIGITS:
        difference >>= _DIGIT_BITS
        digits >>= _DIGIT_BITS
        slot += _DIGITS
    head = np.uint32(len(links) - _SLOTS + slot + (digits & (_DIGITS - 1)))
    if links[state, _HEAD] != head:
        if links[state, _HEAD]:
            before, after = links[state, _PREVIOUS], links[state, _NEXT]
            links[before, _NEXT], links[after, _PREVIOUS] = after, before
        last = links[head, _PREVIOUS]
        links[state, _PREVIOUS], links[state, _NEXT], links[state, _HEAD] = last, head, head
        links[last, _NEXT] = links[head, _PREVIOUS] = state


@kernel
def _advance(
    indptr: Array, targets: Array, costs: Array, times: Array, links: Array, keys_per_time: float, margin: float
) -> None:
    count, states = len(indptr) - 1, len(times)
    for head in range(states, len(links)):
        links[head, _NEXT] = links[head, _PREVIOUS] = head
    now = np.int64(0)
    for state in range(states):
        if times[state] < np.inf:
            _enqueue(links, np.uint32(state), times[state] * keys_per_time, now)
    batch = np.empty(states, np.uint32)
    while True:
        head = states + (now & (_DIGITS - 1))
        while head < len(links) and links[head, _NEXT] == head:
            head += 1
        if head == len(links):
            return
        level, digit = divmod(head - states, _DIGITS)
        shift = level * _DIGIT_BITS
        now = ((now >> shift) & -_DIGITS | digit) << shift
        size, state = 0, links[head, _NEXT]
        while state != head:
            batch[size] = state
            size += 1
            _prefetch(indptr, state - count * (state >= count))
            state = links[state, _NEXT]
        links[head, _NEXT] = links[head, _PREVIOUS] = head
        if level:
            for place in range(size):
                links[batch[place], _HEAD] = 0
                _enqueue(links, batch[place], times[batch[place]] * keys_per_time, now)
            continue
        for place in range(size):
            # A front visits rows in an order that the processor cannot guess.
            coming = batch[min(place + _LOOK_AHEAD, size - 1)]
            row = np.int64(indptr[coming - count * (coming >= count)])
            for ahead in (row, row + 16):
                _prefetch(targets, ahead)
                _prefetch(costs, ahead)
            state = batch[place]
            links[state, _HEAD] = 0
            base = np.uint32(count * (state >= count))
            node, time = np.uint32(state - base), times[state]
            if states > count and time > times[node + count - base] + margin:
                continue
            for edge in range(indptr[node], indptr[node + 1]):
                reached, arrival = np.uint32(base + targets[edge]), time + costs[edge]
                if arrival < times[reached]:
                    times[reached] = arrival
                    links[reached, _VIA] = edge + 1
                    _enqueue(links, reached, arrival * keys_per_time, now)


@kernel
def _flow_back(sources: Array, via: Array, gradients: Array, cost_gradients: Array) -> None:
    """Empty the tree of shortest paths from its leaves, which leaves all gradient at the roots."""
    children = np.zeros(len(via), np.int64)
    for edge in via:
        if edge >= 0:
            children[sources[edge]] += 1
    for leaf in np.flatnonzero(children == 0):
        node = leaf
        while via[node] >= 0 and children[node] == 0:
            parent = sources[via[node]]
            cost_gradients[via[node]] += gradients[node]
            gradients[parent] += gradients[node]
            gradients[node] = 0
            children[parent] -= 1
            node = parent
