"""What a click, a box or a name may mean: tracks of the index, and what the mask model finds at the prompt itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
from scipy.special import softmax

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.prompts import Click, Frame
from geosam3d.geometry.nodes import Nodes
from geosam3d.geometry.pixels import inset, overlap
from geosam3d.geometry.samples import farthest_points
from geosam3d.objects.index import OUTSIDE, ObjectIndex
from geosam3d.objects.masks import LiftedMask, MaskTable, common_sizes
from geosam3d.objects.scores import Cues, Decision, Scores, click_cues, reading_cues, stacked, track_cues
from geosam3d.objects.survey import Clicks, Survey
from geosam3d.objects.tracks import MATCH, MIN_NODES, follow
from geosam3d.objects.views import PromptViews
from geosam3d.objects.visibility import PIXELS
from geosam3d.render import rasterize

STROKE_SPOTS = 12
STROKE_GAP = 8  # between them, in pixels of a picture with `PIXELS` pixels
ASKED_VIEWS = 2  # in which a click is put to the mask model
NEAR_DEGREES = 10  # views within this angle of a click's are about equally good stand-ins for it
CONTEXT = 0.1  # of a picture. Nearer its edge, the mask model sees too little round a click to tell part from whole
KNOWN = 0.75  # the IoU with some candidate from which a reading brings nothing new
TOUCHED = 0.1  # of a clicked pixel, for a track to be a candidate
GOOD_FIT = 0.75  # the IoU of a box with some track's, under which the mask model is asked in the box's own frame
SLACK = 0.1  # of a box's size: how far outside it still counts as in it
CONSIDERED = 24  # tracks, of those that have most in the box and least outside
RIVAL = 0.03  # of the best match's chance, under which another thing is not one more of its kind


@dataclass(frozen=True, eq=False)
class Spot:
    """One pixel of a picture."""

    frame: Frame
    camera: Camera
    place: Array  # (2,) as shares of the picture
    positive: bool
    rows: Array  # the nodes that show there
    weights: Array  # their shares of it

    @classmethod
    def at(cls, nodes: Nodes, camera: Camera, click: Click) -> Self:
        left, top = np.floor([click.x, click.y]).tolist()
        pixel = rasterize(nodes.scene, replace(camera, width=1, height=1, cx=camera.cx - left, cy=camera.cy - top))
        lifted = nodes.gather(pixel.lift(np.ones((1, 1, 1), np.float32)))[:, 0]
        rows = np.flatnonzero(lifted > 1e-3).astype(np.int32)
        place = np.array([(left + 0.5) / camera.width, (top + 0.5) / camera.height])
        return cls(click.frame, camera, place, click.positive, rows, lifted[rows] / max(lifted[rows].sum(), 1e-6))

    def share(self, rows: Array) -> float:
        """How much of the pixel some nodes cover. They are in ascending order."""
        found = np.searchsorted(rows, self.rows).clip(max=len(rows) - 1)
        return float(self.weights @ (rows[found] == self.rows)) if len(rows) else 0.0

    def is_met_by(self, rows: Array) -> bool:
        return (self.share(rows) > 0.5) == self.positive

    def point(self, means: Array) -> Array:
        """(3,) where it lies in the scene."""
        depth = np.quantile(self.camera.project(means[self.rows])[1], 0.5, weights=self.weights, method="inverted_cdf")
        return self.camera.unproject(np.asarray(depth), self.place * (self.camera.width, self.camera.height))


def stroke_points(mask: Array) -> Array:
    """(n, 2) pixels spread along strokes, starting from their middle."""
    pixels = np.argwhere(mask)[:, ::-1]
    if not len(pixels):
        return pixels
    thickness = inset(mask)[mask]
    pixels = pixels[thickness >= min(3, 0.6 * thickness.max())]
    chosen = [int(np.linalg.norm(pixels - pixels.mean(0), axis=1).argmin())]
    others = islice(farthest_points(pixels, np.linalg.norm(pixels - pixels[chosen[0]], axis=1)), STROKE_SPOTS - 1)
    chosen += [row for row, gap in others if gap > STROKE_GAP * (mask.size / PIXELS) ** 0.5]
    return pixels[chosen]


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


NOTHING = Ranking([], np.zeros(0))


class Finder:
    def __init__(self, survey: Survey, index: ObjectIndex, views: PromptViews, scores: Scores) -> None:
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
        beliefs = self.scores.beliefs(decision, cues, options, self.table.pixels)
        order = np.argsort(-beliefs, kind="stable")
        return Ranking([candidates[at] for at in order], beliefs[order])

    def at(self, spot: Spot) -> Ranking:
        """What a click there may mean."""
        table, clicks = self._probe(spot)
        readings = [table.masks[at] for at in clicks.masks.ravel()]
        touched = np.flatnonzero(spot.weights @ self.by_node[spot.rows] > TOUCHED)
        candidates = [self.indexed(track) for track in touched.tolist()]
        for at in np.argsort(-clicks.quality.ravel(), kind="stable").tolist():
            if not any(table.overlap(each.rows, readings[at]) > KNOWN for each in candidates):
                new = self.followed(table, int(clicks.masks.flat[at]), clicks)
                # In another view, something else may hide the spot. Any share will do, since glass hardly shows.
                is_clicked = new and spot.share(new.rows) > 0
                if new and is_clicked and not any(_is_duplicate(table, new.rows, each.rows) for each in candidates):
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

    def _showing(self, spot: Spot) -> list[tuple[int, Array]]:
        """The surveyed views that show a spot, with its place in each. First come those most like its own."""
        point, weights = spot.point(self.table.points), self.table.weights[spot.rows]
        shown = spot.weights @ (weights / (weights.max(1, keepdims=True) + 1e-6))
        rays = np.array([camera.position - point for camera in [spot.camera, *self.views.cameras]])
        rays /= np.linalg.norm(rays, axis=1, keepdims=True) + 1e-30
        angles = np.degrees(np.arccos((rays[1:] @ rays[0]).clip(-1, 1)))
        places = np.array([each.project(point)[0] / (each.width, each.height) for each in self.views.cameras])
        margins = np.minimum(places, 1 - places).min(1) * [each.sees(point) for each in self.views.cameras]
        merit = shown * np.minimum(margins / CONTEXT, 1) / (angles + NEAR_DEGREES)
        return [(view, places[view]) for view in np.argsort(-merit, kind="stable").tolist() if merit[view] > 0]

    def _probe(self, spot: Spot) -> tuple[MaskTable, Clicks]:
        """The table with the model's readings of the spot, and those readings."""
        node = spot.rows[[spot.weights.argmax()]]
        asked = [(self.views.surveyed(view), place) for view, place in self._showing(spot)[:ASKED_VIEWS]]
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


