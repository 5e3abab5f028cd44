"""What geometry knows better than the mask model: that twins are two, and that nothing floats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.features.consensus import Track
from geosam3d.features.hierarchy import BEYOND_DOUBT, Hierarchy, Kind
from geosam3d.features.masks import LiftedMask
from geosam3d.features.repeats import copies
from geosam3d.features.sighting import Shown
from geosam3d.features.structure import Structure
from geosam3d.geometry.neighbours import KDTree

RIDER_SUPPORT = 0.55  # of a track that a larger one has swallowed


@dataclass(frozen=True, eq=False)
class Candidate:
    track: Track  # that it comes from
    kind: Kind
    masks: list[LiftedMask]


@dataclass(frozen=True, eq=False)
class Amender:
    hierarchy: Hierarchy
    structure: Structure
    sightings: Sequence[Shown]
    means: Array  # (N, 3)
    sample: Array  # the Gaussians that the rows of a track refer to

    def amended(self, found: list[Candidate]) -> list[Candidate]:
        """With twins parted, riders taken off and stems joined. What was found stays, as groups and parts."""
        kinds, objects, derived = {each.track: each.kind for each in found}, self.hierarchy.objects, {}
        taken = np.zeros(len(self.sample), bool)
        for each in found:
            if kinds[each.track] != Kind.OBJECT or each.kind != Kind.OBJECT:
                continue
            rows, doubted = each.track.rows, self.hierarchy.support(each.track) < BEYOND_DOUBT
            if doubted and (twins := copies(self.structure.points[rows])):
                derived[each] = [self._edited(each, np.intersect1d, self._nearer(rows[twin], rows)) for twin in twins]
                kinds[each.track] = Kind.GROUP
            elif riders := self._riders(each.track):
                off = np.concatenate([rider.rows for rider in riders])
                derived[each] = [self._edited(each, np.setdiff1d, self._nearer(off, np.union1d(rows, off)))]
                kinds |= {track: Kind.PART for track in objects if np.isin(track.rows, off).mean() > 0.7}
                kinds |= dict.fromkeys(riders, Kind.OBJECT) | {each.track: Kind.GROUP}
            elif stems := self._stems(each.track, taken):
                taken[np.concatenate(stems)] = True
                added = self._nearer(np.concatenate(stems), np.arange(len(self.sample)))
                derived[each] = [self._edited(each, np.union1d, added)]
                kinds |= {track: Kind.PART for track in objects if taken[track.rows].mean() > 0.7}
                kinds[each.track] = Kind.PART
        return [new for each in found for new in (*derived.get(each, ()), replace(each, kind=kinds[each.track]))]

    def _riders(self, whole: Track) -> list[Track]:
        """Small things that stand on `whole`, and that clicks find more surely than it: its masks took them in."""
        hierarchy, riders, rest = self.hierarchy, list[Track](), whole.rows
        sure = hierarchy.clicked(max(RIDER_SUPPORT, hierarchy.support(whole)))
        for track in sorted(sure, key=lambda track: -len(track.rows)):
            if (
                hierarchy.mass(track.rows) < 0.25 * hierarchy.mass(whole.rows)
                and np.isin(track.rows, rest).mean() > 0.4
            ):
                riders.append(track)
                rest = np.setdiff1d(rest, track.rows)
        if len(rest) < len(whole.rows) / 3:
            return []
        return [track for track in riders if self.structure.is_stacked(rest, track.rows)]

    def _stems(self, upper: Track, taken: Array) -> list[Array]:
        """Legs and poles that `upper` lacks. One that shows in glimpses falls into loose pieces and small objects."""
        s, free = self.structure, self.structure.under(upper.rows) & ~taken
        others = [track.rows for track in self.hierarchy.objects if track is not upper and free[track.rows].any()]
        loose = [rows for rows in self.hierarchy.loose if free[rows].any()]
        for rows in others:
            free[rows] &= s.is_slim_beside(rows, upper.rows)
        pieces = [*others, *loose, *s.columns(np.flatnonzero(free), upper.rows)]
        return [rows for rows in pieces if np.isin(rows, upper.rows).mean() < 0.8 and s.is_stem(rows, upper.rows)]

    def _nearer(self, chosen: Array, among: Array) -> Array:
        """(N,) bool: the Gaussians whose nearest row of `among` is one of `chosen`."""
        return np.asarray(np.isin(among, chosen)[KDTree(self.means[self.sample[among]]).query(self.means)[1]])

    def _edited(self, found: Candidate, combine: Callable[[Array, Array], Array], marked: Array) -> Candidate:
        masks = [
            replace(mask, members=combine(mask.members, np.flatnonzero(marked[self.sightings[mask.view].rows])))
            for mask in found.masks
        ]
        return replace(found, masks=masks)
