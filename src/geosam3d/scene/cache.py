"""Stages that a scene keeps, and makes again if they are missing or damaged."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.io.atomic import load_arrays, save_arrays
from geosam3d.io.store import CACHE, DAMAGE, SceneStore, digest

T = TypeVar("T")


class StageCache:
    def __init__(self, store: SceneStore) -> None:
        self._store = store
        self._lock = threading.RLock()

    def get(
        self, stage: str, identity: object, make: Callable[[], dict[str, Array]], read: Callable[[dict[str, Array]], T]
    ) -> T:
        """`read` raises for arrays that do not fit. A fresh stage is read too, so that the cache changes nothing."""
        path = self._store.path(f"{CACHE}/{stage}-{digest(self._store.manifest.gaussians_key, identity)}.npz")
        with self._lock:
            with suppress(*DAMAGE):
                return read(load_arrays(path))
            arrays = make()
            with suppress(InputError):  # a scene that is read-only still works
                save_arrays(path, arrays)
            return read(arrays)
