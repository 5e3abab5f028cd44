"""Compiled kernels and the one thread pool that runs them.

Numba's own pool aborts when two threads call into it and resets torch's thread count,
so kernels release the GIL and run here instead.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import Any, TypeVar, cast

from geosam3d.core.threads import CORES

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
R = TypeVar("R")

# Beyond this, per-thread buffers and hand-offs cost more than the extra cores give.
WORKERS = max(1, min(int(os.environ.get("NUMBA_NUM_THREADS") or CORES), 16))
_thread = threading.local()


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(WORKERS, thread_name_prefix="geosam3d")


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but none of its threads
    os.register_at_fork(after_in_child=_start_pool)


def kernel(function: F) -> F:
    """Compile a function to machine code that is cached on disk and runs without the GIL."""
    from geosam3d.core.compiler import Kernel  # what needs only the pool does without Numba

    return cast(F, Kernel(function))


def inlined(function: F) -> F:
    """Compile a helper that is merged into the kernels that call it."""
    from geosam3d.core.compiler import Inlined

    return cast(F, Inlined(function))


def parallel_map(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`function` over `items`, in order. The caller works too, which saves a hand-off. Nested calls run in place."""
    pending = deque(enumerate(items))
    results: list[Any] = [None] * len(pending)

    def work() -> None:
        was_busy, _thread.busy = getattr(_thread, "busy", False), True
        try:
            while pending:
                try:
                    index, item = pending.popleft()
                except IndexError:  # another thread took the last one
                    break
                results[index] = function(item)
        finally:
            pending.clear()  # after a failure, the others stop too
            _thread.busy = was_busy

    helpers = 0 if getattr(_thread, "busy", False) else min(WORKERS, len(pending)) - 1
    futures = [_pool.submit(copy_context().run, work) for _ in range(helpers)]
    try:
        work()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()
    return results


def parallel_ranges(function: Callable[..., R], count: int, *args: Any, parts: int = WORKERS) -> list[R]:
    """Call `function(start, stop, *args)` on `parts` even slices of `range(count)`."""
    return parallel_map(lambda part: function(count * part // parts, count * (part + 1) // parts, *args), range(parts))


def one_ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`, but each result is made in the background while the caller works on the one before."""
    with ThreadPoolExecutor(1) as background:
        earlier = None
        for item in items:
            later = background.submit(copy_context().run, function, item)
            if earlier:
                yield earlier.result()
            earlier = later
        if earlier:
            yield earlier.result()
