"""The app's server on a real scene."""

import io
import json
import re
import shutil
import zipfile
from dataclasses import replace
from urllib.parse import unquote

import cv2
import numpy as np
import pytest
from PIL import Image

import geosam3d as gs
from geosam3d.app.history import key_of
from geosam3d.app.library import Library
from geosam3d.app.pictures import windowed_mask
from geosam3d.app.settings import Settings
from geosam3d.app.viewer import camera_of, view_of, write_for_display
from tests.app_helpers import CHAIR, FRAME, MUG, exported, signed_in, spot_with_sizes


class Tab:
    """What one browser tab knows and does."""

    def __init__(self, client, url):
        self.client, self.url, self.frame = client, url, None
        self.state = self.get("objects").json()

    def get(self, rest):
        return self.client.get(f"{self.url}/{rest}").raise_for_status()

    def attempt(self, action, **edit):
        body = {"revision": self.state["revision"], "edit": {"action": action} | edit, "frame": self.frame}
        return self.client.post(f"{self.url}/edits", json=body)

    def edit(self, action, **edit):
        response = self.attempt(action, **edit)
        assert response.is_success, response.text
        self.state = response.json()
        return self.state["touched"]

    def draw(self, name, tool, *points, on=FRAME, positive=True, shown="all"):
        mark = {"tool": tool, "on": on, "points": points, "positive": positive}
        return self.edit("draw", name=name, mark=mark, shown=shown)

    def object(self, name):
        return next(each for each in self.state["objects"] if each["name"] == name)

    def values(self, name, kind):
        return np.frombuffer(self.get(f"masks/{self.object(name)['key']}/values/{kind}").content, np.uint8)

    def export(self, kind, names):
        return exported(self.client, self.url, kind=kind, names=names, stride=24)

    def scale(self, metres, replace=False, **span):
        return self.client.post(f"{self.url}/scale", json={"span": span, "metres": metres, "replace": replace})


@pytest.fixture(scope="module")
def served(demo_scene_folder, tmp_path_factory):
    root = tmp_path_factory.mktemp("app")
    folder = shutil.copytree(demo_scene_folder, root / "scene")
    scene_id = Library(root / "library").link(folder)
    with signed_in(Settings(root / "library")) as client:
        yield client, f"/api/scenes/{scene_id}", gs.Scene.open(folder)


@pytest.fixture
def saved(served):
    """The same scene as another program sees it, with no objects yet."""
    scene = served[2]
    for name in scene.objects:
        scene.delete(name)
    return scene


@pytest.fixture
def tab(served, saved):
    return Tab(*served[:2])


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_a_click_is_saved_and_sends_back_only_the_mask(tab, saved):
    name = tab.draw(None, "click", CHAIR)
    chair = saved.segment(gs.Click(FRAME, 195, 235))
    assert np.array_equal(saved.load(name).mask, chair.mask)
    bits = tab.values(name, "bits")
    assert len(bits) == (len(saved.gaussians) + 7) // 8
    assert np.array_equal(np.unpackbits(bits, count=len(chair.mask), bitorder="little"), chair.mask)
    (pin,) = tab.object(name)["pins"]
    assert chair.mask[np.linalg.norm(saved.gaussians.means - pin["position"], axis=1).argmin()]

    path = tab.get(f"masks/{tab.object(name)['key']}/outlines/3").json()["path"]
    rings = [np.array(re.split("[ ,]", ring), float).reshape(-1, 2) for ring in re.findall("M(.*?)Z", path)]
    drawn = cv2.fillPoly(np.zeros((1920, 2560), np.uint8), [np.int32(ring * (2.56, 1.92)) for ring in rings], 1)
    assert iou(drawn[2::4, 2::4] > 0, saved.render_mask(chair, 3)) > 0.9


def test_a_category_follows_the_name_until_it_is_given_and_then_outlives_edits(tab, saved):
    name = tab.edit("rename", name=tab.draw(None, "click", MUG), new_name="mug 2")
    assert tab.object(name)["category"] == "mug"
    tab.edit("category", name=name, category=" tea  cup ")
    tab.draw(name, "click", CHAIR)
    tab.edit("level", name=name, level="object")
    tab.draw(name, "lasso", (0, 0), (1, 0), (1, 0.4), positive=False)
    name = tab.edit("rename", name=name, new_name="left")
    assert saved.category(name) == "tea cup"
    tab.edit("category", name=name, category=None)
    assert saved.category(name) == "left"
    tab.edit("undo")
    assert tab.object(name)["category"] == "tea cup"
    saved.save(name, name, category="jug", overwrite=True)
    assert tab.attempt("delete", name=name).status_code == 409
    assert tab.get("objects").json()["objects"][0]["category"] == "jug"


