import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import geosam3d as gs

pytest_plugins = ["tests.demo_room"]


@pytest.fixture(scope="session")
def demo_scene_folder(tmp_path_factory):
    """A draft scene of the demo clip, for reading only. GEOSAM3D_TEST_SCENE names a folder that keeps it."""
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared  # one scene for all workers
    folder = Path(os.environ.get("GEOSAM3D_TEST_SCENE") or shared / "demo" / "scene")
    with FileLock(shared / "demo.lock"):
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


@pytest.fixture(autouse=True)
def ordinary_priority():
    """Run as root, the AV1 encoder leaves its caller at real-time priority, which would starve the other workers."""
    yield
    if hasattr(os, "sched_setscheduler") and os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
