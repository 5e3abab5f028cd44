"""Which device the networks run on."""

import ctypes
import sys

from geosam3d.core.errors import ModelError
from geosam3d.core.extras import lack_of, require
from geosam3d.core.gpu import run_on
from geosam3d.core.progress import Listener, Notice

DEVICES = ("auto", "cpu", "cuda", "mps")
_NEEDS = {"cuda": "an NVIDIA GPU, its driver and a CUDA build of torch", "mps": "a Mac with Apple silicon"}


def resolve_device(name: str = "auto") -> str:
    """One of "cpu", "cuda" and "mps" that works here. "auto" takes an NVIDIA GPU where there is one."""
    if name not in DEVICES:
        raise ModelError(f"There is no device {name!r}. Choose one of {', '.join(DEVICES)}.")
    if name == "auto":
        # Asking torch costs its import, which a machine without a driver is spared.
        name = "cuda" if _has_nvidia_driver() and not lack_of("torch") and _torch_finds("cuda") else "cpu"
    elif name != "cpu":
        require("torch", f"The device {name}")
        if not _torch_finds(name):
            raise ModelError(f"The device {name} is not available: it needs {_NEEDS[name]}. Choose cpu or auto.")
    return run_on(name, _tried)


def note_idle_gpu(listener: Listener) -> None:
    if _has_nvidia_driver() and (lack := lack_of("torch")):
        listener(Notice(f"The work runs on the CPU. Using this machine's NVIDIA GPU {lack}"))


def _tried(device: str) -> str:
    """torch reports a card as available even if it is full, or too old for torch's kernels."""
    if device == "cuda":
        import torch

        torch.ones(2, 2, device=device).matmul(torch.ones(2, 2, device=device)).cpu()
    return device


def _has_nvidia_driver() -> bool:
    if sys.platform == "darwin":
        return False
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _torch_finds(gpu: str) -> bool:
    import torch

    return torch.cuda.is_available() if gpu == "cuda" else torch.backends.mps.is_available()
