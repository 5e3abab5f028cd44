"""One scene made ready for the studies: its cloud, the seeds that every operator gets, and its judges."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import parallel_map
from geosam3d.evaluate.judges import SurfaceJudge, ViewJudge
from geosam3d.evaluate.metrics import crossing_share, is_disconnected
from geosam3d.geometry.nodes import Nodes
from geosam3d.propagate import Cloud, Operator, Propagator
from geosam3d.propagate.operators import FeatureHeat, prepared, reads_features

Row = dict[str, Any]
SINGLE, MULTI, SERIES = "single view", "multi-view", "series"


@dataclass(frozen=True, eq=False)
class Seeds:
    positive: Array  # (M,) by node
    negative: Array

    def labels(self, propagate: Propagator) -> Array:
        """(M,). From copies, since a plug-in that scales them in place would change the next operator's."""
        return propagate(self.positive.copy(), self.negative.copy())

    def select(self, propagate: Propagator) -> Array:
        return self.labels(propagate) > 0.5

    def agreement(self, mask: Array) -> float:
        """A mask's IoU with the evidence: a confidence that needs no truth, and is alike for every operator."""
        return float(self.positive @ mask / max(self.positive.sum() + self.negative @ mask, 1e-9))


@dataclass(frozen=True, eq=False)
class Case:
    """One prompt's seeds. Prompts that lead to the same evidence share one `Seeds`."""

    thing: int
    policy: str
    evidence: str  # SINGLE, MULTI, or SERIES: the single views of several clicks, summed
    seeds: Seeds
    prompts: int = 1


class Bench(ABC):
    """Everything is made when first needed, so a study whose results are stored costs nothing."""

    name: str
    dataset: str
    key: str  # changes with whatever changes a result, but for the operator
    names: dict[int, str]  # of the objects
    up: Array
    device = "cpu"

    @property
    @abstractmethod
    def nodes(self) -> Nodes: ...

    @property
    @abstractmethod
    def plain_cloud(self) -> Cloud: ...

    @property
    @abstractmethod
    def cloud(self) -> Cloud:
        """With learned features."""

    @property
    @abstractmethod
    def cases(self) -> list[Case]: ...

    @property
    @abstractmethod
    def surface(self) -> SurfaceJudge | None: ...

    @property
    @abstractmethod
    def views(self) -> ViewJudge: ...

    @abstractmethod
    def partitions(self) -> list[tuple[Array, Array, Array]]:
        """The lifted masks that the features are learned from, by view."""

    def cloud_for(self, operator: Operator) -> Cloud:
        return self.cloud if reads_features(operator) else self.plain_cloud

    def blended(self, seeds: Seeds, labels: Array) -> Array | None:
        """(M,) an operator's `labels` as the product would blend them with the votes, where there is a product."""
        return None

    def bucket(self, thing: int) -> str | None:
        return None

    def card(self) -> Row:
        """How the scene was made and measured."""
        graph, labels = self.plain_cloud.graph(), self.node_labels
        card: Row = {"scene": self.name, "dataset": self.dataset, "gaussians": len(self.nodes.scene)}
        card |= {"edges": len(graph.weights) // 2, "objects": len({case.thing for case in self.cases})}
        partitions = self.partitions()
        card |= {"feature_views": len(partitions), "feature_masks": count_masks(partitions)}
        if labels is not None:
            card["crossing_edges"] = crossing_share(graph, labels)
            card["crossing_weight"] = crossing_share(graph, labels, weighted=True)
            card["crossing_weight_with_features"] = crossing_share(FeatureHeat().kernel(self.cloud).graph, labels, True)
        return card

    @cached_property
    def node_labels(self) -> Array | None:
        """(M,) the true object of each node, or -1."""
        if self.surface is None:
            return None
        labels = np.full(len(self.nodes) + 1, -1)
        labels[self.nodes.owners] = self.surface.gaussian_labels
        return labels[:-1]

    def run(
        self, operator: Operator, cases: Sequence[Case], *, full: bool = False, cloud: Cloud | None = None
    ) -> list[Row]:
        """A row for each case. `full` runs them one at a time, to time them, and scores them in 2D and blended too."""
        propagate = prepared(operator, cloud or self.cloud_for(operator))
        distinct = list({(case.seeds, case.thing): None for case in cases})

        def answer(seeds: Seeds) -> tuple[Array, float]:
            start = time.perf_counter()
            return seeds.labels(propagate), time.perf_counter() - start

        if full and distinct:
            answer(distinct[0][0])  # the first call loads kernels
        evidence = [seeds for seeds, _ in distinct]
        answers = list(map(answer, evidence)) if full else parallel_map(answer, evidence)
        things = [thing for _, thing in distinct]
        scores = self.score(things, [self.nodes.spread(labels > 0.5) for labels, _ in answers], full)
        blends = (self.blended(seeds, labels) for seeds, (labels, _) in zip(evidence, answers, strict=True))
        if full and (masks := [self.nodes.spread(blend > 0.5) for blend in blends if blend is not None]):
            for row, blended in zip(scores, self.score(things, masks, in_2d=False), strict=True):
                row["blended_iou"] = blended["iou"]
        for row, seeds, (labels, seconds) in zip(scores, evidence, answers, strict=True):
            mask = labels > 0.5
            row |= {"seconds": seconds, "confidence": seeds.agreement(mask)}
            row["disconnected"] = is_disconnected(mask, self.plain_cloud.graph())
        rows = dict(zip(distinct, scores, strict=True))
        return [
            self.about(case.thing)
            | {"policy": case.policy, "evidence": case.evidence, "prompts": case.prompts}
            | rows[case.seeds, case.thing]
            for case in cases
        ]

    def score(self, things: Sequence[int], masks: Sequence[Array], in_2d: bool) -> list[Row]:
        """`iou` and `leakage` are in 3D where there is a true surface, and otherwise in 2D."""
        rows: list[Row] = self.views.score(things, masks) if in_2d or not self.surface else [{} for _ in things]
        for row, thing, mask in zip(rows, things, masks, strict=True):
            row |= self.surface.score(thing, mask) if self.surface else {}
            row["iou"] = row["iou3d" if self.surface else "iou2d"]
        return rows

    @property
    def group(self) -> str:
        """The data set as the tables call it. No mean may mix IoU in 3D with IoU in 2D."""
        return self.dataset if self.surface else f"{self.dataset} (2D)"

    def about(self, thing: int) -> Row:
        return {
            "dataset": self.group,
            "scene": self.name,
            "object": thing,
            "name": self.names[thing],
            "bucket": self.bucket(thing),
        }


def count_masks(partitions: Sequence[tuple[Array, Array, Array]]) -> int:
    return sum(len(np.unique(labels[labels >= 0])) for _, labels, _ in partitions)