def test_an_edit_brings_its_outline_and_needs_none(tab, saved):
    tab.frame = 3
    name = tab.draw(None, "click", CHAIR)
    assert tab.state["outline"] == tab.get(f"masks/{tab.object(name)['key']}/outlines/3").json() != {"path": ""}
    tab.frame = 9999
    assert tab.draw(None, "click", MUG) in saved.objects and tab.state["outline"] is None


def test_every_tool_finds_the_mug_in_a_frame_and_in_3d(tab, saved):
    mug = saved.load(tab.draw(None, "click", MUG))
    camera = saved.camera(10)
    rows, columns = np.nonzero(saved.render_mask(mug, 10))
    low, high = np.array([[columns.min(), rows.min()], [columns.max(), rows.max()]]) / (camera.width, camera.height)
    middle = (low + high) / 2
    for on in (10, view_of(camera).model_dump()):
        for tool, points in {"click": [middle], "box": [high, low], "scribble": [middle, middle + 0.01]}.items():
            assert iou(saved.load(tab.draw(None, tool, *np.array(points).tolist(), on=on)).mask, mug.mask) > 0.7, tool


@pytest.mark.parametrize("size", [(640, 480), (360, 800)])
def test_a_view_keeps_its_projection(size):
    camera = gs.Camera.looking_at(np.array([3.0, -2, 1]), np.zeros(3), np.array([0.2, 0, 1]), *size, 40)
    again, points = camera_of(view_of(camera)), np.random.default_rng(0).normal(size=(20, 3)) / 3
    assert np.allclose(
        again.project(points)[0] / (again.width, again.height), camera.project(points)[0] / size, atol=2e-3
    )


def test_clicks_after_an_exact_edit_keep_that_edit(tab, saved):
    name = tab.draw(None, "click", CHAIR)
    whole, mug = saved.load(name).mask, saved.segment(gs.Click(FRAME, 352, 235)).mask
    tab.draw(name, "lasso", (0, 0), (1, 0), (1, 0.4), (0, 0.4), positive=False)
    cut = whole & ~saved.load(name).mask
    assert np.array_equal(cut, whole & (saved.camera(FRAME).project(saved.gaussians.means)[0][:, 1] < 192))
    assert tab.object(name)["level"] is None
    tab.draw(name, "click", MUG)
    assert saved.load(name).mask[mug].mean() > 0.8 and saved.load(name).mask[cut].mean() < 0.05
    tab.draw(name, "click", MUG, positive=False)
    assert saved.load(name).mask[mug].mean() < 0.5 and saved.load(name).mask[whole & ~cut].mean() > 0.9


def test_a_click_on_a_pin_takes_it_back(tab, saved):
    name = tab.draw(None, "click", CHAIR)
    chair = saved.load(name).mask
    tab.draw(name, "click", MUG)
    assert iou(saved.load(name).mask, chair) < 0.95
    tab.draw(name, "click", MUG, positive=False)
    assert iou(saved.load(name).mask, chair) > 0.99
    assert [pin["positive"] for pin in tab.object(name)["pins"]] == [True, False]


def test_crop_grow_and_shrink_undo_and_redo(tab, saved):
    name = tab.draw(None, "click", CHAIR)
    masks = [saved.load(name).mask]
    centre, axes = np.array(tab.object(name)["bounds"]["center"]), np.roll(np.eye(3), 1, axis=1)
    crop = {"mode": "keep", "center": centre.tolist(), "size": [9, 0.1, 9], "axes": axes.tolist()}
    for action, details in [("crop", crop), ("grow", {}), ("shrink", {})]:
        tab.edit(action, name=name, **details)
        masks.append(saved.load(name).mask)
    assert np.array_equal(masks[1], masks[0] & (np.abs(saved.gaussians.means[:, 2] - centre[2]) <= 0.05))
    assert masks[1].sum() < masks[2].sum() > masks[3].sum()
    tab.edit("delete", name=name)
    assert saved.objects == []
    for expected in reversed(masks):
        assert tab.edit("undo") == name and np.array_equal(saved.load(name).mask, expected)
    tab.edit("redo")
    assert np.array_equal(saved.load(name).mask, masks[1])
    tab.edit("grow", name=name)
    assert not tab.state["can_redo"]


