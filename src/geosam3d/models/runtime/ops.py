"""The operations that the networks are written in. Each network is written once, and runs on either runtime."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from geosam3d.core.arrays import Array

Tensor = Any  # a runtime's own value, with `+`, `*` and a fixed `.shape`
Network = Callable[..., Sequence[Tensor]]  # (ops, *inputs) -> outputs


class Ops(ABC):
    """Operations over one set of weights. A `layer` is the name that its weight and bias share. Channels come last."""

    @abstractmethod
    def weight(self, name: str) -> Tensor: ...

    @abstractmethod
    def linear(self, x: Tensor, layer: str) -> Tensor: ...

    @abstractmethod
    def convolve(self, x: Tensor, layer: str, stride: int, padding: int) -> Tensor: ...

    @abstractmethod
    def layer_norm(self, x: Tensor, layer: str, epsilon: float) -> Tensor: ...

    @abstractmethod
    def matmul(self, a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor: ...

    @abstractmethod
    def attention(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Scaled dot-product attention over (batch, heads, tokens, channels)."""

    @abstractmethod
    def softmax(self, x: Tensor, axis: int) -> Tensor: ...

    @abstractmethod
    def gelu(self, x: Tensor, tanh: bool = False) -> Tensor: ...

    @abstractmethod
    def relu(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def halve(self, x: Tensor) -> Tensor:
        """The maximum of each 2x2 block of (N, H, W, C)."""

    @abstractmethod
    def reshape(self, x: Tensor, *shape: int) -> Tensor: ...

    @abstractmethod
    def permute(self, x: Tensor, *axes: int) -> Tensor: ...

    @abstractmethod
    def pad(self, x: Tensor, count: int) -> Tensor:
        """Add zeros below and to the right of (N, H, W, C)."""

    @abstractmethod
    def slice(self, x: Tensor, axis: int, start: int, stop: int) -> Tensor: ...

    @abstractmethod
    def scale(self, x: Tensor, factor: float) -> Tensor: ...

    @abstractmethod
    def concatenate(self, parts: list[Tensor], axis: int) -> Tensor: ...

    def multihead_attention(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        """Attention over (batch, ..., heads * channels), with the result in the query's shape."""
        batch, *_, width = query.shape
        split = [
            self.permute(self.reshape(x, batch, -1, heads, width // heads), 0, 2, 1, 3) for x in (query, key, value)
        ]
        return self.reshape(self.permute(self.attention(*split), 0, 2, 1, 3), *query.shape)


class Program(ABC):
    """A network made ready to run. It may be called from several threads."""

    @abstractmethod
    def map(self, shared: Sequence[Array], items: Sequence[Array]) -> list[list[Array]]:
        """For each item, the network's outputs on `(*shared, item)`. All arrays are float32."""
