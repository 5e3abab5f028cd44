"""The one stream of events that every front end listens to."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum

from geosam3d.core.gaussians import Gaussians


class Stage(StrEnum):
    """Each is the text that front ends show."""

    DOWNLOADING = "Downloading"  # in bytes
    COMPILING = "Compiling for this machine, first run only"  # interrupts other stages, until `done` is `total`
    READING = "Reading photos"
    TRACKING = "Tracking"
    MAPPING = "Mapping"
    TRIANGULATING = "Triangulating"
    POSING = "Posing frames"
    DEPTH = "Measuring depth"
    DEPTH_PRIOR = "Predicting depth"
    FITTING = "Fitting Gaussians"
    IMPORTING = "Importing the splat"
    OBJECTS = "Finding objects"
    NAMES = "Naming objects"
    FEATURES = "Learning features"
    RESTORING = "Finding the saved objects again"
    MESHES = "Making meshes"
    FRAMES = "Exporting frames"
    JOBS = "Running jobs"


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of a named stage are finished."""

    stage: str  # a `Stage`, except in the evaluation, whose stages are named after its scenes
    done: int
    total: int
    subject: str = ""  # such as the model that is being downloaded

    @property
    def title(self) -> str:
        """Such as "Tracking" or "Downloading SAM 2 (156 MB)"."""
        size = f"({max(1, round(self.total / 1e6)):,} MB)" if self.stage == Stage.DOWNLOADING else ""
        return " ".join(filter(None, (self.stage, self.subject, size)))


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, though the work goes on."""

    message: str


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The Gaussians as they are part-way through the fit. The listener may keep them."""

    gaussians: Gaussians


Event = Progress | Notice | Snapshot
Listener = Callable[[Event], None]


def silent(event: Event) -> None:
    """The listener that ignores everything."""


_wait_listener: ContextVar[Listener] = ContextVar("wait_listener", default=silent)


@contextmanager
def reporting_waits(listener: Listener) -> Iterator[None]:
    """In this block, `listener` hears of work that starts wherever it is first needed: downloads, compiling, refits."""
    token = _wait_listener.set(wait_listener() if listener is silent else listener)
    try:
        yield
    finally:
        _wait_listener.reset(token)


def wait_listener() -> Listener:
    return _wait_listener.get()


def print_notices(event: Event) -> None:
    """A listener for a command that is too short for bars."""
    if isinstance(event, Notice):
        print(f"Note: {event.message}", file=sys.stderr)
