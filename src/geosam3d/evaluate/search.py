"""One search for every operator, on scenes that are never reported.

Each setting steps along its list of values while the mean IoU gains 0.0005, for at most 80 trials, on single-view and
multi-view seeds alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from geosam3d.core.errors import InputError
from geosam3d.core.plugins import plugin_key
from geosam3d.evaluate.bench import MULTI, SINGLE, Bench, Case, Row
from geosam3d.evaluate.store import Store
from geosam3d.propagate import Operator

MAX_TRIALS = 80
MIN_GAIN = 0.0005  # in IoU. Less is noise, and would make the result wander


def tune(operator: Operator, benches: Sequence[Bench], store: Store) -> tuple[Operator, Row]:
    """The settings with the best mean IoU, from one view and from many alike, and a record of the search."""

    def merit(trial: Operator) -> float:
        def ious(bench: Bench) -> list[float]:
            return [row["iou"] for row in bench.run(trial, tuning_cases(bench))]

        key = plugin_key(trial)
        return float(np.mean([iou for b in benches for iou in store.record(("tune", b.key, key), lambda b=b: ious(b))]))  # type: ignore[misc]

    return climb(operator, merit)


def climb(operator: Any, merit: Callable[[Any], float]) -> tuple[Any, Row]:
    """Step one setting at a time along its `SEARCH` values, for as long as any step gains."""
    search = _search(operator)
    measured = cache(lambda values: merit(replace(operator, **dict(values)) if values else operator))
    best = {name: getattr(operator, name) for name in search}
    before = score = measured(tuple(best.items()))
    improved = True
    while improved:
        improved = False
        for name, values in search.items():
            at = values.index(best[name]) if best[name] in values else len(values) // 2
            for steps in (values[at:], values[: at + 1][::-1]):
                misses = 0
                for value in (value for value in steps if value != best[name]):
                    if misses == 1 or measured.cache_info().currsize >= MAX_TRIALS:
                        break
                    trial = best | {name: value}
                    if (found := measured(tuple(trial.items()))) > score + MIN_GAIN:
                        best, score, improved = trial, found, True
                    else:
                        misses += 1
    record = {"settings": best, "trials": measured.cache_info().currsize, "iou_before": before, "iou": score}
    return replace(operator, **best) if best else operator, record


def _search(operator: Any) -> dict[str, list[Any]]:
    """With plain numbers for NumPy's, which JSON does not take."""
    search = getattr(operator, "SEARCH", {})
    known = [field.name for field in fields(operator)] if is_dataclass(operator) else []
    if odd := [name for name in search if name not in known]:
        kind = type(operator).__name__
        raise InputError(f"{kind}.SEARCH lists {odd[0]!r}, which cannot be tuned. Make it a field of a dataclass.")
    return {name: [v.item() if isinstance(v, np.generic) else v for v in values] for name, values in search.items()}


def tuning_cases(bench: Bench) -> list[Case]:
    """For each object, two single-view and two multi-view cases, with the policies taking turns."""
    chosen = []
    for thing in bench.names:
        for kind in (SINGLE, MULTI):
            cases = [case for case in bench.cases if (case.thing, case.evidence) == (thing, kind)]
            chosen += (2 * cases)[thing % max(len(cases), 1) :][:2]
    return chosen
