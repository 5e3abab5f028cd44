"""SAM's embeddings at a byte a value, so that a scene can keep them and a click needs only the decoder."""

from collections.abc import Mapping

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.models import ImageEmbedding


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
