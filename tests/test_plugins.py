"""Operators, 2D models and folders of masks that users bring, on the demo scene."""

import shutil
from dataclasses import make_dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageFilter
from test_segment import CHAIR, HELD_OUT, MUG, iou, labels, score, truth

import geosam3d as gs
from geosam3d.core.plugins import load_plugin, plugin_key
from geosam3d.models.mask_folder import MaskFolder

EXAMPLES = Path(__file__).parents[1] / "examples" / "plugins.py"
SIZES = [(80, 60)] * 5


def cached(scene, kind):
    return len(list((scene.folder / "cache").glob(f"{kind}-*")))


def test_the_example_operator_reuses_the_masks_and_the_index_and_gets_features(scene, cli):
    ours = scene.segment(MUG)
    masks, indexes = cached(scene, "masks"), cached(scene, "index")
    assert masks and indexes and not cached(scene, "features")
    done = cli(
        "segment",
        scene.folder,
        "--name",
        "mug",
        "--click",
        "26:352,235",
        "--operator",
        "plugins:NeighbourVote",
        cwd=EXAMPLES.parent,
    )
    assert done.returncode == 0, done.stderr
    theirs = gs.Scene.open(scene.folder, operator=f"{EXAMPLES}:NeighbourVote")
    assert (theirs.segment(MUG).probability == scene.load("mug").probability).all()
    assert score(scene, scene.load("mug"), "mug") > 0.75 and (scene.load("mug").probability != ours.probability).any()
    assert [cached(scene, kind) for kind in ("masks", "index", "features")] == [masks, indexes, 1]
    assert theirs.segmenter_key != scene.segmenter_key
    assert (gs.Scene.open(scene.folder).segment(MUG).mask == ours.mask).all()


def test_the_example_model_stands_in_for_sam(scene):
    before = cached(scene, "masks")
    filled = gs.Scene.open(scene.folder, mask_model=f"{EXAMPLES}:ColourFill", sam="weights that are never needed")
    shown, chair = scene.render_mask(filled.segment(CHAIR), HELD_OUT), truth("chair", HELD_OUT)
    assert chair[shown].mean() > 0.8 and shown[chair].mean() > 0.25  # a flood stops at shadows, so it finds a part
    assert cached(scene, "masks") == before + 1


def test_a_folder_of_masks_says_what_the_objects_are(scene, tmp_path):
    (folder := tmp_path / "masks").mkdir()
    for frame in (3, 11, 19, 26, HELD_OUT, 35, 44):
        ids = np.random.default_rng(frame).permutation(9) + 1  # they need not match between frames
        Image.fromarray((ids[labels(frame)] * (labels(frame) > 0)).astype(np.uint8)).save(folder / f"frame_{frame}.png")
    own = gs.Scene.open(scene.folder, mask_model=folder, sam="weights that are never needed")
    assert score(scene, own.segment(CHAIR), "chair") > 0.8
    assert iou(own.render_mask(own.segment(MUG), HELD_OUT), truth("mug", HELD_OUT)) > 0.8
    assert (
        gs.Scene.open(scene.folder, mask_model=shutil.move(folder, tmp_path / "moved")).segmenter_key
        == own.segmenter_key
    )
    for path in (tmp_path / "moved").iterdir():
        if path.stem != f"frame_{HELD_OUT}":
            path.unlink()
    with pytest.raises(gs.GeoSamError, match="held out"):
        gs.Scene.open(scene.folder, mask_model=tmp_path / "moved").prepare()


def test_bad_plug_ins_are_refused_before_a_reconstruction(tmp_path):
    for options, cause in (
        ({"mask_model": tmp_path / "none"}, "no folder of masks"),
        ({"mask_model": tmp_path}, "no masks in"),
        ({"mask_model": f"{EXAMPLES}:NeighbourVote"}, "no `encode` method"),
        ({"operator": f"{EXAMPLES}:Nothing"}, "AttributeError"),
    ):
        with pytest.raises(gs.GeoSamError, match=cause):
            gs.reconstruct(gs.DEMO_CLIP, tmp_path / "scene", **options)
    assert not (tmp_path / "scene").exists()


