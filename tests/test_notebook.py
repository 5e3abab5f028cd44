"""What shows itself in Jupyter, and the sheet of frames from which prompts are read."""

import base64
import gc
import io
import pickle
import shutil
import subprocess
import sys
import weakref
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from test_store import STORED
from typer.testing import CliRunner

import geosam3d as gs
from geosam3d.cli import app
from geosam3d.export import frame_sheet as sheets

MARKUP = '<img src=x onerror="a()"> & $1$'


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.text, self.pictures = "", []
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attributes):
        if tag == "img":
            encoded = dict(attributes)["src"].removeprefix("data:image/jpeg;base64,")
            self.pictures.append(np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded)))))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def stored(tmp_path):
    return gs.Scene.open(shutil.copytree(STORED, tmp_path / "a &amp; b"))


def test_dir_lists_the_api_without_loading_it():
    script = "import sys, geosam3d as gs; print(*dir(gs)); assert not {'numba', 'torch'} & set(sys.modules)"
    names = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"Scene", "reconstruct", "Inventory", "Click"} <= set(names)
    assert all(hasattr(gs, name) for name in names)


def test_a_scene_and_a_selection_show_a_picture_and_users_text_as_text(stored):
    stored.save(MARKUP, "ball", category=MARKUP)
    assert "240 Gaussians" in repr(stored) and "120 of 240 Gaussians" in repr(stored.load(MARKUP))
    for shown in (stored, stored.load(MARKUP)):
        page = Page(shown)
        assert MARKUP in repr(shown) and repr(shown) in page.text
        assert [picture.std() > 10 for picture in page.pictures] == [True]


def test_an_edited_selection_shows_itself_too_and_an_empty_one_as_text(stored):
    ball = stored.load("ball")
    for edited in (~ball, ball | ball, stored.connected("ball"), stored.select(gs.Box3D((0, 0, 0), (99, 99, 99)))):
        assert Page(edited).pictures
    assert not Page(ball - ball).pictures and "0 of 240" in Page(ball - ball).text


def test_a_selection_outlives_its_scene_and_can_be_pickled(stored):
    scene = gs.Scene.open(stored.folder)
    ball, opened = scene.load("ball"), weakref.ref(scene)
    del scene
    gc.collect()
    assert opened() is None and Page(ball).pictures
    assert pickle.loads(pickle.dumps(ball)).key == ball.key
    shutil.rmtree(stored.folder)
    assert Page(ball).text == repr(ball)


def test_the_inventory_is_a_list_that_shows_each_item_under_its_index(scene):
    scene.export.set_distance((0, 0, 0), (1, 0, 0), 100)
    items = scene.inventory()
    page, last = Page(items), len(items) - 1
    assert isinstance(items, list) and len(page.pictures) == len(items) > 5
    assert np.abs(page.pictures[last].astype(int) - items[last].thumbnail).mean() < 4
    line = f"[{last}] {items[last].selection.mask.sum():,} Gaussians"
    assert line in page.text and line in repr(items)
    assert f"{100 * items[0].size[2]:.2f} m" in Page(items[0]).text


@pytest.mark.parametrize(("width", "height", "step"), [(3840, 2160, 200), (480, 640, 20)])
def test_the_grid_lies_on_the_pixels_that_it_names(width, height, step):
    picture = np.full((height, width, 3), 200, np.uint8)
    picture[:, 3 * step : 4 * step, 2] = 0
    sheet = sheets.frame_sheet([(12, picture)], 1)
    row = sheet[sheets.TOP + 10, sheets.LEFT : -sheets.RIGHT].astype(int)
    lines, stripe = np.flatnonzero(row[:, 0] < 150), np.flatnonzero(row[:, 0] - row[:, 2] > 60)
    assert len(lines) == len(range(0, width, step))
    np.testing.assert_allclose(stripe[[0, -1]], lines[[3, 4]], atol=1.5)


def test_the_frames_command_takes_footage_or_a_scene(stored, tmp_path, monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(app, ["frames", *map(str, arguments)])

    def record(frame, picture, side, tile=sheets._tile):
        drawn.append(frame)
        return tile(frame, picture, side)

    drawn = []
    monkeypatch.setattr(sheets, "_tile", record)
    monkeypatch.chdir(tmp_path)
    assert run(gs.DEMO_CLIP, "--count", 4).stdout == "frames.png\n"
    assert run(stored.folder, "--frame", 2, "--frame", 1, "-o", "two.jpg").exit_code == 0
    assert drawn == [0, 16, 31, 47, 1, 2] and Image.open("frames.png").width > 1500
    for message, arguments in {
        "already exists": [stored.folder],
        "no frame 48": [gs.DEMO_CLIP, "--frame", 48, "--overwrite"],
        "no frames until": [stored.folder / "gaussians.ply", "--overwrite"],
        "part of the scene": [stored.folder, "-o", stored.folder / "objects" / "a.png"],
    }.items():
        error = run(*arguments).exception
        assert isinstance(error, gs.GeoSamError) and message in str(error)
