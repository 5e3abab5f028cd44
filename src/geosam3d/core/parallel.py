"""Compiled kernels and the one thread pool that runs them.

Numba's own pool aborts when two threads call into it and resets torch's thread count,
so kernels release the GIL and run here instead.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

# Beyond this, per-thread buffers and hand-offs cost more than the extra cores give.
WORKERS: int = min(numba.config.NUMBA_NUM_THREADS, 16)  # type: ignore[attr-defined]
# Everything but the promise of no NaN or infinity, which degenerate input breaks.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_PREFIX = "geosam3d-worker"


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(WORKERS, thread_name_prefix=_PREFIX)


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but none of its threads
    os.register_at_fork(after_in_child=_start_pool)


def kernel(function: F) -> F:
    """Compile a function to machine code that is cached on disk and runs without the GIL."""
    return cast(F, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def inlined(function: F) -> F:
    """Compile a helper that is merged into the kernels that call it."""
    return cast(F, numba.njit(forceinline=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` over `items` on the pool, in order. Nested calls run in the calling worker."""
    if threading.current_thread().name.startswith(_PREFIX):
        return [function(item) for item in items]
    return list(_pool.map(function, items))


def parallel_ranges(function: Callable[..., R], count: int, *args: Any, parts: int = WORKERS) -> list[R]:
    """Call `function(start, stop, *args)` on `parts` even slices of `range(count)`."""
    return parallel_map(lambda part: function(count * part // parts, count * (part + 1) // parts, *args), range(parts))
