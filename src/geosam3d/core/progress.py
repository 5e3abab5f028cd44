"""The one stream of events that every front end listens to."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from geosam3d.core.gaussians import Gaussians


class Stage(StrEnum):
    """Each is the text that front ends show."""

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


def print_notices(event: Event) -> None:
    """A listener for a command that is too short for bars."""
    if isinstance(event, Notice):
        print(f"Note: {event.message}", file=sys.stderr)
