"""Outlining a thing in the views that show it, but in which no click found it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.objects.masks import LiftedMask, MaskTable
from geosam3d.objects.prompter import Prompter
from geosam3d.objects.tracks import MATCH, MIN_NODES, SAME, measure

# Boxes in each round. The first ones rid the thing of what lay behind it, which would stretch the later boxes.
ROUNDS = (2, 6)
GLIMPSE = 0.15  # of its best view, under which a view shows too little of a thing to box it


@dataclass(eq=False)
class _Outlined:
    masks: dict[int, LiftedMask]  # by view
    asked: set[int]


def outline(
    table: MaskTable, things: Sequence[Sequence[LiftedMask]], prompter: Callable[[int], Prompter]
) -> list[list[LiftedMask]]:
    """Each thing's masks, with the model's answers to boxes round it, as far as those match it."""
    outlines = [_Outlined({mask.view: mask for mask in masks}, set()) for masks in things]
    for count in ROUNDS:
        requests: dict[int, list[tuple[_Outlined, Array, Array]]] = defaultdict(list)
        for thing in outlines:
            rows, areas, fits = _state(table, thing)
            # Views that show it most, of those that outline it least.
            wanted = areas * (SAME - fits) * (areas > GLIMPSE * areas.max())
            wanted[list(thing.asked)] = wanted[table.surveyed :] = 0
            for view in np.argsort(-wanted, kind="stable")[:count].tolist():
                if wanted[view] > 0 and len(table.visibilities[view].positions(rows)) >= MIN_NODES:
                    requests[view].append((thing, rows, fits))
                    thing.asked.add(view)
        for view, asked in sorted(requests.items()):
            boxes = np.array([table.visibilities[view].bounds(rows) for _, rows, _ in asked])
            for (thing, rows, fits), mask in zip(asked, prompter(view).box(boxes), strict=True):
                if _fit(table, rows, mask, list(thing.masks)) > max(MATCH, fits[view]):
                    thing.masks[view] = mask
    return [[mask for _, mask in sorted(thing.masks.items())] for thing in outlines]


def _state(table: MaskTable, thing: _Outlined) -> tuple[Array, Array, Array]:
    """Its nodes, and for each view its size and the IoU of its mask there."""
    masks = list(thing.masks.values())
    track = measure(table.extended(masks), len(table.masks) + np.arange(len(masks)))
    fits = np.zeros(len(track.areas))
    fits[list(thing.masks)] = track.overlaps[track.masks]
    return track.rows, track.areas, fits


def _fit(table: MaskTable, rows: Array, mask: LiftedMask, views: list[int]) -> float:
    """The mask's IoU with `rows`, among the nodes that `views` have had a say on."""
    judged = mask.rows[table.weights[mask.rows][:, views].any(1)]
    return table.overlap(rows, replace(mask, rows=judged))
