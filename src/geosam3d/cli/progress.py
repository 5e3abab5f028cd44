"""The progress stream as bars on stderr."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from geosam3d.core.progress import Event, Listener, Notice, Progress


@contextmanager
def progress_bars() -> Iterator[Listener]:
    """A listener. Where stderr is not a terminal, it prints one line a stage."""
    console, lock = Console(stderr=True, markup=False, highlight=False), threading.Lock()
    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    display = bars.Progress(*columns, console=console, disable=not console.is_terminal, redirect_stdout=False)
    tasks: dict[str, bars.TaskID] = {}

    def listen(event: Event) -> None:
        with lock:
            if isinstance(event, Notice):
                console.print(f"Note: {event.message}", soft_wrap=True)
            if not isinstance(event, Progress):
                return
            if event.stage not in tasks:
                tasks[event.stage] = display.add_task(event.stage)
                if not console.is_terminal:
                    console.print(event.stage)
            display.update(tasks[event.stage], completed=event.done, total=event.total)

    if console.is_terminal:
        with display:
            yield listen
    else:
        yield listen
