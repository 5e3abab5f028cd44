import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import geosam3d as gs

pytest_plugins = ["tests.demo_room"]


@pytest.fixture(scope="session")
def demo_scene_folder(tmp_path_factory):
    """A draft scene of the demo clip, for reading only. GEOSAM3D_TEST_SCENE names a folder that keeps it."""
    folder = Path(os.environ.get("GEOSAM3D_TEST_SCENE") or tmp_path_factory.mktemp("demo") / "scene")
    gs.reconstruct(gs.DEMO_CLIP, folder, preset="draft", hold_out=8)
    return folder


@pytest.fixture
def scene(demo_scene_folder, tmp_path):
    """A private copy of the demo scene."""
    return gs.Scene.open(shutil.copytree(demo_scene_folder, tmp_path / "scene"))


@pytest.fixture(scope="session")
def cli():
    """Runs the command as a user would."""

    def run(*args, env=None, **options):
        command = [sys.executable, "-m", "geosam3d", *map(str, args)]
        env = os.environ | {"PYTHONUTF8": "1"} | (env or {})
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, env=env, **options)

    return run
