"""What a prompt may mean: tracks of the index, and what the mask model finds at the prompt itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.objects.cues import Cues, click_cues, reading_cues, stacked, track_cues
from geosam3d.objects.index import ObjectIndex
from geosam3d.objects.masks import LiftedMask, MaskTable
from geosam3d.objects.scores import Decision, Scores
from geosam3d.objects.survey import Clicks, Survey
from geosam3d.objects.tracks import MATCH, MIN_NODES, follow
from geosam3d.segment.spots import Spot
from geosam3d.segment.views import Views

ASKED_VIEWS = 2  # in which a click is put to the mask model
KNOWN = 0.75  # the IoU with some candidate from which a reading brings nothing new
TOUCHED = 0.1  # of a clicked pixel, for a track to be a candidate


@dataclass(frozen=True, eq=False)
class Candidate:
    rows: Array  # its nodes, ascending
    table: MaskTable  # which has the views of its masks
    masks: Sequence[LiftedMask]
    cues: dict[str, float]  # its `track_cues`
    track: int | None  # its number in the index, unless the prompt found it


@dataclass(frozen=True, eq=False)
class Ranking:
    candidates: list[Candidate]  # the likeliest first
    beliefs: Array  # (C,) the chance that each is what was meant

    @classmethod
    def of(cls, candidates: Sequence[Candidate], beliefs: Array) -> "Ranking":
        order = np.argsort(-beliefs, kind="stable")
        return cls([candidates[at] for at in order], beliefs[order])


NOTHING = Ranking([], np.zeros(0))


class Finder:
    def __init__(self, survey: Survey, index: ObjectIndex, views: Views, scores: Scores) -> None:
        self.table = survey.table
        self.index = index
        self.views = views
        self.scores = scores
        self._clicks = survey.clicks
        self.by_node = index.by_node(len(survey.points))

    def indexed(self, track: int) -> Candidate:
        masks = [self.table.masks[at] for at in self.index.masks[track]]
        cues = {name: float(values[track]) for name, values in self.index.cues.items()}
        return Candidate(self.index.rows[track], self.table, masks, cues, track)

    def followed(self, table: MaskTable, mask: int, clicks: Clicks | None = None) -> Candidate | None:
        """The thing that a new mask shows, with the survey's masks that match it."""
        track = follow(table, np.array([mask])) if len(table.masks[mask].rows) >= MIN_NODES else None
        if track is None or len(track.rows) < MIN_NODES or track.overlaps[mask] < MATCH**2:
            return None
        cues = track_cues(table, self._clicks + clicks if clicks else self._clicks, track)
        return Candidate(track.rows, table, [table.masks[at] for at in track.masks], cues, None)

    def ranked(self, decision: Decision, candidates: list[Candidate], cues: Cues) -> Ranking:
        options = [each.rows for each in candidates]
        return Ranking.of(candidates, self.scores.beliefs(decision, cues, options, self.table.pixels))

    def at(self, spot: Spot) -> Ranking:
        """What a click there may mean."""
        table, clicks = self._probe(spot)
        readings = [table.masks[at] for at in clicks.masks.ravel()]
        touched = np.flatnonzero(spot.weights @ self.by_node[spot.rows] > TOUCHED)
        candidates = [self.indexed(track) for track in touched.tolist()]
        for at in np.argsort(-clicks.quality.ravel(), kind="stable").tolist():
            if not any(table.overlap(each.rows, readings[at]) > KNOWN for each in candidates):
                new = self.followed(table, int(clicks.masks.flat[at]), clicks)
                if new and not any(_is_duplicate(table, new.rows, each.rows) for each in candidates):
                    candidates.append(new)
        if not candidates:
            return NOTHING
        areas = [table.areas(each.rows) for each in candidates]
        shared = [table.shared_with(each.rows, readings) for each in candidates]
        here = reading_cues(table, clicks, np.array(areas), np.reshape(shared, (len(candidates), -1, 3)))
        cues = click_cues(
            stacked([each.cues for each in candidates]),
            {name: values.mean(1) for name, values in here.items()},
            under=np.array([spot.share(each.rows) for each in candidates]),
            is_new=np.array([each.track is None for each in candidates], float),
        )
        return self.ranked(Decision.CLICK, candidates, cues)

    def _probe(self, spot: Spot) -> tuple[MaskTable, Clicks]:
        """The table with the model's readings of the spot, and those readings."""
        node = spot.rows[[spot.weights.argmax()]]
        asked = [(self.views.surveyed(view), place) for view, place in self.views.showing(spot)[:ASKED_VIEWS]]
        unsurveyed = []
        if not asked:
            asked = [(self.views.other(spot.frame), spot.place)]
            unsurveyed = [asked[0][0].visibility]
        probes = [prompter.click(place[None], node)[0] for prompter, place in asked]
        readings = [mask for probe in probes for mask in probe.readings]
        places = len(self.table.masks) + np.arange(len(readings))
        return self.table.extended(readings, unsurveyed), Clicks.of(probes, places)


def _is_duplicate(table: MaskTable, rows: Array, others: Array) -> bool:
    common = table.pixels[np.intersect1d(rows, others, assume_unique=True)].sum()
    return bool(common > 0.9 * (table.pixels[rows].sum() + table.pixels[others].sum() - common))
