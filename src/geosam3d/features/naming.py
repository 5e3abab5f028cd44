"""Matching words to objects."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.features.vocabulary import VOCABULARY
from geosam3d.models import ImageTextModel
from geosam3d.tune import P

CROPS = 3


def embed_names(model: ImageTextModel, names: list[str]) -> Array:
    return model.embed_texts([f"a photo of a {name.strip()}." for name in names])


@dataclass(frozen=True, eq=False)
class Looks:
    """How each of K objects looks to an image-text model."""

    embeddings: Array  # (K, D), unit length
    common: Array  # (K, len(VOCABULARY)) cosines

    @classmethod
    def of(cls, model: ImageTextModel, crops: list[list[Array]]) -> Self:
        names = embed_names(model, VOCABULARY)
        views = iter(model.embed_images([crop for each in crops for crop in each]))
        sums = np.array([sum((next(views) for _ in each), 0 * names[0]) for each in crops]).reshape(-1, names.shape[1])
        embeddings = sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)
        return cls(embeddings, embeddings @ names.T)

    @property
    def labels(self) -> list[str]:
        """The everyday word that fits each best."""
        return [VOCABULARY[word] for word in self.common.argmax(1)]

    def match(self, model: ImageTextModel, text: str) -> tuple[Array, int]:
        """All objects, the best fit first, and how many of them `text` really names."""
        fit = self.embeddings @ embed_names(model, [text])[0]
        lead = fit - self.common.max(1)
        named = (lead > -P("lead", 0.025)) & (fit > P("fit", 0.07))
        score = fit + P("mix", 0.5) * lead
        named &= score > score[named].max(initial=-1) - P("near", 0.03)
        return np.lexsort([-score, ~named]), int(named.sum())
