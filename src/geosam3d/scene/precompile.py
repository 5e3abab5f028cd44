"""On a first run, other processes compile the kernels while the weights download and the footage is scanned.

`kernels.jsonl` lists them as a reconstruction, a click and a refit need them. One that it lacks is compiled at its
first call. `python -m tools.list_kernels` writes it.
"""

import gc
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from numba import types

from geosam3d.core.compiler import Kernel, Signature
from geosam3d.core.parallel import WORKERS

KERNEL_LIST = Path(__file__).with_name("kernels.jsonl")
_MOST_PROCESSES = 3


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The processes end with the block, or with this process."""
    with ExitStack() as stack:
        if any(kernel.can_be_stored and not kernel.is_compiled(sig) for kernel, sig in listed_kernels()):
            command, quiet = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
            for _ in range(max(1, min(WORKERS - 1, _MOST_PROCESSES))):
                with suppress(OSError):
                    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
                    stack.callback(stack.enter_context(process).kill)
        yield


def listed_kernels() -> Iterator[tuple[Kernel, Signature]]:
    for name, *arguments in map(json.loads, KERNEL_LIST.read_bytes().splitlines()):
        with suppress(ImportError, AttributeError):  # the list is older than the code
            kernel, sig = resolve_name(name), tuple(map(_type_from, arguments))
            if isinstance(kernel, Kernel) and len(sig) == kernel.py_func.__code__.co_argcount:
                yield kernel, sig


def line_for(kernel: Kernel, sig: Signature) -> str:
    return json.dumps([_name_of(kernel.py_func), *map(_spelling, sig)])


def _name_of(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__name__}"


def _spelling(kind: Any) -> Any:
    if hasattr(kind, "types"):  # a tuple, which may be a named one
        members = list(map(_spelling, kind.types))
        return {_name_of(kind.instance_class): members} if hasattr(kind, "instance_class") else members
    if isinstance(kind, types.Array):
        return f"{_spelling(kind.dtype)} {kind.ndim} {kind.layout}{'' if kind.mutable else ' readonly'}"
    return "boolean" if kind == types.boolean else str(kind)


def _type_from(spelling: Any) -> Any:
    if isinstance(spelling, dict):
        [(name, members)] = spelling.items()
        return types.BaseTuple.from_types(list(map(_type_from, members)), resolve_name(name))
    if isinstance(spelling, list):
        return types.BaseTuple.from_types(list(map(_type_from, spelling)))
    scalar, *array = spelling.split()
    if array:
        return types.Array(getattr(types, scalar), int(array[0]), array[1], readonly="readonly" in array)
    return getattr(types, scalar)


def _end_with_owner() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns once the owner's end of the pipe is closed
    os._exit(0)


if __name__ == "__main__":
    gc.disable()  # it would take a tenth of the time
    threading.Thread(target=_end_with_owner, daemon=True).start()
    for each, signature in listed_kernels():
        each.compile_unless_taken(signature)
