"""Frames, outlines and thumbnails for the page."""

import io
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import geosam3d as gs
from geosam3d.app.picking import camera_at
from geosam3d.app.viewer import bounds, sample

FRAME_PIXELS, OUTLINE_PIXELS, COVER_PIXELS = 1280 * 720, 800 * 600, 480 * 360
THUMBNAIL_SIDE = 112
_RUN, _KEPT_FRAMES = 6, 400


class Frames:
    """JPEGs of the source frames. Seeking costs more than decoding, so a few are read at a time."""

    def __init__(self, read: Callable[[list[int], int], Iterable[tuple[int, NDArray[np.uint8]]]], count: int) -> None:
        self._read, self._count, self._lock = read, count, threading.Lock()
        self._kept: OrderedDict[int, bytes] = OrderedDict()

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, frame: int) -> bytes:
        with self._lock:
            if frame not in self._kept:
                ahead = range(frame + 1, min(frame + _RUN, self._count)) if frame - 1 in self._kept else []
                for number, picture in self._read([frame, *ahead], FRAME_PIXELS):
                    self._kept[number] = _encoded(picture, "jpeg")
                while len(self._kept) > _KEPT_FRAMES:
                    self._kept.popitem(last=False)
            return self._kept[frame]


def middle_keyframe(scene: "gs.Scene") -> int:
    return scene.keyframes[len(scene.keyframes) // 2]


def cover(scene: "gs.Scene") -> bytes:
    ((_, picture),) = scene.pictures([middle_keyframe(scene)], COVER_PIXELS)
    return _encoded(picture, "jpeg")


def outline(scene: "gs.Scene", selection: gs.Selection, frame: int | gs.Camera) -> str:
    """SVG path data in a square of side 1000, to be filled by the even-odd rule."""
    mask = scene.render_mask(selection, camera_at(scene, frame).within(OUTLINE_PIXELS))
    # Traced on a finer, smoothed copy, so that no pixel steps show when the picture is enlarged.
    fine = cv2.GaussianBlur(cv2.resize(mask.astype(np.uint8) * 255, None, fx=2, fy=2), (5, 5), 0)
    contours, _ = cv2.findContours((fine > 127).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(cv2.approxPolyDP(contour, 0.8, True)[:, 0] + 0.5) * 1000 / fine.shape[::-1] for contour in contours]
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring) + "Z" for ring in rings if len(ring) > 2)


def thumbnail(scene: "gs.Scene", selection: gs.Selection) -> bytes:
    """A PNG of the object, cut out, from the middle one of the cameras that see most of it."""
    points = scene.gaussians.means[selection.mask]
    ball, few = bounds(points), sample(points[:: len(points) // 200 + 1])
    cameras = [scene.camera(frame) for frame in scene.keyframes]
    seen = np.array([camera.sees(few).sum() for camera in cameras])
    good = np.flatnonzero(seen >= 0.95 * seen.max())
    eye, centre = cameras[good[len(good) // 2]].position, np.array(ball.center)
    fov = float(np.clip(np.degrees(2 * np.arctan2(1.1 * ball.radius, np.linalg.norm(eye - centre))), 0.5, 100))
    camera = gs.Camera.looking_at(eye, centre, scene.up, THUMBNAIL_SIDE, THUMBNAIL_SIDE, fov)
    alpha = scene.render_mask(selection, camera).astype(np.uint8) * 255
    return _encoded(np.dstack([scene.render(camera), alpha]), "png")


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
