"""A saved object's name serves as its selection, and a natural slip gets a `GeoSamError` that says what to do."""

import shutil

import numpy as np
import pytest
from test_store import STORED, contents

import geosam3d as gs

CLICK = gs.Click(1, 20, 24)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return gs.Scene.open(shutil.copytree(STORED, tmp_path / "stored"))


def test_a_name_serves_wherever_a_selection_does(scene):
    scene.save("middle", middle := scene.select(gs.Lasso(26, [(150, 150), (300, 150), (300, 300), (150, 300)])))
    np.testing.assert_array_equal(scene.render_mask("middle", 26), scene.render_mask(middle, 26))
    np.testing.assert_array_equal(scene.distance("middle"), scene.distance(middle))
    np.testing.assert_array_equal(scene.export.labels({"other": "middle"}), middle.mask)
    assert scene.shrink("middle").mask.sum() < middle.mask.sum() < scene.grow("middle").mask.sum()
    scene.save("copy", "middle")
    np.testing.assert_array_equal(scene.load("copy").mask, middle.mask)


def test_a_path_may_keep_the_quotes_that_it_was_copied_with(stored, tmp_path):
    gs.Scene.open(f'"{stored.folder}"').export.write(None, "ball", f'"{tmp_path / "a b.ply"}"', trim=False)
    assert len(gs.read_splat(f'"{tmp_path / "a b.ply"}"')) == 120


MISTAKES = {
    "no object 'cup'": lambda scene, ball: scene.render_mask("cup", 0),
    "not its mask": lambda scene, ball: scene.save("egg", ball.mask),
    "name cannot be a Selection": lambda scene, ball: scene.save(ball, "egg"),
    "name cannot be 0": lambda scene, ball: scene.load(0),
    "name cannot be None": lambda scene, ball: scene.rename("ball", None),
    'scene.save."mug"': lambda scene, ball: scene.delete(ball),
    "Cannot use 0 as a selection": lambda scene, ball: scene.render_mask(0, ball),
    "makes one from prompts": lambda scene, ball: scene.save("egg", CLICK),
    "item.selection": lambda scene, ball: scene.save("egg", gs.Item(ball, None, None, None, None)),
    "scene.load": lambda scene, ball: ball | "ball",
    "array of shape": lambda scene, ball: ball - ball.mask,
    "240 Gaussians": lambda scene, ball: ball.edited(np.ones(3)),
    "selection's mask": lambda scene, ball: scene.gaussians[ball],
    "steps cannot be 1.5": lambda scene, ball: scene.grow(ball, 1.5),
    "no frame a Selection": lambda scene, ball: scene.render(ball),
    "list of frame numbers": lambda scene, ball: scene.pictures(2),
    r"Text\('mug'\)": lambda scene, ball: scene.segment("mug"),
    r"\*prompts": lambda scene, ball: scene.segment([CLICK]),
    "Pass it to `select`": lambda scene, ball: scene.segment(gs.Box3D((0, 0, 0), (1, 1, 1))),
    "coordinate cannot be '20'": lambda scene, ball: scene.segment(gs.Click(1, "20", "24")),
    "coordinate cannot be a tuple": lambda scene, ball: scene.segment(gs.Box(1, (0, 0), (9, 9), 0, 0)),
    "text cannot be a Text": lambda scene, ball: scene.find(gs.Text("mug")),
    "text cannot be a list": lambda scene, ball: scene.inventory(text=["mug"]),
    "Cannot select a Box": lambda scene, ball: scene.select(gs.Box(1, 0, 0, 9, 9)),
    "Lasso cannot hold": lambda scene, ball: scene.select(gs.Lasso(1, [(0, 0), (1,), (2, 2)])),
    "It comes first": lambda scene, ball: scene.export.write(ball, "ball.ply", "ply"),
    "path cannot be a Selection": lambda scene, ball: scene.export.write("ply", "ball.ply", ball),
    "selection itself": lambda scene, ball: scene.export.extract(ball.mask),
    "Cannot use a Click": lambda scene, ball: scene.export.box(CLICK),
    "Cannot merge": lambda scene, ball: scene.export.write("coco", None, "set", merge=["other"]),
    "stride cannot be 0": lambda scene, ball: scene.export.masks(stride=0),
    "frames cannot be 0": lambda scene, ball: scene.export.turntable(ball, 0),
    "cannot be a length": lambda scene, ball: scene.export.set_distance((0, 0, 0), (1, 0, 0), "12 cm"),
    "is not a point": lambda scene, ball: scene.export.set_distance(("a", "b", "c"), (1, 0, 0), 1),
    "export.extract": lambda scene, ball: gs.write_splat("ball.ply", ball),
    "path cannot be a Gaussians": lambda scene, ball: gs.write_splat(scene.gaussians, "ball.ply"),
    "path cannot be None": lambda scene, ball: gs.read_splat(None),
    "Scene.open": lambda scene, ball: gs.Scene("stored"),
    "scene cannot be a Scene": lambda scene, ball: gs.Scene.open(scene),
    "listener cannot be None": lambda scene, ball: gs.Scene.open("stored", listener=None),
    "`hold_out` cannot be '8'": lambda scene, ball: gs.reconstruct(gs.DEMO_CLIP, "new", hold_out="8"),
    "source cannot be an array": lambda scene, ball: gs.reconstruct(scene.picture(0), "new"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_slip_is_explained_and_changes_nothing(stored, tmp_path, message):
    before = contents(tmp_path)
    with pytest.raises(gs.GeoSamError, match=message):
        MISTAKES[message](stored, stored.load("ball"))
    assert contents(tmp_path) == before
