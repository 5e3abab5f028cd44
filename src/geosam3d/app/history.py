"""A scene's named objects, saved at every change, with undo and redo."""

from collections import Counter, deque
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count

import geosam3d as gs
from geosam3d.app.errors import Refusal
from geosam3d.app.notes import Notes, Style
from geosam3d.app.schema import Level
from geosam3d.core.names import digest

COLORS = "#38bdf8", "#fb7185", "#a3e635", "#fbbf24", "#c084fc", "#2dd4bf", "#fb923c", "#f472b6", "#818cf8", "#4ade80"
MAX_UNDO_STEPS, MAX_UNDO_BYTES = 100, 500_000_000
STALE = "The objects were changed in another tab or program, so this edit was not made. They are up to date now."


@dataclass(frozen=True, eq=False)
class SavedObject:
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


class History:
    """Never writes over a change that it has not seen. Callers hold the workspace's lock."""

    def __init__(self, scene: "gs.Scene") -> None:
        self._scene = scene
        self.entries: SavedObjects = {}  # replaced whole, so that readers need no lock
        depth = max(5, min(MAX_UNDO_STEPS, MAX_UNDO_BYTES // (5 * len(scene.gaussians))))
        self.past: deque[SavedObjects] = deque(maxlen=depth)
        self.future: deque[SavedObjects] = deque()
        self.refresh()

    @property
    def revision(self) -> str:
        return digest(
            [(name, each.key, each.selection.category, each.color, each.level) for name, each in self.entries.items()]
        )

    def refresh(self) -> None:
        """Take in what others have saved. That ends the history, since undoing would now lose their work."""
        styles, names = Notes.read(self._scene.folder).objects, self._scene.objects
        entries: SavedObjects = {}
        for name in dict.fromkeys(name for name in chain(self.entries, styles, names) if name in names):
            selection, known = self._scene.load(name), self.entries.get(name)
            if known and _state(known.selection) == _state(selection):
                entries[name] = known
            elif style := styles.get(name):
                entries[name] = SavedObject(selection, style.color, style.level)
            else:
                entries[name] = SavedObject(selection, known.color if known else free_color(self.entries | entries))
        if entries != self.entries:
            self.entries = entries
            self.past.clear()
            self.future.clear()

    def commit(self, entries: SavedObjects) -> None:
        if entries != self.entries:
            self.past.append(self._store(entries))
            self.future.clear()

    def travel(self, source: deque[SavedObjects], target: deque[SavedObjects]) -> None:
        """Undo from `past` to `future`, or redo the other way."""
        if source:
            target.append(self._store(source[-1]))
            source.pop()

    def _store(self, new: SavedObjects) -> SavedObjects:
        """Make the scene hold `new`. Returns what it held."""
        old, scene = self.entries, self._scene
        changed = [name for name in old | new if _selection(old, name) is not _selection(new, name)]
        saved = scene.objects
        for name in changed:
            if _state(scene.load(name) if name in saved else None) != _state(_selection(old, name)):
                self.refresh()
                raise Refusal(409, STALE)
        # Saves go before deletions, so that a failure half-way loses nothing.
        for name in sorted(changed, key=lambda name: name not in new):
            if name in new:
                scene.save(name, new[name].selection, overwrite=name in old)
            else:
                scene.delete(name)
        self.entries = new
        styles = {name: Style(color=entry.color, level=entry.level) for name, entry in new.items()}
        Notes(title=Notes.read(scene.folder).title, objects=styles).write(scene.folder)
        return old


def key_of(selection: gs.Selection) -> str:
    """Follows the prompts too, since the page draws them, and distances from them."""
    places = [(float(each.x), float(each.y)) if isinstance(each, gs.Click) else () for each in selection.prompts]
    return digest(selection.key, places)


def free_color(entries: SavedObjects) -> str:
    return min(COLORS, key=Counter(entry.color for entry in entries.values()).__getitem__)


def free_name(entries: SavedObjects, wish: str | None) -> str:
    stem = " ".join((wish or "object").split())[:180]
    numbered = (f"{stem} {number}" for number in count(2 if wish else 1))
    return next(name for name in chain([stem] if wish else [], numbered) if name not in entries)


def _state(selection: gs.Selection | None) -> tuple[str, str | None] | None:
    """All that another program may have changed."""
    return (key_of(selection), selection.category) if selection else None


def _selection(entries: SavedObjects, name: str) -> gs.Selection | None:
    return entries[name].selection if name in entries else None
