"""The one stream of events that every front end listens to."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of a named stage are finished."""

    stage: str
    done: int
    total: int


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, though the work goes on."""

    message: str


Event = Progress | Notice
Listener = Callable[[Event], None]


def silent(event: Event) -> None:
    """The listener that ignores everything."""
