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
from geosam3d.core.parallel import inlined, kernel, parallel_map, parallel_ranges
from geosam3d.propagate.topology import BLOCK, Topology, thinned

_DIGIT_BITS = 8
_DIGITS = 1 << _DIGIT_BITS
_LEVELS = 7
_SLOTS = _LEVELS * _DIGITS
_LAST_KEY = float(1 << (_LEVELS * _DIGIT_BITS - 1))
_PARTS = 4
_UNLESS_SEED = np.array([np.inf, 0])  # a table, since a branch would be a coin toss
_LOOK_AHEAD = 6
_BACKLOG = 512  # improved edges that may wait to be queued
# Columns of `links`. Its rows are the nodes, then one list head for each slot.
_NEXT, _PREVIOUS, _HEAD, _VIA = range(4)


def arrival_times(topology: Topology, costs: Array, starts: Array, margin: float) -> tuple[Array, list[Array]]:
    """When each of one or two fronts, leaving nodes at `starts` (F, N), reaches every node, and by which edge.

    An edge costs the same in both directions, and either may be named. They count from 1 here, and 0 is none.
    Of two fronts, each stops where it is over `margin` behind the other. Its times there are upper bounds.
    """
    sample = thinned(costs)
    sample = np.sort(sample[(sample > 0) & np.isfinite(sample)])
    width = float(sample[len(sample) // 2]) if len(sample) else 1.0
    times = np.array(starts, np.float64, order="C")
    rivals = times[::-1]  # a lone front is its own rival, and never behind

    graph = topology.indptr, topology.targets, costs
    links = np.zeros((len(times), len(topology) + _SLOTS, 4), np.uint32)
    for own, own_links in zip(times, links, strict=True):
        is_seed = own == 0
        blocks = np.flatnonzero(topology.highest_around(is_seed))
        parallel_ranges(_leave_seeds, len(blocks), blocks, is_seed, *graph, own, own_links, parts=_PARTS)

    # The rival's times only fall, so reading them while it runs changes how soon a front stops and nothing else.
    parallel_map(lambda at: _advance(*graph, times[at], rivals[at], links[at], 1 / width, margin), range(len(times)))
    return times, list(links[:, : len(topology), _VIA])


def arrival_gradients(topology: Topology, via: list[Array], time_gradients: Array) -> tuple[Array, Array]:
    """Gradients of the costs and of the starts: each time's gradient flows back along its path."""
    cost_gradients, start_gradients = np.zeros(len(topology.targets)), np.array(time_gradients, order="C")
    for front in range(len(via)):
        edges = via[front].astype(np.int64) - 1
        nodes = np.flatnonzero(edges >= 0)
        parents = np.full(len(edges), -1)
        parents[nodes] = topology.sources[edges[nodes]] + topology.targets[edges[nodes]] - nodes  # the other end
        _flow_back(parents, edges, start_gradients[front], cost_gradients)
    return cost_gradients, start_gradients


def _define_prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start loading array.flat[index]. It never faults, even out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # read, keep, data cache
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


_prefetch: Any = intrinsic(_define_prefetch)


@inlined
def _enqueue(links: Array, node: Any, key: float, now: int) -> None:
    """Move a node to the slot named by the highest digit in which its key differs from `now`."""
    digits = max(int(min(key, _LAST_KEY)), now)
    difference, slot = digits ^ now, 0
    while difference >= _DIGITS:
        difference >>= _DIGIT_BITS
        digits >>= _DIGIT_BITS
        slot += _DIGITS
    head = np.uint32(len(links) - _SLOTS + slot + (digits & (_DIGITS - 1)))
    if links[node, _HEAD] != head:
        if links[node, _HEAD]:
            before, after = links[node, _PREVIOUS], links[node, _NEXT]
            links[before, _NEXT], links[after, _PREVIOUS] = after, before
        last = links[head, _PREVIOUS]
        links[node, _PREVIOUS], links[node, _NEXT], links[node, _HEAD] = last, head, head
        links[last, _NEXT] = links[head, _PREVIOUS] = node


@kernel
def _leave_seeds(
    start: int,
    stop: int,
    blocks: Array,
    is_seed: Array,
    indptr: Array,
    targets: Array,
    costs: Array,
    times: Array,
    links: Array,
) -> None:
    """The step from the nodes that start at 0. The nodes round them take it, so a wide seed's inside is never read."""
    for block in blocks[start:stop]:
        for place in range(block * BLOCK, min((block + 1) * BLOCK, len(times))):
            node = np.uint32(place)
            if not is_seed[node]:
                best, via = times[node], np.uint32(0)
                for edge in range(indptr[node], indptr[np.uint32(place + 1)]):
                    arrival = costs[edge] + _UNLESS_SEED[np.uint8(is_seed[targets[edge]])]
                    via = np.uint32(edge + 1) if arrival < best else via
                    best = arrival if arrival < best else best
                times[node], links[node, _VIA] = best, via


@kernel
def _advance(
    indptr: Array,
    targets: Array,
    costs: Array,
    times: Array,
    rival: Array,
    links: Array,
    keys_per_time: float,
    margin: float,
) -> None:
    count = len(times)
    for head in range(count, len(links)):
        links[head, _NEXT] = links[head, _PREVIOUS] = head
    batch, improved = np.empty(count + 1, np.uint32), np.empty(_BACKLOG + count, np.uint32)
    now = size = 0
    for seed in range(count):
        if times[seed] < np.inf and (times[seed] > 0 or links[seed, _VIA]):
            _enqueue(links, np.uint32(seed), times[seed] * keys_per_time, now)
    while True:
        waiting = np.uint32(0)
        for place in range(size):
            # A front visits rows in an order that the processor cannot guess.
            row = np.int64(indptr[batch[min(place + _LOOK_AHEAD, size - 1)]])
            for ahead in (row, row + 16):
                _prefetch(targets, ahead)
                _prefetch(costs, ahead)
            node = batch[place]
            time = times[node]
            if time <= rival[node] + margin:
                # No branch in here: whether an edge improves its target is a coin toss.
                for edge in range(indptr[node], indptr[node + 1]):
                    arrival, known = time + costs[edge], times[targets[edge]]
                    times[targets[edge]] = arrival if arrival < known else known
                    improved[waiting] = edge
                    waiting = np.uint32(waiting + np.uint32(arrival < known))
            if waiting >= _BACKLOG or place == size - 1:
                for edge in improved[:waiting]:
                    _prefetch(links, links.shape[1] * np.int64(targets[edge]))
                for edge in improved[:waiting]:
                    links[targets[edge], _VIA] = edge + 1
                    _enqueue(links, targets[edge], times[targets[edge]] * keys_per_time, now)
                waiting = np.uint32(0)

        head = count + (now & (_DIGITS - 1))
        while head < len(links) and links[head, _NEXT] == head:
            head += 1
        if head == len(links):
            return
        level, digit = divmod(head - count, _DIGITS)
        shift = level * _DIGIT_BITS
        now = ((now >> shift) & -_DIGITS | digit) << shift
        size, member = 0, links[head, _NEXT]
        while member != head:
            batch[size] = member
            size += 1
            _prefetch(indptr, np.int64(member))
            links[member, _HEAD] = 0
            member = links[member, _NEXT]
        links[head, _NEXT] = links[head, _PREVIOUS] = head
        if level:
            for member in batch[:size]:
                _enqueue(links, member, times[member] * keys_per_time, now)
            size = 0


@kernel
def _flow_back(parents: Array, via: Array, gradients: Array, cost_gradients: Array) -> None:
    """Empty the tree of shortest paths from its leaves, which leaves all gradient at the roots."""
    children = np.zeros(len(via), np.int64)
    for parent in parents:
        if parent >= 0:
            children[parent] += 1
    for leaf in np.flatnonzero(children == 0):
        node = leaf
        while via[node] >= 0 and children[node] == 0:
            parent = parents[node]
            cost_gradients[via[node]] += gradients[node]
            gradients[parent] += gradients[node]
            gradients[node] = 0
            children[parent] -= 1
            node = parent
