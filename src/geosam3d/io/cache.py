"""Results that are kept under a key, and made again if they are missing or damaged."""

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.names import digest
from geosam3d.io.atomic import DAMAGE, load_arrays, save_arrays

T = TypeVar("T")
Arrays = dict[str, Array]


class KeyedCache:
    """`place` gives the path for a file's name, and `salt` is part of every key."""

    def __init__(self, place: Callable[[str], Path], salt: object = None) -> None:
        self._place = place
        self._salt = salt
        self._locks: dict[Path, threading.RLock] = {}  # so that a long job holds up only those who need its result

    def get(self, name: str, key: object, make: Callable[[], Arrays], read: Callable[[Arrays], T]) -> T:
        """`read` raises for arrays that do not fit. Fresh ones are read too, so that the cache changes nothing."""
        path = self._place(f"{name}-{digest(self._salt, key)}.npz")
        with self._locks.setdefault(path, threading.RLock()):
            with suppress(*DAMAGE):
                return read(load_arrays(path))
            arrays = make()
            with suppress(InputError):  # the work goes on in a folder that is read-only
                save_arrays(path, arrays)
            return read(arrays)


def user_cache() -> KeyedCache:
    """For what is the same in every scene."""
    from platformdirs import user_cache_path

    return KeyedCache(user_cache_path("geosam3d").joinpath)
