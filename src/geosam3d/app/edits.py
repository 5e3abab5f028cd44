"""What each edit does to the objects. Nothing is saved here."""

import unicodedata
from dataclasses import replace

import numpy as np

import geosam3d as gs
from geosam3d.app import schema
from geosam3d.app.errors import Refusal
from geosam3d.app.history import STALE, SavedObjects, free_name, new_object
from geosam3d.app.inventory import Inventory
from geosam3d.app.marks import click_at, corrected, read_mark
from geosam3d.app.picking import aimed_at
from geosam3d.core.names import as_category

SAME_OBJECT_IOU = 0.8


class Editor:
    """Changes its own copy of the objects. `touched` names the one that the page should turn to."""

    def __init__(self, scene: "gs.Scene", entries: SavedObjects, inventory: Inventory) -> None:
        self._scene, self._inventory = scene, inventory
        self.entries = dict(entries)
        self.touched: str | None = None

    def apply(self, edit: schema.Edit) -> None:
        self.touched = getattr(edit, "name", None)
        if self.touched is not None and self.touched not in self.entries:
            raise Refusal(409, STALE)
        match edit:
            case schema.Draw():
                self._draw(edit)
            case schema.Crop():
                _check_is_drawn(edit, adds=edit.mode == "add")
                self._combine(edit.name, gs.Box3D(edit.center, edit.size, np.array(edit.axes).T), edit.mode)
            case schema.SetLevel():
                self._set_level(edit)
            case schema.Adjust(action="delete"):
                del self.entries[edit.name]
                self.touched = None
            case schema.Adjust():
                resize = self._scene.grow if edit.action == "grow" else self._scene.shrink
                self._put(edit.name, resize(self.entries[edit.name].selection))
            case schema.Rename():
                self._rename(edit.name, unicodedata.normalize("NFC", edit.new_name.strip()))
            case schema.SetCategory():
                entry, category = self.entries[edit.name], as_category(edit.category or "") or None
                self.entries[edit.name] = replace(entry, selection=replace(entry.selection, category=category))
            case schema.Recolor():
                self.entries[edit.name] = replace(self.entries[edit.name], color=edit.color)
            case schema.Find():
                # The best match keeps the text as its prompt, so that clicks can correct it.
                best, others = self._scene.segment(gs.Text(edit.text)), self._scene.find(edit.text)[1:]
                self._adopt([(selection, edit.text) for selection in (best, *others)])
            case schema.Adopt():
                self._adopt([(self._inventory[key].selection, self._inventory[key].label) for key in edit.keys])

    def place(self, early: schema.EarlyObject) -> None:
        made = next((name for name, entry in self.entries.items() if entry.id == early.id), None)
        others = {name: entry for name, entry in self.entries.items() if name != made}
        if early.click is None:
            self.entries = others
        elif made is not None:
            self._rename(made, free_name(others, as_category(early.name)))
        else:
            click = click_at(self._scene, early.click.frame, early.click.point)
            name = self._put(None, self._scene.segment(click), as_category(early.name))
            self.entries[name] = replace(self.entries[name], id=early.id)

    def _draw(self, edit: schema.Draw) -> None:
        _check_is_drawn(edit, adds=edit.mark.positive)
        prompt = read_mark(self._scene, edit.mark)
        if isinstance(prompt, gs.Lasso):
            self._combine(edit.name, prompt, "add" if edit.mark.positive else "remove")
        elif edit.name is not None:
            entry = self.entries[edit.name]
            selection, prompts = entry.selection, [prompt]
            if edit.shown != "all" and isinstance(edit.mark.on, schema.Viewpoint):
                prompts = aimed_at(self._scene, selection if edit.shown == "object" else ~selection, prompt)
            for each in prompts:
                selection = corrected(self._scene, selection, entry.level, each)
            self._put(edit.name, selection)
        elif edit.mark.positive:
            self._put(None, self._scene.segment(prompt))
        else:
            raise _nothing_chosen()

    def _combine(self, name: str | None, region: gs.Lasso | gs.Box3D, mode: str) -> None:
        inside = self._scene.select(region)
        if name is None and mode == "remove":
            raise _nothing_chosen()
        current = inside if name is None else self.entries[name].selection
        self._put(
            name, current - inside if mode == "remove" else current & inside if mode == "keep" else current | inside
        )

    def _set_level(self, edit: schema.SetLevel) -> None:
        entry, level = self.entries[edit.name], edit.level
        if not entry.selection.prompts:
            raise gs.GeoSamError(
                "Part, object and group follow from clicks, and none describe this mask. Click it anew."
            )
        choices = self._scene.alternatives(*entry.selection.prompts)
        if level == "next":
            if len(levels := list(choices)) == 1:
                raise gs.GeoSamError("No smaller part or larger group was found here. Use a click or the lasso.")
            level = levels[(levels.index(entry.level if entry.level in levels else "object") + 1) % len(levels)]
        elif level not in choices:
            size = "smaller part" if level == "part" else "larger group"
            raise gs.GeoSamError(f"No {size} was found here. Use a click or the lasso.")
        self.entries[edit.name] = replace(entry.with_mask(choices[level]), level=level)

    def _rename(self, name: str, new_name: str) -> None:
        if new_name != name and new_name in self.entries:
            raise gs.GeoSamError(f"There is already an object called {new_name!r}. Choose another name.")
        self.entries = {new_name if each == name else each: entry for each, entry in self.entries.items()}
        self.touched = new_name

    def _adopt(self, found: list[tuple[gs.Selection, str | None]]) -> None:
        """Add those that the list does not hold yet."""
        names = [twin_of(selection, self.entries) or self._put(None, selection, wish) for selection, wish in found]
        self.touched = names[0]

    def _put(self, name: str | None, selection: gs.Selection, wish: str | None = None) -> str:
        if not selection.mask.any():
            raise gs.GeoSamError("That would leave nothing selected, so nothing was changed.")
        if name is None:
            name = free_name(self.entries, wish)
            self.entries[name] = new_object(self.entries, name, selection)
        else:
            self.entries[name] = self.entries[name].with_mask(selection)
        self.touched = name
        return name


def twin_of(selection: gs.Selection, entries: SavedObjects) -> str | None:
    """The name of the object that `selection` nearly equals."""
    for name, entry in entries.items():
        shared = np.count_nonzero(selection.mask & entry.selection.mask)
        if shared > SAME_OBJECT_IOU * np.count_nonzero(selection.mask | entry.selection.mask):
            return name
    return None


def _check_is_drawn(edit: schema.Draw | schema.Crop, adds: bool) -> None:
    """Refuse what could change only Gaussians that the view leaves out."""
    if edit.name is not None and edit.shown == ("object" if adds else "rest"):
        why = "Only this object is shown, so there is nothing to add"
        why = why if adds else "This object is hidden, so there is nothing to remove"
        raise gs.GeoSamError(f"{why}. Press 1 to see the whole scene.")


def _nothing_chosen() -> gs.GeoSamError:
    return gs.GeoSamError("There is nothing to remove from yet. Click an object, or choose one in the list.")
