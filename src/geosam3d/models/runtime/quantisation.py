"""Linear layers in 8-bit integers, for those whose inputs `tools/calibrate_sam.py` has measured."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.models.checkpoint import Weights

INPUTS = "inputs"  # a layer's tensor of this name holds the least, the mean and the greatest of each input channel
TOP_CODE = 255
_TOP_WEIGHT = 63  # without VNNI, a CPU sums pairs of products in 16 bits, which larger weights would overflow


@dataclass(frozen=True, eq=False)
class QuantisedLinear:
    """Outputs are `steps * (codes @ x) + bias`, where x is `gains * input + offsets`, rounded into 0 to `TOP_CODE`."""

    gains: Array  # (inputs,)
    offsets: Array  # (inputs,)
    codes: Array  # (outputs, inputs) int8
    steps: Array  # (outputs,)
    bias: Array  # (outputs,)

    @classmethod
    def of(cls, weights: Weights, layer: str) -> Self | None:
        if f"{layer}.{INPUTS}" not in weights:
            return None
        matrix, (least, mean, greatest) = weights[f"{layer}.weight"], weights[f"{layer}.{INPUTS}"]
        span = greatest - least + np.float32(1e-6)
        # A channel's own range would be finest for the inputs, and coarsest for the weights. They share the loss.
        even = np.sqrt(span / (np.abs(matrix).max(0) + np.float32(1e-6)))
        width = even * (span / even).max()
        low = least - (width - span) / 2
        scaled = matrix * (width / TOP_CODE)
        steps = np.abs(scaled).max(1) / _TOP_WEIGHT + np.float32(1e-20)
        codes = np.rint(scaled / steps[:, None])
        # The weights' rounding adds nothing to a typical input's result.
        bias = weights[f"{layer}.bias"] + matrix @ mean - steps * (codes @ ((mean - low) / width * TOP_CODE))
        return cls(TOP_CODE / width, -low * TOP_CODE / width, codes.astype(np.int8), steps, bias)
