"""A capture beside its ground truth, whatever data set it comes from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from geosam3d.core.arrays import Array
from geosam3d.core.prompts import Prompt

HOLD_OUT = 8


@dataclass(frozen=True, eq=False)
class Thing:
    """One labelled object."""

    id: int  # above 0, which is the room
    name: str  # its class, and what a text prompt calls it
    # The data set's own prompts, by policy: center, boundary, random, box, scribble or text. The rest are drawn.
    prompts: Mapping[str, tuple[Prompt, ...]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Surface:
    """The true surface, in metres."""

    points: Array  # (M, 3)
    labels: Array  # (M,) the id of each point's thing, or 0
    well_seen: Array  # (M,) bool: enough frames show it, and its label is known. Only these are scored
    cam_from_world: Mapping[int, Array]  # (4, 4) by frame, OpenCV axes. They align a scene with the surface


@dataclass(frozen=True, eq=False)
class Labelled:
    """Only `source` ever reaches the product. Frames and pixels are counted as in the scene made from it."""

    name: str
    dataset: str
    source: Path  # whatever `reconstruct` takes
    things: Sequence[Thing]
    # For a frame and a thing's id: (H, W) bool where it shows, and (H, W) bool where that is not known.
    outline: Callable[[int, int], tuple[Array, Array]]
    prompt_frames: Sequence[int]  # frames with outlines, in which prompts may be drawn
    scored_frames: Sequence[int]  # frames with outlines, whose pixels `hold_out` keeps from the scene
    truth_files: Sequence[Path]  # results are keyed on their names and contents
    hold_out: int = HOLD_OUT
    surface: Surface | None = None  # without one, only 2D figures are given
    absent: Sequence[str] | None = None  # names of things that are not there, if the data set gives any
    dynamic: bool = False  # whether something moves during the capture
    excluded: Mapping[str, str] = field(default_factory=dict)  # labelled objects left out, each with the reason
