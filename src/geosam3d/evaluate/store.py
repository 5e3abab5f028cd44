"""The work folder: whatever is finished is kept under a key, so that a run resumes."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from geosam3d.core.arrays import Array
from geosam3d.export.targets import write_json
from geosam3d.io.atomic import load_arrays, save_arrays
from geosam3d.io.store import DAMAGE, digest

RELEASE = version("geosam3d")
PACKAGE = Path(__file__).parents[1]


def code_key(*packages: str) -> str:
    """Follows the source of these subpackages, or else of all, since most changes come with no new release."""
    files = [file for package in packages or [""] for file in sorted((PACKAGE / package).rglob("*.py"))]
    return digest([(file.relative_to(PACKAGE).as_posix(), sha256(file.read_bytes()).hexdigest()) for file in files])


CODE = digest(RELEASE, code_key())  # part of every key. Read once, as the code itself is


@dataclass(frozen=True)
class Store:
    folder: Path

    def record(self, key: object, make: Callable[[], Any]) -> Any:
        """Anything that JSON holds. It comes back as JSON gives it, whether it is new or stored."""
        path = self.folder / "results" / f"{digest(CODE, key)}.json"
        with suppress(*DAMAGE):
            return json.loads(path.read_bytes())
        write_json(path, make())
        return json.loads(path.read_bytes())

    def arrays(self, key: object, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
        path = self.folder / "arrays" / f"{digest(CODE, key)}.npz"
        with suppress(*DAMAGE):
            return load_arrays(path)
        arrays = make()
        save_arrays(path, arrays)
        return arrays
