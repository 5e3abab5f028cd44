"""Running the app's server and a browser, for its tests and its benchmark."""

import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from geosam3d.app.server import create_app
from geosam3d.toolkit.processes import kill_tree

CHROMIUM = shutil.which("chromium")
# No background networking, and WebGL in software where there is no graphics card.
FLAGS = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
FLAGS += " --enable-unsafe-swiftshader"
# In frame 26 of the demo clip, as shares of the picture.
FRAME, CHAIR, MUG = 26, (195 / 640, 235 / 480), (352 / 640, 235 / 480)


@contextmanager
def running_app(*args):
    """The command's process, and the address that it prints."""
    command = [sys.executable, "-m", "geosam3d", "app", *map(str, args), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            kill_tree(process.pid)


def signed_in(settings, url="http://127.0.0.1"):
    """A client of an app in this process, which listens on no address. It has followed the printed link, if need be."""
    client = TestClient(create_app(settings), url)
    if settings.token:
        client.get("/", params={"token": settings.token}, follow_redirects=False)
    return client


@contextmanager
def open_page(width=1160, height=560):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS.split())
        page = browser.new_page(viewport={"width": width, "height": height}, reduced_motion="reduce")
        page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        yield page
        browser.close()


def place(locator, x, y):
    """The page's pixel at shares of an element's size."""
    box = locator.bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result
