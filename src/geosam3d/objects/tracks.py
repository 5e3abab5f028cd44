"""Masks from different views that show the same thing."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from geosam3d.core.arrays import Array
from geosam3d.objects.masks import MaskTable

MATCH = 0.6  # the IoU from which a mask shows the same thing
SAME = 0.8  # and from which it would only find that thing again
MIN_NODES = 4
_ROUNDS = 6
CELLS = 6  # across a thing. So a gap of a third of its length always parts it, and one of under a sixth never does
_MARGIN = 6  # cells round it, beyond which a stray is not even looked at
_SAMPLE = 2000
_NEIGHBOURING = np.ones((3, 3, 3), bool)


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
    matched: list[list[Track]] = [[] for _ in table.masks]  # by mask, the tracks that it matches
    for seed in np.argsort(-table.quality, kind="stable").tolist():
        if not spent[seed]:
            track = follow(table, np.array([seed]))
            if len(track.rows) >= MIN_NODES and not any(is_same(track, other) for other in matched[track.masks[0]]):
                found.append(track)
                for mask in np.flatnonzero(track.overlaps > MATCH).tolist():
                    matched[mask].append(track)
            spent |= track.overlaps > SAME
    return found


def main_piece(rows: Array, points: Array, weights: Array) -> Array:
    """The heaviest cluster of some nodes, given the (N, 3) places and (N,) weights of all."""
    for _ in range(2):  # without what was far off, the cells are smaller
        if len(rows) < 2:
            break
        places = points.take(rows, axis=0)
        ordered = np.sort(places[:: 1 + len(rows) // _SAMPLE].T)
        low, high = ordered[:, len(ordered.T) // 50], ordered[:, -1 - len(ordered.T) // 50]
        across = min(CELLS, np.sqrt(len(rows)) / 2)  # a few nodes lie far apart even on one surface
        cell = max(np.linalg.norm(high - low) / across, 1e-20)
        places = np.ascontiguousarray(places.T)  # NumPy is slow along rows of three
        cells = ((places - low[:, None]) / cell + _MARGIN).clip(0, CELLS + 2 * _MARGIN - 1).astype(np.int32)
        cells -= cells.min(1, keepdims=True)
        filled = np.zeros(cells.max(1) + 1, bool)
        flat = (cells[0] * filled.shape[1] + cells[1]) * filled.shape[2] + cells[2]
        filled.ravel()[flat] = True
        labels, count = ndimage.label(filled, _NEIGHBOURING)
        if count == 1:
            break
        pieces = labels.ravel()[flat]
        rows = rows[pieces == np.bincount(pieces, weights[rows] + 1e-9).argmax()]
    return rows
