"""A transformer's operations on NumPy arrays, for inputs of a few dozen tokens.

A runtime first copies all weights into a layout of its own, which takes five times as long as one such input. Here
they are read where they lie in the mapped file.
"""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.lanes import LANES, load, spread, store
from geosam3d.core.parallel import WORKERS, kernel, parallel_ranges
from geosam3d.models.checkpoint import Weights

_ROWS = 6  # of the weights at a time: their sums fill twelve of AVX2's sixteen registers


class ArrayOps:
    """As in `Ops`, on (1, tokens, channels) float32."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    def linear(self, x: Array, layer: str) -> Array:
        weights, count = self._weights[f"{layer}.weight"], x.shape[1]
        padded = np.pad(x[0], ((0, -count % LANES), (0, 0)))
        panels = np.ascontiguousarray(padded.reshape(-1, LANES, weights.shape[1]).transpose(0, 2, 1))
        blocks = -(-len(weights) // _ROWS)
        products = np.empty((blocks * _ROWS, len(padded)), np.float32)
        parallel_ranges(_multiply, blocks, weights, panels, products, parts=2 * WORKERS)
        return np.add(products[: len(weights), :count].T, self._weights[f"{layer}.bias"], order="C")[None]

    def layer_norm(self, x: Array, layer: str, epsilon: float) -> Array:
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + epsilon)
        return np.asarray(standard * self._weights[f"{layer}.weight"] + self._weights[f"{layer}.bias"])

    def gelu(self, x: Array, tanh: bool) -> Array:
        assert tanh
        return np.asarray(0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * x * (1 + 0.044715 * x * x))))

    def multihead_attention(self, query: Array, key: Array, value: Array, heads: int) -> Array:
        queries, keys, values = (x.reshape(x.shape[1], heads, -1).swapaxes(0, 1) for x in (query, key, value))
        logits = queries @ keys.mT * queries.shape[2] ** -0.5
        shares = np.exp(logits - logits.max(-1, keepdims=True))
        return np.asarray(shares @ values / shares.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(query.shape)


@kernel
def _multiply(start: int, stop: int, weights: Array, panels: Array, products: Array) -> None:
    """Blocks of `weights` (N, K) times `panels` (P, K, LANES), into `products` (N or more, P * LANES)."""
    last = len(weights) - 1
    for row in range(start * _ROWS, stop * _ROWS, _ROWS):
        w0, w1, w2 = weights[row], weights[min(row + 1, last)], weights[min(row + 2, last)]
        w3, w4, w5 = weights[min(row + 3, last)], weights[min(row + 4, last)], weights[min(row + 5, last)]
        for panel in range(len(panels)):
            s0 = s1 = s2 = s3 = s4 = s5 = spread(0.0)
            for k in range(weights.shape[1]):
                x = load(panels, (panel, k, 0))
                s0, s1, s2 = s0 + x * w0[k], s1 + x * w1[k], s2 + x * w2[k]
                s3, s4, s5 = s3 + x * w3[k], s4 + x * w4[k], s5 + x * w5[k]
            for offset, sums in enumerate((s0, s1, s2, s3, s4, s5)):
                store(products, (row + offset, panel * LANES), sums)
