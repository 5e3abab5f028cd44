"""Work on a GPU, and going on without it once it has failed."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

from geosam3d.core.errors import GeoSamError

T = TypeVar("T")

_mps_lock = threading.RLock()  # torch's Metal backend is not thread-safe: pytorch issue 197805
_failures: dict[str, str] = {}


def run_on(device: str, work: Callable[[str], T]) -> T:
    """`work(device)`, or `work("cpu")` if that fails. After one failure, the process keeps off that GPU."""
    if device != "cpu" and device not in _failures:
        try:
            with _mps_lock if device == "mps" else nullcontext():
                return work(device)
        except GeoSamError:
            raise
        except Exception as error:  # drivers, torch and gsplat share no narrower class
            cause = cause_of(error)
            if _failures.setdefault(device, cause) is cause:  # several threads may fail at once
                # Logged, since most of the callers have no listener. By default it goes to stderr.
                logging.getLogger("geosam3d").warning("Note: The GPU failed (%s), so the CPU takes over.", cause)
    return work("cpu")


def cause_of(error: Exception) -> str:
    """One line: a compiler's or a driver's message can take pages."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"
