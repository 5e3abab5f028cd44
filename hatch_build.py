"""Bundles the app's page into the wheel. Without Node, the package is built without it."""

import hashlib
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PAGE = "src/geosam3d/app/static"
STAMP = ".sources"


class PageHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        web, page = Path(self.root, "web"), Path(self.root, PAGE)
        build_data["artifacts"].append(f"/{PAGE}")
        sources, stamp = _digest(web), page / STAMP
        if stamp.is_file() and stamp.read_text() == sources:
            return
        shutil.rmtree(page, ignore_errors=True)  # a page from other sources may not fit this server
        if _build(web):
            stamp.write_text(sources)
        else:
            shutil.rmtree(page, ignore_errors=True)
            self.app.display_warning("npm is missing or failed, so this install will have everything but the app.")


def _build(web: Path) -> bool:
    npm = shutil.which("npm")
    steps = ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"], ["run", "build"]
    return npm is not None and all(subprocess.run([npm, *step], cwd=web).returncode == 0 for step in steps)


def _digest(web: Path) -> str:
    files = sorted(path for path in [*web.glob("*"), *web.glob("src/**/*")] if path.is_file())
    return hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in files)).hexdigest()
