"""SAM 2's prompt encoder and mask decoder, for a batch of prompts.

A prompt has about eight tokens and the image 4096 cells. So where the two attend to each other, the image's
projections are moved onto the tokens: the result is the same, and the image is never projected or split into heads.
"""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.models.checkpoint import Weights
from geosam3d.models.runtime.ops import Ops, Tensor
from geosam3d.models.sam2.encoder import GRID

MASKS, MASK_SIZE = 4, 4 * GRID
_HEADS, _LAYERS = 8, 2
_SCORE_TOKEN = 1  # the masks' tokens follow it
_DECODER = "mask_decoder"
_TRANSFORMER = f"{_DECODER}.transformer"
_FINAL_ATTENTION = f"{_TRANSFORMER}.final_attn_token_to_image"
_EPSILON = 1e-5


class Decoder:
    """An embedding's arrays and prompts' tokens (B, T, 256) to logits of masks (B, 4, 256, 256) and of scores."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        centres = (np.stack(np.meshgrid(np.arange(GRID), np.arange(GRID)), -1).reshape(-1, 2) + 0.5) / GRID
        weights["cell_positions"] = _fourier(centres, weights["shared_image_embedding.positional_embedding"])
        for step in ("upscale_conv1", "upscale_conv2"):  # a 2x2 transposed convolution is a linear map to four pixels
            kernel = weights[f"{_DECODER}.{step}.weight"]
            weights[f"{step}.weight"] = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))
            weights[f"{step}.bias"] = np.tile(weights[f"{_DECODER}.{step}.bias"], 4)

    def tokens(self, points: Array, labels: Array) -> Array:
        """(T, 256) for points (P, 2) as shares of the image's size, and their labels from 0 to 3."""
        weights = self._weights
        outputs = [weights[f"{_DECODER}.{name}.weight"] for name in ("obj_score_token", "iou_token", "mask_tokens")]
        places = _fourier(points, weights["prompt_encoder.shared_embedding.positional_embedding"])
        kinds = weights["prompt_encoder.point_embed.weight"][labels]
        return np.concatenate([*outputs, places + kinds, weights["prompt_encoder.not_a_point_embed.weight"]])

    def __call__(self, ops: Ops, cells: Tensor, medium: Tensor, fine: Tensor, prompt: Tensor) -> list[Tensor]:
        cells = ops.reshape(cells, 1, GRID**2, -1)
        tokens, positions = prompt, ops.weight("cell_positions")
        for index in range(_LAYERS):
            layer, placed = f"{_TRANSFORMER}.layers.{index}", cells + positions
            if index == 0:
                tokens = _among_tokens(ops, f"{layer}.self_attn", tokens, tokens)
            else:
                tokens = tokens + _among_tokens(ops, f"{layer}.self_attn", tokens + prompt, tokens)
            tokens = ops.layer_norm(tokens, f"{layer}.layer_norm1", _EPSILON)
            tokens = tokens + _read_image(ops, f"{layer}.cross_attn_token_to_image", tokens + prompt, placed, cells)
            tokens = ops.layer_norm(tokens, f"{layer}.layer_norm2", _EPSILON)
            tokens = tokens + _perceptron(ops, f"{layer}.mlp", tokens, "proj_in")
            tokens = ops.layer_norm(tokens, f"{layer}.layer_norm3", _EPSILON)
            cells = cells + _read_tokens(ops, f"{layer}.cross_attn_image_to_token", placed, tokens + prompt, tokens)
            cells = ops.layer_norm(cells, f"{layer}.layer_norm4", _EPSILON)
        tokens, prompt = (ops.slice(each, 1, _SCORE_TOKEN, _SCORE_TOKEN + 1 + MASKS) for each in (tokens, prompt))
        tokens = tokens + _read_image(ops, _FINAL_ATTENTION, tokens + prompt, cells + positions, cells)
        tokens = ops.layer_norm(tokens, f"{_TRANSFORMER}.layer_norm_final_attn", _EPSILON)

        def head(name: str, token: int) -> Tensor:
            return _perceptron(ops, f"{_DECODER}.{name}", ops.slice(tokens, 1, token, token + 1), "proj_in", "layers.0")

        filters = ops.concatenate([head(f"output_hypernetworks_mlps.{mask}", 1 + mask) for mask in range(MASKS)], 1)
        return [_masks(ops, cells, medium, fine, filters), head("iou_prediction_head", 0)]


def _fourier(points: Array, frequencies: Array) -> Array:
    angles = (2 * np.pi * (2 * points - 1) @ frequencies).astype(np.float32)
    return np.concatenate([np.sin(angles), np.cos(angles)], -1)


def _perceptron(ops: Ops, name: str, x: Tensor, *hidden_layers: str) -> Tensor:
    for layer in hidden_layers:
        x = ops.relu(ops.linear(x, f"{name}.{layer}"))
    return ops.linear(x, f"{name}.proj_out")


