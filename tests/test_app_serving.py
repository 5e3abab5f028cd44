"""Who may reach the app, what it takes in, and how it runs reconstructions."""

import io
import json
import os
import re
import shlex
import shutil
import socket
import sys
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx2
import psutil
import pytest
from fastapi.testclient import TestClient

import geosam3d as gs
from geosam3d.app import jobs, server
from geosam3d.app.settings import PUBLIC_LIMITS, Limits, Settings
from geosam3d.app.state import OPEN_SCENES
from geosam3d.app.timeline import Timeline
from geosam3d.core.names import safe_file_name
from tests.app_helpers import exported, held, running_app, signed_in, wait_for

SPACE = Path(__file__).parents[1] / "space"
PUBLIC = "https://space.example"
DEMO = {"title": "demo", "preset": "draft", "files": "demo"}
needs_page = pytest.mark.skipif(not server.PAGE.is_dir(), reason="the page is not built, for lack of Node")


@pytest.fixture
def start(tmp_path):
    """Starts the app in this process, where it listens on no address."""
    with ExitStack() as stack:

        def started(url="http://127.0.0.1", **settings):
            return stack.enter_context(signed_in(Settings(tmp_path / "library", **settings), url))

        yield started


def announce(client, *files, **request):
    files = [{"name": name, "size": size} for name, size in files]
    return client.post("/api/jobs", json=DEMO | {"files": files} | request)


def visitor(client):
    other = TestClient(client.app, PUBLIC)
    other.get("/")
    return other


def workers(parent=None, module="geosam3d.app.worker"):
    children = psutil.Process(parent).children()
    return [child for child in children if not has_ended(child) and module in child.cmdline()]


def lasso(client, scene="room"):
    mark = {"tool": "lasso", "on": 0, "points": [[0, 0], [1, 0], [1, 1]], "positive": True}
    revision = client.get(f"/api/scenes/{scene}/objects").json()["revision"]
    body = {"revision": revision, "edit": {"action": "draw", "name": None, "mark": mark}}
    return client.post(f"/api/scenes/{scene}/edits", json=body)


def copy_scene(source, target):
    return shutil.copytree(source, target, ignore=shutil.ignore_patterns("objects", "cache"))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:7861", "origin": "http://localhost:7861", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "[::1]:7861"}, 200),
        ({"host": "127.0.0.1"}, 200),
        ({"host": "other.example"}, 403),
        ({"host": "localhost.other.example:7861"}, 403),
        ({"host": "localhost1"}, 403),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://127.0.0.1:9"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
    ],
)
def test_only_its_own_page_is_answered(start, headers, status):
    assert start().get("/api/scenes", headers=headers).status_code == status


@pytest.mark.parametrize(
    ("host", "url"),
    [("127.0.0.1", "http://127.0.0.1"), ("::1", "http://localhost"), ("0.0.0.0", "http://desk.example")],
)
def test_every_address_needs_the_token(tmp_path, host, url):
    settings = Settings(tmp_path, host)
    assert settings.token != Settings(tmp_path, host).token
    with TestClient(server.create_app(settings), url, follow_redirects=False) as client:
        assert client.delete("/api/scenes/room").status_code == client.post("/api/jobs", json=DEMO).status_code == 401
        for path in ("/", "/api/scenes", "/?token=wrong", "/?token=é"):
            assert client.get(path).status_code == client.get(path, headers={"host": "localhost"}).status_code == 401
        assert client.get(f"/?token={settings.token}").headers["location"] == "/"
        assert client.get("/api/scenes").status_code == 200
        assert client.get("/api/scenes", headers={"origin": "http://other.example"}).status_code == 403


def test_nothing_outside_its_scenes_is_served(start, tmp_path):
    (tmp_path / "scene.json").write_text("{}")
    client = start()
    for path in ("/api/scenes/%2e%2e", "/api/scenes/..%2f/splat", "/%2e%2e/server.py", "/openapi.json", "/docs"):
        assert client.get(path).status_code == 404, path
    assert client.delete("/api/scenes/%2e%2e").status_code == 404 and (tmp_path / "scene.json").exists()


