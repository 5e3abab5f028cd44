"""A one-block transformer from Gaussians' attributes to unit-length features."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from geosam3d.core.errors import InputError
from geosam3d.propagate import knn_graph
from geosam3d.propagate.values import as_numpy, checked

NEIGHBOUR_RANKS = [0, 2, 5, 9]  # few, but spread over the neighbourhood
_WAVES = 24
_LONGEST_WAVE, _SHORTEST_WAVE = 8.0, 0.2  # for positions of about unit spread
_HEADS = 4
_CHUNK = 4096  # Gaussians whose neighbourhoods are gathered at once


class GaussianFeatureHead(nn.Module):
    """Each Gaussian attends to itself and a few neighbours, so the cost is linear in the scene.

    The first three attributes are the position. Without `in_dim`, the first call sets the number of attributes.
    """

    waves: Tensor

    def __init__(self, in_dim: int | None = None, out_dim: int = 16, width: int = 64) -> None:
        super().__init__()
        if out_dim < 1 or width < 1 or width % _HEADS or (in_dim is not None and in_dim < 3):
            raise InputError(f"The head needs in_dim >= 3, out_dim >= 1, and a width that is a multiple of {_HEADS}.")
        wavelengths = torch.logspace(math.log10(_LONGEST_WAVE), math.log10(_SHORTEST_WAVE), _WAVES)
        self.register_buffer("waves", functional.normalize(torch.randn(3, _WAVES), dim=0) * math.tau / wavelengths)
        self.from_attributes = nn.LazyLinear(width) if in_dim is None else nn.Linear(in_dim, width)
        self.from_position = nn.Linear(2 * _WAVES, width, bias=False)
        self.attention_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.attention_out = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.project = nn.Linear(width, out_dim)

    def forward(self, attributes: Tensor, neighbours: Tensor | None = None) -> Tensor:
        """Features (N, out_dim) from `attributes` (N, A). `neighbours` (N, K) default to nearby positions."""
        attributes = torch.as_tensor(checked(attributes, "attributes", (None, None))).to(self.waves)
        count, columns = attributes.shape
        if columns < 3 or self.from_attributes.in_features not in (0, columns):
            wanted = self.from_attributes.in_features or "3 or more"
            raise InputError(f"`attributes` must have {wanted} columns, position first, not {columns}.")
        if neighbours is None:
            graph = knn_graph(as_numpy(attributes[:, :3]), NEIGHBOUR_RANKS[-1] + 1)
            neighbours = torch.from_numpy(graph.neighbours(NEIGHBOUR_RANKS))
        neighbours = torch.as_tensor(checked(neighbours, "neighbours", (count, None)), device=attributes.device)
        if neighbours.is_floating_point() or neighbours.min() < 0 or neighbours.max() >= count:
            raise InputError(f"`neighbours` must hold indices from 0 to {count - 1}.")
        tokens = torch.cat([self.embed(chunk) for chunk in attributes.split(_CHUNK)])
        groups = torch.cat([torch.arange(count, device=attributes.device)[:, None], neighbours], 1)
        # Each gather's gradient is as large as the scene, so chunks would make a backward pass quadratic.
        chunks = groups.split(count if tokens.requires_grad else _CHUNK)
        return torch.cat([self.attend(functional.embedding(chunk, tokens)) for chunk in chunks])

    def embed(self, attributes: Tensor) -> Tensor:
        """(..., A) to tokens (..., width), each Gaussian by itself."""
        phases = attributes[..., :3] @ self.waves
        mixed = self.from_attributes(attributes) + self.from_position(torch.cat([phases.sin(), phases.cos()], -1))
        tokens: Tensor = self.attention_norm(mixed.relu())
        return tokens

    def attend(self, groups: Tensor) -> Tensor:
        """Tokens (B, 1 + K, width), a Gaussian's own and then its neighbours', to features (B, out_dim)."""
        own = groups[:, 0]
        # Tokens serve as their own keys and values: projecting the query and the result costs 1 / K as much.
        heads = groups.unflatten(-1, (_HEADS, -1))
        queries = self.query(own).unflatten(-1, (_HEADS, -1))[:, None]
        shares = ((queries * heads).sum(-1, keepdim=True) / heads.shape[-1] ** 0.5).softmax(1)
        own = own + self.attention_out((shares * heads).sum(1).flatten(1))
        return functional.normalize(self.project(own + self.feed_forward(own)), dim=-1)
