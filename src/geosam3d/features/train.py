"""Trains a feature head on one scene's lifted masks."""

from collections.abc import Sequence
from dataclasses import dataclass

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.extras import require
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.gpu import run_on
from geosam3d.core.progress import Listener, silent
from geosam3d.features.supervision import LiftedMasks
from geosam3d.propagate.graph import Bandwidths, Graph


@dataclass(frozen=True, eq=False)
class TrainedFeatures:
    """Features, and the settings of the heat kernel that suit them and the Gaussians' colours."""

    features: Array  # (N, 16) float32, unit length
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
    require("torch", "Learning features")
    from geosam3d.features.steps import fit_head

    return TrainedFeatures(*run_on(device, lambda on: fit_head(gaussians, graph, masks, steps, on, listener, seed)))
