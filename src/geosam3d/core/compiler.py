"""Numba's dispatchers, made quicker to load and to compile, and able to share the work between processes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime.nrt import rtsys

from geosam3d.core.progress import Progress, Stage, wait_listener

Signature = tuple[Any, ...]  # Numba's types of the arguments
_OPTIONS = {
    "nopython": True,
    # Everything but the promise of no NaN or infinity, which degenerate input breaks.
    "fastmath": {"nsz", "arcp", "contract", "afn", "reassoc"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_PATIENCE = 60  # seconds to wait for another process that is compiling the same kernel


_FunctionCache: Any = caching.FunctionCache  # whose private parts have no types


class _Cache(_FunctionCache):  # type: ignore[misc]
    def load_overload(self, sig: Signature, target_context: Any) -> Any:
        """Numba would first import all that it can compile, though finished code needs only its allocator."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None

    def holds(self, sig: Signature, target_context: Any) -> bool:
        with self._guard_against_spurious_io_errors():
            return self._index_key(sig, target_context.codegen()) in self._cache_file._load_index()
        return False


class Kernel(CPUDispatcher):
    """Says when it has to compile. Of several processes that need it at once, one compiles and the others load it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions=_OPTIONS | {"nogil": True})
        self._disk: _Cache | None = None
        with suppress(RuntimeError):  # Numba can write neither beside the source nor in the home folder
            self._cache = self._disk = _Cache(function)

    @property
    def can_be_stored(self) -> bool:
        return self._disk is not None

    def is_compiled(self, sig: Signature) -> bool:
        return sig in self.overloads or (self._disk is not None and self._disk.holds(sig, self.targetctx))

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock:
            if self.is_compiled(sig):
                return super().compile(sig)
            wait_listener()(Progress(Stage.COMPILING, 0, 1))
            with self._turn(_PATIENCE):
                entry_point = super().compile(sig)
            wait_listener()(Progress(Stage.COMPILING, 1, 1))
            return entry_point

    def compile_unless_taken(self, sig: Signature) -> None:
        with self._turn(0) as is_ours:
            if is_ours and not self.is_compiled(sig):
                super().compile(sig)

    @contextmanager
    def _turn(self, patience: float) -> Iterator[bool]:
        """Whether no other process is compiling it."""
        with ExitStack() as stack:
            try:
                if self._disk:
                    name = f"{self.py_func.__module__}.{self.py_func.__name__}.lock"
                    stack.enter_context(FileLock(Path(self._disk.cache_path, name), timeout=patience))
                is_ours = True
            except (Timeout, OSError, NotImplementedError):  # or the file system has no locks
                is_ours = False
            yield is_ours


class Inlined(CPUDispatcher):
    """It has no entry for Python, which would take as long to compile as a small helper itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, targetoptions=_OPTIONS | {"forceinline": True, "no_cpython_wrapper": True})

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self.py_func.__name__} can be called from kernels only")