def test_only_a_real_scene_is_deleted(start, demo_scene_folder, tmp_path):
    own, foreign = copy_scene(demo_scene_folder, tmp_path / "library" / "own"), tmp_path / "library" / "game"
    foreign.mkdir()
    (foreign / "scene.json").write_text("{}")
    client = start()
    (copy_scene(own, own.with_name("emptied")) / "scene.json").write_text("")
    (copy_scene(own, own.with_name("lost")) / "scene.json").unlink()
    (copy_scene(own, own.with_name("cut")) / "gaussians.ply").write_text("ply")
    for name in ("emptied", "lost", "cut"):
        assert "geosam3d " not in client.get(f"/api/scenes/{name}").json()["message"]
        assert client.delete(f"/api/scenes/{name}").status_code == 200 and not own.with_name(name).exists()
    assert [client.delete(f"/api/scenes/{name}").status_code for name in ("own", "game")] == [200, 404]
    assert foreign.exists() and not own.exists()


def test_uploads_are_refused_early_and_stop_at_their_size(start, tmp_path):
    client = start(limits=Limits(upload_megabytes=1, files=3))
    too_large = announce(client, ("a.jpg", 600_000), ("b.jpg", 600_000))
    assert too_large.status_code == 413 and "limit is 1 MB" in too_large.json()["message"]
    assert announce(client, *[(f"{n}.jpg", 1) for n in range(4)]).status_code == 413
    assert announce(client, ("a.jpg", 1), ("A.JPG", 1)).status_code == 400
    for names in (["transforms.json"], ["a.jpg"], ["clips.mp4/"], ["a.jpg", "transforms.json"], []):
        assert announce(client, *[(name, 1) for name in names]).status_code == 415
    assert client.post("/api/jobs", content=b" " * 3_000_000).status_code == 413

    job = announce(client, ("../../a.jpg", 10), ("b.jpg", 10)).json()["id"]
    statuses = [client.put(f"/api/jobs/{job}/files/0", content=b"x" * size).status_code for size in (11, 9, 10, 10)]
    assert statuses == [413, 400, 200, 409]
    assert [path.parent.name for path in tmp_path.rglob("*.jpg")] == ["upload"]
    client.delete(f"/api/jobs/{job}")
    assert not list(tmp_path.rglob("*.jpg"))


def test_file_names_are_safe_everywhere():
    names = {"客厅 10.HEIC": "客厅 10.HEIC", "C:\\a/b.jpg": "C__a_b.jpg", "NUL.mp4": "_NUL.mp4", ".x.jpg": "_x.jpg"}
    assert {name: safe_file_name(name) for name in names} == names
    assert len(safe_file_name("厅" * 196 + ".jpg").encode()) < 255


def test_clips_with_photos_and_a_zip_within_the_limits_are_taken(start, tmp_path):
    client = start(limits=Limits(upload_megabytes=1, files=3))

    def upload(*sizes):
        with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for index, size in enumerate(sizes):
                archive.writestr(f"trip/{index}.jpg", bytes(size))
        job = announce(client, ("trip.zip", packed.tell())).json()["id"]
        return job, client.put(f"/api/jobs/{job}/files/0", content=packed.getvalue()).status_code

    clips = announce(client, ("a.mp4", 1), ("b.MOV", 1), ("c.jpg", 1)).json()["id"]
    assert client.delete(f"/api/jobs/{clips}").status_code == 200
    for job, status in (upload(1, 1, 1, 1), upload(600_000, 600_000)):
        assert status == 413
        client.delete(f"/api/jobs/{job}")
    job, _ = upload(5, 5)
    wait_for(lambda: client.get(f"/api/jobs/{job}").json()["state"] == "failed")
    assert client.get(f"/api/jobs/{job}").json()["error"].startswith("Cannot read 0.jpg:")


