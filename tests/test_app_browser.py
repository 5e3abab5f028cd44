"""The whole app in Chromium, from a video to a file, as a user meets it."""

import io
import json
import re

import numpy as np
from PIL import Image
from playwright.sync_api import expect

import geosam3d as gs
from geosam3d.app.server import _page_leading_to
from tests.app_helpers import (
    CHAIR,
    FRAME,
    MUG,
    choose_object,
    click,
    edit,
    is_the_chair_alone,
    name_it,
    needs_chromium,
    new_page,
    open_browser,
    place,
    running_app,
    show_frame,
    wait_for,
)

pytestmark = needs_chromium
NAME = '<img src=x> chair "椅"'


def upload_and_reconstruct(page):
    page.get_by_role("button", name="Draft").click()
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").click()
    chooser.value.set_files(gs.DEMO_CLIP)
    expect(page.get_by_text("Fitting Gaussians")).to_be_visible()
    page.mouse.click(*place(show_frame(page), *MUG))
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    page.keyboard.type("my mug")
    page.get_by_role("link", name="all scenes").click()  # other pages work meanwhile
    page.get_by_role("link", name=re.compile("clip.*done")).click()
    with page.expect_response("**/previews/*", timeout=600_000):
        page.reload()
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"about \d+"))
    expect(page.get_by_label("Quality report")).to_contain_text("48 of 48", timeout=900_000)
    page.get_by_role("link", name="Start selecting").click()


def shows_the_chair_alone(page):
    expect(page.get_by_label("3D scene")).to_have_attribute("aria-busy", "false")
    shot = page.screenshot(clip=page.locator("canvas").bounding_box())
    return is_the_chair_alone(np.array(Image.open(io.BytesIO(shot))))


def select_and_export(page, scene, download):
    show_frame(page)
    chair, mug = (scene.segment(gs.Click(FRAME, 640 * x, 480 * y)).mask for x, y in (CHAIR, MUG))

    # A click on the mug in the video pins it in 3D too, and a click on that pin must find the same mug.
    click(page, MUG)
    expect(page.locator(".mask.active")).to_have_attribute("d", re.compile("^M"))
    pin = page.get_by_label("3D scene").locator(".pin")
    x, y = before = place(pin, 0.5, 0.5)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 25, y)  # a drag orbits, and prompts nothing
    page.mouse.up()
    mug_in_3d = wait_for(lambda: (now := place(pin, 0.5, 0.5)) != before and now)
    edit(page, lambda: page.keyboard.press("Control+z"))
    assert scene.objects == []
    edit(page, lambda: page.mouse.click(*mug_in_3d))
    (prompt,) = scene.load("object 1").prompts
    assert isinstance(prompt.frame, gs.Camera) and scene.load("object 1").mask[mug].mean() > 0.9

    # Add the chair, then correct the mug away.
    click(page, CHAIR)
    assert scene.load("object 1").mask[chair | mug].mean() > 0.9
    click(page, MUG, button="right")
    assert scene.load("object 1").mask[mug].mean() < 0.5

    page.keyboard.press("n")
    click(page, CHAIR)
    name_it(page, NAME)
    name_it(page, "seat", "Category")
    page.reload()
    choose_object(page, NAME)
    expect(page.get_by_label("Category")).to_have_value("seat")
    expect(page.get_by_text(str(scene.export.observed(NAME)))).to_be_visible()
    assert scene.objects == [NAME, "object 1"] and np.array_equal(scene.load(NAME).mask, chair)

    assert not shows_the_chair_alone(page)
    page.get_by_role("button", name="Isolate").click()
    wait_for(lambda: shows_the_chair_alone(page))

    page.get_by_role("button", name="Export").click()
    with page.expect_download() as event:
        page.get_by_role("button", name="Splat, PLY").click()
    assert event.value.suggested_filename == "_img src=x_ chair _椅_.ply"
    event.value.save_as(download)
    exported, means = gs.read_splat(download), scene.gaussians.means[chair]
    extents = [np.ptp(np.quantile(each, [0.02, 0.98], axis=0), axis=0) for each in (exported.means, means)]
    np.testing.assert_allclose(*extents, rtol=0.1)
    assert np.abs(np.median(exported.means, 0) - np.median(means, 0)).max() < 0.15 * np.ptp(means, axis=0).max()


def test_from_a_video_to_a_downloaded_object(tmp_path, cli):
    library, urls = tmp_path / "library", []
    with (
        running_app("--port", 0, "--library", library) as (_, address),
        open_browser() as browser,
        new_page(browser) as page,
    ):
        assert page.goto(address.partition("?")[0]).status == 401
        page.goto(_page_leading_to(address, tmp_path))
        page.on("request", lambda request: urls.append(request.url))
        upload_and_reconstruct(page)
        (folder,) = library.glob("clip-*")
        scene = gs.Scene.open(folder)
        assert scene.objects == ["my mug"]
        assert np.array_equal(scene.load("my mug").mask, scene.segment(*scene.load("my mug").prompts).mask)
        assert scene.render_mask("my mug", FRAME)[235, 352]
        choose_object(page, "my mug")
        edit(page, lambda: page.keyboard.press("Delete"))
        expect(page.get_by_label("3D scene")).to_have_attribute("aria-busy", "false")
        urls_before = len(urls)
        select_and_export(page, scene, tmp_path / "chair.ply")
    assert all(url.startswith((address.partition("?")[0], "blob:", "data:")) for url in urls)
    assert sum(url.endswith("/splat") for url in urls[urls_before:]) == 1  # for the reload, and for no edit
    assert NAME in [each["name"] for each in json.loads(cli("info", folder, "--json").stdout)["objects"]]
