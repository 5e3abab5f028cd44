"""A scene keeps its mask model and operator, without a path, and without loading code that it names."""

import shutil
import sys

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from sources import ball, quick  # noqa: F401
from test_plugins import EXAMPLES
from test_store import STORED, contents, edit_manifest
from typer.testing import CliRunner

import geosam3d as gs
from geosam3d.cli import app
from geosam3d.core.errors import ModelError
from geosam3d.models.mask_folder import MaskFolder

pytestmark = pytest.mark.usefixtures("quick")
CLICK = gs.Click(1, 20, 24)


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.fixture
def masks(stored, tmp_path):
    scene, note = gs.Scene.open(stored), PngImagePlugin.PngInfo()
    note.add_text("Source", str(tmp_path))
    (folder := tmp_path / "my masks" / "ball").mkdir(parents=True)
    for frame in range(3):
        Image.fromarray(scene.render_mask("ball", frame)).save(folder / f"{frame}.png", pnginfo=note)
    return folder.parent


def key(folder, **choices):
    return gs.Scene.open(folder, **choices).segmenter_key


def outline_of(model):
    return model.encode(np.zeros((48, 64, 3), np.uint8), 1).features[0]


def test_a_reconstruction_records_its_operator_and_a_rerun_keeps_it(tmp_path):
    gs.write_splat(splat := tmp_path / "ball.ply", ball(np.zeros(3), 1, (1, 0, 0), 3000))
    made = gs.reconstruct(splat, tmp_path / "scene", preset="quick", operator="euclidean")
    assert key(made.folder) == key(made.folder, operator="euclidean") != key(made.folder, operator="default")
    assert gs.reconstruct(splat, made.folder, preset="quick").segmenter_key == made.segmenter_key


def test_a_folder_of_masks_travels_with_the_scene(stored, masks, tmp_path):
    default, first = key(stored), gs.Scene.open(stored, mask_model=masks, remember=True)
    notes, outline = [], outline_of(MaskFolder(masks, [(64, 48)] * 4))
    assert key(stored, mask_model=masks, listener=notes.append) == first.segmenter_key != default and not notes
    shutil.rmtree(masks)
    moved = gs.Scene.open(stored.rename(tmp_path / "moved"), sam="weights that are never needed", listener=notes.append)
    assert moved.segmenter_key == first.segmenter_key and "SAM weights are not used" in notes[0].message
    assert outline.any() and (outline_of(moved.indexer.outliner.model) == outline).all()
    assert not any(tmp_path.name.encode() in data for data in contents(moved.folder).values())
    assert key(moved.folder, mask_model="default", remember=True) == key(moved.folder) == default
    assert not list(moved.folder.rglob("*.png"))


def test_another_choice_holds_for_one_call_and_says_so(stored):
    default, notes = key(stored), []
    assert key(stored, operator="feature-heat", listener=notes.append) != default == key(stored)
    assert "operator is the default. This time it is feature-heat" in notes[0].message


@pytest.mark.parametrize(("role", "name"), [("operator", "NeighbourVote"), ("mask_model", "ColourFill")])
def test_a_plug_in_is_asked_for_again_and_only_by_prompts(stored, role, name):
    given, notes = {role: f"{EXAMPLES}:{name}"}, []
    first = key(stored, **given, remember=True)
    scene = gs.Scene.open(stored)
    with pytest.raises(ModelError, match=f"the plug-in {name}.* --{role.replace('_', '-')}"):
        scene.segment(CLICK)
    assert len(scene.export.extract("ball", trim=False)) == 120
    assert key(stored, **given, listener=notes.append) == first and not notes
    assert "plugins" not in (stored / "scene.json").read_text()


def test_weights_are_remembered_by_their_hub_name_and_never_by_their_folder(stored, tmp_path, monkeypatch):
    with pytest.raises(ModelError, match="no folder"):
        key(stored, sam="a typo", remember=True)
    monkeypatch.setattr("geosam3d.objects.outliner.Sam2.__init__", lambda *_: None)
    large = "facebook/sam2.1-hiera-large"
    assert key(stored) != key(stored, sam=large, remember=True) == key(stored)
    key(stored, sam=str(tmp_path), remember=True)
    with pytest.raises(ModelError, match=r"a folder of SAM weights.* --sam"):
        key(stored)
    assert tmp_path.name not in (stored / "scene.json").read_text()


@pytest.mark.parametrize("role", ["mask_model", "operator"])
@pytest.mark.parametrize("kind", ["built-in", "hub", "masks", "weights", "plug-in", "unknown"])
def test_a_scene_cannot_have_code_or_foreign_weights_loaded(stored, tmp_path, monkeypatch, role, kind):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "named.py").write_text("open('ran', 'w').close()")
    for name in ("named:Model", "named.py:Model", "someone/weights", "../.."):
        edit_manifest(stored, **{role: {"kind": kind, "name": name}})
        with pytest.raises(gs.GeoSamError, match=r"cannot load by itself|lost its copy"):
            key(stored)
    assert not (tmp_path / "ran").exists() and "named" not in sys.modules


def test_the_commands_remember_and_show_it(stored, masks, monkeypatch):
    monkeypatch.setattr(gs.Scene, "inventory", lambda *_, **__: [])
    options = ["--mask-model", str(masks), "--operator", "euclidean", "--remember"]
    assert CliRunner().invoke(app, ["inventory", str(stored), *options]).exit_code == 0
    shown = CliRunner().invoke(app, ["info", str(stored)]).stdout
    assert "Mask model    a folder of masks\nOperator      euclidean" in shown
