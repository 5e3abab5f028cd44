"""The editor in Chromium: what it offers, and that it tells the truth when things go wrong or happen at once."""

import json
import re
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

import geosam3d as gs
from geosam3d.app.settings import Settings
from geosam3d.objects.indexer import Indexer
from tests.app_helpers import (
    CHAIR,
    FRAME,
    MUG,
    App,
    choose_object,
    click,
    edit,
    held,
    is_in_sight,
    name_it,
    needs_chromium,
    new_page,
    open_browser,
    place,
    show_frame,
    spot_with_sizes,
    wait_for,
)

pytestmark = needs_chromium
CORNERS = np.array([[0.5, 0.4], [0.6, 0.42], [0.6, 0.56], [0.5, 0.54]])  # round the mug


@pytest.fixture(scope="module")
def served(demo_scene_folder, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    scene = gs.Scene.open(shutil.copytree(demo_scene_folder, library / "room"))
    chair, mug = (scene.segment(gs.Click(FRAME, 640 * x, 480 * y)) for x, y in (CHAIR, MUG))
    with App(Settings(library)) as app, open_browser() as browser:
        yield SimpleNamespace(app=app, browser=browser, scene=scene, chair=chair, mug=mug)


@pytest.fixture
def scene(served):
    """As another program sees it, with no objects and no scale."""
    for name in served.scene.objects:
        served.scene.delete(name)
    served.scene.export.clear_scale()
    return served.scene


@contextmanager
def editor(served, draws_3d=False):
    with new_page(served.browser, draws_3d) as page:
        page.goto(served.app.address("scene/room"))
        show_frame(page)
        expect(page.get_by_role("status")).to_have_text("Saved")
        yield page


@pytest.fixture
def page(served, scene):
    with editor(served) as page:
        yield page


@contextmanager
def edits_delayed(page):
    """The first edit in this block reaches the server at its end."""
    routes = []
    page.route("**/edits", lambda route: routes.append(route), times=1)
    yield
    wait_for(lambda: page.wait_for_timeout(10) or routes)[0].continue_()


def stroke(page, points):
    """All but letting go."""
    page.mouse.move(*place(page.locator(".frame"), *points[0]))
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*place(page.locator(".frame"), *point), steps=2)


def download(page, label):
    with page.expect_download() as event:
        page.get_by_role("button", name=label).click()
    return event.value


def test_strokes_select_and_escape_abandons_one(served, page, scene):
    chair, mug = served.chair.mask, served.mug.mask
    page.keyboard.press("l")
    stroke(page, CORNERS)
    page.keyboard.press("Escape")
    page.mouse.up()
    page.get_by_role("button", name="Scribble").click()
    stroke(page, [(CHAIR[0] + step, CHAIR[1]) for step in (-0.02, 0, 0.02)])
    edit(page, page.mouse.up)
    assert scene.objects == ["object 1"] and (scene.load("object 1").mask == chair)[chair | mug].mean() > 0.9
    before = scene.load("object 1").mask

    inside = scene.select(gs.Lasso(FRAME, (CORNERS * (640, 480)).tolist())).mask
    page.keyboard.press("l")
    stroke(page, CORNERS / 2)
    page.keyboard.press("Escape")  # which keeps the object chosen
    page.mouse.up()
    stroke(page, CORNERS)
    edit(page, page.mouse.up)
    added = scene.load("object 1").mask & ~before
    assert added[mug].mean() > 0.9 and (added == inside)[added | inside].mean() > 0.9
    page.keyboard.down("Shift")
    stroke(page, CORNERS)
    edit(page, page.mouse.up)
    assert scene.objects == ["object 1"] and np.array_equal(scene.load("object 1").mask, before)


def test_hovering_shows_what_a_click_takes_and_other_sizes_are_a_key_away(page, scene):
    spot, levels = spot_with_sizes(scene)
    page.mouse.move(*place(page.locator(".frame"), *spot))
    offered = page.locator(".offer").get_attribute("d")
    assert scene.objects == []
    click(page, spot)
    expect(page.locator(".mask.active")).to_have_attribute("d", offered)
    expect(page.locator(".offer")).to_have_count(0)

    levels = scene.alternatives(*scene.load("object 1").prompts)
    sizes = page.get_by_label("Sizes").get_by_role("button")
    expect(sizes).to_contain_text([level.capitalize() for level in levels])
    expect(sizes.locator("img")).to_have_count(len(levels))
    wait_for(lambda: sizes.locator("img").evaluate_all("all => all.every((each) => each.naturalWidth)"))
    for level, there, back in (("part", "-", "+"), ("group", "+", "-")):
        if level in levels:
            edit(page, lambda: page.keyboard.press(there))  # noqa: B023
            expect(page.get_by_label("Sizes").get_by_role("button", pressed=True)).to_contain_text(level.capitalize())
            assert np.array_equal(scene.load("object 1").mask, levels[level].mask)
            edit(page, lambda: page.keyboard.press(back))  # noqa: B023

    edit(page, lambda: page.keyboard.press("Delete"))
    page.keyboard.press("b")  # a box has no click for a part to lie under
    stroke(page, CORNERS[::2])
    edit(page, page.mouse.up)
    page.keyboard.press("-")
    expect(page.get_by_role("alert")).to_contain_text("No smaller part")
    expect(page.get_by_label("Sizes").get_by_role("button", pressed=True)).to_contain_text("Object")
    expect(page.get_by_label("Sizes")).not_to_contain_text("Part")


