"""The named quantities by which a click chooses among candidates. `scores.json` says what each is worth."""

from typing import TypeAlias

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.objects.masks import MaskTable
from geosam3d.objects.survey import Clicks
from geosam3d.objects.tracks import Track

Cues: TypeAlias = dict[str, Array]  # each (C,), by name
_SAMPLE = 1500  # nodes on which a shape is measured
_UNKNOWN = 0.3  # what one more click, not yet made, is expected to say of any track


def reading_cues(table: MaskTable, clicks: Clicks, areas: Array, shared: Array) -> Cues:
    """How the readings of clicks bear on things, as (..., P) arrays.

    `areas` (..., V) are the things' sizes in each view, and `shared` (..., P, 3) what each reading covers of them.
    """
    sizes, quality = table.sizes[clicks.masks], clicks.quality
    area = areas[..., table.views[clicks.masks]] + 1e-6
    overlaps = shared / (area + sizes - shared)
    covered, pure = shared / area, shared / (sizes + 1e-6)

    def of_reading(chosen: Array) -> Array:
        return np.asarray(overlaps[..., np.arange(len(chosen)), chosen])

    return {
        "offered": overlaps.max(-1),
        "offq": (overlaps * quality).max(-1),
        "favoured": of_reading(quality.argmax(1)),
        "narrowest": of_reading(sizes.argmin(1)),
        "widest": of_reading(sizes.argmax(1)),
        "t2": overlaps[..., 1],
        "t3q": (overlaps * quality)[..., 2],
        "t2in": (pure * (1 - covered))[..., 1],
        "soft": (overlaps * quality**2).sum(-1) / ((quality**2).sum(-1) + 1e-6),
        "detailed": (quality * pure * (1 - covered).clip(min=0) ** 8).max(-1),
        "outgrown": (quality * covered * (1 - pure)).max(-1),
    }


def track_cues(table: MaskTable, clicks: Clicks, track: Track, neighbours: Array) -> dict[str, float]:
    """What is known of a track before any prompt. `neighbours` are each node's nearest, (N, k)."""
    inside = np.zeros(len(table.points), bool)
    inside[track.rows] = True
    on_it = clicks[inside[clicks.nodes]]
    readings = reading_cues(table, on_it, track.areas, track.shared[on_it.masks])
    cues = {name: float(values.sum() + _UNKNOWN) / (len(values) + 1) for name, values in readings.items()}
    best = np.zeros(len(track.areas))
    np.maximum.at(best, table.views, track.overlaps)
    sample = track.rows[:: 1 + len(track.rows) // _SAMPLE]
    beside = neighbours[sample]
    rim = (~inside[beside] & (table.pixels[beside] > 0)).mean()
    spread = np.linalg.eigvalsh(np.cov(table.points[sample].T)).clip(min=1e-30)
    return cues | {
        "views": len(track.masks),
        "agreement": float(best @ track.areas / track.areas.sum()),
        "quality": float(table.quality[track.masks].max()),
        "cropped": float(np.mean([table.masks[at].cropped for at in track.masks])),
        "size": float(table.pixels[track.rows].sum() / table.pixels.sum()),
        "bulk": float(np.sqrt(spread[0] / spread[2])),
        "contact": float(rim * np.sqrt(len(track.rows))),
    }


def click_cues(tracks: Cues, here: Cues, under: Array, is_new: Array) -> Cues:
    """For each candidate: from its `track_cues`, the `reading_cues` of this click, and its share `under` the click."""
    on_something_else = 1 - here["favoured"]
    return (
        {name: tracks[name] for name in here}
        | {f"h_{name}": values for name, values in here.items()}
        | {
            "under": under,
            "lunder": np.log(under + 0.1),
            "new": is_new,
            "loff": np.log(tracks["offered"]),
            "views": np.log(tracks["views"]),
            "agreement": tracks["agreement"],
            "quality": tracks["quality"],
            "cropped": tracks["cropped"] ** 0.5,
            "size": np.log(tracks["size"]),
            "bulk": tracks["bulk"],
            "lbulk": np.log(tracks["bulk"] + 0.02),
            "contact": np.log(tracks["contact"] + 0.3),
            "flatf": np.exp(-10 * tracks["bulk"]) * on_something_else,
            "bigf": tracks["size"] ** 0.5 * on_something_else,
            "cropf": tracks["cropped"] ** 0.5 * on_something_else,
        }
    )


def stacked(rows: list[dict[str, float]]) -> Cues:
    return {name: np.array([row[name] for row in rows], float) for name in (rows[0] if rows else ())}
