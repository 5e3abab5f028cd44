"""Fits the bandwidths and the heat time by gradient descent through the heat kernel."""

from dataclasses import astuple

import numpy as np
import torch
from torch.nn import functional

from geosam3d.core.arrays import Array
from geosam3d.features.optimiser import TorchAdam
from geosam3d.features.supervision import LabelledView
from geosam3d.propagate import Bandwidths, Graph, HeatGeodesicKernel
from geosam3d.propagate.heat import DEFAULT_HEAT_TIME

_STEPS = 24
_PATCHES, _HOPS = 8, 3
# The shares of seeds hidden and wrong. Steps alternate between evidence like lifted masks and like clicks.
_DAMAGE = ((0.3, 0.1), (0.95, 0.0))
# The features were trained on these same masks, so unchecked they would be trusted too far.
_PULL_TO_DEFAULTS = 0.01


def fit_kernel(
    graph: Graph, colors: Array, features: Array, views: list[LabelledView], random: np.random.Generator
) -> tuple[Bandwidths, float]:
    """The settings that best restore a view's masks near their outlines, from seeds partly hidden and partly wrong."""
    defaults = torch.tensor([*astuple(Bandwidths()), DEFAULT_HEAT_TIME])
    log_factors = torch.zeros(len(defaults), requires_grad=True)
    optimiser = TorchAdam([log_factors], 0.1, _STEPS)
    views = [view for view in views if len(view.outlines.items)]
    for step in range(_STEPS if views else 0):
        hidden, flipped = _DAMAGE[step % len(_DAMAGE)]
        view = views[random.integers(len(views))]
        points = _patches(graph, view.outlines.draw(_PATCHES, random).ravel())
        # Any union of masks is a selection that someone might make.
        selected = random.permutation(view.labels.max() + 2) % 2
        scene_wide = np.zeros((2, len(graph)), np.float32)
        scene_wide[:, view.indices] = selected[view.labels], view.confidences
        truth, confidence = scene_wide[:, points]
        shown = confidence * (random.random(len(points)) > hidden)
        seeds = np.abs(truth - (random.random(len(points)) < flipped))

        *widths, heat_time = defaults * log_factors.exp()
        patch = graph.subgraph(points)
        patch = patch.reweighted(colors=colors[points], features=features[points], bandwidths=Bandwidths(*widths))
        labels = HeatGeodesicKernel(patch, heat_time).propagate_label(shown * seeds, shown * (1 - seeds))
        misfit = functional.binary_cross_entropy(
            0.02 + 0.96 * labels, torch.from_numpy(truth), torch.from_numpy(confidence / confidence.mean())
        )
        optimiser.descend(misfit + _PULL_TO_DEFAULTS * log_factors.square().sum())
    *fitted, fitted_time = (defaults * log_factors.exp()).tolist()
    return Bandwidths(*fitted), fitted_time


def _patches(graph: Graph, centres: Array) -> Array:
    """The points within a few hops of `centres`."""
    topology = graph.topology
    nodes = topology.rank[centres]
    for _ in range(_HOPS):
        nodes = np.union1d(nodes, topology.targets[topology.edges_of(nodes)])
    return np.asarray(topology.order[nodes])