def _among_tokens(ops: Ops, name: str, placed: Tensor, tokens: Tensor) -> Tensor:
    query, key = (
        _by_head(ops, ops.linear(placed, f"{name}.q_proj")),
        _by_head(ops, ops.linear(placed, f"{name}.k_proj")),
    )
    shares = ops.softmax(ops.matmul(_scaled(ops, query), key, transpose_b=True), 3)
    mixed = ops.matmul(shares, _by_head(ops, ops.linear(tokens, f"{name}.v_proj")))
    return ops.linear(_by_token(ops, mixed), f"{name}.o_proj")


def _read_image(ops: Ops, name: str, placed_tokens: Tensor, placed_cells: Tensor, cells: Tensor) -> Tensor:
    """Tokens attend to cells. The keys' bias is the same for all cells, so the softmax cancels it."""
    batch, count, width = placed_tokens.shape
    query = _scaled(ops, _by_head(ops, ops.linear(placed_tokens, f"{name}.q_proj")))
    # Until the prompts have changed the cells, they share them.
    probes = ops.reshape(ops.matmul(query, _head_matrices(ops, f"{name}.k_proj")), cells.shape[0], -1, width)
    shares = ops.softmax(ops.matmul(probes, placed_cells, transpose_b=True), 2)
    means = ops.reshape(ops.matmul(shares, cells), batch, _HEADS, count, width)
    values = ops.matmul(means, _head_matrices(ops, f"{name}.v_proj"), transpose_b=True)
    return ops.linear(_by_token(ops, values) + ops.weight(f"{name}.v_proj.bias"), f"{name}.o_proj")


def _read_tokens(ops: Ops, name: str, placed_cells: Tensor, placed_tokens: Tensor, tokens: Tensor) -> Tensor:
    """Cells attend to tokens."""
    batch, count, width = tokens.shape
    key = _scaled(ops, _by_head(ops, ops.linear(placed_tokens, f"{name}.k_proj")))
    probes = ops.reshape(ops.matmul(key, _head_matrices(ops, f"{name}.q_proj")), placed_cells.shape[0], -1, width)
    offsets = ops.matmul(key, ops.reshape(ops.weight(f"{name}.q_proj.bias"), 1, _HEADS, -1, 1))
    scores = ops.reshape(ops.matmul(probes, placed_cells, transpose_b=True), batch, _HEADS, count, -1) + offsets
    shares = ops.reshape(ops.softmax(scores, 2), batch, _HEADS * count, -1)
    outputs = ops.permute(ops.reshape(ops.weight(f"{name}.o_proj.weight"), 1, width, _HEADS, -1), 0, 2, 3, 1)
    messages = ops.matmul(_by_head(ops, ops.linear(tokens, f"{name}.v_proj")), outputs)
    # Each head's shares add up to one, so each can carry its part of the bias.
    messages = messages + ops.scale(ops.weight(f"{name}.o_proj.bias"), 1 / _HEADS)
    return ops.matmul(shares, ops.reshape(messages, batch, -1, width), transpose_a=True)


def _masks(ops: Ops, cells: Tensor, medium: Tensor, fine: Tensor, filters: Tensor) -> Tensor:
    batch = cells.shape[0]
    pixels = ops.reshape(ops.linear(cells, "upscale_conv1") + medium, batch, 4 * GRID**2, -1)
    pixels = ops.gelu(ops.layer_norm(pixels, f"{_DECODER}.upscale_layer_norm", 1e-6))
    pixels = ops.reshape(ops.gelu(ops.linear(pixels, "upscale_conv2") + fine), batch, MASK_SIZE**2, -1)
    logits = ops.reshape(ops.matmul(filters, pixels, transpose_b=True), batch * MASKS * GRID, GRID, 2, 2, 2, 2)
    return ops.reshape(ops.permute(logits, 0, 2, 4, 1, 3, 5), batch, MASKS, MASK_SIZE, MASK_SIZE)


def _by_head(ops: Ops, x: Tensor) -> Tensor:
    return ops.permute(ops.reshape(x, x.shape[0], x.shape[1], _HEADS, -1), 0, 2, 1, 3)


def _by_token(ops: Ops, x: Tensor) -> Tensor:
    return ops.reshape(ops.permute(x, 0, 2, 1, 3), x.shape[0], x.shape[2], -1)


def _scaled(ops: Ops, x: Tensor) -> Tensor:
    return ops.scale(x, x.shape[3] ** -0.5)


def _head_matrices(ops: Ops, layer: str) -> Tensor:
    matrix = ops.weight(f"{layer}.weight")
    return ops.reshape(matrix, 1, _HEADS, -1, matrix.shape[1])
