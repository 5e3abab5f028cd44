"""The steps that train a feature head, in torch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.progress import Listener, Progress, Stage
from geosam3d.features.calibration import fit_kernel
from geosam3d.features.head import NEIGHBOUR_RANKS, GaussianFeatureHead
from geosam3d.features.optimiser import TorchAdam
from geosam3d.features.supervision import SKETCH_SIZE, LabelledView, LiftedMasks, attributes_of, usable_views
from geosam3d.propagate import Bandwidths, Graph
from geosam3d.propagate.values import checked

_VIEWS, _MEMBERS, _EDGES = 3, 160, 48  # in a batch: views, Gaussians from each, and edges of each kind
_SMOOTHNESS, _BOUNDARY = 1.0, 1.0
_BLIND = 0.25  # the share of a batch shown without its sketch, as Gaussians that no view saw will be
_TEMPERATURE = 0.15
_BOUNDARY_SIMILARITY = 0.2


@torch.inference_mode(False)
@torch.enable_grad()
def fit_head(
    gaussians: Gaussians,
    graph: Graph,
    masks: Sequence[LiftedMasks],
    steps: int,
    device: str,
    listener: Listener,
    seed: int,
) -> tuple[Array, Bandwidths, float]:
    """The features, and the bandwidths and heat time that suit them."""
    random = np.random.default_rng(seed)
    neighbours = graph.neighbours(NEIGHBOUR_RANKS)
    views = usable_views(masks, neighbours)
    attributes = torch.from_numpy(checked(attributes_of(gaussians, views, random), "gaussians", (None, None)))
    attributes = attributes.to(device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        head = GaussianFeatureHead(attributes.shape[1]).to(device)
    optimiser = TorchAdam(list(head.parameters()), 1e-2, steps)
    for step in range(steps):
        listener(Progress(Stage.FEATURES, step, steps))
        optimiser.descend(_batch_loss(head, attributes, neighbours, graph, views, random))
    with torch.no_grad():
        features = head(attributes, torch.from_numpy(neighbours)).cpu().numpy()
    bandwidths, heat_time = fit_kernel(graph, gaussians.colors, features, views, random)
    listener(Progress(Stage.FEATURES, steps, steps))
    return features, bandwidths, heat_time


def _batch_loss(
    head: GaussianFeatureHead,
    attributes: Tensor,
    neighbours: Array,
    graph: Graph,
    views: list[LabelledView],
    random: np.random.Generator,
) -> Tensor:
    def tensor(values: Array) -> Tensor:
        return torch.as_tensor(values, device=attributes.device)

    chosen = [views[number] for number in random.integers(len(views), size=_VIEWS)]
    members, labels = np.stack([view.members.draw(_MEMBERS, random) for view in chosen]).transpose(2, 0, 1)
    outlines = np.concatenate([view.outlines.draw(_EDGES // _VIEWS, random) for view in chosen]).T
    edges = random.choice(len(graph.weights), min(_EDGES, len(graph.weights)))
    parts = [members, outlines, graph.edges(edges)]
    batch = np.concatenate([part.ravel() for part in parts])
    groups = attributes[tensor(np.column_stack([batch, neighbours[batch]]))]
    # Only members go blind: an outline cannot be told without the sketch, and smoothness concerns real inputs.
    groups[tensor(np.flatnonzero(random.random(members.size) < _BLIND)), :, -SKETCH_SIZE:] = 0
    features = head.attend(head.embed(groups)).split([part.size for part in parts])
    of_members, of_outlines, of_edges = (
        found.unflatten(0, part.shape) for found, part in zip(features, parts, strict=True)
    )
    return (
        contrastive_loss(of_members, tensor(labels))
        + _SMOOTHNESS * smoothness_loss(of_edges, tensor(graph.weights[edges]))
        + _BOUNDARY * boundary_loss(of_outlines)
    )


def contrastive_loss(features: Tensor, labels: Tensor) -> Tensor:
    """Pulls together Gaussians that share a mask. `features` (V, B, D) and `labels` (V, B) hold a row for each view.

    A Gaussian in no mask (-1) is pushed away from those in one, and pulled towards nothing.
    """
    itself = torch.eye(labels.shape[1], dtype=torch.bool, device=labels.device)
    partners = ((labels[:, :, None] == labels[:, None]) & (labels[:, :, None] >= 0) & ~itself).to(features.dtype)
    log_shares = (features / _TEMPERATURE @ features.mT - 50.0 * itself).log_softmax(-1)
    counts = partners.sum(-1)
    return -((log_shares * partners).sum(-1) / counts.clamp(min=1)).sum() / (counts > 0).sum().clamp(min=1)


def smoothness_loss(ends: Tensor, weights: Tensor) -> Tensor:
    """Pulls together the features (2, B, D) at the ends of edges with `weights` (B,)."""
    return (weights * (ends[0] - ends[1]).square().sum(-1)).sum() / max(len(weights), 1)


def boundary_loss(ends: Tensor) -> Tensor:
    """Pushes apart the features (2, B, D) at the ends of edges that cross a mask's outline."""
    return ((ends[0] * ends[1]).sum(-1) - _BOUNDARY_SIMILARITY).relu().sum() / max(ends.shape[1], 1)
