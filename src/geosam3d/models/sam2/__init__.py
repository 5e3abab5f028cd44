"""Masks from points and boxes, with SAM 2."""

from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.models.checkpoint import Family, Weights
from geosam3d.models.pixels import IMAGENET, normalised
from geosam3d.models.protocols import ImageEmbedding, PointLabel
from geosam3d.models.runtime import Runtime
from geosam3d.models.runtime.ops import Program
from geosam3d.models.runtime.quantisation import INPUTS
from geosam3d.models.sam2.decoder import MASK_SIZE, MASKS, Decoder
from geosam3d.models.sam2.encoder import IMAGE_SIZE, Encoder

_FAMILY = Family("SAM 2", ("sam2", "sam2_video"))
CALIBRATION = Path(__file__).with_name("calibration.npz")
_GPU_BATCH = 32  # prompts. On a CPU, one at a time is as quick


class Sam2:
    """A `MaskModel`. Making one fetches and checks its files; the networks load at first use."""

    DEFAULT = "facebook/sam2.1-hiera-tiny"

    def __init__(self, source: str | Path = DEFAULT, device: str | Runtime = "auto") -> None:
        self.runtime = Runtime.best(device)
        self.checkpoint = _FAMILY.open(source)
        if self.runtime.int8:
            _add_calibration(self.checkpoint.weights)
        self._decoder = Decoder(self.checkpoint.weights)

    @cached_property
    def _encoding(self) -> Program:
        return self.runtime.load(Encoder(self.checkpoint.config, self.checkpoint.weights), self.checkpoint.weights)

    @cached_property
    def _decoding(self) -> Program:
        return self.runtime.load(self._decoder, self.checkpoint.weights, many=True)

    def encode(self, rgb: Array, frame: int | None = None) -> ImageEmbedding:
        [features] = self._encoding.map([], [normalised(rgb, IMAGE_SIZE, IMAGE_SIZE, IMAGENET)])
        return ImageEmbedding(tuple(features), width=rgb.shape[1], height=rgb.shape[0])

    def decode(self, embedding: ImageEmbedding, points: Array, labels: Array) -> tuple[Array, Array]:
        points, labels = np.asarray(points, np.float64), np.asarray(labels)
        if labels.ndim != 2 or points.shape != (*labels.shape, 2):
            raise ValueError(f"Points must be (B, P, 2) and labels (B, P), not {points.shape} and {labels.shape}")
        used = labels != PointLabel.PADDING
        if not (np.isin(labels, list(PointLabel)).all() and np.isfinite(points[used]).all()):
            raise ValueError("Labels must be whole numbers from -1 to 3, and points must be finite")
        # Padding is dropped, so that a prompt's masks do not depend on the prompts beside it.
        prompts = [
            self._decoder.tokens(places[keep] / (embedding.width, embedding.height), kinds[keep].astype(int))
            for places, kinds, keep in zip(points, labels, used, strict=True)
        ]
        most = 1 if self.runtime.device == "cpu" else _GPU_BATCH
        runs = [list(run) for _, run in groupby(prompts, len)]
        batches = [np.stack(run[start : start + most]) for run in runs for start in range(0, len(run), most)]
        outputs = self._decoding.map(embedding.features, batches)
        none = np.empty((0, MASKS, MASK_SIZE, MASK_SIZE), np.float32)
        logits = np.concatenate([none, *(masks for masks, _ in outputs)])
        score_logits = np.concatenate([none[..., 0, 0], *(scores.reshape(-1, MASKS) for _, scores in outputs)])
        return logits, 0.5 + 0.5 * np.tanh(0.5 * score_logits)


def fingerprint(weights: Weights) -> Array:
    """A few values, which no other training of the model shares."""
    return weights["mask_decoder.iou_token.weight"]


def _add_calibration(weights: Weights) -> None:
    """The ranges that `tools/calibrate_sam.py` measured hold for one checkpoint. Others stay in floats."""
    with np.load(CALIBRATION) as stored:
        if np.array_equal(stored["fingerprint"], fingerprint(weights)):
            layers, ranges = stored["layers"].tolist(), np.split(stored["ranges"].astype(np.float32), stored["ends"], 1)
            weights.update({f"{layer}.{INPUTS}": each for layer, each in zip(layers, ranges, strict=False)})