def test_in_3d_the_glow_the_marks_and_the_crop_box_follow_the_object(served, scene):
    with editor(served, draws_3d=True) as page:
        glows = []
        for spot in ((CHAIR[0] - 0.02, CHAIR[1]), (CHAIR[0] + 0.02, CHAIR[1])):
            if glows:
                edit(page, lambda: page.keyboard.press("Control+z"))
            click(page, spot)
            with page.expect_response("**/values/distance") as response:
                page.keyboard.press("4")
            glows.append(response.value.body())
        assert glows[0] != glows[1]

        before, pin = scene.load("object 1").mask, page.get_by_label("3D scene").locator(".pin")
        page.keyboard.press("1")
        page.mouse.move(*place(pin, 0.5, 0.5))
        expect(page.get_by_label("3D scene").locator(".offer")).to_be_visible()
        page.keyboard.press("2")
        page.mouse.click(*place(pin, 0.5, 2))
        expect(page.get_by_role("alert")).to_contain_text("Only this object is shown")

        page.keyboard.press("k")
        page.get_by_label("Turn").fill("-30")
        edit(page, page.get_by_role("button", name="Keep inside").click)
        assert np.array_equal(scene.load("object 1").mask, before) and not scene.load("object 1").prompts


def test_failures_stay_in_sight_and_nothing_typed_is_lost(page, scene):
    status, name = page.get_by_role("status"), page.get_by_label("Name", exact=True)
    page.mouse.click(*place(page.locator(".frame"), *MUG), button="right")
    expect(status).to_have_text("The last edit was not made")
    click(page, MUG)
    expect(page.get_by_role("alert")).to_contain_text("nothing to remove from")
    expect(page.get_by_text("of its surface was seen")).to_be_visible()

    page.context.set_offline(True)
    for typed in ("cup", "my mug"):
        name.fill(typed)
        name.press("Enter")
        expect(name).to_have_attribute("aria-invalid", "true")
    expect(status).to_contain_text("1 edit not saved")
    expect(name).to_have_value("my mug")
    page.context.set_offline(False)
    assert scene.objects == ["object 1"]
    edit(page, page.get_by_role("button", name="Try again").click)
    expect(name).to_have_attribute("aria-invalid", "false")
    assert scene.objects == ["my mug"]


def test_marks_go_to_the_object_that_they_were_meant_for(served, page, scene):
    click(page, CHAIR)
    with editor(served) as other:
        choose_object(other, "object 1")
        name_it(other, "seat")
        other.get_by_label("Scene name").fill("Ann's <b>room")
        with other.expect_response("**/objects"):
            other.keyboard.press("Enter")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_label("Name", exact=True)).to_have_value("seat")
    expect(page).to_have_title("Ann's <b>room · GeoSAM-3D")
    click(page, MUG)
    assert scene.objects == ["seat"] and scene.load("seat").mask[served.mug.mask].mean() > 0.8

    page.keyboard.press("n")
    with edits_delayed(page):
        page.mouse.click(*place(page.locator(".frame"), *MUG))
        page.mouse.click(*place(page.locator(".frame"), *CHAIR), button="right")
        choose_object(page, "seat")
    expect(page.get_by_role("status")).to_have_text("Saved")
    assert [len(scene.load(name).prompts) for name in ("seat", "object 1")] == [2, 2]

    scene.delete("seat")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_role("alert")).to_contain_text("“seat” was deleted in another tab or program")


def test_an_export_takes_the_objects_as_they_are_once_pending_edits_are_done(served, page, scene):
    click(page, CHAIR)
    page.keyboard.press("n")
    ticked = page.get_by_label("Objects to export").locator("label:has(:checked)")
    with edits_delayed(page):
        page.mouse.click(*place(page.locator(".frame"), *MUG))
        page.keyboard.press("e")
    expect(ticked).to_have_text(["object 2"])
    page.keyboard.press("Escape")
    with page.expect_download() as event, edits_delayed(page):
        page.get_by_label("Name", exact=True).fill("mug")
        page.get_by_role("button", name="Export", exact=True).click()
        page.get_by_role("button", name="A label for each").click()
    expect(ticked).to_have_text(["mug"])
    assert event.value.suggested_filename == "mug-labels.npz"
    assert np.array_equal(np.load(event.value.path())["labels"] > 0, scene.load("mug").mask)


