"""Numba, set up to say when it compiles."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event

from geosam3d.core.progress import Progress, Stage, wait_listener

# Everything but the promise of no NaN or infinity, which degenerate input breaks.
_OPTIONS: dict[str, Any] = {"fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"}, "error_model": "numpy"}
_kernels: set[Any] = set()


def make_kernel(function: Callable[..., Any]) -> Any:
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Numba can write neither beside the source nor in the home folder
        dispatcher.enable_caching()
    _kernels.add(dispatcher)
    return dispatcher


def make_inlined(function: Callable[..., Any]) -> Any:
    return numba.njit(forceinline=True, **_OPTIONS)(function)


class _Announcer(event.Listener):
    def on_start(self, compiling: Any) -> None:
        self._tell(compiling, 0)

    def on_end(self, compiling: Any) -> None:
        self._tell(compiling, 1)

    def _tell(self, compiling: Any, done: int) -> None:
        if compiling.data["dispatcher"] in _kernels:
            wait_listener()(Progress(Stage.COMPILING, done, 1))


event.register("numba:compile", _Announcer())
