"""The studies. Each gives rows for one scene, kept in the store by scene and operator.

- operators: by evidence, policy, class, scene and bucket.
- prompts: 1, 2, 4 and 8 random clicks, with their single views summed.
- sensitivity: k, the three bandwidths, the heat time and the solver's tolerance, of `feature-heat`.
- features: learned from the masks of 0, 1, 2, 4, 8 and all views. All views still settle which masks are whole objects.
- product: `Scene.segment` with its defaults, whatever operators are compared or tuned.
- text: each object that is alone with its name, and absent things: the capture's own, or six common ones.
- scaling: 10,000 to 3 million Gaussians, for `euclidean`, `heat`, `feature-heat` and plug-ins.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from geosam3d.core.errors import CaptureError, PromptError
from geosam3d.core.plugins import plugin_key
from geosam3d.core.progress import silent
from geosam3d.core.prompts import Prompt, Text
from geosam3d.evaluate.bench import MULTI, SERIES, SINGLE, Bench, Case, Row, count_masks
from geosam3d.evaluate.captures import CaptureBench
from geosam3d.evaluate.clicks import COUNTS
from geosam3d.evaluate.metrics import is_disconnected
from geosam3d.evaluate.search import tuning_cases
from geosam3d.evaluate.store import Store
from geosam3d.objects.cloud import learn_features
from geosam3d.propagate import Operator
from geosam3d.propagate.operators import FEATURE_HEAT, OPERATORS

PRODUCT = "product"
# Of feature-aware heat. Bandwidths and heat time are factors on the values in use.
SWEEPS = {
    "k": (4, 8, 12, 16, 32),
    "position": (0.25, 0.5, 1, 2, 4),
    "color": (0.25, 0.5, 1, 2, 4),
    "feature": (0.25, 0.5, 1, 2, 4),
    "heat_time": (0.01, 0.1, 1, 10, 100),
    "tolerance": (0.3, 0.1, 0.01, 0.001, 0.0001),
}
FEATURE_VIEWS = (0, 1, 2, 4, 8)
ABSENT = ("bicycle", "umbrella", "laptop", "cactus", "guitar", "traffic cone")

Operators = Mapping[str, Operator]
Study = Callable[[Bench, Operators, Store], Iterator[Row]]


def operators(bench: Bench, chosen: Operators, store: Store) -> Iterator[Row]:
    """Every operator on the same seeds, from one prompt."""
    yield from _compare(bench, chosen, store, (SINGLE, MULTI), full=True)


def prompts(bench: Bench, chosen: Operators, store: Store) -> Iterator[Row]:
    """The same from 1, 2, 4 and 8 clicks, each in a view of its own as far as there are labelled views."""
    yield from _compare(bench, chosen, store, (SERIES,), full=False)


def _compare(bench: Bench, chosen: Operators, store: Store, kinds: tuple[str, ...], full: bool) -> Iterator[Row]:
    def run(operator: Operator) -> list[Row]:
        return bench.run(operator, [case for case in bench.cases if case.evidence in kinds], full=full)

    for name, operator in chosen.items():
        rows = store.record((kinds, bench.key, plugin_key(operator)), partial(run, operator))
        yield from (row | {"operator": name} for row in rows)


def sensitivity(bench: Bench, chosen: Operators, store: Store) -> Iterator[Row]:
    """One setting of feature-aware heat at a time."""
    ours = chosen.get(FEATURE_HEAT, OPERATORS[FEATURE_HEAT])

    def run(operator: Operator) -> list[Row]:
        return bench.run(operator, _few_cases(bench))

    for setting, values in SWEEPS.items():
        for value in values:
            absolute = value if setting in ("k", "tolerance") else value * getattr(ours, setting)
            varied = replace(ours, **{setting: absolute})  # type: ignore[type-var]
            rows = store.record(("sensitivity", bench.key, plugin_key(varied)), partial(run, varied))
            yield from (row | {"operator": FEATURE_HEAT, "setting": setting, "value": value} for row in rows)


def features(bench: Bench, chosen: Operators, store: Store) -> Iterator[Row]:
    """Features learned again from the masks of a few views, down to none, and from all."""
    ours = chosen.get(FEATURE_HEAT, OPERATORS[FEATURE_HEAT])

    def run() -> list[Row]:
        partitions, gaussians, rows = bench.partitions(), bench.nodes.gaussians, list[Row]()
        for count in (*FEATURE_VIEWS, None):
            some, cloud = partitions, bench.cloud
            if count is not None and count < len(partitions):
                some = [partitions[int((at + 0.5) * len(partitions) / count)] for at in range(count)]
                cloud = learn_features(gaussians, bench.plain_cloud, some, bench.device, silent)
            about = {"operator": FEATURE_HEAT, "setting": "views", "value": "all" if count is None else count}
            rows += [
                row | about | {"masks": count_masks(some)} for row in bench.run(ours, _few_cases(bench), cloud=cloud)
            ]
        return rows

    yield from store.record(("features", bench.key, plugin_key(ours)), run)


def _few_cases(bench: Bench) -> list[Case]:
    return tuning_cases(bench)[::2]


def product(bench: Bench, chosen: Operators, store: Store) -> Iterator[Row]:
    """`Scene.segment` as users get it, whichever operators are being compared or tuned."""
    if isinstance(bench, CaptureBench):

        def run() -> list[Row]:
            asked = []
            for thing, (given, series) in bench.prompts.items():
                asked += [(thing, policy, some) for policy, some in given.items() if policy != "text"]
                asked += [(thing, SERIES, tuple(series[:count])) for count in COUNTS if series]
            return _segment(bench, asked)

        yield from store.record((PRODUCT, bench.key, bench.scene.segmenter_key), run)


def text(bench: Bench, chosen: Operators, store: Store) -> Iterator[Row]:
    """Each object that is alone with its name, by that name. And names of things that are not there."""
    if isinstance(bench, CaptureBench):

        def run() -> list[Row]:
            names = list(bench.names.values())
            asked = [
                (thing, "text", given.get("text", (Text(bench.names[thing]),)))
                for thing, (given, _) in bench.prompts.items()
                if names.count(bench.names[thing]) == 1
            ]
            bench.scene.indexer.looks  # noqa: B018 (so that the first prompt's time is like the others')
            labelled = " ".join([*names, *bench.labelled.excluded]).lower()
            absent = bench.labelled.absent
            if absent is None:
                absent = [name for name in ABSENT if name not in labelled]
            return _segment(bench, asked) + [
                {"dataset": bench.group, "scene": bench.name, "name": name, "policy": "absent"}
                | {"operator": PRODUCT, "refused": _select(bench, (Text(name),)) is None}
                for name in absent
            ]

        yield from store.record(("text", bench.key, bench.scene.indexer.names_key), run)


def _select(bench: CaptureBench, asked: tuple[Prompt, ...]) -> tuple[np.ndarray, float] | None:
    try:
        selection = bench.scene.segment(*asked)
    except (PromptError, CaptureError):
        return None
    return selection.mask, selection.confidence


def _segment(bench: CaptureBench, asked: list[tuple[int, str, tuple[Prompt, ...]]]) -> list[Row]:
    """A prompt that is refused selects nothing."""
    bench.scene.prepare()
    rows, masks = [], []
    for thing, policy, some in asked:
        start = time.perf_counter()
        found = _select(bench, some)
        seconds = time.perf_counter() - start
        mask, confidence = found or (np.zeros(len(bench.nodes.scene), bool), 0.0)
        row = {"operator": PRODUCT, "policy": policy, "prompts": len(some), "seconds": seconds, "refused": not found}
        disconnected = is_disconnected(bench.nodes.mean(mask) > 0.5, bench.plain_cloud.graph())
        rows.append(bench.about(thing) | row | {"confidence": confidence, "disconnected": disconnected})
        masks.append(mask)
    scores = bench.score([thing for thing, _, _ in asked], masks, in_2d=True)
    return [row | score for row, score in zip(rows, scores, strict=True)]


BY_SCENE: dict[str, Study] = {
    each.__name__: each for each in (operators, prompts, sensitivity, features, product, text)
}
