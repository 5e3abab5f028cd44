"""One open scene, which all tabs share."""

import shutil
import tempfile
import threading
from collections import deque
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from weakref import WeakKeyDictionary, finalize

import numpy as np

import geosam3d as gs
from geosam3d.app import pictures, schema
from geosam3d.app.activity import Activity
from geosam3d.app.edits import Editor, twin_of
from geosam3d.app.errors import Refusal
from geosam3d.app.history import STALE, History, SavedObject, SavedObjects, key_of
from geosam3d.app.inventory import Inventory
from geosam3d.app.library import title_of
from geosam3d.app.marks import pin_of
from geosam3d.app.notes import Notes
from geosam3d.app.scale import metres_per_unit
from geosam3d.app.settings import Limits
from geosam3d.app.viewer import bounds, framing_of_scene, view_of, write_for_display
from geosam3d.app.wording import for_the_page

DISPLAY_BYTES = 250_000_000
KEPT_SIZES = 9


class Workspace:
    def __init__(self, scene: "gs.Scene", history: History, activity: Activity, scratch: Path, limits: Limits) -> None:
        self.scene, self.activity = scene, activity
        self.frames = pictures.Frames(scene.pictures, scene.frame_count, may_be_video=scene.report is not None)
        self._history, self._inventory = history, Inventory(scene)
        self._max_objects = limits.objects
        self._preparing, self._writing = threading.Lock(), threading.Lock()
        self._sizes: deque[tuple[str, gs.Selection]] = deque(maxlen=KEPT_SIZES)  # the last that were offered
        self._bounds: WeakKeyDictionary[gs.Selection, schema.Sphere] = WeakKeyDictionary()
        self._pin = lru_cache(1024)(partial(pin_of, scene))
        folder = Path(tempfile.mkdtemp(dir=scratch))
        finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._splat = folder / "splat.ply"
        with history.lock:
            history.refresh(scene)

    @property
    def entries(self) -> SavedObjects:
        return self._history.entries

    def describe(self) -> schema.SceneInfo:
        scene, first = self.scene, pictures.middle_keyframe(self.scene)
        return schema.SceneInfo(
            gaussians=len(scene.gaussians),
            frames=scene.frame_count,
            first_frame=first,
            keyframes=[
                schema.KeyframeInfo(frame=frame, view=view_of(scene.camera(frame))) for frame in scene.keyframes
            ],
            stage=framing_of_scene(scene, first),
            report=scene.report,
            notices=Notes.read(scene.folder).notices,
        )

    def splat(self) -> Path:
        with self._writing:
            if not self._splat.exists():
                write_for_display(self._splat, self.scene.gaussians, DISPLAY_BYTES)
        return self._splat

    def prepare(self) -> None:
        with self._preparing, self.activity.watching():
            self.scene.prepare()

    def objects(self) -> schema.Objects:
        with self._history.lock:
            self._history.refresh(self.scene)
            return self._objects(None)

    def edit(self, request: schema.EditRequest) -> schema.Objects:
        history, edit = self._history, request.edit
        with history.lock, self.activity.watching():
            if request.revision != history.revision:
                raise Refusal(409, STALE)
            if isinstance(edit, schema.Travel):
                before = history.entries
                history.travel(self.scene, back=edit.action == "undo")
                changed = (name for name, entry in history.entries.items() if before.get(name) is not entry)
                return self._objects(next(changed, None))
            editor = self._editor()
            editor.apply(edit)
            self._commit(editor)
            return self._objects(editor.touched)

    def rehearse(self, draw: schema.Draw) -> gs.Selection:
        """What a mark would make, with nothing saved. The mark itself then finds the work done."""
        with self._history.lock:
            editor = self._editor()
            editor.apply(draw)
        return editor.entries[editor.touched or ""].selection

    def place(self, early: schema.EarlyObject) -> None:
        """Make, rename or drop an object that was clicked before the scene was ready."""
        with self._history.lock:
            editor = self._editor()
            editor.place(early)
            self._commit(editor)

    def sizes(self, key: str) -> list[schema.Size]:
        """What a mask's prompts give at each level, as far as those differ."""
        selection, sizes = self.selection(key), []
        for level, each in self.scene.alternatives(*selection.prompts).items() if selection.prompts else ():
            is_chosen = np.array_equal(each.mask, selection.mask)
            sizes.append(schema.Size(level=level, key=key if is_chosen else key_of(each)))
            self._sizes.append((key_of(each), each))
        return sizes

    def suggestions(self, names: bool) -> schema.Suggestions:
        """The inventory, less what the list of objects holds already."""
        self.prepare()
        with self.activity.watching():
            found = self._inventory.items(names)
        items = [
            schema.Suggestion(key=key, label=item.label)
            for key, item in found.items()
            if twin_of(item.selection, self.entries) is None
        ]
        return schema.Suggestions(items=items, has_names=self._inventory.has_names)

    def selection(self, key: str) -> gs.Selection:
        """An object's mask, or one on offer. A page may still be asking for one that an edit has just replaced."""
        known = dict(self._sizes.copy()) | {entry.key: entry.selection for entry in self._history.versions}
        return known.get(key) or self._inventory[key].selection

    def _editor(self) -> Editor:
        return Editor(self.scene, self.entries, self._inventory)

    def _commit(self, editor: Editor) -> None:
        if self._max_objects is not None and len(editor.entries) > max(self._max_objects, len(self.entries)):
            raise Refusal(429, f"A scene can hold {self._max_objects} objects here. Delete some first.")
        self._history.commit(self.scene, editor.entries)

    def _objects(self, touched: str | None) -> schema.Objects:
        history, folder = self._history, self.scene.folder
        return schema.Objects(
            revision=history.revision,
            title=title_of(folder),
            metres_per_unit=metres_per_unit(self.scene),
            objects=[self._describe_object(name, entry) for name, entry in history.entries.items()],
            can_undo=bool(history.past),
            can_redo=bool(history.future),
            notices=[for_the_page(notice, folder) for notice in self.activity.notices],
            touched=touched,
        )

    def _describe_object(self, name: str, entry: SavedObject) -> schema.ObjectInfo:
        selection, pins = entry.selection, []
        if selection not in self._bounds:
            self._bounds[selection] = bounds(self.scene.gaussians.means[selection.mask])
        for click in (prompt for prompt in selection.prompts if isinstance(prompt, gs.Click)):
            with suppress(gs.GeoSamError):  # a rebuild may have left its frame without a camera
                pins.append(self._pin(click))
        return schema.ObjectInfo(
            id=entry.id,
            name=name,
            category=selection.category_as(name),
            color=entry.color,
            key=entry.key,
            gaussians=int(np.count_nonzero(selection.mask)),
            bounds=self._bounds[selection],
            confidence=selection.confidence,
            doubt=selection.doubt,
            level=entry.level if selection.prompts else None,
            pins=pins,
        )
