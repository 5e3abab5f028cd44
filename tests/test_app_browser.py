"""The whole app in Chromium, as a user meets it."""

import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import geosam3d as gs
from geosam3d.app.server import PAGE, _page_leading_to
from tests.app_helpers import CHAIR, CHROMIUM, FRAME, MUG, open_page, place, running_app, wait_for

pytestmark = pytest.mark.skipif(not (CHROMIUM and PAGE.is_dir()), reason="needs chromium on PATH and the built page")
NAME = '<img src=x> chair "椅"'


def upload_and_reconstruct(page):
    page.get_by_role("button", name="Draft").click()
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").click()
    chooser.value.set_files(gs.DEMO_CLIP)
    expect(page.get_by_text("Fitting Gaussians")).to_be_visible()
    page.get_by_role("link", name="all scenes").click()  # other pages work meanwhile
    page.get_by_role("link", name=re.compile("clip.*done")).click()
    with page.expect_response("**/previews/*", timeout=600_000):
        page.reload()
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"about \d+"))
    expect(page.get_by_label("Quality report")).to_contain_text("48 of 48", timeout=900_000)
    page.get_by_role("link", name="Start selecting").click()


def edit(page, action):
    """Do something that the server saves, and wait for the page to take its answer."""
    with page.expect_response("**/edits") as response:
        action()
    assert response.value.ok, response.value.text()
    expect(page.get_by_role("status")).to_have_text("Saved")


def picture_in_3d(page, after):
    """The 3D view's pixels, once they differ from `after`."""
    for _ in range(20):
        expect(page.get_by_label("3D scene")).to_have_attribute("aria-busy", "false")
        pixels = np.array(Image.open(io.BytesIO(page.screenshot(clip=page.locator("canvas").bounding_box()))))
        if after is None or (np.abs(pixels.astype(int) - after).max(2) > 30).mean() > 0.3:
            return pixels
    raise AssertionError("the 3D view did not change")


def select_and_export(page, scene, download):
    video = page.locator(".frame")
    page.get_by_label("Frame", exact=True).fill(str(FRAME))
    expect(video).to_have_attribute("data-frame", str(FRAME))
    chair, mug = (scene.segment(gs.Click(FRAME, 640 * x, 480 * y)).mask for x, y in (CHAIR, MUG))

    # A click on the mug in the video pins it in 3D too, and a click on that pin must find the same mug.
    edit(page, lambda: page.mouse.click(*place(video, *MUG)))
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
    (click,) = scene.load("object 1").prompts
    assert isinstance(click.frame, gs.Camera) and scene.load("object 1").mask[mug].mean() > 0.9

    # Add the chair, then correct the mug away.
    edit(page, lambda: page.mouse.click(*place(video, *CHAIR)))
    assert scene.load("object 1").mask[chair | mug].mean() > 0.9
    x, y = place(video, *MUG)
    edit(page, lambda: page.mouse.click(x, y, button="right"))
    assert scene.load("object 1").mask[mug].mean() < 0.5

    page.keyboard.press("n")
    edit(page, lambda: page.mouse.click(*place(video, *CHAIR)))
    page.get_by_label("Name", exact=True).fill(NAME)
    edit(page, lambda: page.keyboard.press("Enter"))
    page.get_by_label("Category").fill("seat")
    edit(page, lambda: page.keyboard.press("Enter"))
    page.reload()
    page.get_by_role("button", name=NAME).click()
    expect(page.get_by_label("Category")).to_have_value("seat")
    expect(page.get_by_text(str(scene.export.observed(NAME)))).to_be_visible()
    assert scene.objects == [NAME, "object 1"] and np.array_equal(scene.load(NAME).mask, chair)

    # Alone in 3D, it is the teal chair: so the page's rows are the server's.
    whole = picture_in_3d(page, after=None)
    page.get_by_role("button", name="Isolate").click()
    alone = picture_in_3d(page, after=whole)[60:, :, :3].astype(int)
    lit = alone[alone.max(2) > 80]
    assert 0.005 < len(lit) / alone[..., 0].size < 0.15 and (lit[:, 1] > 1.5 * lit[:, 0]).mean() > 0.7

    page.get_by_role("button", name="Export").click()
    with page.expect_download() as event:
        page.get_by_role("button", name="Splat, PLY").click()
    assert event.value.suggested_filename == "_img src=x_ chair _椅_.ply"
    event.value.save_as(download)
    exported, means = gs.read_splat(download), scene.gaussians.means[chair]
    extents = [np.ptp(np.quantile(each, [0.02, 0.98], axis=0), axis=0) for each in (exported.means, means)]
    np.testing.assert_allclose(*extents, rtol=0.1)
    assert np.abs(np.median(exported.means, 0) - np.median(means, 0)).max() < 0.15 * np.ptp(means, axis=0).max()


