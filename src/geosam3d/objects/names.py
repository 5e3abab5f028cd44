"""Matching words to objects, and the everyday words from which a thing's name is guessed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import softmax

from geosam3d.core.arrays import Array
from geosam3d.core.names import digest
from geosam3d.io.atomic import load_arrays
from geosam3d.io.cache import user_cache
from geosam3d.models import ImageTextModel
from geosam3d.objects.scores import Cues

_THINGS = """
apple, armchair, backpack, bag, ball, banana, basket, battery, bed, bench, bicycle, bin, blanket, book, bookshelf, boot,
bottle, bowl, box, bread, brush, bucket, cabinet, cable, cake, camera, can, candle, car, card, carpet, cat, chair,
charger, chest of drawers, chopsticks, clock, coat, coin, computer monitor, computer mouse, couch, cup, curtain,
cushion, desk, dog, doll, door, drawer, drill, egg, envelope, fan, figurine, floor, flower, folder, fork, fridge, fruit,
game controller, glass, glasses, glove, guitar, hammer, handle, hat, headphones, helmet, jar, jug, kettle, keyboard,
keys, knife, label, ladder, lamp, laptop, lid, magazine, mat, meat, microwave, mirror, mug, napkin, noodles, notebook,
oven, painting, pan, paper, pen, person, phone, plant, plate, poster, pot, power socket, printer, radiator,
remote control, robot, rock, scissors, screwdriver, sculpture, shelf, shirt, shoe, sign, sink, skull, speaker, sponge,
spoon, stairs, sticker, stool, stuffed animal, suitcase, table, tablet, tap, tape, teapot, television, tissue box,
toilet, towel, toy, toy vehicle, tray, tree, tube, umbrella, vase, vegetable, wall, wallet, wardrobe, watch, wheel,
window
"""
_SCRAPS = "blurry patch, shadow, reflection, dark corner, strip of wall, edge of something, wood grain, plain surface"

NAMES = [" ".join(word.split()) for word in _THINGS.split(",")]
VOCABULARY = [*NAMES, *_SCRAPS.split(", ")]  # what fits one of the last best gets no name
CAPTIONS = [f"a photo of a {word}." for word in VOCABULARY]
SHIPPED = Path(__file__).with_name("vocabulary.npz")
NAMED = 0.3  # the share of the vocabulary's probability from which a word is given as a thing's name
# The logit of words against a thing that they do not name, and how many things that counts for beside the scene's own.
UNRELATED, UNRELATED_THINGS = -13, 4


def vocabulary_key(model: ImageTextModel, model_key: str) -> str:
    return digest(model_key, CAPTIONS, round(model.logit_scale, 2), round(model.logit_bias, 3))


def embed_vocabulary(model: ImageTextModel, model_key: str) -> Array:
    """The same for every scene, and as slow as a scene's own pictures, so it is kept in the user's cache.

    The default model's come with the package, from `python -m tools.embed_vocabulary`.
    """
    shipped = load_arrays(SHIPPED)
    if shipped["key"] == vocabulary_key(model, model_key):
        return shipped["names"].astype(np.float32)
    return user_cache().get(
        "vocabulary",
        vocabulary_key(model, model_key),
        lambda: {"names": model.embed_texts(CAPTIONS)},
        lambda arrays: arrays["names"],
    )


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
