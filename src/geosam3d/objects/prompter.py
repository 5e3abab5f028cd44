"""Asking the mask model about one view, and lifting its answers to the nodes."""

from collections.abc import Mapping

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import ModelError
from geosam3d.core.parallel import parallel_map
from geosam3d.models import ImageEmbedding, MaskModel, PointLabel
from geosam3d.objects.masks import LiftedMask, Probe
from geosam3d.objects.visibility import Visibility

PICTURE_PIXELS = 1024 * 1024  # the mask model sees no more


class Prompter:
    """Places and boxes are shares of the picture."""

    def __init__(self, view: int, visibility: Visibility, model: MaskModel, embedding: ImageEmbedding) -> None:
        self.view = view
        self.visibility = visibility
        self._model = model
        self._embedding = embedding

    def click(self, places: Array, nodes: Array) -> list[Probe]:
        """A probe for each of (B, 2) places, where these (B,) nodes show."""
        masks = self._ask(places[:, None], [PointLabel.POSITIVE], tokens=(1, 2, 3))
        return [Probe(int(node), tuple(masks[3 * at : 3 * at + 3])) for at, node in enumerate(nodes)]

    def box(self, boxes: Array) -> list[LiftedMask]:
        """A mask for each of (B, 4) boxes."""
        return self._ask(boxes.reshape(-1, 2, 2), [PointLabel.BOX_TOP_LEFT, PointLabel.BOX_BOTTOM_RIGHT], tokens=(0,))

    def _ask(self, places: Array, labels: list[PointLabel], tokens: tuple[int, ...]) -> list[LiftedMask]:
        pixels = places * (self._embedding.width, self._embedding.height)
        logits, scores = map(np.asarray, self._model.decode(self._embedding, pixels, np.tile(labels, (len(places), 1))))
        if not (
            logits.ndim == 4 and logits.shape[:2] == scores.shape == (len(places), 4) and min(logits.shape[2:]) > 1
        ):
            raise ModelError(
                f"{type(self._model).__name__}.decode gave shapes {logits.shape} and {scores.shape} for "
                f"{len(places)} prompts. Return logits (B, 4, H, W) and scores (B, 4)."
            )
        wanted = [(prompt, token) for prompt in range(len(places)) for token in tokens]
        return parallel_map(lambda at: self._lift(logits[at], float(scores[at])), wanted)

    def _lift(self, logits: Array, score: float) -> LiftedMask:
        stability = np.count_nonzero(logits > 1) / (np.count_nonzero(logits > -1) + 1)
        frame = np.concatenate([logits[0], logits[-1], logits[:, 0], logits[:, -1]])
        return LiftedMask(self.view, self.visibility.inside(logits), score, stability, float((frame > 0).mean()))


def pack_embedding(embedding: ImageEmbedding) -> dict[str, Array]:
    """Each array is (cells, channels), and each channel gets a range of its own."""
    arrays = {"size": np.array([embedding.width, embedding.height, len(embedding.features)])}
    for level, values in enumerate(embedding.features):
        low = values.min(0)
        step = (values.max(0) - low) / 255 + np.float32(1e-12)
        arrays[f"codes{level}"] = np.rint((values - low) / step).astype(np.uint8)
        arrays[f"range{level}"] = np.stack([low, step])
    return arrays


def unpack_embedding(arrays: Mapping[str, Array]) -> ImageEmbedding:
    width, height, levels = arrays["size"].tolist()
    features = []
    for level in range(levels):
        low, step = arrays[f"range{level}"]
        values = arrays[f"codes{level}"].astype(np.float32)
        values *= step
        values += low
        features.append(values)
    return ImageEmbedding(tuple(features), width, height)
