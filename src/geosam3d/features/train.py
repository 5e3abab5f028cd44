"""Trains a feature head on one scene's lifted masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.gpu import run_on
from geosam3d.core.progress import Listener, Notice, silent
from geosam3d.features.supervision import LiftedMasks
from geosam3d.models.device import has_torch
from geosam3d.propagate.graph import DEFAULT_BANDWIDTHS, Bandwidths, Graph
from geosam3d.propagate.heat import DEFAULT_HEAT_TIME


@dataclass(frozen=True, eq=False)
class TrainedFeatures:
    """Features, and the settings of the heat kernel that suit them and the Gaussians' colours."""

    features: Array  # (N, 16) float32, unit length; (N, 1) ones where there is no torch
    bandwidths: Bandwidths
    heat_time: float


def train_features(
    gaussians: Gaussians,
    graph: Graph,
    masks: Sequence[LiftedMasks],
    *,
    steps: int = 250,
    device: str = "cpu",
    listener: Listener = silent,
    seed: int = 0,
) -> TrainedFeatures:
    """Learn features that agree within each view's masks and differ between them. `graph` joins the Gaussians."""
    if len(graph) != len(gaussians):
        raise InputError(f"The graph has {len(graph)} points, but there are {len(gaussians)} Gaussians.")
    if steps < 1:
        raise InputError(f"`steps` must be 1 or more, not {steps}.")
    if not has_torch():
        listener(Notice("PyTorch has no build for this machine, so selections follow only position and colour."))
        return TrainedFeatures(np.ones((len(gaussians), 1), np.float32), DEFAULT_BANDWIDTHS, DEFAULT_HEAT_TIME)
    from geosam3d.features.steps import fit_head

    return TrainedFeatures(*run_on(device, lambda on: fit_head(gaussians, graph, masks, steps, on, listener, seed)))