def test_a_broken_video_fails_in_plain_words(start, tmp_path):
    client = start()
    job = announce(client, ("my clip.mp4", 9)).json()["id"]
    client.put(f"/api/jobs/{job}/files/0", content=b"not video")
    wait_for(lambda: client.get(f"/api/jobs/{job}").json()["state"] == "failed")
    error = client.get(f"/api/jobs/{job}").json()["error"]
    assert "my clip.mp4" in error and "not a video" in error and str(tmp_path) not in error
    assert client.get("/api/scenes").json()["scenes"] == []


def test_jobs_take_turns_and_cancelling_leaves_nothing(start):
    client = start()
    first, second = (client.post("/api/jobs", json=DEMO).json()["id"] for _ in range(2))
    (process,) = wait_for(workers)
    wait_for(lambda: client.get(f"/api/jobs/{second}").json()["state"] == "queued")
    assert client.get(f"/api/jobs/{second}").json()["ahead"] == 1
    client.delete(f"/api/jobs/{first}")
    assert has_ended(process) and client.get(f"/api/jobs/{first}").status_code == 404
    wait_for(workers)[0].kill()  # as a lack of memory would
    wait_for(lambda: "stopped" in (client.get(f"/api/jobs/{second}").json()["error"] or ""))
    client.delete(f"/api/jobs/{second}")
    assert [path.name for path in client.app.state.state.scratch.iterdir()] == [".lock"]


def test_the_time_left_follows_the_pace():
    timeline = Timeline(fitted=True)
    timeline.start()
    timeline.advance(gs.Progress("A stage that it does not know", 1, 2))
    assert timeline.share == 0 and timeline.seconds_left is None
    timeline.advance(gs.Progress("Fitting Gaussians", 3, 4))
    assert [step.share for step in timeline.steps] == [1, 1, 1, 0.75, 0] and timeline.seconds_left is not None


def test_visitors_are_kept_apart_and_expire(start, demo_scene_folder, tmp_path):
    shutil.copytree(demo_scene_folder, tmp_path / "library" / "owners")
    client = start(PUBLIC, public_url=PUBLIC, limits=replace(PUBLIC_LIMITS, scenes_per_visitor=1))
    state = client.app.state.state
    assert client.get("/api/scenes").status_code == 401
    ann, bob = visitor(client), visitor(client)
    job = announce(ann, ("a.mp4", 1)).json()["id"]
    anns = state.jobs._jobs[job].library.root
    shutil.copytree(demo_scene_folder, anns / "room")
    assert [scene["id"] for scene in ann.get("/api/scenes").json()["scenes"]] == ["room"]
    assert ann.get("/api/scenes/room/frames/0").status_code == 200
    assert bob.get("/api/scenes").json() == {"scenes": [], "jobs": []}
    for path in ("scenes/room", "scenes/owners", f"jobs/{job}"):
        assert bob.get(f"/api/{path}").status_code == bob.delete(f"/api/{path}").status_code == 404
    assert bob.put(f"/api/jobs/{job}/files/0", content=b"x").status_code == 404
    ann.delete(f"/api/jobs/{job}")
    assert "Remove one" in announce(ann, ("a.mp4", 1)).json()["message"]

    state.sweep()
    assert anns.exists()
    state._last_seen[anns] -= 3601
    state.sweep()
    assert not anns.exists() and ann.get("/api/scenes/room").status_code == 404
    assert (tmp_path / "library" / "owners" / "scene.json").exists()


