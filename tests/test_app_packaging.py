"""The page's types."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

WEB = Path(__file__).parents[1] / "web"


@pytest.mark.skipif(not (WEB / "node_modules").is_dir(), reason="run npm ci in web/ first")
def test_the_pages_types_are_those_of_the_server():
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = [shutil.which("npm"), "run", "types", "--", "--check"]
    result = subprocess.run(command, cwd=WEB, env=os.environ | {"PATH": path}, timeout=120)
    assert result.returncode == 0, "The server's schema has changed. Run: npm run types"
