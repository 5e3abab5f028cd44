"""The objects that were found in a scene, as suggestions."""

import threading
from contextlib import suppress

import geosam3d as gs
from geosam3d.app.errors import Refusal
from geosam3d.app.history import key_of
from geosam3d.app.notes import Notes


class Inventory:
    """Listed at the first need. Once names were guessed, they always are: the scene's cache has them."""

    def __init__(self, scene: "gs.Scene") -> None:
        self._scene, self._lock = scene, threading.Lock()
        self._items: dict[str, gs.Item] | None = None
        self.has_names = False

    def items(self, names: bool = False) -> "dict[str, gs.Item]":
        """By key."""
        with self._lock:
            if self._items is None and Notes.read(self._scene.folder).guesses_names:
                with suppress(gs.GeoSamError):  # both the cache and the model are gone, so the page offers them anew
                    self._list(names=True)
            if self._items is None or names > self.has_names:
                self._list(names)
                if names:
                    with suppress(gs.GeoSamError):  # a scene that is read-only goes without
                        Notes.update(self._scene.folder, guesses_names=True)
            return self._items or {}

    def __getitem__(self, key: str) -> "gs.Item":
        if (item := self.items().get(key)) is None:
            raise Refusal(409, "This object was changed in the meantime. Try again.")
        return item

    def _list(self, names: bool) -> None:
        self._items = {key_of(item.selection): item for item in self._scene.inventory(names=names)}
        self.has_names = names
