"""The three terms that shape the features."""

import torch
from torch import Tensor

_TEMPERATURE = 0.15
_BOUNDARY_SIMILARITY = 0.2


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