def test_a_key_follows_code_and_settings_and_not_the_place(tmp_path):
    copy = shutil.copy(EXAMPLES, tmp_path)
    plugin = load_plugin(f"{EXAMPLES}:NeighbourVote")
    key = plugin_key(plugin)
    assert plugin_key(load_plugin(f"{copy}:NeighbourVote")) == key != plugin_key(replace(plugin, steps=3))
    Path(copy).write_text(EXAMPLES.read_text().replace("/ 12", "/ 6"))
    assert plugin_key(load_plugin(f"{copy}:NeighbourVote")) != key


def test_a_key_follows_settings_of_any_type_and_not_their_addresses():
    def keys():
        settings = [np.exp, np.log, lambda x: x + 1, lambda x: x + 2, SimpleNamespace(k=1), SimpleNamespace(k=2)]
        settings += [make_dataclass("One", ["k"])(1), make_dataclass("Other", ["k"])(1), object()]
        return settings, [plugin_key(SimpleNamespace(setting=each)) for each in settings]

    (settings, first), (_, second) = keys(), keys()
    assert first == second and len(set(first)) == len(settings)


def square():
    return np.pad(np.ones((30, 40), np.uint8), ((10, 20), (20, 20)))


def with_palette(image, colours=(0, 0, 0, 200, 30, 30)):
    image.putpalette(colours)
    return image


SAVED = {
    "ids": lambda: Image.fromarray(square()),
    "one bit": lambda: Image.fromarray(square() > 0),
    "16 bits": lambda: Image.fromarray(1000 * square().astype(np.uint16)),
    "palette": lambda: with_palette(Image.fromarray(square())),
    "palette, black last": lambda: with_palette(Image.fromarray(1 - square()), (255, 255, 255, 0, 0, 0)),
    "colours": lambda: Image.fromarray(square()[..., None] * np.uint8([0, 0, 128])),
    "black on clear": lambda: Image.fromarray(square()[..., None] * np.uint8([0, 0, 0, 255])),
    "soft edges": lambda: Image.fromarray(255 * square()).filter(ImageFilter.GaussianBlur(0.4)),
    "twice the size": lambda: Image.fromarray(square().repeat(2, 0).repeat(2, 1)),
}


def answer(model, frame, points, kinds):
    logits, scores = model.decode(model.encode(np.zeros((60, 80, 3), np.uint8), frame), np.array([points]), [kinds])
    return (logits[0] > 0).mean((1, 2)), scores[0]


@pytest.mark.parametrize("way", SAVED)
def test_masks_as_people_save_them_give_one_result(tmp_path, way):
    SAVED[way]().save(tmp_path / "00002.PNG")
    (tmp_path / "._00002.png").write_bytes(b"a resource fork")
    model = MaskFolder(tmp_path, SIZES)
    assert answer(model, 2, [(40, 25)], [1])[0] == pytest.approx([0.25] * 4, abs=0.01)
    assert answer(model, 2, [(18, 8), (62, 42)], [2, 3])[0][0] == pytest.approx(0.25, abs=0.01)
    assert not answer(model, 2, [(2, 2)], [1])[1].any() and not answer(model, 1, [(40, 25)], [1])[1].any()


def test_subfolders_may_overlap_and_a_full_set_goes_by_order(tmp_path):
    for name, mask in (("whole", square()), ("part", square() * (np.arange(80) < 40))):
        (tmp_path / name).mkdir()
        for number in range(8, 13):
            Image.fromarray(mask * np.uint8(number == 10)).save(tmp_path / name / f"IMG_{number}.png")
    assert answer(MaskFolder(tmp_path, SIZES), 2, [(30, 25)], [1])[0] == pytest.approx(
        [0.25, 0.125, 0.25, 0.25], abs=0.01
    )


@pytest.mark.parametrize(
    ("names", "turn", "cause"),
    [
        (["7.png"], 0, "names none of the frames 0 to 4"),
        (["mask.png"], 0, "names none of the frames"),
        (["mug_1.png", "can_1.png"], 0, "both name frame 1"),
        (["1.jpg"], 0, "not PNG"),
        (["1.png"], 1, "is 60 x 80, but frame 1 is 80 x 60"),
    ],
)
def test_masks_that_cannot_be_matched_to_frames_are_refused(tmp_path, names, turn, cause):
    for name in names:
        Image.fromarray(np.rot90(square(), turn)).save(tmp_path / name)
    with pytest.raises(gs.GeoSamError, match=cause):
        MaskFolder(tmp_path, SIZES)
