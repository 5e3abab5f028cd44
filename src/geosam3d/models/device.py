"""Which device the networks run on."""

import ctypes
import sys
from importlib.util import find_spec

from geosam3d.core.errors import ModelError
from geosam3d.core.gpu import run_on

DEVICES = ("auto", "cpu", "cuda", "mps")
_NEEDS = {"cuda": "an NVIDIA GPU, its driver and a CUDA build of torch", "mps": "a Mac with Apple silicon"}


def resolve_device(name: str = "auto") -> str:
    """One of "cpu", "cuda" and "mps" that works here. "auto" takes an NVIDIA GPU where there is one."""
    if name not in DEVICES:
        raise ModelError(f"There is no device {name!r}. Choose one of {', '.join(DEVICES)}.")
    if name == "auto":
        # Asking torch costs its import, which a machine without a driver is spared.
        name = "cuda" if sys.platform != "darwin" and _has_nvidia_driver() and _torch_finds("cuda") else "cpu"
    elif name != "cpu" and not _torch_finds(name):
        raise ModelError(f"The device {name} is not available: it needs {_NEEDS[name]}. Use the device cpu or auto.")
    return run_on(name, _tried)


def has_torch() -> bool:
    """It has no build for Intel Macs."""
    return find_spec("torch") is not None


def _tried(device: str) -> str:
    """torch reports a card as available even if it is full, or too old for torch's kernels."""
    if device == "cuda":
        import torch

        torch.ones(2, 2, device=device).matmul(torch.ones(2, 2, device=device)).cpu()
    return device


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _torch_finds(gpu: str) -> bool:
    if not has_torch():
        return False
    import torch

    return torch.cuda.is_available() if gpu == "cuda" else torch.backends.mps.is_available()
