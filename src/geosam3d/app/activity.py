"""What some work is doing now, and what it has had to say."""

from collections.abc import Iterator
from contextlib import contextmanager

import geosam3d as gs
from geosam3d.app.schema import Task
from geosam3d.core.progress import Event, reporting_waits


class Activity:
    """A listener. Any thread may call it."""

    def __init__(self) -> None:
        self.notices: list[str] = []
        self._progress: gs.Progress | None = None
        self._compiling: gs.Progress | None = None  # which interrupts the other stages

    def __call__(self, event: Event) -> None:
        if isinstance(event, gs.Notice) and event.message not in self.notices:
            self.notices = [*self.notices, event.message]
        elif isinstance(event, gs.Progress):
            unfinished = event if event.done < event.total else None
            if event.stage == gs.Stage.COMPILING:
                self._compiling = unfinished
            else:
                self._progress = unfinished

    @property
    def task(self) -> Task | None:
        if compiling := self._compiling:
            return Task(title=compiling.title, share=None, amount=None)
        if not (progress := self._progress):
            return None
        amount = f"{progress.done / 1e6:,.0f} MB" if progress.stage == gs.Stage.DOWNLOADING else None
        return Task(title=progress.title, share=progress.done / progress.total, amount=amount)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Hear of the downloads and the compiling in this block, and forget them even if it fails."""
        try:
            with reporting_waits(self):
                yield
        finally:
            self._progress = self._compiling = None
