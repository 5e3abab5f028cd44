"""Networks on PyTorch: any CPU, CUDA and Apple's GPUs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from geosam3d.core.arrays import Array
from geosam3d.models.checkpoint import Weights
from geosam3d.models.runtime.ops import Network, Ops, Program, Tensor


def has_bfloat16(device: str) -> bool:
    """Whether the hardware computes in bfloat16. Where it is emulated, it is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    has_avx512 = device == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and bool(torch.cpu._is_avx512_bf16_supported())


class TorchProgram(Program):
    def __init__(self, network: Network, weights: Weights, device: str, exact: bool) -> None:
        self._network = network
        self._ops = TorchOps(weights, device, torch.bfloat16 if not exact and has_bfloat16(device) else torch.float32)

    def map(self, shared: Sequence[Array], items: Sequence[Array]) -> list[list[Array]]:
        with torch.inference_mode():
            common = [self._ops.tensor(array) for array in shared]
            results = (self._network(self._ops, *common, self._ops.tensor(item)) for item in items)
            return [[output.float().contiguous().cpu().numpy() for output in outputs] for outputs in results]


class TorchOps(Ops):
    def __init__(self, weights: Weights, device: str, dtype: torch.dtype) -> None:
        self._weights, self._device, self._dtype = weights, device, dtype
        self._loaded: dict[str, torch.Tensor] = {}

    def tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(np.require(array, np.float32, ("C", "W"))).to(self._device, self._dtype)

    def weight(self, name: str) -> Tensor:
        if name not in self._loaded:
            self._loaded[name] = self.tensor(self._weights[name])
        return self._loaded[name]

    def _parameters(self, layer: str) -> tuple[Tensor, Tensor]:
        return self.weight(f"{layer}.weight"), self.weight(f"{layer}.bias")

    def linear(self, x: Tensor, layer: str) -> Tensor:
        return functional.linear(x.contiguous(), *self._parameters(layer))

    def convolve(self, x: Tensor, layer: str, stride: int, padding: int) -> Tensor:
        return functional.conv2d(x.permute(0, 3, 1, 2), *self._parameters(layer), stride, padding).permute(0, 2, 3, 1)

    def layer_norm(self, x: Tensor, layer: str, epsilon: float) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._parameters(layer), epsilon)

    def matmul(self, a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
        return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)

    def attention(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if self._device == "mps":  # it misreads strided inputs: pytorch issue 163597
            query, key, value = query.contiguous(), key.contiguous(), value.contiguous()
        return functional.scaled_dot_product_attention(query, key, value)

    def softmax(self, x: Tensor, axis: int) -> Tensor:
        return x.softmax(axis)

    def gelu(self, x: Tensor, tanh: bool = False) -> Tensor:
        return functional.gelu(x, approximate="tanh" if tanh else "none")

    def relu(self, x: Tensor) -> Tensor:
        return x.relu()

    def halve(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1)

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return x.reshape(shape)

    def permute(self, x: Tensor, *axes: int) -> Tensor:
        return x.permute(axes)

    def pad(self, x: Tensor, count: int) -> Tensor:
        return functional.pad(x, (0, 0, 0, count, 0, count))

    def slice(self, x: Tensor, axis: int, start: int, stop: int) -> Tensor:
        return x.narrow(axis, start, stop - start)

    def scale(self, x: Tensor, factor: float) -> Tensor:
        return x * factor

    def concatenate(self, parts: list[Tensor], axis: int) -> Tensor:
        return torch.cat(parts, axis)
