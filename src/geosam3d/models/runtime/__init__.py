"""Where and how a network runs."""

import platform
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.util import find_spec
from typing import Self

from geosam3d.core.arrays import Array
from geosam3d.core.extras import require
from geosam3d.core.gpu import run_on
from geosam3d.models.checkpoint import Weights
from geosam3d.models.device import resolve_device
from geosam3d.models.runtime.ops import Network, Program


@dataclass(frozen=True)
class Runtime:
    device: str  # "cpu", "cuda" or "mps"
    openvino: bool = False  # on the CPU only; otherwise torch
    exact: bool = False  # float32, even where the hardware has bfloat16
    int8: bool = False  # on OpenVINO, for the layers of which a model has a calibration

    @classmethod
    def best(cls, device: "str | Self") -> Self:
        """The quickest runtime on the named device. A `Runtime` is returned as it is."""
        if not isinstance(device, str):
            return device
        resolved = resolve_device(device)
        openvino = resolved == "cpu" and find_spec("openvino") is not None
        is_x86 = platform.machine() in ("x86_64", "AMD64")  # the only kind on which 8 bits are known to be quicker
        return cls(resolved, openvino, int8=openvino and is_x86)

    def load(self, network: Network, weights: Weights, many: bool = False) -> Program:
        """`many` favours long lists of small inputs, which then run side by side with a core each."""
        if self.device == "cpu":
            return self._load(network, weights, many)
        runtimes = {self.device: self, "cpu": replace(self.best("cpu"), exact=self.exact)}
        return _GpuProgram(self.device, lambda device: runtimes[device]._load(network, weights, many))

    def _load(self, network: Network, weights: Weights, many: bool) -> Program:
        if self.openvino:
            from geosam3d.models.runtime.on_openvino import OpenVinoProgram

            return OpenVinoProgram(network, weights, self.exact, many)
        require("torch", "A network that does not run on OpenVINO")
        from geosam3d.models.runtime.on_torch import TorchProgram

        return TorchProgram(network, weights, self.device, self.exact)


class _GpuProgram(Program):
    """Moves to the CPU when the GPU fails, and lets go of the weights that it held there."""

    def __init__(self, device: str, load: Callable[[str], Program]) -> None:
        self._device, self._loaded = device, lru_cache(1)(load)

    def map(self, shared: Sequence[Array], items: Sequence[Array]) -> list[list[Array]]:
        return run_on(self._device, lambda device: self._loaded(device).map(shared, items))
