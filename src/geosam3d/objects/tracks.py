"""Masks from different views that show the same thing."""

from dataclasses import dataclass

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.objects.cohesion import main_piece
from geosam3d.objects.masks import MaskTable

MATCH = 0.6  # the IoU from which a mask shows the same thing
SAME = 0.8  # and from which it would only find that thing again
MIN_NODES = 4
_ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Track:
    """One thing, as the masks that show it."""

    masks: Array  # into the table: the best one in each view that has any
    rows: Array  # the nodes that those masks vote for, ascending
    areas: Array  # (V,) its size in each view
    shared: Array  # (K,) what it has in common with every mask, in that mask's view
    overlaps: Array  # (K,) the same as IoU


def measure(table: MaskTable, masks: Array) -> Track:
    """The thing that `masks` vote for."""
    rows = main_piece(table.majority(masks), table.points, table.pixels)
    areas, shared = table.areas(rows), table.shared(rows)
    return Track(masks, rows, areas, shared, shared / (areas[table.views] + table.sizes - shared + 1e-6))


def follow(table: MaskTable, masks: Array) -> Track:
    """Add matching masks from other views, whose nodes in turn match views from further round."""
    track = measure(table, masks)
    for _ in range(_ROUNDS):
        matching = np.flatnonzero(track.overlaps > MATCH)
        matching = matching[np.argsort(-track.overlaps[matching] * table.quality[matching] ** 0.5, kind="stable")]
        best = matching[np.unique(table.views[matching], return_index=True)[1]]
        if not len(best) or np.array_equal(best, track.masks):
            break
        track = measure(table, best)
    return track


def is_same(track: Track, other: Track) -> bool:
    """Whether each fits the other's masks about as well as its own."""
    return all(
        guest.overlaps[host.masks].mean() > 0.9 * host.overlaps[host.masks].mean()
        for host, guest in ((track, other), (other, track))
    )


def find_tracks(table: MaskTable) -> list[Track]:
    """Every distinct thing, starting from the surest masks."""
    found: list[Track] = []
    spent = np.array([len(mask.rows) < MIN_NODES for mask in table.masks], bool)
    for seed in np.argsort(-table.quality, kind="stable").tolist():
        if not spent[seed]:
            track = follow(table, np.array([seed]))
            rivals = [other for other in found if other.overlaps[track.masks[0]] > MATCH]
            if len(track.rows) >= MIN_NODES and not any(is_same(track, other) for other in rivals):
                found.append(track)
            spent |= track.overlaps > SAME
    return found