def drag(page, surface, points):
    page.mouse.move(*place(surface, *points[0]))
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*place(surface, *point), steps=2)
    edit(page, page.mouse.up)


def drop(page, path):
    """As from a file manager."""
    x, y = place(page.get_by_label("New scene"), 0.5, 0.5)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": kind, "x": x, "y": y, "data": data})


def start_and_cancel(page, library, action, title):
    """The files that reached the server."""
    action()
    expect(page.get_by_role("heading", name=title)).to_be_visible()
    expect(page.get_by_role("status")).to_contain_text("%")
    arrived = {path.name: path.read_bytes() for path in library.glob(".scratch-*/*/upload/*")}
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()
    return arrived


def test_strokes_photos_folders_and_the_demo_button(scene, tmp_path):
    library, photos, errors = tmp_path / "library", tmp_path / "trip" / "my photos", []
    photos.mkdir(parents=True)
    for frame, picture in scene.pictures(range(0, 48, 4)):
        Image.fromarray(picture).save(photos / f"IMG_{frame}.JPG")
    sent = {path.name: path.read_bytes() for path in photos.iterdir()}
    for stray in ("IMG_0.MOV", "._IMG_0.JPG", "Thumbs.db"):
        shutil.copy(photos / "IMG_0.JPG", photos / stray)
    chair, mug = (scene.segment(gs.Click(FRAME, 640 * x, 480 * y)).mask for x, y in (CHAIR, MUG))
    for name in scene.objects:
        scene.delete(name)

    with running_app(scene.folder, "--port", 0, "--library", library) as (_, address), open_page() as page:
        page.on("pageerror", errors.append)
        page.route("**/splat", lambda route: route.abort())  # drawing it in software would take most of the time
        assert page.goto(address.partition("?")[0]).status == 401
        page.goto(_page_leading_to(address, tmp_path))
        video = page.locator(".frame")
        page.get_by_label("Frame", exact=True).fill(str(FRAME))
        expect(video).to_have_attribute("data-frame", str(FRAME))
        page.get_by_role("button", name="Scribble").click()
        drag(page, video, [(CHAIR[0] + step, CHAIR[1]) for step in (-0.02, 0, 0.02)])
        assert (scene.load("object 1").mask == chair)[chair | mug].mean() > 0.9
        before = scene.load("object 1").mask

        corners = np.array([[0.5, 0.4], [0.6, 0.42], [0.6, 0.56], [0.5, 0.54]])
        inside = scene.select(gs.Lasso(FRAME, (corners * (640, 480)).tolist())).mask
        page.keyboard.press("l")
        drag(page, video, corners)
        added = scene.load("object 1").mask & ~before
        assert added[mug].mean() > 0.9 and (added == inside)[added | inside].mean() > 0.9
        page.keyboard.down("Shift")
        drag(page, video, corners)
        page.keyboard.up("Shift")
        assert np.array_equal(scene.load("object 1").mask, before)

        page.get_by_role("link", name="all scenes").click()
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="Choose files").click()
        assert (
            start_and_cancel(page, library, lambda: chooser.value.set_files([*photos.iterdir()]), "12 photos") == sent
        )
        assert start_and_cancel(page, library, lambda: drop(page, photos), "12 photos") == sent
        assert not start_and_cancel(page, library, page.get_by_role("button", name="demo clip").click, "Demo room")
        drop(page, photos.parent)
        expect(page.get_by_text("no files directly in that folder")).to_be_visible()
    assert not errors


def test_from_a_video_to_a_downloaded_object(tmp_path, cli):
    library, urls, errors = tmp_path / "library", [], []
    with running_app("--port", 0, "--library", library) as (_, address), open_page() as page:
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(address)
        upload_and_reconstruct(page)
        (folder,) = library.glob("clip-*")
        expect(page.get_by_label("3D scene")).to_have_attribute("aria-busy", "false")
        urls_before = len(urls)
        select_and_export(page, gs.Scene.open(folder), tmp_path / "chair.ply")
    assert not errors and all(url.startswith((address.partition("?")[0], "blob:", "data:")) for url in urls)
    assert sum(url.endswith("/splat") for url in urls[urls_before:]) == 1  # for the reload, and for no edit
    assert NAME in [each["name"] for each in json.loads(cli("info", folder, "--json").stdout)["objects"]]
