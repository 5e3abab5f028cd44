"""The page in the wheel, and its types."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
WEB = ROOT / "web"
needs_node = pytest.mark.skipif(not (WEB / "node_modules").is_dir(), reason="run npm ci in web/ first")


def wheel_of_a_copy(folder, path):
    """The names in the wheel that a fresh clone gives, with `path` to find programs on."""
    for name in ("src", "web"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("node_modules", "static", "__py*"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, check=True, timeout=600)
    with zipfile.ZipFile(next((folder / "dist").glob("*.whl"))) as wheel:
        return wheel.namelist()


@needs_node
def test_the_wheel_holds_the_page_and_its_licences(tmp_path):
    names = wheel_of_a_copy(tmp_path, os.environ["PATH"])
    assert {"geosam3d/app/static/index.html", "geosam3d/app/static/licenses.md"} <= set(names)
    assert not any("node_modules" in name for name in names)


def test_without_node_the_wheel_holds_the_rest(tmp_path):
    names = wheel_of_a_copy(tmp_path, "")
    assert "geosam3d/app/server.py" in names and not any("/static/" in name for name in names)


@needs_node
def test_the_pages_types_are_those_of_the_server():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [shutil.which("npm"), "run", "types", "--", "--check"]
    result = subprocess.run(command, cwd=WEB, env=os.environ | {"PATH": path}, timeout=120)
    assert result.returncode == 0, "The server's schema has changed. Run: npm run types"
