"""Running the app's server and a browser, for its tests and its benchmark."""

import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest
import uvicorn
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

import geosam3d as gs
from geosam3d.app.server import PAGE, create_app
from geosam3d.toolkit.processes import kill_tree

CHROMIUM = shutil.which("chromium")
# No background networking, and WebGL in software where there is no graphics card.
FLAGS = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
FLAGS += " --enable-unsafe-swiftshader"
# In frame 26 of the demo clip, as shares of the picture.
FRAME, CHAIR, MUG = 26, (195 / 640, 235 / 480), (352 / 640, 235 / 480)
WAIT_MILLISECONDS = 120_000
needs_chromium = pytest.mark.skipif(not (CHROMIUM and PAGE.is_dir()), reason="needs chromium and the built page")


@contextmanager
def running_app(*args):
    """The command's process, and the address that it prints."""
    command = [sys.executable, "-m", "geosam3d", "app", *map(str, args), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            kill_tree(process.pid)


class App:
    """The app on loopback, in a thread of this process, so that a test can look inside it and restart it."""

    def __init__(self, settings, port=0):
        self.settings, self.port = settings, port

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port, app = listener.getsockname()[1], create_app(self.settings)
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=1))
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()
        wait_for(lambda: self._server.started)
        self.state = app.state.state
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def address(self, page=""):
        return f"http://127.0.0.1:{self.port}/?token={self.settings.token}#/{page}"


@contextmanager
def held(queue):
    """Keeps the jobs of a queue waiting, as a long one before them would."""
    released = threading.Event()
    queue._runner.submit(released.wait)
    try:
        yield
    finally:
        released.set()


def finish_as(build, scene_folder):
    """End a waiting reconstruction as if it had made that scene."""
    shutil.copytree(scene_folder, build._spec.scene)
    with build._lock:
        build._publish()


def exported(client, scene_url, **request):
    """The response that holds an export's file, once it is made."""
    started = client.post(f"{scene_url}/exports", json=request).raise_for_status().json()

    def ended():
        (export,) = (each for each in client.get(f"{scene_url}/exports").json() if each["id"] == started["id"])
        return export["state"] in ("done", "failed") and export

    export = wait_for(ended, 1800)
    assert export["error"] is None, export["error"]
    return client.get(f"{scene_url}/exports/{export['id']}").raise_for_status()


def signed_in(settings, url="http://127.0.0.1"):
    """A client of an app in this process, which listens on no address. It has followed the printed link, if need be."""
    client = TestClient(create_app(settings), url)
    if settings.token:
        client.get("/", params={"token": settings.token}, follow_redirects=False)
    return client


@contextmanager
def open_browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS.split())
        yield browser
        browser.close()


@contextmanager
def new_page(browser, draws_3d=True, **options):
    """A new visitor, whose page must raise no error. Drawing in software takes most of a test's time."""
    options = {"viewport": {"width": 1160, "height": 560}, "reduced_motion": "reduce"} | options
    with browser.new_context(**options) as context:
        context.set_default_timeout(WAIT_MILLISECONDS)
        expect.set_options(timeout=WAIT_MILLISECONDS)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        if not draws_3d:
            context.route("**/assets/viewer-*.js", lambda route: route.abort())
        yield page
        assert not errors


def show_frame(page, frame=FRAME):
    """The video's picture, once it is that frame."""
    page.get_by_label("Frame", exact=True).fill(str(frame))
    expect(page.locator(".frame")).to_have_attribute("data-frame", str(frame))
    return page.locator(".frame")


def edit(page, action):
    """Do something that the server saves, and wait for the page to take its answer."""
    with page.expect_response("**/edits") as response:
        action()
    assert response.value.ok, response.value.text()
    expect(page.get_by_role("status")).to_have_text("Saved")


def click(page, spot, **options):
    """In the video."""
    edit(page, lambda: page.mouse.click(*place(page.locator(".frame"), *spot), **options))


def choose_object(page, name):
    page.locator(".objects").get_by_role("button", name=name).click()


def name_it(page, name, field="Name"):
    page.get_by_label(field, exact=True).fill(name)
    edit(page, lambda: page.keyboard.press("Enter"))


def is_the_chair_alone(view):
    """Whether the 3D view's pixels show the teal chair and no more: so the page's rows are the server's."""
    view = view[60:, :, :3].astype(int)
    lit = view[view.max(2) > 80]
    return 0.005 < len(lit) / view[..., 0].size < 0.15 and (lit[:, 1] > 1.5 * lit[:, 0]).mean() > 0.7


def is_in_sight(locator):
    """Whether all of it lies in the window, and nothing covers or clips its ends."""
    return locator.evaluate("""(element) => {
        const { left, right, top, height } = element.getBoundingClientRect();
        return [left + 2, right - 2].every((x) => element.contains(document.elementFromPoint(x, top + height / 2)));
    }""")


def place(locator, x, y):
    """The page's pixel at shares of an element's size."""
    box = locator.bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def spot_with_sizes(scene):
    """A place in `FRAME` where a click has a part or a group too, and all that it has."""
    spots = [(x, y) for y in (0.49, 0.36, 0.42, 0.7) for x in (CHAIR[0], 0.6, 0.72)]
    choices = ((spot, scene.alternatives(gs.Click(FRAME, 640 * spot[0], 480 * spot[1]))) for spot in spots)
    return next((spot, levels) for spot, levels in choices if len(levels) > 1)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result
