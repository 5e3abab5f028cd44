"""Frames, outlines and thumbnails for the page."""

import io
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import geosam3d as gs
from geosam3d.app.picking import camera_at, window
from geosam3d.app.viewer import bounds, sample

FRAME_PIXELS, OUTLINE_PIXELS, COVER_PIXELS = 1280 * 720, 800 * 600, 480 * 360
THUMBNAIL_SIDE = 112
_THUMBNAIL_GAUSSIANS = 4 * THUMBNAIL_SIDE**2
_SIGMAS = 3  # within which a Gaussian shows
_AHEAD, _KEPT_FRAMES = 5, 400

Reader = Callable[[list[int], int], Iterable[tuple[int, NDArray[np.uint8]]]]


class Frames:
    """JPEGs of the source frames. In a video, seeking costs more than decoding, so a few are read at a time."""

    def __init__(self, read: Reader, count: int, may_be_video: bool) -> None:
        self._read, self._count, self._lock = read, count, threading.Lock()
        self._ahead = _AHEAD if may_be_video else 0
        self._kept: OrderedDict[int, bytes] = OrderedDict()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, frame: int) -> bytes:
        with self._lock:
            if frame not in self._kept:
                ahead = range(frame + 1, self._count)[: self._ahead] if frame - 1 in self._kept else []
                for number, picture in self._read([frame, *ahead], FRAME_PIXELS):
                    self._kept[number] = _encoded(picture, "jpeg")
                while len(self._kept) > _KEPT_FRAMES:
                    self._kept.popitem(last=False)
            return self._kept[frame]


def middle_keyframe(scene: "gs.Scene") -> int:
    return scene.keyframes[len(scene.keyframes) // 2]


def cover(scene: "gs.Scene") -> bytes:
    """Kept in the scene's cache, since that of a bare splat takes reading and rendering all of it."""

    def make() -> dict[str, NDArray[np.uint8]]:
        ((_, picture),) = scene.pictures([middle_keyframe(scene)], COVER_PIXELS)
        return {"jpeg": np.frombuffer(_encoded(picture, "jpeg"), np.uint8)}

    return scene.store.cache.get("cover", COVER_PIXELS, make, lambda arrays: arrays["jpeg"].tobytes())


def outline(scene: "gs.Scene", selection: gs.Selection, frame: int | gs.Camera) -> str:
    """SVG path data in a square of side 1000, to be filled by the even-odd rule."""
    mask = windowed_mask(scene, selection, camera_at(scene, frame).within(OUTLINE_PIXELS))
    # Traced on a finer, smoothed copy, so that no pixel steps show when the picture is enlarged.
    fine = cv2.GaussianBlur(cv2.resize(mask.astype(np.uint8) * 255, None, fx=2, fy=2), (5, 5), 0)
    contours, _ = cv2.findContours((fine > 127).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(cv2.approxPolyDP(contour, 0.8, True)[:, 0] + 0.5) * 1000 / fine.shape[::-1] for contour in contours]
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring) + "Z" for ring in rings if len(ring) > 2)


def windowed_mask(scene: "gs.Scene", selection: gs.Selection, camera: gs.Camera) -> NDArray[np.bool_]:
    """`render_mask`, but only the pixels that the selection can reach are rendered."""
    rows, size = np.flatnonzero(selection.mask), np.array([camera.width, camera.height])
    with np.errstate(all="ignore"):  # an imported splat may hold any value
        pixels, depths = camera.project(scene.gaussians.means[rows])
        stretch = 1 + (np.abs(pixels - size / 2) / camera.fx).sum(1)  # of a splat that is seen off the axis
        reach = (_SIGMAS * camera.fx * stretch * scene.gaussians.scales[rows].max(1) / depths + 2)[:, None]
        shown = (depths > 0) & ((pixels + reach > 0) & (pixels - reach < size)).all(1)
    mask = np.zeros(size[::-1], bool)
    if shown.any():
        left, top = np.floor((pixels - reach)[shown].min(0)).clip(0, size - 1).astype(int).tolist()
        right, bottom = np.ceil((pixels + reach)[shown].max(0)).clip(1, size).astype(int).tolist()
        mask[top:bottom, left:right] = scene.render_mask(selection, window(camera, left, top, right, bottom))
    return mask


def thumbnail(scene: "gs.Scene", selection: gs.Selection) -> bytes:
    """A PNG of the object alone, from the middle one of the cameras that see most of it."""
    rows = np.flatnonzero(selection.mask)
    step = len(rows) // _THUMBNAIL_GAUSSIANS + 1
    alone = scene.gaussians[rows[::step]]
    alone = replace(alone, log_scales=alone.log_scales + np.log(step) / 2)  # to cover as much as all of them
    ball, few = bounds(alone.means), sample(alone.means[:: len(alone) // 200 + 1])
    cameras = [scene.camera(frame) for frame in scene.keyframes]
    seen = np.array([camera.sees(few).sum() for camera in cameras])
    good = np.flatnonzero(seen >= 0.95 * seen.max())
    eye, centre = cameras[good[len(good) // 2]].position, np.array(ball.center)
    fov = float(np.clip(np.degrees(2 * np.arctan2(1.1 * ball.radius, np.linalg.norm(eye - centre))), 0.5, 100))
    camera = gs.Camera.looking_at(eye, centre, scene.up, THUMBNAIL_SIDE, THUMBNAIL_SIDE, fov)
    alpha = (scene.render_depth(camera, alone) > 0).astype(np.uint8) * 255
    return _encoded(np.dstack([scene.render(camera, alone), alpha]), "png")


def distance_codes(scene: "gs.Scene", selection: gs.Selection) -> bytes:
    """A byte a Gaussian: 0 at the clicks, 128 about as far as the object reaches, 255 where no path leads."""
    distances = np.nan_to_num(scene.distance(selection), nan=np.inf, posinf=np.inf)
    inside = distances[selection.mask & np.isfinite(distances)]
    reach = (float(np.quantile(inside, 0.95)) if len(inside) else 0) or 1.0
    return as_codes(1 - reach / (distances + reach))


def as_codes(shares: NDArray[np.floating]) -> bytes:
    return bytes(np.rint(255 * shares.clip(0, 1)).astype(np.uint8))


def _encoded(picture: NDArray[np.uint8], kind: str) -> bytes:
    file = io.BytesIO()
    Image.fromarray(picture).save(file, kind, quality=88)
    return file.getvalue()
