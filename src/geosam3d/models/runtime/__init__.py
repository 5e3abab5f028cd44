"""Where and how a network runs."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

from geosam3d.models.device import resolve_device
from geosam3d.models.runtime.ops import Network, Program
from geosam3d.models.weights import Weights


@dataclass(frozen=True)
class Runtime:
    device: str  # "cpu", "cuda" or "mps"
    openvino: bool = False  # on the CPU only; otherwise torch
    exact: bool = False  # float32, even where the hardware has bfloat16

    @classmethod
    def best(cls, device: "str | Self") -> Self:
        """The quickest runtime on the named device. A `Runtime` is returned as it is."""
        if not isinstance(device, str):
            return device
        resolved = resolve_device(device)
        return cls(resolved, openvino=resolved == "cpu" and find_spec("openvino") is not None)

    def load(self, network: Network, weights: Weights, many: bool = False) -> Program:
        """`many` favours long lists of small inputs, which then run side by side with a core each."""
        if self.openvino:
            from geosam3d.models.runtime.on_openvino import OpenVinoProgram

            return OpenVinoProgram(network, weights, self.exact, many)
        from geosam3d.models.runtime.on_torch import TorchProgram

        return TorchProgram(network, weights, self.device, self.exact)
