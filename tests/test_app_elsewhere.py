"""The app beyond Chromium on plain loopback: as a public server behind nginx with HTTPS, and in Firefox."""

import base64
import io
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import geosam3d as gs
from geosam3d.app.server import PAGE
from geosam3d.app.settings import PUBLIC_LIMITS, Settings
from geosam3d.toolkit.processes import kill_tree
from tests.app_helpers import (
    CHAIR,
    FRAME,
    MUG,
    App,
    click,
    finish_as,
    held,
    is_the_chair_alone,
    needs_chromium,
    new_page,
    open_browser,
    place,
    show_frame,
    wait_for,
)
from tests.firefox import FIREFOX, XVFB, open_firefox

NGINX = shutil.which("nginx", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
OPENSSL = shutil.which("openssl")
# The three lines under `location` are those that docs/app.md asks of a proxy.
NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path f; uwsgi_temp_path u; scgi_temp_path s;
  server {{
    listen 127.0.0.1:{port} ssl; ssl_certificate site.pem; ssl_certificate_key site.key;
    location / {{
      proxy_pass http://127.0.0.1:{app_port};
      proxy_set_header Host $http_host;
      client_max_body_size 5m;
    }}
  }}
}}
"""
ENTER, LEFT, RIGHT = "\ue007", "\ue012", "\ue014"  # in WebDriver


@contextmanager
def https_proxy(folder, port, app_port):
    folder.mkdir()
    certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout site.key -out site.pem"
    subprocess.run([OPENSSL, *certify.split()], cwd=folder, check=True, capture_output=True)
    (folder / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, app_port=app_port))

    def answers():
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([NGINX, "-p", folder, "-e", "stderr", "-c", "nginx.conf"]) as process:
        try:
            wait_for(answers)
            yield
        finally:
            kill_tree(process.pid)


def waiting_build(app):
    return wait_for(lambda: [job for job in app.state.jobs._jobs.values() if job.state == "queued"])[0]


@needs_chromium
@pytest.mark.skipif(not (NGINX and OPENSSL), reason="needs nginx and openssl")
def test_a_public_server_behind_an_https_proxy(demo_scene_folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site, options = f"https://127.0.0.1:{port}", {"draws_3d": False, "ignore_https_errors": True}
    settings = Settings(tmp_path / "library", public_url=site, limits=replace(PUBLIC_LIMITS, work_seconds=3000))
    (tmp_path / "long.mp4").write_bytes(bytes(6_000_000))
    with App(settings) as app, https_proxy(tmp_path / "nginx", port, app.port), open_browser() as browser:
        with new_page(browser, **options) as page, held(app.state.jobs):
            page.goto(site)
            page.get_by_label("A video, photos or a splat").set_input_files(tmp_path / "long.mp4")
            expect(page.get_by_role("alert")).to_contain_text("A proxy in front of the app refused this as too large")
            wait_for(lambda: not app.state.jobs._jobs)
            page.get_by_role("link", name="Back to the start").click()
            page.get_by_label("A video, photos or a splat").set_input_files(gs.DEMO_CLIP)
            build = waiting_build(app)
            assert build._spec.source.read_bytes() == gs.DEMO_CLIP.read_bytes()
            page.mouse.click(*place(show_frame(page), *MUG))
            expect(page.get_by_label("Name", exact=True)).to_be_focused()
            finish_as(build, demo_scene_folder)
            page.get_by_role("link", name="Start selecting").click()
            expect(page.get_by_role("status")).to_have_text("Saved")
            show_frame(page)
            click(page, CHAIR)
            address, (cookie,) = page.url, page.context.cookies()
        assert cookie["secure"] and cookie["httpOnly"] and cookie["expires"] > time.time() + 3600

        with new_page(browser, **options) as stranger:
            stranger.goto(address)
            expect(stranger.get_by_role("alert")).to_contain_text("This scene is not here")

        # The first visitor is back in a new browser, and exports with the last of the allowance.
        with new_page(browser, **options) as page:
            page.context.add_cookies([cookie])
            page.goto(address)
            expect(page.get_by_role("button", name="Undo")).to_be_enabled()
            page.get_by_role("button", name="Export", exact=True).click()
            with page.expect_download() as event, held(app.state.exports):
                page.get_by_role("button", name="A label for each").click()
                expect(page.get_by_role("dialog").get_by_text("Waiting for its turn")).to_be_visible()
                app.state.charge(build.library, 9000)
            assert event.value.url.startswith(site) and np.load(event.value.path())["labels"].max() == 2
            page.get_by_role("button", name="A label for each").click()
            expect(page.get_by_role("alert")).to_contain_text("You have used your share")


@pytest.mark.skipif(not (FIREFOX and XVFB and PAGE.is_dir()), reason="needs firefox, Xvfb and the built page")
def test_in_firefox_from_an_upload_to_a_download(demo_scene_folder, tmp_path):
    def shows_the_chair_alone():
        firefox.find("[aria-label='3D scene'][aria-busy=false]")
        shot = firefox.ask("browsingContext.captureScreenshot", clip={"type": "box"} | firefox.box("canvas"))
        return is_the_chair_alone(np.array(Image.open(io.BytesIO(base64.b64decode(shot["data"])))))

    with App(Settings(tmp_path / "library")) as app, held(app.state.jobs), open_firefox(tmp_path) as firefox:
        firefox.goto(app.address())
        firefox.ask("input.setFiles", element=firefox.find("input[multiple]"), files=[str(gs.DEMO_CLIP)])
        build = waiting_build(app)
        firefox.find(".frame img")
        finish_as(build, demo_scene_folder)
        firefox.click(firefox.find("a", "Start selecting"))

        scene = gs.Scene.open(app.settings.library / build.id)
        firefox.find("[role=status]", "Saved")
        firefox.click(firefox.find(".counter"))
        first = scene.keyframes[len(scene.keyframes) // 2]
        firefox.type(RIGHT * (FRAME - first) + LEFT * (first - FRAME))
        video, box = firefox.find(f".frame[data-frame='{FRAME}']"), firefox.box(".frame")
        firefox.click(video, round((CHAIR[0] - 0.5) * box["width"]), round((CHAIR[1] - 0.5) * box["height"]))
        firefox.find(".mask.active[d^=M]")
        firefox.click(firefox.find("input[aria-label=Name]"))
        firefox.type("chair" + ENTER)
        wait_for(lambda: scene.objects == ["chair"])

        assert not shows_the_chair_alone()
        firefox.type("2")
        wait_for(shows_the_chair_alone)
        firefox.type("e")
        firefox.click(firefox.find("dialog button", "A label for each"))
        download = tmp_path / "downloads" / "chair-labels.npz"
        wait_for(lambda: download.exists() and download.stat().st_size)
        assert np.array_equal(np.load(download)["labels"] > 0, scene.load("chair").mask)
        assert not firefox.errors
