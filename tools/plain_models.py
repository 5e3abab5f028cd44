"""SAM 2 and SigLIP 2 as transformers runs them, in float32: what tests and benchmarks compare ours with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from geosam3d.core.arrays import Array
from geosam3d.models import ImageEmbedding


def _pixels(rgb: Array, size: int, mean: Any, deviation: Any) -> torch.Tensor:
    resized = np.asarray(Image.fromarray(rgb).resize((size, size), Image.Resampling.BILINEAR))
    return torch.tensor((resized / 255 - mean) / deviation, dtype=torch.float32).permute(2, 0, 1)[None].contiguous()


class PlainSam2:
    def __init__(self, folder: Path) -> None:
        self._model: Any = transformers.Sam2Model.from_pretrained(folder)
        self._model.mask_decoder.dynamic_multimask_via_stability = False

    @torch.no_grad()
    def encode(self, rgb: Array) -> ImageEmbedding:
        levels = self._model.get_image_embeddings(_pixels(rgb, 1024, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
        return ImageEmbedding(tuple(level.numpy() for level in levels), rgb.shape[1], rgb.shape[0])

    @torch.no_grad()
    def decode(
        self, embedding: ImageEmbedding, points: Array, labels: Array, multimask: bool = True
    ) -> tuple[Array, Array]:
        """One pass gives either masks 1 to 3 or mask 0."""
        indices = np.asarray(points) * 1024 / (embedding.width, embedding.height) - 0.5  # it adds the half itself
        output = self._model(
            image_embeddings=[torch.from_numpy(level) for level in embedding.features],
            input_points=torch.tensor(indices, dtype=torch.float32)[None],
            input_labels=torch.tensor(labels, dtype=torch.int64)[None],
            multimask_output=multimask,
        )
        return output.pred_masks[0].numpy(), output.iou_scores[0].numpy()


class PlainSiglip:
    def __init__(self, folder: Path) -> None:
        self._model: Any = transformers.SiglipModel.from_pretrained(folder)
        self._tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_file=str(folder / "tokenizer.json"), pad_token="<pad>"
        )

    @torch.no_grad()
    def embed_images(self, crops: Sequence[Array]) -> Array:
        pixels = torch.cat([_pixels(crop, 224, 0.5, 0.5) for crop in crops])
        return np.asarray(torch.nn.functional.normalize(self._model.vision_model(pixels).pooler_output).numpy())

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Array:
        tokens = self._tokenizer([text.lower() for text in texts], padding="max_length", max_length=64, truncation=True)
        pooled = self._model.text_model(torch.tensor(tokens["input_ids"])).pooler_output
        return np.asarray(torch.nn.functional.normalize(pooled).numpy())