def test_one_step_goes_round_the_levels(tab, saved):
    spot, levels = spot_with_sizes(saved)
    name, visited = tab.draw(None, "click", spot), []
    for _ in levels:
        tab.edit("level", name=name, level="next")
        visited.append(tab.object(name)["level"])
        assert np.array_equal(saved.load(name).mask, levels[visited[-1]].mask)
    assert set(visited) == set(levels) and visited[-1] == "object"
    sizes = {each["level"]: each["key"] for each in tab.get(f"masks/{tab.object(name)['key']}/sizes").json()}
    assert [*sizes] == [*levels] and sizes["object"] == tab.object(name)["key"]
    for level, key in sizes.items():
        assert (
            tab.get(f"masks/{key}/values/bits").content == np.packbits(levels[level].mask, bitorder="little").tobytes()
        )


def test_distance_and_confidence_explain_the_mask(tab, saved):
    name = tab.draw(None, "click", CHAIR)
    mask, distance = saved.load(name).mask, tab.values(name, "distance")
    assert np.median(distance[mask]) < 128 < np.median(distance[~mask])
    assert np.array_equal(tab.values(name, "confidence") > 128, saved.load(name).probability > 128.5 / 255)


def test_the_inventory_offers_only_what_is_not_in_the_list(tab, saved):
    before = tab.get("suggestions").json()["items"]
    name = tab.edit("adopt", keys=[before[0]["key"]])
    assert before[0] not in tab.get("suggestions").json()["items"] and saved.objects == [name]
    assert tab.edit("adopt", keys=[before[0]["key"]]) == name and saved.objects == [name]
    chair = tab.object(tab.draw(None, "click", CHAIR))
    thumbnail = np.array(Image.open(io.BytesIO(tab.get(f"masks/{chair['key']}/thumbnail").content)))
    red, green, _, _ = thumbnail[thumbnail[..., 3] > 0].mean(0)
    assert green > 1.5 * red  # the chair is teal


def test_a_name_finds_its_object_once(tab, saved):
    assert tab.edit("find", text="mug") == "mug" and tab.object("mug")["level"] == "object"
    assert iou(saved.load("mug").mask, saved.segment(gs.Click(FRAME, 352, 235)).mask) > 0.8
    found = saved.objects
    assert tab.edit("find", text="mug") == "mug" and saved.objects == found
    assert "not found" in tab.attempt("find", text="giraffe").json()["message"]
    saved.save("first", saved.inventory(text="a mug")[0].selection)
    saved.save("second", saved.find("mug")[0])
    saved.rename("mug", "third")
    assert [*map(saved.category, ("first", "second", "third"))] == ["a mug", "mug", "mug"]


def test_a_second_tab_cannot_overwrite_what_it_has_not_seen(served, tab, saved):
    name = tab.draw(None, "click", CHAIR)
    other = Tab(*served[:2])
    tab.edit("grow", name=name)
    grown = saved.load(name).mask
    for response in (other.attempt("shrink", name=name), other.attempt("delete", name=name), other.attempt("undo")):
        assert response.status_code == 409 and "another tab" in response.json()["message"]
    assert np.array_equal(saved.load(name).mask, grown)


def test_objects_from_the_command_line_are_seen_and_never_lost(served, tab, saved):
    name, mug = tab.draw(None, "click", CHAIR), saved.segment(gs.Click(FRAME, 352, 235))
    saved.save("mug", mug)
    assert tab.attempt("rename", name=name, new_name="mug").status_code == 409
    tab = Tab(*served[:2])
    assert [each["name"] for each in tab.state["objects"]] == [name, "mug"] and not tab.state["can_undo"]
    tab.edit("grow", name=name)
    saved.save(name, mug, overwrite=True)
    assert tab.attempt("undo").status_code == 409
    assert all(np.array_equal(saved.load(each).mask, mug.mask) for each in (name, "mug"))


