"""The one stream of events that every front end listens to."""

from collections.abc import Callable
from dataclasses import dataclass

from geosam3d.core.gaussians import Gaussians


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


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The Gaussians as they are part-way through the fit. The listener may keep them."""

    gaussians: Gaussians


Event = Progress | Notice | Snapshot
Listener = Callable[[Event], None]


def silent(event: Event) -> None:
    """The listener that ignores everything."""
