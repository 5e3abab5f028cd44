"""A scene's named objects, saved at every change, with undo and redo."""

import hashlib
import threading
from collections import Counter, deque
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from itertools import chain, count

import numpy as np

import geosam3d as gs
from geosam3d.app.errors import Refusal
from geosam3d.app.notes import Notes, Style
from geosam3d.app.schema import Level
from geosam3d.core.names import digest

COLORS = "#38bdf8", "#fb7185", "#a3e635", "#fbbf24", "#c084fc", "#2dd4bf", "#fb923c", "#f472b6", "#818cf8", "#4ade80"
MIN_UNDO_STEPS, MAX_UNDO_STEPS, MAX_UNDO_BYTES = 5, 100, 500_000_000
STALE = "The objects were changed in another tab or program, so this was not done. They are up to date now."


@dataclass(frozen=True, eq=False)
class SavedObject:
    id: str  # stays the same through edits and renames, so that a page can hold on to it
    selection: gs.Selection
    color: str
    level: Level = "object"

    @cached_property
    def key(self) -> str:
        return key_of(self.selection)

    def with_mask(self, selection: gs.Selection) -> "SavedObject":
        """The same object, of the same category."""
        return replace(self, selection=replace(selection, category=self.selection.category))


SavedObjects = dict[str, SavedObject]
_State = tuple[str, str | None]  # an object's key and category: all that another program may have changed


class History:
    """Never writes over a change that it has not seen. It holds no scene, so that it can outlast an open one."""

    def __init__(self) -> None:
        self.lock = threading.Lock()  # which callers hold
        self.entries: SavedObjects = {}  # replaced whole, so that readers need no lock
        self.past: deque[SavedObjects] = deque()
        self.future: deque[SavedObjects] = deque()
        self._checked: dict[str, tuple[object, _State]] = {}  # by name: a file's version, and what it held

    @property
    def revision(self) -> str:
        return digest(
            [(name, each.key, each.selection.category, each.color, each.level) for name, each in self.entries.items()]
        )

    @property
    def versions(self) -> list[SavedObject]:
        """The objects as they are, were and may be again."""
        steps = self.entries, *list(self.past), *list(self.future)
        return [entry for entries in steps for entry in entries.values()]

    @property
    def nbytes(self) -> int:
        return sum(each.probability.nbytes + each.mask.nbytes for each in {entry.selection for entry in self.versions})

    def refresh(self, scene: "gs.Scene") -> None:
        """Take in what others have saved. That ends the history, since undoing would now lose their work."""
        styles, names = Notes.read(scene.folder).objects, scene.objects
        renamed = {entry.key: entry for name, entry in self.entries.items() if name not in names}
        entries: SavedObjects = {}
        for name in dict.fromkeys(name for name in chain(self.entries, styles, names) if name in names):
            known = self.entries.get(name)
            if known and _state(known) == self._saved_state(scene, name):
                entries[name] = known
                continue
            selection = scene.load(name)
            if earlier := known or renamed.pop(key_of(selection), None):
                entries[name] = replace(earlier, selection=selection)
            elif style := styles.get(name):
                own = _free_id(self.entries | entries, name, selection, style.id)
                entries[name] = SavedObject(own, selection, style.color, style.level)
            else:
                entries[name] = new_object(self.entries | entries, name, selection)
        if entries != self.entries:
            self.entries = entries
            self.past.clear()
            self.future.clear()

    def commit(self, scene: "gs.Scene", entries: SavedObjects) -> None:
        if entries != self.entries:
            self.past.append(self._store(scene, entries))
            self.future.clear()
            while len(self.past) > MAX_UNDO_STEPS or (len(self.past) > MIN_UNDO_STEPS and self.nbytes > MAX_UNDO_BYTES):
                self.past.popleft()

    def travel(self, scene: "gs.Scene", back: bool) -> None:
        """Undo, or redo."""
        source, target = (self.past, self.future) if back else (self.future, self.past)
        if source:
            target.append(self._store(scene, source[-1]))
            source.pop()

    def _saved_state(self, scene: "gs.Scene", name: str) -> _State:
        """A file is read only if it has changed, since a page asks for all whenever it gets the focus."""
        version = scene.store.object_version(name)
        if name not in self._checked or self._checked[name][0] != version:
            selection = scene.load(name)
            self._checked[name] = version, (key_of(selection), selection.category)
        return self._checked[name][1]

    def _store(self, scene: "gs.Scene", new: SavedObjects) -> SavedObjects:
        """Make the scene hold `new`. Returns what it held."""
        old = self.entries
        changed = [name for name in old | new if _selection(old, name) is not _selection(new, name)]
        saved = scene.objects
        for name in changed:
            if (self._saved_state(scene, name) if name in saved else None) != _state(old.get(name)):
                self.refresh(scene)
                raise Refusal(409, STALE)
        # Saves go before deletions, so that a failure half-way loses nothing.
        for name in sorted(changed, key=lambda name: name not in new):
            if name in new:
                scene.save(name, new[name].selection, overwrite=name in old)
            else:
                scene.delete(name)
        self.entries = new
        styles = {name: Style(color=entry.color, level=entry.level, id=entry.id) for name, entry in new.items()}
        Notes.update(scene.folder, objects=styles)
        return old


def key_of(selection: gs.Selection) -> str:
    """Follows the prompts too, since the page draws them, and distances from them."""
    return digest(selection.key, [_plain(prompt) for prompt in selection.prompts])


def new_object(entries: SavedObjects, name: str, selection: gs.Selection) -> SavedObject:
    color = min(COLORS, key=Counter(entry.color for entry in entries.values()).__getitem__)
    return SavedObject(_free_id(entries, name, selection), selection, color)


def free_name(entries: SavedObjects, wish: str | None) -> str:
    stem = " ".join((wish or "object").split())[:180]
    numbered = (f"{stem} {number}" for number in count(2 if wish else 1))
    return next(name for name in chain([stem] if wish else [], numbered) if name not in entries)


def _free_id(entries: SavedObjects, name: str, selection: gs.Selection, wish: str | None = None) -> str:
    """Not random, so that an object that the app never wrote has the same one after a restart."""
    taken = {entry.id for entry in entries.values()}
    derived = (digest(name, selection.key, number) for number in count())
    return next(own for own in chain([wish] if wish else [], derived) if own not in taken)


def _plain(value: object) -> object:
    """All of a prompt, in a form that saving and loading it does not change."""
    if is_dataclass(value):
        return type(value).__name__, [_plain(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, str):
        return value
    numbers = np.asarray(value)
    return hashlib.sha256((np.packbits(numbers) if numbers.dtype == bool else numbers.astype(float)).tobytes()).digest()


def _state(entry: SavedObject | None) -> _State | None:
    return (entry.key, entry.selection.category) if entry else None


def _selection(entries: SavedObjects, name: str) -> gs.Selection | None:
    return entries[name].selection if name in entries else None
