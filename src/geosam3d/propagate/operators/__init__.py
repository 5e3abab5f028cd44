"""Our operators and the baselines, by name. Their defaults come from the evaluation's tuning, on generated rooms.

Those are five rooms of seed 1000, and another reconstruction of them can move a setting by a step or two. The exception
is `feature-heat`. It keeps k at 12, smooths less for sharper outlines in 2D, and has `fill` at 0.45, so that stray
seeds do not claim the hidden floor behind an object.
"""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.plugins import check_methods, load_plugin
from geosam3d.propagate.cloud import Cloud, Operator, Propagator
from geosam3d.propagate.operators.cut import FeatureGraphCut, GraphCut
from geosam3d.propagate.operators.heat import FeatureHeat, HeatGeodesic, WholeHeat
from geosam3d.propagate.operators.literal import PaperHeat
from geosam3d.propagate.operators.nearest import EuclideanKnn, FeaturesOnly, ShortestPath, Votes
from geosam3d.propagate.operators.walker import FeatureRandomWalker, RandomWalker

__all__ = [
    "DEFAULT",
    "FEATURE_HEAT",
    "OPERATORS",
    "FeatureHeat",
    "HeatGeodesic",
    "needs_features",
    "prepared",
    "reads_features",
    "resolve_operator",
]

DEFAULT = "heat"  # the product's
FEATURE_HEAT = "feature-heat"  # the paper's
OPERATORS: dict[str, Operator] = {
    "votes": Votes(),
    "euclidean": EuclideanKnn(),
    "shortest-path": ShortestPath(),
    "random-walker": RandomWalker(),
    "graph-cut": GraphCut(),
    "paper-heat": PaperHeat(),
    DEFAULT: HeatGeodesic(),
    "features": FeaturesOnly(),
    FEATURE_HEAT: FeatureHeat(),
    "whole-heat": WholeHeat(),
    "feature-walker": FeatureRandomWalker(),
    "feature-cut": FeatureGraphCut(),
}


def resolve_operator(operator: str | Operator | None) -> Operator:
    """From one of the names above, `module:Class`, or an instance."""
    if operator is None or isinstance(operator, str):
        name = operator or DEFAULT
        if name not in OPERATORS and ":" not in name:
            raise InputError(f"There is no operator {name!r}. Choose one of {', '.join(OPERATORS)}, or module:Class.")
        operator = OPERATORS[name] if name in OPERATORS else load_plugin(name)
    check_methods(operator, "operator", "prepare")
    return operator


def reads_features(operator: Operator) -> bool:
    """Learning them takes seconds. A plug-in is taken to read them."""
    return type(operator) not in (Votes, EuclideanKnn, ShortestPath, RandomWalker, GraphCut, PaperHeat, HeatGeodesic)


def needs_features(operator: Operator) -> bool:
    """Whether it is known to read them."""
    return reads_features(operator) and type(operator) in map(type, OPERATORS.values())


def prepared(operator: Operator, cloud: Cloud) -> Propagator:
    """`operator.prepare`, with each answer checked. Without evidence for anything, nothing is selected."""
    propagate, name = operator.prepare(cloud), type(operator).__name__
    if not callable(propagate):
        raise InputError(f"{name}.prepare must return a function of (positive, negative).")

    def checked(positive: Array, negative: Array) -> Array:
        if not positive.any():
            return np.zeros(len(cloud), np.float32)
        labels = np.asarray(propagate(positive, negative), np.float32)
        if labels.shape != (len(cloud),) or not -1e-3 <= labels.min() <= labels.max() <= 1 + 1e-3:
            raise InputError(f"{name} must give one label from 0 to 1 for each of the {len(cloud)} points.")
        return labels.clip(0, 1)

    return checked
