"""Saved objects outlive a bad file beside them, and a rebuild of their scene."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sources import ball, quick  # noqa: F401
from test_store import STORED, contents
from typer.testing import CliRunner

import geosam3d as gs
from geosam3d.cli import app
from geosam3d.io.atomic import load_arrays
from geosam3d.io.objects import write_object
from geosam3d.io.store import object_file
from geosam3d.recon.result import Reconstruction
from geosam3d.scene import build

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def stored(tmp_path):
    return gs.Scene.open(shutil.copytree(STORED, tmp_path / "stored"))


def cut_short(path, scene):
    scene.save("bad", "ball")
    np.savez(path, details=load_arrays(path)["details"])


HARMS = {
    "missing or damaged": lambda path, scene: path.touch(),
    "delete it and segment": cut_short,
    "second file for 'ball'": lambda path, scene: shutil.copy(scene.folder / object_file("ball"), path),
    "another scene": lambda path, scene: write_object(path, "bad", replace(scene.load("ball"), scene_key="other")),
}


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result.exception
    return result


@pytest.mark.parametrize("advice", HARMS)
def test_a_bad_object_file_is_named_and_the_rest_carry_on(stored, tmp_path, advice):
    HARMS[advice](path := stored.folder / object_file("bad"), stored)
    info = run("info", stored.folder, "--json")
    assert [each["name"] for each in json.loads(info.stdout)["objects"]] == ["ball"]
    export = run("export", stored.folder, "--all", "--no-trim", "-o", tmp_path / "out" / "{name}.ply")
    assert list(contents(tmp_path / "out")) == ["ball.ply"]
    for notes in (info.stderr, export.stderr):
        assert notes.count(path.name) == 1 and advice in notes and "reconstruct" not in notes
    with pytest.raises(gs.GeoSamError, match=advice):
        stored.save("bad", "ball")


@pytest.mark.parametrize(
    ("name", "category"),
    [
        ("mug-12", "mug"),
        ("blue mug 2", "blue mug"),
        ("Mug_3", "Mug"),
        ("mug (2)", "mug"),
        ("007", "007"),
        ("3 m", "3 m"),
    ],
)
def test_a_category_is_the_name_without_its_number(stored, name, category):
    stored.rename("ball", name)  # which was stored without one
    assert stored.category(name) == category


def test_a_given_category_stays_with_its_object(stored):
    stored.save("left", "ball", category="Cafe\u0301  cup")
    stored.rename("left", "right")
    cup, box = stored.load("right"), stored.select(gs.Box3D((0, 0, 0), (99, 99, 99)))
    assert [each.category for each in (cup, cup | box, cup & box, cup - box, stored.shrink(cup))] == ["Café cup"] * 5
    assert [each.category for each in (~cup, box - cup, cup | replace(box, category="box"))] == [None] * 3
    assert stored.store.objects_called(["CAFÉ CUP"]) == ["right"]
    described = json.loads(run("info", stored.folder, "--json").stdout)["objects"]
    assert [each["category"] for each in described] == ["ball", "Café cup"]
    for wrong in (" ", "a\nb", 3):
        with pytest.raises(gs.GeoSamError, match="category"):
            stored.save("other", cup, category=wrong)


def test_all_objects_means_those_that_select_something(stored, tmp_path):
    stored.save("nothing", stored.load("ball") - stored.load("ball"))
    result = run("export", stored.folder, "--all", "-o", tmp_path / "labels.npz")
    assert "'nothing' is empty" in result.stderr and np.load(tmp_path / "labels.npz")["names"].tolist() == ["", "ball"]


@pytest.mark.parametrize("damaged", [None, "scene.json", "gaussians.ply"])
def test_a_rebuild_to_the_same_gaussians_keeps_every_object_file(tmp_path, damaged):
    gs.write_splat(splat := tmp_path / "ball.ply", ball(np.zeros(3), 1, (1, 0, 0), 3000))
    scene = gs.reconstruct(splat, tmp_path / "scene")
    scene.save("half", scene.select(gs.Box3D((1, 0, 0), (2, 3, 3))))
    (scene.folder / "objects" / "empty.npz").touch()
    if damaged:
        (scene.folder / damaged).write_text('"geosam3d-scene"')
    before = contents(scene.folder / "objects")
    assert gs.reconstruct(splat, scene.folder, overwrite=True, preset="draft").objects == ["half"]
    assert contents(scene.folder / "objects") == before


def test_objects_that_cannot_carry_over_are_named_beforehand_and_set_aside(stored, tmp_path):
    def listen(event):
        if isinstance(event, gs.Notice):
            heard.append((event.message, (stored.folder / object_file("ball")).exists()))

    gs.write_splat(splat := tmp_path / "ball.ply", ball(np.zeros(3), 1, (1, 0, 0), 3000))
    gs.Scene.open(stored.folder, operator="graph-cut", remember=True)
    heard, before = [], contents(stored.folder / "objects")
    assert gs.reconstruct(splat, stored.folder, overwrite=True, listener=listen).objects == []
    assert "operator is graph-cut" in heard[0][0] and "will not have these objects: ball" in heard[1][0] and heard[1][1]
    assert contents(stored.folder / "objects" / "earlier" / stored.store.manifest.gaussians_key) == before
    with pytest.warns(UserWarning, match="objects: ball"):
        gs.reconstruct(splat, shutil.copytree(STORED, tmp_path / "unheard"), overwrite=True)


def test_a_known_length_is_kept_for_the_same_gaussians_and_its_loss_is_told(tmp_path):
    def rebuilt(radius, **options):
        gs.write_splat(tmp_path / "ball.ply", ball(np.zeros(3), radius, (1, 0, 0), 3000))
        events = []
        scene = gs.reconstruct(tmp_path / "ball.ply", tmp_path / "s", overwrite=True, listener=events.append, **options)
        return scene.export, any("known length" in getattr(event, "message", "") for event in events)

    rebuilt(1)[0].set_distance((0, 0, 0), (2, 0, 0), 0.5)
    for radius, expected in ((1, (0.25, False)), (2, (None, True)), (3, (None, False))):
        export, told = rebuilt(radius, preset="draft")
        assert (export.metres_per_unit, told) == expected


@pytest.fixture
def rebuild(stored, tmp_path, monkeypatch):
    """Rebuilds `stored` from its own footage, into its Gaussians in reverse order.

    Prompts then give the second ball as their "object" and the first as their "part". Masks give what they cover.
    """
    old, capture = stored.gaussians, stored._capture
    product = Reconstruction(old[::-1], capture.poses, stored.up, 1, {}, capture._exposure, stored.report)
    clip = shutil.copy(stored.folder / "footage" / "video.mp4", tmp_path)

    def segment(scene, *prompts, level="object"):
        balls = [
            gs.Selection(np.float32(np.arange(240) // 120 == at), scene.store.manifest.gaussians_key) for at in (1, 0)
        ]
        if not all(isinstance(each, gs.Mask) for each in prompts):
            return replace(balls[level != "part"], prompts=prompts)
        return max(balls, key=lambda one: sum((scene.render_mask(one, p.frame) & p.mask).sum() for p in prompts))

    monkeypatch.setattr(build, "fit_scene", lambda *_, **__: product)
    monkeypatch.setattr(gs.Scene, "segment", segment)
    return lambda **options: gs.reconstruct(clip, stored.folder, overwrite=True, **options)


def test_objects_are_found_again_in_other_gaussians_of_the_same_footage(stored, rebuild):
    first, click, events = stored.load("ball"), gs.Click(1, 20, 24), []
    stored.save("part", replace(first, prompts=(click,)))
    stored.save("edited", ~first, category="toy")
    stored.save("speck", first.edited(np.arange(240) < 12))
    scene = rebuild(listener=events.append)
    assert scene.objects == ["ball", "edited", "part"] and scene.load("part").prompts == (click,)
    for name, mask in (("ball", first.mask), ("part", first.mask), ("edited", ~first.mask)):
        np.testing.assert_array_equal(scene.load(name).mask, mask[::-1])
    assert scene.category("edited") == "toy"
    assert any("'speck' was not found" in getattr(event, "message", "") for event in events)
    assert len(list(scene.folder.glob("objects/earlier/*/*.npz"))) == 4


def test_a_rebuild_cut_off_before_its_objects_are_back_says_so_and_resumes(stored, rebuild, monkeypatch):
    def interrupt(scene):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(gs.Scene, "prepare", interrupt)
        rebuild()
    assert "same reconstruct command" in run("info", stored.folder).stderr
    assert rebuild().objects == ["ball"] and not run("info", stored.folder).stderr
