"""Masks as models and paint programs give them mean what the user meant, or are refused."""

import io
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image
from test_store import STORED

import geosam3d as gs
from geosam3d.io.atomic import load_arrays
from geosam3d.toolkit.notation import parse_mask, parse_scribble

ROWS, COLUMNS = np.mgrid[:96, :128]
DEPTH = 20 - np.hypot(ROWS - 40, COLUMNS - 50)  # how far a pixel lies inside a disc
DISC = DEPTH > 0
WHITE = DISC.astype(np.uint8) * 255
LABELS = np.where(DISC, 1, 2 * (COLUMNS > 100))


def as_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    return np.asarray(Image.open(file))


ARRAYS = {
    "ones": DISC.astype(int),
    "one label": 7 * DISC,
    "white": WHITE,
    "scaled twice": DISC / 255,
    "two probabilities": np.where(DISC, 0.99, 0.01),
    "probabilities": (1 / (1 + np.exp(-DEPTH.clip(-5, 5)))).astype(np.float32),
    "overshoot": np.where(DISC, 1.08, 0.05 * np.cos(COLUMNS)),
    "logits": DEPTH,
    "infinite logits": np.where(DISC, np.inf, -np.inf),
    "signs": np.where(DISC, 1, -1),
    "soft greys": np.where(DISC, 250, 5).astype(np.uint8),
    "jpeg": as_jpeg(WHITE),
    "a model's batch": DEPTH[None, None],
    "read as colour": cv2.cvtColor(WHITE, cv2.COLOR_GRAY2BGR),
    "lists": DISC.tolist(),
    "a picture": Image.fromarray(WHITE),
}


@pytest.mark.parametrize("kind", [gs.Mask, gs.Scribble])
@pytest.mark.parametrize("way", ARRAYS)
def test_an_array_gives_the_outline_that_was_meant(kind, way):
    np.testing.assert_array_equal(kind(0, ARRAYS[way]).mask, DISC, strict=True)


def test_a_model_that_finds_nothing_gives_an_empty_mask():
    for values in (np.full(DISC.shape, 0.01), DEPTH - 30, np.zeros(DISC.shape, np.uint8)):
        assert not gs.Mask(0, values).mask.any()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.where(DISC, 1, np.nan), "NaN"),
        (LABELS, "3 values from 0 to 2"),
        (np.where(LABELS == 2, 255, LABELS), "3 values from 0 to 255"),
        (np.where(DISC, 200, 150), "2 values"),
        (np.dstack([WHITE, WHITE // 2, WHITE]), "shape"),
        (np.stack([DISC] * 3), "shape"),
        ("mask.png", "not a mask"),
        (None, "not a mask"),
    ],
)
def test_an_array_that_could_mean_several_things_is_refused(values, cause):
    with pytest.raises(gs.GeoSamError, match=cause):
        gs.Mask(0, values)


def with_alpha(colours, alpha):
    return np.dstack([np.broadcast_to(np.atleast_3d(colours), (*DISC.shape, 3)), alpha]).astype(np.uint8)


PICTURES = {
    "one pixel of alpha 254": with_alpha(WHITE, 255 - (ROWS + COLUMNS == 0)),
    "a clear corner": with_alpha(WHITE, 255 * (ROWS + COLUMNS > 5)),
    "a faded layer": with_alpha(WHITE, np.full(DISC.shape, 100)),
    "black on clear": with_alpha(0, WHITE),
    "a faint brush on clear": with_alpha([[(255, 0, 0)]], 90 * DISC),
    "a cut-out photo": with_alpha(COLUMNS * 2, WHITE),
    "ids": DISC.astype(np.uint8),
    "soft, in 16 bits": np.where(DISC, 65000, 600).astype(np.uint16),
}


@pytest.mark.parametrize("way", PICTURES)
def test_a_picture_gives_the_outline_that_was_meant(tmp_path, way):
    Image.fromarray(PICTURES[way]).save(tmp_path / "mask.png")
    for parse in (parse_mask, parse_scribble):
        np.testing.assert_array_equal(parse(f"3:{tmp_path / 'mask.png'}").mask, DISC, strict=True)


def test_a_picture_of_several_labels_is_refused_by_name(tmp_path):
    Image.fromarray(LABELS.astype(np.uint8)).save(tmp_path / "labels.png")
    with pytest.raises(gs.GeoSamError, match=r"labels\.png has several labels"):
        parse_mask(f"3:{tmp_path / 'labels.png'}")


def test_an_object_that_was_saved_with_a_mask_of_labels_still_loads(tmp_path):
    (file,) = (shutil.copytree(STORED, tmp_path / "scene") / "objects").glob("*.npz")
    arrays = load_arrays(file)
    (key,) = (key for key, array in arrays.items() if array.dtype == bool)
    np.savez(file, **arrays | {key: arrays[key] * (1 + np.arange(64) % 3)})
    np.testing.assert_array_equal(gs.Scene.open(tmp_path / "scene").load("ball").prompts[2].mask, arrays[key])