def test_the_scale_is_measured_shown_cleared_and_never_replaced_unasked(served, scene):
    scene.save("mug", served.mug)
    scene.save("chair", served.chair)
    with editor(served) as page:
        scale = page.get_by_role("region", name="Scale")
        scale.get_by_role("button", name="Give a length").click()
        for spot in (MUG, CHAIR):
            page.mouse.click(*place(page.locator(".frame"), *spot))
        page.get_by_label("Real distance").fill("1,500")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Write 1500 or 1.500")
        page.get_by_label("Real distance").fill("90,5")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Measurement")).to_contain_text("90.5 cm")
        expect(scale).to_contain_text("Exports are in metres")
        measured = scene.export.metres_per_unit

        choose_object(page, "mug")
        page.keyboard.press("e")
        page.get_by_label("Real height", exact=True).fill("19,1")
        page.get_by_role("checkbox", name="chair").check()
        page.get_by_role("checkbox", name="chair").uncheck()
        page.get_by_role("button", name="Centre, size").click()
        expect(page.get_by_role("alert")).to_contain_text("Make it 19.1 cm")
        assert scene.export.metres_per_unit == measured
        page.get_by_role("button", name="Replace the scale").click()
        (box,) = json.loads(download(page, "Centre, size").path().read_text())["objects"]
        assert box["name"] == "mug" and box["size"][2] == pytest.approx(0.191)

        page.keyboard.press("Escape")
        scale.get_by_role("button", name="Clear").click()
        page.get_by_role("button", name="Clear the scale").click()
        expect(scale).to_contain_text("Unknown")
        assert scene.export.metres_per_unit is None


def test_exports_show_outside_their_dialog_and_outlast_the_server_as_names_do(served, page, scene, monkeypatch):
    monkeypatch.setattr(Indexer, "labels", lambda self: dict.fromkeys(range(1000), "thing"))  # to spare the model
    app, exports = served.app, page.get_by_role("region", name="Exports")
    click(page, MUG)
    page.get_by_role("button", name="Guess their names").click()
    expect(page.get_by_text("a model's guesses")).to_be_visible()
    page.keyboard.press("e")
    link = download(page, "A label for each").url

    with held(app.state.exports):
        page.get_by_role("button", name="Training data: COCO").click()
        page.get_by_role("button", name="Training data: YOLO").click()
        page.keyboard.press("Escape")
        expect(exports.get_by_text("Waiting for its turn")).to_have_count(2)
        exports.get_by_role("button", name="Cancel the export").last.click()
        expect(exports.get_by_text("Waiting for its turn")).to_have_count(1)
        wait_for(lambda: len(app.state.exports._pending) == 1)
        (waiting,) = app.state.exports._pending.values()
        waiting.spec.scene = scene.folder.with_name("moved")
    expect(page.get_by_role("alert")).to_contain_text("The export failed")

    app.restart()
    page.reload()
    expect(exports.locator("[data-state=failed]")).to_contain_text("Training data")
    assert page.request.get(link).ok and link.endswith(exports.get_by_role("link").first.get_attribute("href"))
    expect(page.get_by_text("a model's guesses")).to_be_visible()


def test_a_long_wait_says_what_it_is_for(served, page, scene):
    with edits_delayed(page):
        page.mouse.click(*place(page.locator(".frame"), *MUG))
        served.app.state.workspace(scene.folder).activity(gs.Progress(gs.Stage.DOWNLOADING, 42e6, 1.5e9, "SigLIP 2"))
        expect(page.get_by_role("status")).to_contain_text("Downloading SigLIP 2 (1,500 MB): 42 MB so far")
    expect(page.get_by_role("status")).to_have_text("Saved")


@pytest.mark.parametrize(("width", "height"), [(390, 740), (1024, 600)])
def test_small_windows_show_the_controls(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    find = page.get_by_label("Find an object")
    assert is_in_sight(find) and find.bounding_box()["width"] > 240
    for name in ("Export", "Measure", "Remove", "Highlight", "Confidence"):
        assert is_in_sight(page.get_by_role("button", name=re.compile(f"^ ?{name}$"))), name
    assert is_in_sight(page.get_by_role("status"))
    page.keyboard.press("e")
    assert page.get_by_role("dialog").evaluate("(dialog) => dialog.scrollWidth <= dialog.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
