"""Networks on OpenVINO, for CPUs. Graphs are built straight from the weights, with no converter and no torch."""

import importlib
import sys
import threading
from collections import deque
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import WORKERS
from geosam3d.models.checkpoint import Weights
from geosam3d.models.runtime.ops import Network, Ops, Program, Tensor
from geosam3d.models.runtime.quantisation import TOP_CODE, QuantisedLinear

_CONVERTER = "openvino.tools.ovc"
_MOST_STREAMS = 8
_KEPT_SHAPES = 6


def _import_without_telemetry() -> Any:
    """`import openvino` imports its converter, which reports that to an analytics service. It does without it too."""
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]


openvino = _import_without_telemetry()
opset = openvino.opset13


@cache
def _core() -> Any:
    return openvino.Core()


class OpenVinoProgram(Program):
    def __init__(self, network: Network, weights: Weights, exact: bool, many: bool) -> None:
        has_bfloat16 = "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self._streams = min(_core().get_property("CPU", "RANGE_FOR_STREAMS")[1], _MOST_STREAMS, WORKERS) if many else 1
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if has_bfloat16 and not exact else "f32",
            "NUM_STREAMS": str(self._streams),
            "INFERENCE_NUM_THREADS": str(WORKERS),
            "ENABLE_CPU_PINNING": False,
            # Snippets' fused attention is no quicker, and in bfloat16 it gives SAM's embedding eight times the error.
            "SNIPPETS_MODE": "DISABLE",
        }
        self._requests = lru_cache(_KEPT_SHAPES)(partial(_compile, network, weights, settings, self._streams))
        self._lock = threading.Lock()

    def map(self, shared: Sequence[Array], items: Sequence[Array]) -> list[list[Array]]:
        results: list[list[Array]] = []
        running: deque[Any] = deque()

        def finish_oldest() -> None:
            running[0].wait()
            results.append([tensor.data.copy() for tensor in running.popleft().output_tensors])

        with self._lock:
            try:
                for index, item in enumerate(items):
                    if len(running) == self._streams:
                        finish_oldest()
                    inputs = [*shared, item]
                    running.append(self._requests(tuple(array.shape for array in inputs))[index % self._streams])
                    running[-1].start_async(inputs, share_inputs=True)
            finally:  # after an interrupt too: running requests read the caller's arrays
                while running:
                    finish_oldest()
        return results


def _compile(
    network: Network, weights: Weights, settings: dict[str, Any], streams: int, shapes: Sequence[tuple[int, ...]]
) -> list[Any]:
    """A request for each stream, for inputs of these shapes."""
    parameters = [opset.parameter(list(shape), np.float32) for shape in shapes]
    model = openvino.Model(list(network(_GraphOps(weights), *parameters)), parameters)
    compiled = _core().compile_model(model, "CPU", settings)
    return [compiled.create_infer_request() for _ in range(streams)]


class _GraphOps(Ops):
    def __init__(self, weights: Weights) -> None:
        self._weights = weights

    def weight(self, name: str) -> Tensor:
        return openvino.op.Constant(np.ascontiguousarray(self._weights[name]), shared_memory=True)

    def linear(self, x: Tensor, layer: str) -> Tensor:
        if quantised := QuantisedLinear.of(self._weights, layer):
            return self._linear_in_8_bits(x, quantised)
        return self.matmul(x, self.weight(f"{layer}.weight"), transpose_b=True) + self.weight(f"{layer}.bias")

    def _linear_in_8_bits(self, x: Tensor, layer: QuantisedLinear) -> Tensor:
        """As a 1x1 convolution: on AVX2, OpenVINO's integer matrix product is no quicker than the float one."""
        *places, channels = x.shape
        ends = np.float32(0), np.float32(TOP_CODE)
        # On two axes, the gains would be merged into a rounding step by channel, which is not vectorised.
        scaled = self.reshape(x, 1, 1, -1, channels) * layer.gains + layer.offsets
        planes = self.permute(opset.fake_quantize(scaled, *ends, *ends, TOP_CODE + 1), 0, 3, 1, 2)
        matrix = opset.convert(opset.constant(layer.codes[..., None, None]), "f32") * layer.steps[:, None, None, None]
        planes = opset.convolution(planes, matrix, [1, 1], [0, 0], [0, 0], [1, 1]) + layer.bias[None, :, None, None]
        return self.reshape(self.permute(planes, 0, 2, 3, 1), *places, -1)

    def convolve(self, x: Tensor, layer: str, stride: int, padding: int) -> Tensor:
        planes, pads = self.permute(x, 0, 3, 1, 2), [padding] * 2
        planes = opset.convolution(planes, self.weight(f"{layer}.weight"), [stride] * 2, pads, pads, [1, 1])
        return self.permute(planes + self.reshape(self.weight(f"{layer}.bias"), 1, -1, 1, 1), 0, 2, 3, 1)

    def layer_norm(self, x: Tensor, layer: str, epsilon: float) -> Tensor:
        rows = self.reshape(x, -1, list(x.shape)[-1])  # with more axes, OpenVINO splits the step into slower ones
        standard = opset.mvn(rows, np.array([-1]), True, epsilon, "inside_sqrt")
        return self.reshape(standard * self.weight(f"{layer}.weight") + self.weight(f"{layer}.bias"), *x.shape)

    def matmul(self, a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
        return opset.matmul(a, b, transpose_a, transpose_b)

    def attention(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return opset.scaled_dot_product_attention(query, key, value)

    def softmax(self, x: Tensor, axis: int) -> Tensor:
        return opset.softmax(x, axis)

    def gelu(self, x: Tensor, tanh: bool = False) -> Tensor:
        return opset.gelu(x, "tanh" if tanh else "erf")

    def relu(self, x: Tensor) -> Tensor:
        return opset.relu(x)

    def halve(self, x: Tensor) -> Tensor:
        pooled = opset.max_pool(self.permute(x, 0, 3, 1, 2), [2, 2], [1, 1], [0, 0], [0, 0], [2, 2])
        return self.permute(pooled.output(0), 0, 2, 3, 1)

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return opset.reshape(x, np.array(shape), False)

    def permute(self, x: Tensor, *axes: int) -> Tensor:
        return opset.transpose(x, np.array(axes))

    def pad(self, x: Tensor, count: int) -> Tensor:
        return opset.pad(x, np.zeros(4, np.int64), np.array([0, count, count, 0]), "constant")

    def slice(self, x: Tensor, axis: int, start: int, stop: int) -> Tensor:
        return opset.slice(x, *np.array([[start], [stop], [1], [axis]]))

    def scale(self, x: Tensor, factor: float) -> Tensor:
        return opset.multiply(x, np.float32(factor))

    def concatenate(self, parts: list[Tensor], axis: int) -> Tensor:
        return opset.concat(parts, axis)
