"""From the trials' rows to tables, and to a verdict on the aim."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.evaluate.bench import Row
from geosam3d.evaluate.clicks import POLICIES
from geosam3d.evaluate.metrics import AVERAGED_THRESHOLDS, average_precision, prompt_variance
from geosam3d.propagate.operators import DEFAULT, FEATURE_HEAT

# Each table's study, and what it groups by beside the data set.
TABLES = {
    "operators": ("operators", ("evidence", "operator")),
    "policies": ("operators", ("evidence", "operator", "policy")),
    "buckets": ("operators", ("evidence", "bucket", "operator")),
    "classes": ("operators", ("evidence", "name", "operator")),
    "scenes": ("operators", ("evidence", "scene", "operator")),
    "prompts": ("prompts", ("operator", "prompts")),
    "sensitivity": ("sensitivity", ("setting", "evidence", "value")),
    "features": ("features", ("evidence", "value")),
    "product": ("product", ("policy", "prompts")),
    "text": ("text", ("policy",)),
}
MEANS = ("iou", "blended_iou", "iou2d", "view_iou", "boundary_f", "leakage", "disconnected", "refused", "masks")
OURS = (FEATURE_HEAT, "whole-heat")
RIVALS = ("random-walker", "graph-cut")
# What a part of the method adds: the operator that has it, and the one that lacks only it.
PARTS = {"heat": (DEFAULT, "votes"), "features": (FEATURE_HEAT, DEFAULT)}
_RESAMPLES = 2000


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[object, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(key) for key in keys)].append(row)
    return groups


def summarise(rows: Sequence[Row]) -> Row:
    """Means are over objects, each the mean over its prompts, so that every object counts the same."""
    objects = list(grouped(rows, "scene", "object", "name").values())
    summary: Row = {"objects": len(objects), "trials": len(rows)}
    summary |= {key: _mean_of_means(objects, key) for key in MEANS if key in rows[0]}
    if "iou" in rows[0]:
        classes = [list(grouped(some, "scene", "object").values()) for some in grouped(rows, "name").values()]
        ious, confidences = [row["iou"] for row in rows], [row["confidence"] for row in rows]
        summary |= {
            "class_iou": float(np.mean([_mean_of_means(some, "iou") for some in classes])),
            "ap25": average_precision(ious, confidences, 0.25),
            "ap50": average_precision(ious, confidences, 0.5),
            "ap": float(np.mean([average_precision(ious, confidences, each) for each in AVERAGED_THRESHOLDS])),
            "variance": prompt_variance([[row["iou"] for row in some] for some in objects]),
            "ms": 1000 * float(np.median([row["seconds"] for row in rows])),
        }
    return summary


def _mean_of_means(groups: Sequence[Sequence[Row]], key: str) -> float:
    return float(np.mean([np.mean([row[key] for row in rows]) for rows in groups]))


def tables(trials: Sequence[Row]) -> dict[str, list[Row]]:
    clicks = [
        row | {"policy": "any click"} for row in trials if row["study"] == "product" and row["policy"] in POLICIES
    ]
    by_study = grouped([*clicks, *trials], "study")
    return {
        name: [
            dict(zip(("dataset", *keys), values, strict=True)) | summarise(rows)
            for values, rows in grouped(by_study.get((study,), []), "dataset", *keys).items()
            if None not in values
        ]
        for name, (study, keys) in TABLES.items()
    }


def verdicts(trials: Sequence[Row], seed: int) -> list[Row]:
    """Each part of the aim, for each data set, kind of evidence and form of feature-aware heat.

    `margin` is above zero where the part is met. `low` and `high` bound it at 95%, by resampling the objects.
    """
    found = []
    for where, by_operator in _by_object(trials):
        claims = [("leakage at most half", "euclidean", "leakage", 0.5, -1)]
        claims += [("higher IoU", rival, "iou", 1, 1) for rival in RIVALS]
        claims += [("lower variance", rival, "variance", 1, -1) for rival in RIVALS]
        for name, (claim, rival, measure, share, sign) in product(OURS, claims):
            pairs = zip(by_operator.get(name, []), by_operator.get(rival, []), strict=False)
            known = [(ours[measure], theirs[measure]) for ours, theirs in pairs if ours[measure] is not None]
            if known:
                ours, theirs = np.transpose(known)
                margins = sign * (ours - share * theirs)
                low, high = _interval(margins, seed)
                found.append(
                    where
                    | {"operator": name, "claim": claim, "rival": rival}
                    | {"ours": ours.mean(), "theirs": theirs.mean(), "margin": margins.mean(), "low": low, "high": high}
                    | {"verdict": _verdict(float(margins.mean()), low, high)}
                )
    return found


def gains(trials: Sequence[Row], seed: int) -> list[Row]:
    """The IoU that each of `PARTS` adds, alone and blended with the votes, with bounds as in `verdicts`."""
    found = []
    for where, by_operator in _by_object(trials):
        for (part, names), measure in product(PARTS.items(), ("iou", "blended_iou")):
            if all(name in by_operator and measure in by_operator[name][0] for name in names):
                ours, theirs = (np.array([row[measure] for row in by_operator[name]]) for name in names)
                low, high = _interval(ours - theirs, seed)
                found.append(
                    where
                    | {"part": part, "labels": "alone" if measure == "iou" else "blended"}
                    | {"without": theirs.mean(), "with": ours.mean(), "gain": (ours - theirs).mean()}
                    | {"low": low, "high": high}
                )
    return found


def _by_object(trials: Sequence[Row]) -> Iterator[tuple[Row, dict[object, list[Row]]]]:
    """For each data set and kind of evidence: every operator's summary of each object, in one order."""
    compared = [row for row in trials if row["study"] == "operators"]
    for (dataset, evidence), rows in grouped(compared, "dataset", "evidence").items():
        by_operator = {
            name: [summarise(some) for some in grouped(theirs, "scene", "object").values()]
            for (name,), theirs in grouped(rows, "operator").items()
        }
        yield {"dataset": dataset, "evidence": evidence}, by_operator


def _interval(differences: Array, seed: int) -> list[float]:
    draws = np.random.default_rng(seed).choice(differences, (_RESAMPLES, len(differences))).mean(1)
    return list(np.quantile(draws, [0.025, 0.975]).tolist())


def _verdict(margin: float, low: float, high: float) -> str:
    if margin > 0:
        return "met" if low > 0 else "met, within noise"
    return "not met" if high < 0 else "not met, within noise"
