"""Objects' masks in the source frames."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from geosam3d.assets.close_ups import FITTED_PIXELS
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import WORKERS, parallel_map
from geosam3d.core.progress import Listener, Notice, Progress, Stage
from geosam3d.export.refinement import Box, Refiner
from geosam3d.export.request import Named
from geosam3d.recon.capture import Capture
from geosam3d.render import Rendering, rasterize
from geosam3d.render.motion import moving_patches
from geosam3d.render.shares import shares


@dataclass(frozen=True, eq=False)
class Shot:
    frame: int
    picture: Array  # (H, W, 3) uint8
    camera: Camera | None  # None for a frame that cannot be posed


@dataclass(frozen=True, eq=False)
class Outline:
    """One object in one frame."""

    name: str
    box: Box
    inside: Array  # bool, of the box's size
    hidden: float  # the share of it that was cut out, because something moved in front

    @property
    def covered(self) -> bool:
        return self.hidden > 0

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.inside))

    @property
    def window(self) -> tuple[slice, slice]:
        return np.s_[self.box[1] : self.box[3], self.box[0] : self.box[2]]

    def mask(self, width: int, height: int) -> Array:
        """(height, width) bool."""
        mask = np.zeros((height, width), bool)
        mask[self.window] = self.inside
        return mask


def batches(shots: Iterable[Shot]) -> Iterator[list[Shot]]:
    """Enough frames to keep the cores busy, and few enough to hold in memory."""
    shots = iter(shots)
    while batch := list(islice(shots, 4 * WORKERS)):
        yield batch


class Tracer:
    def __init__(self, scene: Gaussians, masks: dict[str, Array], device: str) -> None:
        self.names, self._scene, self._device = list(masks), scene, device
        self._members = np.column_stack(list(masks.values()))

    def traced(self, shots: Iterable[Shot]) -> Iterator[tuple[Shot, list[Outline]]]:
        for batch in batches(shots):
            yield from zip(batch, parallel_map(self.outlines, batch), strict=True)

    def view(self, camera: Camera) -> Rendering:
        return rasterize(self._scene, camera.within(FITTED_PIXELS), device=self._device)

    def outlines(self, shot: Shot, view: Rendering | None = None) -> list[Outline]:
        """Of the objects that show in the frame, largest first. `view` is the shot's, if the caller has it."""
        if shot.camera is None:
            return []
        view = view or self.view(shot.camera)
        in_view = np.flatnonzero(self._members[view.rows].any(0))
        if not len(in_view):
            return []
        refiner, moving = Refiner(view, shot.picture), moving_patches(view, shot.picture) > 0
        size = shot.picture.shape[1::-1]
        occluders = cv2.resize(moving.view(np.uint8), size, interpolation=cv2.INTER_NEAREST) if moving.any() else None
        masks = zip(in_view, map(refiner.mask, shares(view, self._members[:, in_view])), strict=True)
        found = [_outline(self.names[at], *mask, occluders) for at, mask in masks if mask]
        return sorted((each for each in found if each), key=lambda each: -each.area)


def _outline(name: str, window: Box, inside: Array, occluders: Array | None) -> Outline | None:
    x0, y0, x1, y1 = window
    whole = np.count_nonzero(inside)
    if occluders is not None:
        inside = inside & (occluders[y0:y1, x0:x1] == 0)
    x, y, across, down = cv2.boundingRect(inside.view(np.uint8))
    if not across:
        return None
    box = x0 + x, y0 + y, x0 + x + across, y0 + y + down
    return Outline(name, box, inside[y : y + down, x : x + across], float(1 - np.count_nonzero(inside) / whole))


def shots_of(capture: Capture, stride: int, listener: Listener) -> Iterator[Shot]:
    lost = 0
    frames = range(0, capture.poses.frames_total, stride)
    for done, (frame, picture) in enumerate(capture.pictures(frames), 1):
        camera = None
        with suppress(CaptureError):
            camera = capture.camera(frame)
        lost += camera is None
        yield Shot(frame, picture, camera)
        listener(Progress(Stage.FRAMES, done, len(frames)))
    if lost == len(frames):
        raise CaptureError("None of those frames has a camera. Choose a smaller stride.")
    if lost:
        listener(Notice(f"{lost} of {len(frames)} frames have no camera, so they get no mask and no pose."))


def tracer_of(capture: Capture, named: Named) -> Tracer:
    return Tracer(capture.gaussians, {name: each.mask for name, each in named.items()}, capture.device)
