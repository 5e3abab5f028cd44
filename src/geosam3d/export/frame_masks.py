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
from geosam3d.export.request import Named
from geosam3d.recon.capture import Capture
from geosam3d.render import Rendering, rasterize
from geosam3d.render.edges import snap
from geosam3d.render.motion import moving_patches
from geosam3d.render.project import DEPTH, RED

MIN_AREA = 12  # pixels that a scene was fitted at; smaller masks and pinholes are noise
MIN_COVERED = 0.05  # share of an object under something that moves, from which it is flagged


@dataclass(frozen=True, eq=False)
class Shot:
    frame: int
    picture: Array  # (H, W, 3) uint8
    camera: Camera | None  # None for a frame that cannot be posed


@dataclass(frozen=True, eq=False)
class Outline:
    """One object in one frame."""

    name: str
    box: tuple[int, int, int, int]  # x0, y0, x1, y1; the last two are exclusive
    inside: Array  # bool, of the box's size
    covered: bool  # by something that moved, which the mask does not leave out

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

    def outlines(self, shot: Shot) -> list[Outline]:
        """Of the objects that show in the frame, largest first."""
        if shot.camera is None:
            return []
        view = rasterize(self._scene, shot.camera.within(FITTED_PIXELS), device=self._device)
        in_view = np.flatnonzero(self._members[view.rows].any(0))
        if not len(in_view):
            return []
        shares = _shares(view, self._members[:, in_view])
        alpha, moving = np.maximum(view.alpha, 0.5), moving_patches(view, shot.picture)
        found = [
            _outline(self.names[at], share / alpha, shot.picture, moving)
            for at, share in zip(in_view, shares, strict=True)
        ]
        return sorted((each for each in found if each), key=lambda each: -np.count_nonzero(each.inside))


def _shares(view: Rendering, members: Array) -> list[Array]:
    """An (H, W) blend of each column of `members`. `view` must not be blended yet, and has no depth afterwards."""
    # The splats are sorted already, so the first object can ride with the colours in depth's place. It saves a pass.
    view.splats[:, DEPTH] = members[view.rows, 0]
    others = list(view.blend(members[:, 1:]).transpose(2, 0, 1)) if members.shape[1] > 1 else []
    return [view.planes[DEPTH - RED], *others]


def _outline(name: str, share: Array, picture: Array, moving: Array) -> Outline | None:
    shown, (height, width) = share > 0.5, picture.shape[:2]
    if np.count_nonzero(shown) < MIN_AREA:
        return None
    zoom = np.array([width, height]) / share.shape[::-1]
    x, y, across, down = cv2.boundingRect(shown.view(np.uint8))
    x0, y0 = np.maximum(np.array([x - 4, y - 4]) * zoom, 0).astype(int).tolist()
    x1, y1 = np.minimum(np.array([x + across + 4, y + down + 4]) * zoom, (width, height)).astype(int).tolist()
    to_share = np.column_stack([np.diag(1 / zoom), (np.array([x0, y0]) + 0.5) / zoom - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(share, to_share, (x1 - x0, y1 - y0), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    inside = snap(crop, picture[y0:y1, x0:x1], float(zoom[0])) > 0.5
    least = MIN_AREA * zoom.prod()
    inside = _without_specks(~_without_specks(~inside, least), max(least, 0.002 * np.count_nonzero(inside)))
    x, y, across, down = cv2.boundingRect(inside.view(np.uint8))
    if not across:
        return None
    patches = np.bincount(moving[shown])[1:]  # one large patch is a thing, and several small ones are reflections
    covered = patches.max(initial=0) > MIN_COVERED * np.count_nonzero(shown)
    box = x0 + x, y0 + y, x0 + x + across, y0 + y + down
    return Outline(name, box, inside[y : y + down, x : x + across], bool(covered))


def _without_specks(mask: Array, least: float) -> Array:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    cleaned = mask.copy()
    for label in np.flatnonzero(stats[:, cv2.CC_STAT_AREA] < least):
        x, y, width, height = stats[label, :4]
        window = np.s_[y : y + height, x : x + width]
        cleaned[window] &= labels[window] != label
    return cleaned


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
