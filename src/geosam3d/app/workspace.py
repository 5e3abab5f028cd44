"""One open scene, which all tabs share."""

import shutil
import tempfile
import threading
from functools import lru_cache, partial
from pathlib import Path
from weakref import WeakKeyDictionary, finalize

import geosam3d as gs
from geosam3d.app import pictures, schema
from geosam3d.app.downloads import Downloads
from geosam3d.app.edits import Editor, twin_of
from geosam3d.app.errors import Refusal
from geosam3d.app.history import STALE, History, SavedObject, key_of
from geosam3d.app.library import title_of
from geosam3d.app.marks import pin_of
from geosam3d.app.settings import Limits
from geosam3d.app.viewer import bounds, framing_of_scene, view_of, write_for_display

DISPLAY_BYTES = 250_000_000


class Workspace:
    def __init__(self, scene: "gs.Scene", scratch: Path, limits: Limits) -> None:
        self.scene, self.frames, self._max_objects = scene, pictures.Frames(scene), limits.objects
        self._history = History(scene)
        self._editing, self._preparing, self._listing, self._writing = (threading.Lock() for _ in range(4))
        self._inventory: dict[str, gs.Item] = {}
        self._is_named: bool | None = None
        self._bounds: WeakKeyDictionary[gs.Selection, schema.Sphere] = WeakKeyDictionary()
        self._pin = lru_cache(1024)(partial(pin_of, scene))
        folder = Path(tempfile.mkdtemp(dir=scratch))
        finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._splat, self.downloads = folder / "splat.ply", Downloads(scene, folder, limits.export_frames)

    def describe(self) -> schema.SceneInfo:
        scene, first = self.scene, pictures.middle_keyframe(self.scene)
        return schema.SceneInfo(
            title=title_of(scene.folder),
            gaussians=len(scene.gaussians),
            frames=scene.frame_count,
            first_frame=first,
            keyframes=[
                schema.KeyframeInfo(frame=frame, view=view_of(scene.camera(frame))) for frame in scene.keyframes
            ],
            stage=framing_of_scene(scene, first),
            report=scene.report,
        )

    def splat(self) -> Path:
        with self._writing:
            if not self._splat.exists():
                write_for_display(self._splat, self.scene.gaussians, DISPLAY_BYTES)
        return self._splat

    def prepare(self) -> None:
        with self._preparing:
            self.scene.prepare()

    def objects(self) -> schema.Objects:
        with self._editing:
            self._history.refresh()
            return self._objects(None)

    def edit(self, request: schema.EditRequest) -> schema.Objects:
        with self._editing:
            history, edit = self._history, request.edit
            if request.revision != history.revision:
                raise Refusal(409, STALE)
            if isinstance(edit, schema.Travel):
                before = history.entries
                history.travel(
                    *((history.past, history.future) if edit.action == "undo" else (history.future, history.past))
                )
                changed = (name for name, entry in history.entries.items() if before.get(name) is not entry)
                return self._objects(next(changed, None))
            editor = Editor(self.scene, history.entries, self._suggested)
            editor.apply(edit)
            if self._max_objects is not None and len(editor.entries) > self._max_objects:
                raise Refusal(429, f"A scene can hold {self._max_objects} objects here. Delete some first.")
            history.commit(editor.entries)
            return self._objects(editor.touched)

    def suggestions(self, names: bool) -> list[schema.Suggestion]:
        """The inventory, less what the list of objects holds already."""
        self.prepare()
        with self._listing:
            if self._is_named is None or names > self._is_named:
                self._inventory = {key_of(item.selection): item for item in self.scene.inventory(names=names)}
                self._is_named = names
        return [
            schema.Suggestion(key=key, label=item.label, bounds=self._bounds_of(item.selection))
            for key, item in self._inventory.items()
            if twin_of(item.selection, self._history.entries) is None
        ]

    def selection(self, key: str) -> gs.Selection:
        """An object's or a suggestion's mask. A page may still be asking for one that an edit has just replaced."""
        for entries in (self._history.entries, *list(self._history.past), *list(self._history.future)):
            for entry in entries.values():
                if entry.key == key:
                    return entry.selection
        return self._suggested(key).selection

    def _suggested(self, key: str) -> "gs.Item":
        if key not in self._inventory:
            raise Refusal(409, "This object was changed in the meantime. Try again.")
        return self._inventory[key]

    def _objects(self, touched: str | None) -> schema.Objects:
        history = self._history
        return schema.Objects(
            revision=history.revision,
            objects=[self._describe_object(name, entry) for name, entry in history.entries.items()],
            can_undo=bool(history.past),
            can_redo=bool(history.future),
            touched=touched,
        )

    def _describe_object(self, name: str, entry: SavedObject) -> schema.ObjectInfo:
        selection = entry.selection
        return schema.ObjectInfo(
            name=name,
            category=selection.category_as(name),
            color=entry.color,
            key=entry.key,
            gaussians=int(selection.mask.sum()),
            bounds=self._bounds_of(selection),
            confidence=selection.confidence,
            doubt=selection.doubt,
            level=entry.level if selection.prompts else None,
            pins=[self._pin(prompt) for prompt in selection.prompts if isinstance(prompt, gs.Click)],
        )

    def _bounds_of(self, selection: gs.Selection) -> schema.Sphere:
        if selection not in self._bounds:
            self._bounds[selection] = bounds(self.scene.gaussians.means[selection.mask])
        return self._bounds[selection]