def boxed(finder: Finder, frame: Frame, box: Array) -> Ranking:
    """The things whose visible extent may be `box`, in shares of the picture. Each is whole, and never a slice."""
    view = finder.views.visibility(frame)
    slack = SLACK * (box[2:] - box[:2])
    within = ((view.places >= box[:2] - slack) & (view.places <= box[2:] + slack)).all(1)
    inside, outside = (view.weights[side] @ finder.by_node[view.rows[side]] for side in (within, ~within))
    filling = inside * (inside / (inside + outside + 1e-6)) ** 4
    tracks = np.argsort(-filling, kind="stable")[:CONSIDERED]
    candidates = [finder.indexed(track) for track in tracks[filling[tracks] > 0].tolist()]

    def cues_of(rows: Array) -> dict[str, float]:
        shown = view.positions(rows)
        held = shown[within[shown]]
        if not len(held):
            return {"fit": 0, "held": 0}
        # Strays far outside would stretch the bounds, so they count by their weight instead.
        return {
            "fit": float(overlap(view.bounds(view.rows[held]), box)),
            "held": float(view.weights[held].sum() / view.weights[shown].sum()),
        }

    placed = [cues_of(each.rows) for each in candidates]
    if max((each["fit"] * each["held"] ** 2 for each in placed), default=0) < GOOD_FIT:
        prompter = finder.views.other(frame)
        table = finder.table.extended(prompter.box(box[None]), [prompter.visibility])
        if new := finder.followed(table, len(table.masks) - 1):
            candidates.append(new)
            placed.append(cues_of(new.rows))
    if not candidates:
        return NOTHING
    known = stacked([each.cues for each in candidates])
    cues = stacked(placed) | {"offered": known["offered"], "agreement": known["agreement"]}
    cues["log_spill"] = np.log(1.05 - cues["held"])
    return finder.ranked(Decision.BOX, candidates, cues)


def named(finder: Finder, tracks: Array, fits: Cues) -> Ranking:
    """Those of `tracks` that the words name, given how well they fit each. Beliefs are against their naming nothing."""
    index, rows = finder.index, [finder.index.rows[track] for track in tracks]
    cues = fits | {
        "support": index.support[tracks],
        "log_views": np.log(index.cues["views"][tracks]),
        "bias": np.ones(len(tracks)),
    }
    with_nothing = {name: np.append(values, 0) for name, values in cues.items()}
    *chances, nothing = softmax(finder.scores.logits(Decision.TEXT, with_nothing, [*rows, np.zeros(0, np.int32)]))
    order = [at for at in np.argsort(chances)[::-1].tolist() if chances[at] > max(nothing, RIVAL * max(chances))]
    common = common_sizes([rows[at] for at in order], finder.table.pixels)
    nested = common > OUTSIDE * np.minimum(common.diagonal(), common.diagonal()[:, None])
    apart: list[int] = []
    for place in range(len(order)):  # a thing's parts, and what holds it, are not more things of its kind
        if not nested[place, apart].any():
            apart.append(place)
    beliefs = np.array([chances[order[place]] / (chances[order[place]] + nothing) for place in apart])
    matches = [finder.indexed(int(tracks[order[place]])) for place in apart]
    return Ranking(matches, beliefs)
