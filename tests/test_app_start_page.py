"""The start page and a reconstruction's page in Chromium. The queue is held, so that nothing is reconstructed."""

import shutil
import zipfile
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

import geosam3d as gs
from geosam3d.app import jobs
from geosam3d.app.settings import Settings
from geosam3d.app.worker import Report
from geosam3d.io.source import open_source
from tests.app_helpers import (
    CHAIR,
    MUG,
    App,
    finish_as,
    held,
    is_in_sight,
    needs_chromium,
    new_page,
    open_browser,
    place,
    show_frame,
    wait_for,
)

pytestmark = needs_chromium
SMALL_SCENE = Path(__file__).parent / "data" / "scene-v1"
SHORT_CLIP = SMALL_SCENE / "footage" / "video.mp4"


@pytest.fixture(scope="module")
def browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def app(tmp_path):
    with App(Settings(tmp_path / "library")) as app, held(app.state.jobs):
        yield app


@pytest.fixture
def page(browser, app):
    with new_page(browser, draws_3d=False) as page:
        page.goto(app.address())
        yield page


def builds(app):
    return app.state.jobs.of(app.state.library(None))


def pictures(folder, *names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("RGB", (96, 64), "teal").save(folder / name)
    return [folder / name for name in names]


def choose(page, files, button="Choose files"):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files(files)


def drop(page, *paths):
    """As from a file manager."""
    x, y = place(page.get_by_label("New scene"), 0.5, 0.5)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": kind, "x": x, "y": y, "data": data})


def discard(page):
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Discard").click()
    expect(page.get_by_role("button", name="Choose files")).to_be_visible()


def queued(page, app, title, left_out=None):
    """What the reconstruction would read: the splat's Gaussians, or the frames."""
    expect(page.get_by_role("status")).to_contain_text("In the queue")
    expect(page.get_by_role("heading", level=1)).to_have_text(title)
    expect(page.locator(".note")).to_contain_text([f"Left out: {left_out}."] if left_out else [])
    (build,) = builds(app)
    source = open_source(build._spec.source)
    count = len(gs.read_splat(source.splat) if source.splat else source.footage)
    expect(page.get_by_text("Importing the splat" if source.splat else "Fitting Gaussians")).to_be_visible()
    discard(page)
    return count


def test_a_folder_keeps_its_name_and_says_what_it_left_out(page, app, tmp_path):
    folder = tmp_path / "trip" / "my photos"
    photos = pictures(folder, *(f"IMG_{number}.JPG" for number in range(7)))
    shutil.copy(SHORT_CLIP, folder / "IMG_0.MOV")
    for clutter in ("._IMG_0.JPG", "Thumbs.db"):
        shutil.copy(photos[0], folder / clutter)
    choose(page, list(folder.iterdir()))
    assert queued(page, app, "7 photos", "IMG_0.MOV") == 7
    pictures(folder / "edits", "a.jpg")
    drop(page, folder)
    assert queued(page, app, "my photos", "IMG_0.MOV, edits/") == 7
    choose(page, folder, "Choose a folder")
    assert queued(page, app, "my photos", "IMG_0.MOV, edits/") == 7
    drop(page, folder.parent)
    expect(page.get_by_role("alert")).to_contain_text("only the files directly in it")


def test_pictures_beside_a_video_or_a_splat_do_not_take_its_place(page, app, tmp_path):
    beside = pictures(tmp_path, "cover.jpg", "room.png")
    gaussians = gs.read_splat(SMALL_SCENE / "gaussians.ply")[:200]
    gs.write_splat(tmp_path / "room.ply", gaussians)
    (tmp_path / "notes.txt").write_text("A room")
    drop(page, tmp_path / "room.ply", *beside, tmp_path / "notes.txt")
    assert queued(page, app, "room", "cover.jpg, room.png, notes.txt") == 200
    drop(page, *beside, gs.DEMO_CLIP)
    assert queued(page, app, "clip and 2 photos") == 48 + 2

    gs.write_splat(tmp_path / "room.sog", gaussians)
    with zipfile.ZipFile(tmp_path / "room.sog") as bundle:
        bundle.extractall(tmp_path / "unbundled")
    drop(page, *(tmp_path / "unbundled").iterdir(), beside[0])
    assert queued(page, app, "SOG splat", "cover.jpg") == 200
    with pytest.raises(gs.GeoSamError, match="Give one at a time"):
        open_source(tmp_path)


def test_an_upload_shows_everywhere_and_moves_nobody(page, app):
    shutil.copytree(SMALL_SCENE, app.settings.library / "old")
    routes = []
    page.route("**/files/0", lambda route: routes.append(route))
    choose(page, gs.DEMO_CLIP)
    expect(page.get_by_role("status")).to_contain_text("Uploading")
    page.get_by_role("link", name="all scenes").click()
    page.route("**/prepare", lambda route: route.fulfill(json={}))  # which would survey this scene
    page.route("**/suggestions*", lambda route: route.fulfill(json={"items": [], "has_names": False}))
    page.get_by_role("link", name="old").click()
    expect(page.get_by_label("Scene name")).to_have_value("old")
    expect(page.get_by_text("Uploading “clip”")).to_be_visible()
    routes[0].continue_()
    expect(page.get_by_text("Uploading “clip”")).to_be_hidden()
    wait_for(lambda: builds(app)[0].state == "queued")
    assert page.url.endswith("#/scene/old")


def test_an_interrupted_upload_says_so(page, app, monkeypatch):
    page.route("**/files/0", lambda route: None)
    page.on("dialog", lambda dialog: dialog.accept())
    choose(page, gs.DEMO_CLIP)
    expect(page.get_by_role("status")).to_contain_text("Uploading")
    page.reload()
    expect(page.get_by_text("This tab is not uploading")).to_be_visible()
    expect(page.get_by_text("The work goes on")).to_be_hidden()
    monkeypatch.setattr(jobs, "SILENT_UPLOAD_SECONDS", -1)
    app.state.sweep()
    expect(page.get_by_role("alert")).to_contain_text("The upload was cut off")

    page.get_by_role("button", name="Start again").click()
    page.route("**/files/0", lambda route: route.abort())
    choose(page, gs.DEMO_CLIP)
    expect(page.get_by_role("alert")).to_contain_text("The upload of “clip” failed")


def test_one_demo_starts_shows_its_download_and_is_discarded_only_on_request(page, app):
    page.get_by_role("button", name="demo clip").dblclick()
    expect(page.get_by_role("status")).to_contain_text("In the queue")
    (build,) = builds(app)
    build.state = "running"
    build._note(Report(event=gs.Progress(gs.Stage.DOWNLOADING, 42_000_000, 156_000_000, "SAM 2")))
    expect(page.get_by_text("Downloading SAM 2 (156 MB): 42 MB so far")).to_be_visible()
    expect(page.locator("[aria-current=step]")).to_have_count(0)
    for event in (gs.Progress(gs.Stage.TRACKING, 1, 4), gs.Progress(gs.Stage.COMPILING, 0, 1)):
        build._note(Report(event=event))
    expect(page.get_by_text(gs.Stage.COMPILING)).to_be_visible()
    build._note(Report(event=gs.Progress(gs.Stage.COMPILING, 1, 1)))
    expect(page.locator("[aria-current=step]")).to_have_text("Tracking25%")

    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Go on").click()
    page.get_by_role("link", name="all scenes").click()
    expect(page.get_by_text("1% done")).to_be_visible()
    page.route("**/api/scenes", lambda route: route.abort(), times=1)
    expect(page.get_by_text("may be out of date")).to_be_visible()
    build._note(Report(event=gs.Progress(gs.Stage.FITTING, 1, 2)))
    page.get_by_role("link", name="40% done").click()
    discard(page)
    assert builds(app) == []


def test_objects_marked_early_become_3d_even_if_their_names_come_late(page, app, demo_scene_folder):
    page.get_by_role("button", name="demo clip").click()
    names = page.get_by_label("Name", exact=True)
    for count, (spot, name) in enumerate([(MUG, "mug"), ((0.5, 0.1), "wall"), (CHAIR, "seat")], 1):
        page.mouse.click(*place(show_frame(page), *spot))
        expect(names.nth(count - 1)).to_be_focused()
        page.keyboard.type(name)
    page.get_by_role("button", name="Delete wall").click()
    expect(names).to_have_count(2)
    page.reload()
    names.last.fill("chair")

    (build,) = builds(app)
    finish_as(build, demo_scene_folder)
    page.get_by_role("link", name="Start selecting").click()
    expect(page.locator(".objects b")).to_have_text(["mug", "chair"])
    scene = gs.Scene.open(app.settings.library / build.id)
    assert scene.render_mask("mug", 26)[235, 352] and scene.render_mask("chair", 26)[235, 195]


def test_finished_scenes_are_ready_after_a_restart_and_can_be_renamed_or_deleted(page, app, demo_scene_folder):
    shutil.copytree(demo_scene_folder, app.settings.library / "room", ignore=shutil.ignore_patterns("cache"))
    damaged = shutil.copytree(SMALL_SCENE, app.settings.library / "damaged")
    (damaged / "scene.json").write_text("")
    page.set_viewport_size({"width": 390, "height": 640})
    page.goto(app.address("job/room"))  # of which this server has no job
    expect(page.get_by_role("status")).to_have_text("Ready")
    assert is_in_sight(page.get_by_role("link", name="Start selecting"))

    page.get_by_role("link", name="all scenes").click()
    page.get_by_role("button", name="Rename room").click()
    page.get_by_label("Scene name").fill("客厅 <b>")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Delete damaged").click()
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.locator(".shelf b")).to_have_text(["客厅 <b>"])
    assert not damaged.exists()
