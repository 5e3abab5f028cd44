"""The work folder: whatever is finished is kept under a key, so that a run resumes.

A result's key follows GeoSAM-3D's source code, the device, the scene, its truth, the seed, the models, the fitted
scores, and the operator's settings and the files that define its class.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.names import digest
from geosam3d.io.cache import KeyedCache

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
        return self._cache("results").get(
            "result",
            key,
            lambda: {"json": np.array(json.dumps(make()).encode())},
            lambda kept: json.loads(kept["json"].item()),
        )

    def arrays(self, key: object, make: Callable[[], dict[str, Array]]) -> dict[str, Array]:
        return self._cache("arrays").get("arrays", key, make, dict)

    def _cache(self, subfolder: str) -> KeyedCache:
        return KeyedCache((self.folder / subfolder).joinpath, CODE)
