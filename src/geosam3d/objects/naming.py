"""Matching words to objects."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from platformdirs import user_cache_path
from scipy.special import softmax

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.io.atomic import load_arrays, save_arrays
from geosam3d.io.store import DAMAGE, digest
from geosam3d.models import ImageTextModel
from geosam3d.objects.cues import Cues
from geosam3d.objects.vocabulary import NAMES, VOCABULARY

NAMED = 0.3  # the share of the vocabulary's probability from which a word is given as a thing's name
# The logit of words against a thing that they do not name, and how many things that counts for beside the scene's own.
UNRELATED, UNRELATED_THINGS = -13, 4


def embed_vocabulary(model: ImageTextModel, model_key: str) -> Array:
    """The same for every scene, and slower than a scene's own pictures, so it is kept in the user's cache."""
    key = digest(model_key, VOCABULARY, model.logit_scale, model.logit_bias)
    path = user_cache_path("geosam3d") / f"vocabulary-{key}.npz"
    with suppress(*DAMAGE):
        return load_arrays(path)["names"]
    names = model.embed_texts([f"a photo of a {word}." for word in VOCABULARY])
    with suppress(InputError):  # a read-only home
        save_arrays(path, {"names": names})
    return names


@dataclass(frozen=True, eq=False)
class Looks:
    """How each of K things looks to an image-text model."""

    embeddings: Array  # (K, D), unit length
    common: Array  # (K, len(VOCABULARY)) logits

    @classmethod
    def of(cls, model: ImageTextModel, crops: list[Array], words: Array) -> "Looks":
        """`words` are the embeddings of the vocabulary."""
        embeddings = model.embed_images(crops).reshape(len(crops), words.shape[1])
        return cls(embeddings, _logits(model, embeddings, words.T))

    @property
    def nearest(self) -> list[str]:
        """The everyday word that fits each best, however poorly."""
        return [NAMES[word] for word in self.common[:, : len(NAMES)].argmax(1)]

    @property
    def labels(self) -> list[str | None]:
        """The same, where it clearly fits."""
        names, scraps = np.split(softmax(self.common, axis=1), [len(NAMES)], axis=1)
        is_clear = names.max(1) > np.maximum(NAMED, scraps.sum(1))
        return [name if clear else None for name, clear in zip(self.nearest, is_clear, strict=True)]

    def cues(self, model: ImageTextModel, text: str) -> Cues:
        """How well `text` fits each thing: by itself, beside most things, and beside the thing's everyday word."""
        fit = _logits(model, self.embeddings, model.embed_texts([text.strip()])[0])
        usual = np.average([np.median(fit), UNRELATED], weights=[len(fit), UNRELATED_THINGS])
        return {"fit": fit, "stands_out": fit - usual, "lead": fit - self.common.max(1)}


def _logits(model: ImageTextModel, images: Array, texts: Array) -> Array:
    return np.asarray(model.logit_scale * (images @ texts) + model.logit_bias)
