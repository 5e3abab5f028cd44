"""Matching words to objects."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from platformdirs import user_cache_path
from scipy.special import logsumexp, softmax

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.io.atomic import load_arrays, save_arrays
from geosam3d.io.store import DAMAGE, digest
from geosam3d.models import ImageTextModel
from geosam3d.objects.cues import Cues
from geosam3d.objects.vocabulary import NAMES, VOCABULARY

NAMED = 0.3  # the share of the vocabulary's probability from which a word is given as a thing's name


def embed_names(model: ImageTextModel, names: list[str]) -> Array:
    return model.embed_texts([f"a photo of a {name.strip()}." for name in names])


def embed_vocabulary(model: ImageTextModel, model_key: str) -> Array:
    """The same for every scene, and slower than a scene's own pictures, so it is kept in the user's cache."""
    key = digest(model_key, VOCABULARY, model.logit_scale, model.logit_bias)
    path = user_cache_path("geosam3d") / f"vocabulary-{key}.npz"
    with suppress(*DAMAGE):
        return load_arrays(path)["names"]
    names = embed_names(model, VOCABULARY)
    with suppress(InputError):  # a read-only home
        save_arrays(path, {"names": names})
    return names


@dataclass(frozen=True, eq=False)
class Looks:
    """How each of K things looks to an image-text model: cut out, and in its context."""

    embeddings: Array  # (2, K, D), unit length
    common: Array  # (2, K, len(VOCABULARY)) logits

    @classmethod
    def of(cls, model: ImageTextModel, cutouts: list[Array], contexts: list[Array], words: Array) -> "Looks":
        """`words` are the embeddings of the vocabulary."""
        embeddings = model.embed_images([*cutouts, *contexts]).reshape(2, len(cutouts), words.shape[1])
        return cls(embeddings, _logits(model, embeddings, words.T))

    @property
    def labels(self) -> list[str | None]:
        """The everyday word for each, if one clearly fits."""
        shares = softmax(self.common.mean(0), axis=1)
        return [
            NAMES[row.argmax()] if row[: len(NAMES)].max() > max(NAMED, row[len(NAMES) :].sum()) else None
            for row in shares
        ]

    @property
    def nearest(self) -> list[str]:
        """The same, however poorly it fits."""
        return [NAMES[word] for word in self.common.mean(0)[:, : len(NAMES)].argmax(1)]

    def cues(self, model: ImageTextModel, text: str) -> Cues:
        """How well `text` fits each thing: by itself, and beside the everyday words."""
        fit = _logits(model, self.embeddings, embed_names(model, [text])[0])
        lead = fit - logsumexp(self.common, axis=2)
        both = fit.mean(0) - logsumexp(self.common.mean(0), axis=1)
        return {
            "cutout": fit[0],
            "context": fit[1],
            "cutout_lead": lead[0],
            "context_lead": lead[1],
            "lead": both,
            "capped": -np.logaddexp(0, -both),
        }


def _logits(model: ImageTextModel, images: Array, texts: Array) -> Array:
    return np.asarray(model.logit_scale * (images @ texts) + model.logit_bias)