def test_refused_edits_change_nothing(tab, saved):
    chair, mug = tab.draw(None, "click", CHAIR), tab.draw(None, "click", MUG)
    mark = {"tool": "click", "on": FRAME, "points": [CHAIR], "positive": True}
    refused = [
        tab.attempt("rename", name=chair, new_name=mug),
        tab.attempt("rename", name=chair, new_name="a\nb"),
        tab.attempt("rename", name=chair, new_name=" "),
        tab.attempt("recolor", name=chair, color="url(x)"),
        tab.attempt("draw", name=None, mark=mark | {"positive": False}),
        tab.attempt("draw", name=chair, mark=mark | {"on": 9999}),
        tab.attempt("draw", name=chair, mark=mark | {"points": [(2, 2)]}),
        tab.attempt("crop", name=chair, mode="keep", center=[99, 0, 0], size=[1, 1, 1], axes=np.eye(3).tolist()),
        tab.attempt("draw", name=chair, mark=mark | {"tool": "box", "points": [(1 / 7, 1 / 3), (1 / 7, 0.9)]}),
        tab.attempt("rename", name=chair, new_name="a" * 201),
        tab.client.get(f"{tab.url}/frames/9999"),
        tab.scale(-1, name=chair),
        tab.client.post(f"{tab.url}/exports", json={"kind": "ply", "names": ["renamed since"]}),
        tab.client.post(f"{tab.url}/exports", json={"kind": "ply", "names": []}),
    ]
    for response in refused:
        assert response.is_client_error
        assert not re.search(r"\d\.\d{4}|should|geosam3d|--", message := response.json()["message"]), message
    assert tab.get("objects").json()["revision"] == tab.state["revision"] and saved.objects == [chair, mug]


def test_colours_and_levels_outlive_the_server(tab, saved, tmp_path):
    name = tab.draw(None, "click", spot_with_sizes(saved)[0])
    tab.edit("recolor", name=name, color="#123456")
    tab.edit("level", name=name, level="next")
    url = f"/api/scenes/{Library(tmp_path).link(saved.folder)}"
    with signed_in(Settings(tmp_path)) as client:
        assert Tab(client, url).state["objects"] == tab.state["objects"]
        client.delete(url).raise_for_status()
        assert client.get("/api/scenes").json()["scenes"] == []
    assert saved.objects == [name]  # a linked scene is only forgotten


def test_downloads_keep_names_as_text(tab, saved):
    name = tab.edit("rename", name=tab.draw(None, "click", MUG), new_name='../杯"; x=<b>.exe')
    response = tab.export("boxes", [name])
    assert (
        unquote(response.headers["content-disposition"]) == "attachment; filename*=utf-8''_._杯_; x=_b_.exe-boxes.json"
    )
    with zipfile.ZipFile(io.BytesIO(tab.export("coco", [name]).content)) as archive:
        records = [json.loads(archive.read(part)) for part in archive.namelist() if part.endswith(".json")]
    assert {each["name"] for record in records if "categories" in record for each in record["categories"]} == {name}


def test_a_key_follows_every_prompt_through_saving(saved):
    mask = saved.segment(gs.Click(FRAME, 352, 235))
    strokes = np.eye(480, 640, dtype=bool)
    prompts = [
        *(gs.Click(frame, 352, 235) for frame in (FRAME, 3, saved.camera(FRAME), saved.camera(3))),
        *(gs.Click(FRAME, 353, 235, positive) for positive in (True, False)),
        *(gs.Scribble(FRAME, each) for each in (strokes, strokes[::-1])),
        *(gs.Box(FRAME, 1, 2, 3, bottom) for bottom in (4, 5)),
        gs.Text("mug"),
    ]
    selections = [replace(mask, prompts=(prompt,)) for prompt in prompts]
    assert len(set(map(key_of, selections))) == len(prompts)
    for selection in selections:
        saved.save("one", selection, overwrite=True)
        assert key_of(saved.load("one")) == key_of(selection)


def test_an_object_keeps_its_id_when_another_program_renames_it(tab, saved):
    before = tab.object(tab.draw(None, "click", MUG))
    saved.rename(before["name"], "mug")
    (after,) = tab.get("objects").json()["objects"]
    assert (after["name"], after["id"], after["color"]) == ("mug", before["id"], before["color"])
    saved.save(before["name"], "mug")
    assert len({each["id"] for each in tab.get("objects").json()["objects"]}) == 2