def test_a_visitors_work_is_bounded_and_leaves_others_theirs(start, demo_scene_folder):
    client = start(PUBLIC, public_url=PUBLIC, limits=replace(PUBLIC_LIMITS, objects=1, export_frames=2))
    state, ann, bob = client.app.state.state, visitor(client), visitor(client)
    for each in (ann, bob):
        each.get("/api/scenes")
    anns, bobs = state._last_seen
    for root in (anns, bobs):
        copy_scene(demo_scene_folder, root / "room")

    assert lasso(ann).status_code == 200 and "Delete some" in lasso(ann).json()["message"]
    assert gs.Scene.open(anns / "room").objects == ["object 1"]
    too_many = ann.post("/api/scenes/room/exports", json={"kind": "colmap", "names": [], "stride": 23})
    assert "one in 24" in too_many.json()["message"]
    exported(ann, "/api/scenes/room", kind="colmap", names=[], stride=24)

    ration = state._rate_limits[anns]
    assert ration.charge(0) < PUBLIC_LIMITS.work_seconds
    ration.charge(ration.charge(0) - 100)
    hover = {"action": "draw", "name": None, "mark": {"tool": "click", "on": 0, "points": [[0, 0]], "positive": True}}
    assert ann.post("/api/scenes/room/rehearsals", json=hover).status_code == 429
    assert ann.get("/api/scenes/room/frames/0").status_code == 200
    ration.charge(ration.charge(0) + 40)  # as after a long export
    (made,) = ann.get("/api/scenes/room/exports").json()
    assert ann.get(f"/api/scenes/room/exports/{made['id']}").status_code == 200
    assert bob.get(f"/api/scenes/room/exports/{made['id']}").status_code == 404
    for path in ("frames/0", "cover"):
        assert "in 3 min" in ann.get(f"/api/scenes/room/{path}").json()["message"]
        assert bob.get(f"/api/scenes/room/{path}").status_code == 200
    ration._counted -= 180
    assert ann.get("/api/scenes/room/frames/0").status_code == 200


def test_undo_outlasts_other_scenes_being_opened(start, demo_scene_folder, tmp_path):
    client = start()
    for number in range(OPEN_SCENES + 1):
        copy_scene(demo_scene_folder, tmp_path / "library" / f"room{number}")
    lasso(client, "room0").raise_for_status()
    for number in range(OPEN_SCENES):
        client.get(f"/api/scenes/room{number + 1}/objects").raise_for_status()
    client.app.state.state.sweep()
    body = {"revision": client.get("/api/scenes/room0/objects").json()["revision"], "edit": {"action": "undo"}}
    assert client.post("/api/scenes/room0/edits", json=body).json()["objects"] == []


def test_exports_are_cancelled_at_once_fail_in_plain_words_and_go_with_their_scene(start, demo_scene_folder, tmp_path):
    copy_scene(demo_scene_folder, tmp_path / "library" / "room")
    client, url = start(limits=Limits(exports_at_once=1, kept_exports=2)), "/api/scenes/room/exports"
    request = {"kind": "labels", "names": [lasso(client).json()["touched"]]}
    first = client.post(url, json=request).json()["id"]
    assert "Wait for one" in client.post(url, json=request).json()["message"]
    (process,) = wait_for(lambda: workers(module="geosam3d.app.export_worker"))
    client.delete(f"{url}/{first}")
    wait_for(lambda: has_ended(process))
    assert client.get(url).json() == []

    client.post(url, json=request)
    wait_for(lambda: workers(module="geosam3d.app.export_worker"))[0].kill()  # as a lack of memory would
    wait_for(lambda: "stopped" in (client.get(url).json()[0]["error"] or ""))
    with held(client.app.state.state.exports):
        client.post(url, json=request)
        client.delete(f"/api/scenes/room/exports/{client.get(url).json()[0]['id']}")
        client.post(url, json=request)
        assert [each["state"] for each in client.get(url).json()] == ["queued", "failed"]
        assert "was stopped" in start().get(url).json()[0]["error"]  # to a server that does not have the job
        client.delete("/api/scenes/room").raise_for_status()
    wait_for(lambda: not list(tmp_path.rglob("*export-*")))
    assert not list(tmp_path.glob("library/.exports/*"))


