"""The few operations that the formulas need beyond elementwise ones, on NumPy arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import kernel, parallel_ranges
from geosam3d.propagate.diffusion import diffuse
from geosam3d.propagate.fronts import arrival_times
from geosam3d.propagate.topology import Topology

_SLICE = 1 << 16


class Backend:
    """Float32 and no gradients. `TensorBackend` overrides each method, so every formula is written once."""

    xp: Any = np

    def load(self, values: Any) -> Any:
        """`values` in the working type."""
        return np.asarray(values, np.float32)

    def result(self, values: Any) -> Any:
        """`values` in the type that the caller expects."""
        return self.load(values)

    def gather(self, values: Any, rows: Array) -> Any:
        """values[rows], in the precision that `values` has."""
        return np.take(values, rows, axis=0)

    def edge_weights(self, topology: Topology, weights: Any) -> Any:
        """A graph's weights in the working type."""
        return self.load(weights)

    def elementwise(self, formula: Callable[..., Any], *columns: Any) -> Any:
        """formula(*columns), on all cores and in slices whose temporaries stay in cache."""
        out = np.empty(len(columns[0]), np.float32)

        def fill(start: int, stop: int) -> None:
            out[start:stop] = formula(*(column[start:stop] for column in columns))

        parallel_ranges(fill, len(out), parts=len(out) // _SLICE + 1)
        return out

    def end_means(self, topology: Topology, values: Any) -> Any:
        """(E,) the geometric mean of `values` (N,) at the ends of each edge."""
        means = np.empty(len(topology.targets), np.float32)
        parallel_ranges(_end_products, len(topology), topology.indptr, topology.targets, np.sqrt(values), means)
        return means

    def squared_gaps(self, topology: Topology, values: Any) -> Any:
        """(E,) the squared distance between the rows of `values` (N, D) at the ends of each edge."""
        values = np.ascontiguousarray(values, np.promote_types(values.dtype, np.float32))
        gaps = np.empty(len(topology.targets), np.float32)
        parallel_ranges(_squared_gaps, len(topology), topology.indptr, topology.targets, values, gaps)
        return gaps

    def root(self, squares: Any) -> Any:
        """The square root."""
        return np.sqrt(squares)

    def arrival_times(self, topology: Topology, costs: Any, starts: Any, margin: float = np.inf) -> Any:
        """See `fronts.arrival_times`."""
        return arrival_times(topology, costs, starts, margin)[0]

    def diffuse(
        self, topology: Topology, weights: Any, time: Any, mass: Any, heat: Any, guess: Any, tolerance: float
    ) -> Any:
        """See `diffusion.diffuse`."""
        return diffuse(topology, weights, float(time), mass, heat, guess, tolerance)


@kernel
def _squared_gaps(start: int, stop: int, indptr: Array, targets: Array, values: Array, gaps: Array) -> None:
    for i in range(start, stop):
        for edge in range(indptr[i], indptr[i + 1]):
            j, total = targets[edge], np.float32(0)
            for axis in range(values.shape[1]):
                total += np.float32(values[i, axis] - values[j, axis]) ** 2
            gaps[edge] = total


@kernel
def _end_products(start: int, stop: int, indptr: Array, targets: Array, values: Array, products: Array) -> None:
    for i in range(start, stop):
        for edge in range(indptr[i], indptr[i + 1]):
            products[edge] = values[i] * values[targets[edge]]