def test_marks_act_on_what_is_drawn(tab, saved):
    """From where the mug hides a part of the chair."""
    mug, chair = (saved.segment(gs.Click(FRAME, 640 * x, 480 * y)) for x, y in (MUG, CHAIR))
    near, far = (np.median(saved.gaussians.means[each.mask], axis=0) for each in (mug, chair))
    far = saved.gaussians.means[chair.mask][np.linalg.norm(saved.gaussians.means[chair.mask] - far, axis=1).argmin()]
    camera = gs.Camera.looking_at(near + 0.6 * (near - far), far, saved.up)
    view, middle = view_of(camera).model_dump(), (0.5, 0.5)
    assert saved.render_mask(mug, camera)[240, 320]

    name = tab.draw(None, "click", CHAIR)
    for shown, positive in (("object", True), ("rest", False)):
        for tool, points in {"click": [middle], "lasso": [(0, 0), (1, 0), (1, 1)]}.items():
            mark = {"tool": tool, "on": view, "points": points, "positive": positive}
            assert "Press 1" in tab.attempt("draw", name=name, mark=mark, shown=shown).json()["message"]
    for tool, points in {"click": [middle], "scribble": [middle, (0.505, 0.5)]}.items():
        tab.draw(name, tool, *points, on=view, positive=False, shown="object")
        after = saved.load(name).mask
        assert after.sum() < chair.mask.sum() and not (after & ~chair.mask).any()
        tab.edit("undo")
    nowhere = {"tool": "click", "on": view, "points": [(0.01, 0.01)], "positive": False}
    assert "Nothing is shown" in tab.attempt("draw", name=name, mark=nowhere, shown="object").json()["message"]

    name = tab.draw(None, "click", MUG)
    tab.draw(name, "click", middle, on=view, shown="rest")
    assert saved.load(name).mask[chair.mask].mean() > 0.5


def test_the_scale_is_set_by_two_points_or_a_height_and_never_replaced_unasked(tab, saved):
    name = tab.draw(None, "click", MUG)
    marks = [{"tool": "click", "on": FRAME, "points": [spot], "positive": True} for spot in (MUG, CHAIR)]
    start, end = (
        tab.client.post(f"{tab.url}/points", json={"action": "draw", "name": None, "mark": mark}).json()
        for mark in marks
    )
    scale = tab.scale(1.5, start=start, end=end).json()["metres_per_unit"]
    clicks = [gs.Click(FRAME, 640 * x, 480 * y) for x, y in (MUG, CHAIR)]
    assert scale == saved.export.metres_per_unit
    assert scale == pytest.approx(saved.export.set_distance(*clicks, 1.5, overwrite=True), rel=0.02)
    assert re.search(r"this is [\d.]{1,4} cm. Make it 10 cm", tab.scale(0.1, name=name).json()["message"])
    assert saved.export.metres_per_unit == pytest.approx(scale, rel=0.02)
    tab.scale(0.1, replace=True, name=name).raise_for_status()
    assert saved.export.box(name).size[2] == pytest.approx(0.1)
    (saved.folder / "scale.json").write_text("damaged")
    assert tab.get("objects").json()["metres_per_unit"] is None
    tab.client.delete(f"{tab.url}/scale").raise_for_status()
    assert saved.export.metres_per_unit is None


def test_an_outline_from_a_window_is_that_of_the_whole_picture(saved):
    inside = gs.Camera.looking_at(
        np.median(saved.gaussians.means, axis=0), saved.camera(0).position, saved.up, 160, 120
    )
    for camera in (saved.camera(3).within(20_000), inside):
        for item in saved.inventory():
            whole = saved.render_mask(item.selection, camera)
            assert (windowed_mask(saved, item.selection, camera) != whole).sum() <= 0.01 * whole.sum() + 1


def test_the_displayed_splat_keeps_its_rows_and_drops_only_harmonics(tmp_path):
    rng = np.random.default_rng(0)
    gaussians = gs.Gaussians(*(rng.normal(size=(100, *shape)) for shape in [(3,), (3,), (4,), (), (16, 3)]))
    gaussians.means[7] = np.nan
    write_for_display(tmp_path / "shown.ply", gaussians, max_bytes=10_000)
    shown, whole = gs.read_splat(tmp_path / "shown.ply"), np.arange(100) != 7
    assert np.array_equal(shown.means[whole], gaussians.means[whole]) and np.array_equal(shown.sh, gaussians.sh[:, :4])
    assert np.isfinite(shown.means).all() and shown.opacities[7] < 1e-6
