"""Objects' masks in the source frames."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import WORKERS, parallel_map
from geosam3d.core.progress import Listener, Notice, Progress, Stage
from geosam3d.export.refinement import Box, Refiner
from geosam3d.export.request import Named, SceneObjects
from geosam3d.recon.capture import Capture
from geosam3d.recon.usable import UsableMasks
from geosam3d.render import Rendering, rasterize
from geosam3d.render.motion import moving_patches
from geosam3d.render.shares import shares

VIEW_PIXELS = 560 * 420  # finer detail comes from the photo
MAX_HIDDEN = 0.1  # of an object. Past this, what is left of its mask may well lie on the thing that hides it
WITNESSES = 12  # frames
CHANGEABLE = 2 / 3  # of the witnesses that show an object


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
    covered: bool  # in part, by something that moved, which is cut out of the mask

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


@dataclass(frozen=True, eq=False)
class Trace:
    view: Rendering  # of the whole scene, with `VIEW_PIXELS` at most
    outlines: list[Outline]  # of the objects that show, largest first
    hidden: float  # the largest share of any object that something moving hides


class Tracer:
    """`witnesses` gives a few frames that the scene was fitted to. It is called once something seems to move.

    `usable` gives a frame's mask of any size, false on bars, captions and all else that is not the scene.
    """

    def __init__(
        self,
        scene: Gaussians,
        masks: dict[str, Array],
        device: str,
        witnesses: Callable[[], Iterable[Shot]] = tuple,
        usable: Callable[[int], Array | None] = lambda frame: None,
    ) -> None:
        self._usable = usable
        self.names, self._scene, self._device, self._witnesses = list(masks), scene, device, witnesses
        self._members = np.stack(list(masks.values()))
        self.never_cut: set[str] = set()  # the changeable objects that seemed to be hidden in some frame

    def traced(self, shots: Iterable[Shot]) -> Iterator[tuple[Shot, list[Outline]]]:
        for batch in batches(shots):
            yield from zip(batch, parallel_map(self.outlines, batch), strict=True)

    def outlines(self, shot: Shot) -> list[Outline]:
        return self.trace(shot).outlines if shot.camera else []

    def trace(self, shot: Shot) -> Trace:
        view, blends = self._blends(shot)
        if not blends:
            return Trace(view, [], 0)
        usable = self._usable(shot.frame)
        refiner = Refiner(view, shot.picture, usable)
        if usable is not None:
            usable = cv2.resize(usable.astype(np.uint8), shot.picture.shape[1::-1], interpolation=cv2.INTER_NEAREST) > 0
        occluders = cv2.resize(refiner.moving, shot.picture.shape[1::-1], interpolation=cv2.INTER_NEAREST).view(bool)
        outlines, hidden = [], 0.0
        for name, blend in blends.items():
            if not (found := refiner.mask(blend)):
                continue
            (x0, y0, x1, y1), whole = found
            if usable is not None:
                whole = whole & usable[y0:y1, x0:x1]
            cut = whole & occluders[y0:y1, x0:x1]
            if cut.any() and name in self._changeable:
                self.never_cut.add(name)
                cut[:] = False
            hidden = max(hidden, float(np.count_nonzero(cut) / (np.count_nonzero(whole) or 1)))
            inside = whole & ~cut
            x, y, across, down = cv2.boundingRect(inside.view(np.uint8))
            if across:
                box = x0 + x, y0 + y, x0 + x + across, y0 + y + down
                outlines.append(Outline(name, box, inside[y : y + down, x : x + across], bool(cut.any())))
        return Trace(view, sorted(outlines, key=lambda each: -each.area), hidden)

    def _blends(self, shot: Shot) -> tuple[Rendering, dict[str, Array]]:
        assert shot.camera
        view = rasterize(self._scene, shot.camera.within(VIEW_PIXELS), device=self._device)
        in_view = np.flatnonzero(self._members.take(view.rows, axis=1).any(1))
        blends = zip(in_view, shares(view, self._members[in_view]), strict=True)
        return view, {self.names[at]: blend for at, blend in blends}

    @cached_property
    def _changeable(self) -> set[str]:
        """The objects that seem hidden in most of the frames that they were made from, such as a playing screen."""
        verdicts: dict[str, list[bool]] = {name: [] for name in self.names}
        for shot in self._witnesses():
            view, blends = self._blends(shot)
            moving = moving_patches(view, shot.picture, self._usable(shot.frame), thorough=True) > 0
            for name, blend in blends.items():
                if (shown := blend > 0.5).any():
                    verdicts[name].append(moving[shown].mean() > MAX_HIDDEN)
        return {name for name, each in verdicts.items() if len(each) > 2 and np.mean(each) > CHANGEABLE}


def shots_of(capture: Capture, stride: int, listener: Listener, max_pixels: int | None = None) -> Iterator[Shot]:
    """With `max_pixels`, a first glance: the pictures shrink, and the cameras do not."""
    lost = 0
    frames = range(0, capture.poses.frames_total, stride)
    for done, (frame, picture) in enumerate(capture.pictures(frames, max_pixels), 1):
        camera = None
        with suppress(CaptureError):
            camera = capture.camera(frame)
        lost += camera is None
        yield Shot(frame, picture, camera)
        listener(Progress(Stage.READING if max_pixels else Stage.FRAMES, done, len(frames)))
    if lost == len(frames):
        raise CaptureError("None of those frames has a camera. Choose a smaller stride.")
    if lost:
        listener(Notice(f"{lost} of {len(frames)} frames have no camera, so they get no mask and no pose."))


def tracer_of(capture: Capture, named: Named) -> Tracer:
    def witnesses() -> Iterator[Shot]:
        cameras = capture.spread_cameras(WITNESSES)
        return (Shot(frame, picture, cameras[frame]) for frame, picture in capture.pictures(cameras))

    objects = SceneObjects(capture)  # whose masks lack the distant crumbs that would stretch a box across the frame
    masks = {name: objects.subject(each, False).valid_mask for name, each in named.items()}
    return Tracer(capture.gaussians, masks, capture.device, witnesses, UsableMasks(capture.poses, capture.footage).at)