def test_the_public_queue_is_bounded_and_frees_its_places(start, monkeypatch):
    client = start(PUBLIC, public_url=PUBLIC, limits=replace(PUBLIC_LIMITS, queue=2, run_minutes=0))
    ann, bob, eve = (visitor(client) for _ in range(3))
    assert announce(ann, ("a.mp4", 1), preset="high").status_code == 400
    assert [announce(each, ("a.mp4", 1)).status_code for each in (ann, ann, bob, eve)] == [200, 429, 200, 429]
    monkeypatch.setattr(jobs, "SILENT_UPLOAD_SECONDS", -1)
    client.app.state.state.sweep()
    job = eve.post("/api/jobs", json=DEMO).json()["id"]
    wait_for(lambda: client.app.state.state.sweep() or eve.get(f"/api/jobs/{job}").json()["state"] == "failed")
    assert "limit of 0 minutes" in eve.get(f"/api/jobs/{job}").json()["error"] and not workers()


@needs_page
def test_the_spaces_entry_command(tmp_path, start):
    *_, script = json.loads(re.search("^CMD (.*)", (SPACE / "Dockerfile").read_text(), re.M)[1])
    words = shlex.split(script.replace("$SPACE_HOST", "space.example").replace("0.0.0.0", "127.0.0.1"))
    assert words[:3] == ["exec", "geosam3d", "app"]
    assert f"app_port: {words[words.index('--port') + 1]}\n" in (SPACE / "README.md").read_text(encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        running_app(*words[3:], "--port", port, "--library", tmp_path / "library") as (process, address),
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as client,
    ):
        page = client.get("/")
        assert address == f"{PUBLIC}/" and "GeoSAM-3D" in page.text
        assert "Partitioned" in page.headers["set-cookie"]
        assert "frame-ancestors https://huggingface.co" in page.headers["content-security-policy"]
        client.headers["cookie"] = page.headers["set-cookie"].split(";")[0]
        assert client.get("/api/config").status_code == 403
        client.headers.update({"host": "space.example", "origin": PUBLIC})
        assert client.get("/api/config").json()["keep_minutes"] == 60
        client.post("/api/jobs", json=DEMO).raise_for_status()

        # A server that is killed takes its worker with it, and the next one clears what it left.
        (worker,) = wait_for(lambda: workers(process.pid))
        (scratch,) = (tmp_path / "library").glob(".scratch-*")
        start()
        assert scratch.exists()
        process.kill()
        wait_for(lambda: has_ended(worker))
        start()
        assert not scratch.exists()


@needs_page
def test_the_token_is_printed_but_kept_off_the_browsers_command_line(tmp_path, monkeypatch, capsys):
    settings, opened = Settings(tmp_path), []

    def browser(uri):
        page = Path(url2pathname(urlsplit(uri).path))
        opened.append((uri, page.read_text(), page.parent.stat().st_mode))

    monkeypatch.setattr(server.webbrowser, "open", browser)
    monkeypatch.setattr(server.uvicorn.Server, "run", lambda *_: None)
    server.serve(settings, 0, None, open_browser=True)
    [(uri, page, mode)], address = opened, capsys.readouterr().out.strip()
    assert address.endswith(f"/?token={settings.token}") and address in page and settings.token not in uri
    assert os.name == "nt" or not mode & 0o077


@pytest.mark.skipif(sys.platform == "darwin", reason="needs a machine without Apple's GPU")
def test_a_missing_device_is_refused_at_the_start(cli, tmp_path):
    result = cli("app", "--device", "mps", "--port", 0, "--library", tmp_path, "--no-browser")
    assert result.returncode and "needs a Mac" in result.stderr and not result.stdout


@needs_page
def test_a_taken_port_or_a_missing_scene_is_explained(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("app", "--port", taken.getsockname()[1], "--library", tmp_path, "--no-browser")
    assert result.returncode and "Choose another --port" in result.stderr and "Traceback" not in result.stderr
    with pytest.raises(gs.GeoSamError, match="no scene"):
        server.serve(Settings(tmp_path), 0, tmp_path / "missing", open_browser=False)


def test_without_the_page_the_command_says_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "PAGE", tmp_path / "static")
    with pytest.raises(gs.GeoSamError, match="Install geosam3d again"):
        server.serve(Settings(tmp_path), 0, None, open_browser=False)
