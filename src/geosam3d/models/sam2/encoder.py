"""SAM 2's image encoder: the Hiera backbone and the feature pyramid on top of it.

It always sees 1024 pixels a side. At 896 or less it is much quicker, but no longer offers things of many parts whole.
"""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.models.checkpoint import Weights
from geosam3d.models.runtime.ops import Ops, Tensor

IMAGE_SIZE = 1024
GRID = 64  # cells a side in the embedding
_BACKBONE, _NECK = "vision_encoder.backbone", "vision_encoder.neck.convs"
_EPSILON = 1e-6
# A config.json may leave out the values that are the tiny model's.
_TINY = {
    "blocks_per_stage": [1, 2, 7, 2],
    "global_attention_blocks": [5, 7, 9],
    "num_attention_heads_per_stage": [1, 2, 4, 8],
    "window_size_per_stage": [8, 4, 14, 7],
}


@dataclass(frozen=True)
class _Block:
    name: str
    heads: int
    window: int  # 0 where attention spans the image
    halves: bool  # the first block of a later stage halves the grid and doubles the channels


class Encoder:
    """Normalised pixels (1, 1024, 1024, 3) to the three arrays of an `ImageEmbedding`."""

    def __init__(self, config: dict[str, Any], weights: Weights) -> None:
        backbone = _TINY | config.get("vision_config", {}).get("backbone_config", {})
        self._stages: list[list[_Block]] = []
        index = 0
        for stage, count in enumerate(backbone["blocks_per_stage"]):
            self._stages.append([])
            for place in range(count):
                halves = stage > 0 and place == 0
                is_global = index in backbone["global_attention_blocks"]
                window = 0 if is_global else backbone["window_size_per_stage"][stage - 1 if halves else stage]
                heads = backbone["num_attention_heads_per_stage"][stage]
                self._stages[-1].append(_Block(f"{_BACKBONE}.blocks.{index}", heads, window, halves))
                weights.split(f"{_BACKBONE}.blocks.{index}.attn.qkv", "q", "k", "v")
                index += 1
        _add_positions(weights)
        _add_outputs(weights)

    def __call__(self, ops: Ops, pixels: Tensor) -> list[Tensor]:
        patches = ops.convolve(pixels, f"{_BACKBONE}.patch_embed.projection", stride=4, padding=3)
        # Kept as rows: with four axes, OpenVINO moves the channels to and fro round every 8-bit layer.
        x = ops.reshape(patches, -1, patches.shape[3]) + ops.weight("positions")
        levels = []
        for stage, blocks in enumerate(self._stages):
            for block in blocks:
                x = _transform(ops, x, block)
            levels.append(ops.linear(x, f"level{stage}"))
        fine, medium, coarse, context = levels
        half = GRID // 2
        coarse = ops.reshape(coarse, half, 2, half, 2, -1) + ops.reshape(context, half, 1, half, 1, -1)
        # Finer levels are stored cell by cell, in the order in which the decoder's upscaling yields pixels.
        medium = ops.permute(ops.reshape(medium, GRID, 2, GRID, -1), 0, 2, 1, 3)
        fine = ops.permute(ops.reshape(fine, GRID, 2, 2, GRID, 2, -1), 0, 3, 1, 4, 2, 5)
        return [ops.reshape(coarse, GRID**2, -1), ops.reshape(medium, GRID**2, -1), ops.reshape(fine, 4 * GRID**2, -1)]


def _transform(ops: Ops, x: Tensor, block: _Block) -> Tensor:
    size = math.isqrt(x.shape[0])
    normal = ops.reshape(ops.layer_norm(x, f"{block.name}.layer_norm1", _EPSILON), 1, size, size, -1)
    if block.halves:
        size //= 2
        x = ops.reshape(ops.halve(ops.linear(normal, f"{block.name}.proj")), size**2, -1)
    windows = _to_windows(ops, normal, block.window) if block.window else normal
    query, key, value = (ops.linear(windows, f"{block.name}.attn.qkv.{part}") for part in "qkv")
    mixed = ops.multihead_attention(ops.halve(query) if block.halves else query, key, value, block.heads)
    if block.window:
        mixed = _from_windows(ops, mixed, size)
    x = x + ops.linear(ops.reshape(mixed, size**2, -1), f"{block.name}.attn.proj")
    hidden = ops.linear(ops.layer_norm(x, f"{block.name}.layer_norm2", _EPSILON), f"{block.name}.mlp.proj_in")
    return x + ops.linear(ops.gelu(hidden), f"{block.name}.mlp.proj_out")


def _to_windows(ops: Ops, x: Tensor, window: int) -> Tensor:
    if missing := -x.shape[1] % window:
        x = ops.pad(x, missing)
    count = x.shape[1] // window
    return ops.reshape(ops.permute(ops.reshape(x, count, window, count, -1), 0, 2, 1, 3), count**2, window, window, -1)


def _from_windows(ops: Ops, windows: Tensor, size: int) -> Tensor:
    window = windows.shape[1]
    count = -(-size // window)
    x = ops.permute(ops.reshape(windows, count, count, window, -1), 0, 2, 1, 3)
    x = ops.reshape(x, 1, count * window, count * window, -1)
    return ops.slice(ops.slice(x, 1, 0, size), 2, 0, size) if size % window else x


def _add_positions(weights: Weights) -> None:
    size = IMAGE_SIZE // 4
    smooth, tile = weights[f"{_BACKBONE}.pos_embed"][0], weights[f"{_BACKBONE}.pos_embed_window"][0]
    planes = np.stack([cv2.resize(plane, (size, size), interpolation=cv2.INTER_CUBIC) for plane in smooth])
    planes += np.tile(tile, (size // tile.shape[1], size // tile.shape[2]))
    weights["positions"] = np.ascontiguousarray(planes.reshape(len(planes), -1).T)


def _add_outputs(weights: Weights) -> None:
    """One linear layer a level: the pyramid's, merged with what the decoder would do to it for every prompt."""

    def pointwise(layer: str) -> tuple[Array, Array]:
        return weights[f"{layer}.weight"][:, :, 0, 0], weights[f"{layer}.bias"]

    for level in range(4):
        matrix, bias = pointwise(f"{_NECK}.{3 - level}")
        if level < 2:
            narrow, narrow_bias = pointwise(f"mask_decoder.conv_s{level}")
            matrix, bias = narrow @ matrix, narrow @ bias + narrow_bias
        elif level == 2:
            bias = (
                bias + weights["no_memory_embedding"].ravel() + weights["prompt_encoder.no_mask_embed.weight"].ravel()
            )
        weights[f"level{level}.weight"], weights[f"level{level}.bias"] = matrix, bias
