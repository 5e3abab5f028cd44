"""Images and texts in one space, with SigLIP 2."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.models.checkpoint import CONFIG, WEIGHTS, Family
from geosam3d.models.pixels import CENTRED, normalised
from geosam3d.models.runtime import Runtime
from geosam3d.models.runtime.ops import Ops, Program, Tensor

if TYPE_CHECKING:
    from geosam3d.models.runtime.on_arrays import ArrayOps

_TOKENIZER = "tokenizer.json"
_FAMILY = Family("SigLIP 2", ("siglip",), (CONFIG, WEIGHTS, _TOKENIZER))
# A config.json leaves out the values that are the base model's.
_BASE = {"num_hidden_layers": 12, "num_attention_heads": 12, "image_size": 224, "patch_size": 16}
_EPSILON = 1e-6
_CROPS_AT_ONCE = 64  # bounds the memory that their pixels take


class Siglip:
    """An `ImageTextModel`. Making one fetches and checks its files; each tower loads at its first use."""

    DEFAULT = "google/siglip2-base-patch16-224"

    def __init__(self, source: str | Path = DEFAULT, device: str | Runtime = "auto") -> None:
        self.runtime = Runtime.best(device)
        self.checkpoint = _FAMILY.open(source)
        self._weights = self.checkpoint.weights
        self._vision = _BASE | self.checkpoint.config.get("vision_config", {})
        self._text = _BASE | self.checkpoint.config.get("text_config", {})
        self._text_positions = self._weights["text_model.embeddings.position_embedding.weight"]
        self.dimensions = len(self._weights["text_model.head.bias"])
        self.logit_scale = float(np.exp(self._weights["logit_scale"].item()))
        self.logit_bias = float(self._weights["logit_bias"].item())

    def embed_images(self, crops: Sequence[Array]) -> Array:
        size, outputs = self._vision["image_size"], []
        for start in range(0, len(crops), _CROPS_AT_ONCE):
            images = [normalised(crop, size, size, CENTRED) for crop in crops[start : start + _CROPS_AT_ONCE]]
            outputs += self._image_tower.map([], images)
        return self._unit_rows(outputs)

    def embed_texts(self, texts: Sequence[str]) -> Array:
        """On the CPU, whatever the device."""
        if isinstance(texts, str):
            raise TypeError("Pass a list of texts, not one string")
        from geosam3d.models.runtime.on_arrays import ArrayOps

        # Looking words up here leaves the table, half of the file, on disk.
        table = self._weights["text_model.embeddings.token_embedding.weight"]
        inputs = [table[self._tokenize(text.lower())][None] + self._text_positions for text in texts]
        return self._unit_rows([_embed_text(self._text, ArrayOps(self._weights), tokens) for tokens in inputs])

    def _unit_rows(self, outputs: list[list[Array]]) -> Array:
        rows = np.array(outputs, np.float32).reshape(-1, self.dimensions)
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    @cached_property
    def _tokenize(self) -> Callable[[str], list[int]]:
        from geosam3d.models.tokens import load_tokenizer

        # The model was trained on one length, and reads its answer from the last place.
        return load_tokenizer(self.checkpoint.folder / _TOKENIZER, len(self._text_positions))

    @cached_property
    def _image_tower(self) -> Program:
        pooling = "vision_model.head.attention"
        for kind in ("weight", "bias"):
            self._weights[f"{pooling}.{kind}"] = self._weights[f"{pooling}.in_proj_{kind}"]
        self._weights.split(pooling, "q_proj", "k_proj", "v_proj")
        return self.runtime.load(partial(_embed_image, self._vision), self._weights, many=True)


def _embed_image(config: dict[str, Any], ops: Ops, pixels: Tensor) -> list[Tensor]:
    patches = ops.convolve(pixels, "vision_model.embeddings.patch_embedding", stride=config["patch_size"], padding=0)
    x = ops.reshape(patches, 1, -1, patches.shape[3]) + ops.weight("vision_model.embeddings.position_embedding.weight")
    x = ops.layer_norm(_encode(config, ops, "vision_model", x), "vision_model.post_layernorm", _EPSILON)
    pooled = _attend(config, ops, "vision_model.head.attention", ops.weight("vision_model.head.probe"), x)
    normal = ops.layer_norm(pooled, "vision_model.head.layernorm", _EPSILON)
    return [pooled + _perceptron(ops, "vision_model.head.mlp", normal)]


def _embed_text(config: dict[str, Any], ops: "ArrayOps", tokens: Array) -> list[Array]:
    last = _encode(config, ops, "text_model", tokens)[:, -1:]
    return [ops.linear(ops.layer_norm(last, "text_model.final_layer_norm", _EPSILON), "text_model.head")]


def _encode(config: dict[str, Any], ops: "Ops | ArrayOps", tower: str, x: Tensor) -> Tensor:
    for index in range(config["num_hidden_layers"]):
        layer = f"{tower}.encoder.layers.{index}"
        normal = ops.layer_norm(x, f"{layer}.layer_norm1", _EPSILON)
        x = x + _attend(config, ops, f"{layer}.self_attn", normal, normal)
        x = x + _perceptron(ops, f"{layer}.mlp", ops.layer_norm(x, f"{layer}.layer_norm2", _EPSILON))
    return x


def _attend(config: dict[str, Any], ops: "Ops | ArrayOps", name: str, queries: Tensor, x: Tensor) -> Tensor:
    key, value = ops.linear(x, f"{name}.k_proj"), ops.linear(x, f"{name}.v_proj")
    mixed = ops.multihead_attention(ops.linear(queries, f"{name}.q_proj"), key, value, config["num_attention_heads"])
    return ops.linear(mixed, f"{name}.out_proj")


def _perceptron(ops: "Ops | ArrayOps", name: str, x: Tensor) -> Tensor:
    return ops.linear(ops.gelu(ops.linear(x, f"{name}.fc1"), tanh=True), f"{name}.fc2")
