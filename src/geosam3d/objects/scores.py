"""Named cues, and the linear scores on them, whose weights `tools/fit_scores.py` fits into `scores.json`.

The cues of a click's candidate:

- offered, log_offered: over all the clicks on it, how well one of the three readings matches it.
- divided: how often those readings are parts of it.
- assured_here: how well a reading of this click matches it, times SAM's confidence in that reading.
- log_under_click: its share of the clicked pixel.
- flat_support: it is flat, and this click's surest reading is something else, which therefore lies on it.
- new: the survey did not find it.
"""

import json
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from scipy.special import softmax

from geosam3d.core.arrays import Array
from geosam3d.objects.masks import MaskTable, common_sizes, pair_overlaps
from geosam3d.objects.survey import Clicks
from geosam3d.objects.tracks import Track

FITTED = Path(__file__).with_name("scores.json")
Cues: TypeAlias = dict[str, Array]  # each (C,), by name
_SAMPLE = 1500  # nodes on which a shape is measured
_FLAT = 0.1  # thickness over length, at which flatness has fallen to 1/e
_UNKNOWN = 0.3  # what one more click, not yet made, is expected to say of any track


class Decision(StrEnum):
    CLICK = "click"
    BOX = "box"
    CORRECTION = "correction"
    TEXT = "text"
    CONFIDENCE = "confidence"


class Scores:
    def __init__(self, weights: Mapping[str, Mapping[str, float]]) -> None:
        self.weights = weights

    @classmethod
    def fitted(cls) -> Self:
        return cls(json.loads(FITTED.read_text("utf-8")))

    def logits(self, decision: Decision, cues: Cues, options: Sequence[Array] = ()) -> Array:
        """(C,). `options`, the nodes that each would select, are for a subclass that gathers examples."""
        return np.asarray(sum(weight * cues[name] for name, weight in self.weights[decision].items()))

    def beliefs(self, decision: Decision, cues: Cues, options: Sequence[Array], pixels: Array) -> Array:
        """(C,) the chance that each option is what was meant. Options that are nearly the same pool theirs."""
        return pooled(softmax(self.logits(decision, cues, options)), pair_overlaps(common_sizes(options, pixels)))


def pooled(chances: Array, overlaps: Array) -> Array:
    return np.asarray(overlaps**2 @ chances)


def reading_cues(table: MaskTable, clicks: Clicks, areas: Array, shared: Array) -> Cues:
    """How the readings of clicks bear on things, as (..., P) arrays.

    `areas` (..., V) are the things' sizes in each view, and `shared` (..., P, 3) what each reading covers of them.
    """
    sizes, quality = table.sizes[clicks.masks], clicks.quality
    area = areas[..., table.views[clicks.masks]] + 1e-6
    overlaps = shared / (area + sizes - shared)
    covered, pure = shared / area, shared / (sizes + 1e-6)
    return {
        "offered": overlaps.max(-1),  # one of the readings is the thing
        "assured": (overlaps * quality).max(-1),  # and the model is sure of that one
        "favoured": overlaps[..., np.arange(len(quality)), quality.argmax(1)],  # the surest one is the thing
        "divided": (pure * (1 - covered)).mean(-1),  # the readings are parts of it
    }


def track_cues(table: MaskTable, clicks: Clicks, track: Track) -> dict[str, float]:
    """What is known of a track before any prompt."""
    inside = np.zeros(len(table.points), bool)
    inside[track.rows] = True
    on_it = clicks[inside[clicks.nodes]]
    readings = reading_cues(table, on_it, track.areas, track.shared[on_it.masks])
    cues = {name: float(values.sum() + _UNKNOWN) / (len(values) + 1) for name, values in readings.items()}
    best = np.zeros(len(track.areas))
    np.maximum.at(best, table.views, track.overlaps)
    sample = track.rows[:: 1 + len(track.rows) // _SAMPLE]
    spread = np.linalg.eigvalsh(np.cov(table.points[sample].T)).clip(min=1e-30)
    return cues | {
        "views": len(track.masks),
        "agreement": float(best @ track.areas / track.areas.sum()),
        "cropped": float(np.mean([table.masks[at].cropped for at in track.masks])),
        "size": float(table.pixels[track.rows].sum() / table.pixels.sum()),
        "flatness": float(np.exp(-np.sqrt(spread[0] / spread[2]) / _FLAT)),
    }


def click_cues(tracks: Cues, here: Cues, under: Array, is_new: Array) -> Cues:
    """For each candidate: from its `track_cues`, the `reading_cues` of this click, and its share `under` the click."""
    return {
        "offered": tracks["offered"],
        "log_offered": np.log(tracks["offered"]),
        "divided": tracks["divided"],
        "assured_here": here["assured"],
        "log_under_click": np.log(under + 0.1),
        "new": is_new,
        # What stands out on a flat thing lies on it, and is no part of it.
        "flat_support": tracks["flatness"] * (1 - here["favoured"]),
    }


def stacked(rows: list[dict[str, float]]) -> Cues:
    return {name: np.array([row[name] for row in rows], float) for name in (rows[0] if rows else ())}
