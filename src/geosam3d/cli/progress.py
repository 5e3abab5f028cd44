"""The progress stream on stderr: bars in a terminal, and elsewhere one line a stage."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from geosam3d.core.progress import Event, Listener, Notice, Progress, reporting_waits

if TYPE_CHECKING:
    from rich import progress as bars


@contextmanager
def progress_bars() -> Iterator[Listener]:
    """A listener, which also hears of the block's downloads and compiling."""
    with ExitStack() as stack:
        display = _Display(stack)
        with reporting_waits(display):
            yield display


class _Display:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._lock = threading.Lock()
        self._tasks: dict[str, bars.TaskID] = {}

    @cached_property
    def _bars(self) -> "bars.Progress":
        """Most commands have nothing to show, and are spared the import."""
        from rich import progress as bars
        from rich.console import Console

        console = Console(stderr=True, markup=False, highlight=False)
        title = bars.TextColumn("{task.description}", markup=False)
        columns = title, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn()
        display = bars.Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False)
        return self._stack.enter_context(display) if console.is_terminal else display

    def __call__(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Notice):
                self._bars.console.print(f"Note: {event.message}", soft_wrap=True)
            elif isinstance(event, Progress):
                if event.title not in self._tasks:
                    self._tasks[event.title] = self._bars.add_task(event.title)
                    if self._bars.disable:
                        print(event.title, file=sys.stderr)
                self._bars.update(self._tasks[event.title], completed=event.done, total=event.total)
