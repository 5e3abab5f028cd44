"""Which device the networks run on."""

import ctypes
import sys

from geosam3d.core.errors import ModelError

DEVICES = ("auto", "cpu", "cuda", "mps")
_NEEDS = {"cuda": "an NVIDIA GPU, its driver and a CUDA build of torch", "mps": "a Mac with Apple silicon"}


def resolve_device(name: str = "auto") -> str:
    """One of "cpu", "cuda" and "mps" that this machine has. "auto" takes a GPU where there is one."""
    if name not in DEVICES:
        raise ModelError(f"There is no device {name!r}. Choose one of {', '.join(DEVICES)}.")
    if name == "auto":
        gpu = "mps" if sys.platform == "darwin" else "cuda"
        # Asking torch costs its import, which a machine without a driver is spared.
        return gpu if (gpu == "mps" or _has_nvidia_driver()) and _torch_finds(gpu) else "cpu"
    if name != "cpu" and not _torch_finds(name):
        raise ModelError(f"The device {name} is not available: it needs {_NEEDS[name]}. Use the device cpu or auto.")
    return name


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _torch_finds(gpu: str) -> bool:
    import torch

    return torch.cuda.is_available() if gpu == "cuda" else torch.backends.mps.is_available()
