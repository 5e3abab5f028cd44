"""A scene's objects as files and pictures."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError, PromptError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.progress import Listener, silent
from geosam3d.core.prompts import Text
from geosam3d.core.selection import Selection
from geosam3d.export.kinds import kind_for
from geosam3d.export.preview import side_views, tinted, write_pictures
from geosam3d.export.subject import Subject
from geosam3d.io.atomic import check_free
from geosam3d.io.splats import write_splat
from geosam3d.scene.capture import Capture
from geosam3d.segment.checks import is_positive

# A selection, a saved object's name, several names, selections by name, or None for all that are saved.
Objects = Selection | str | Iterable[str] | Mapping[str, Selection] | None


class Exporter:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture

    def write(
        self,
        kind: str | None,
        objects: Objects,
        path: str | Path,
        *,
        overwrite: bool = False,
        trim: bool | None = None,
        upright: bool = False,
        stride: int = 1,
        listener: Listener = silent,
    ) -> Path:
        """Write one file or folder of a kind in `KINDS`. `listener` hears the progress, and notices for the user."""
        path = Path(path)
        key = kind_for(kind, path).key
        check_free(path, overwrite)
        self._capture.store.check_not_own(path)
        first, *others = self._named(objects).values()
        for other in others:
            first |= other
        if key in ("ply", "spz", "splat", "glb"):
            write_splat(path, self.extract(first, trim=trim is not False))
        elif key in ("turntable", "preview"):
            write_pictures(path, self.turntable(first) if key == "turntable" else [self.preview(first)])
        else:
            raise InputError(f"This version cannot write {key!r}. Choose a splat, a preview or a turntable.")
        return path

    def _named(self, objects: Objects) -> dict[str, Selection]:
        store = self._capture.store
        if isinstance(objects, Selection):
            return {"object": objects}
        if isinstance(objects, Mapping):
            return dict(objects)
        names = store.object_names() if objects is None else [objects] if isinstance(objects, str) else objects
        return {name: store.load_object(name) for name in names}

    def extract(self, selection: Selection, *, trim: bool = True) -> Gaussians:
        """The object alone. `trim` shortens or drops the Gaussians that stick out of it."""
        if not self._capture.own(selection).mask.any():
            raise PromptError("The selection is empty, so there is nothing to extract. Select something first.")
        return self._subject(selection).gaussians if trim else self._capture.gaussians[selection.mask]

    def turntable(self, selection: Selection, frames: int = 48, side: int = 400) -> list[Array]:
        """(side, side, 3) uint8 pictures of the object alone, along the arc from which it was filmed."""
        return side_views(self._subject(selection), frames, side)

    def preview(self, selection: Selection, side: int = 360) -> Array:
        """One picture: the object in a source frame, then alone from four sides."""
        sides = self.turntable(selection, 4, side)
        means = self._capture.gaussians.means[selection.mask][::10]
        prompted = [
            prompt.frame for prompt in selection.prompts if not isinstance(prompt, Text) and is_positive(prompt)
        ]
        frame = (prompted or [max(self._capture.keyframes, key=lambda at: self._capture.camera(at).sees(means).sum())])[
            0
        ]
        context = tinted(self._capture.picture(frame), self._capture.render_mask(selection, frame))
        width = round(side * context.shape[1] / context.shape[0])
        return np.hstack([cv2.resize(context, (width, side), interpolation=cv2.INTER_AREA), *sides])

    @cached_property
    def _cameras(self) -> list[Camera]:
        return list(self._capture.spread_cameras(100).values())

    def _subject(self, selection: Selection) -> Subject:
        c = self._capture
        return Subject(c.gaussians, selection.mask, self._cameras, c.upright, True, c.device)
