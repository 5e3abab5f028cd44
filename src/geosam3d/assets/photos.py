"""The sharpest source frames that show an object, cut down to it."""

from dataclasses import dataclass

import cv2
import numpy as np

from geosam3d.assets.close_ups import FITTED_PIXELS, Focus
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.samples import some_of
from geosam3d.recon.capture import Capture
from geosam3d.recon.sfm.frame_choice import blur_of
from geosam3d.recon.usable import UsableMasks

PHOTOS = 48, 160  # the least and the most, besides those that are asked for
ALL_PIXELS = 8e6  # of an object's photos together, between those bounds
RIVALS = 2  # frames from about the same place, of which the sharpest is kept
MARGIN = 0.2  # radii round the object
MAX_PIXELS = 300_000  # of a typical photo. Larger objects are shrunk to this
GLIMPSE = 0.1  # of the best frame's share of the object, under which a frame is not used


@dataclass(frozen=True, eq=False)
class Photo:
    frame: int
    camera: Camera
    span: Array  # (2, 2): its top left and bottom right corners, as shares of the frame's width and height
    zoom: float  # its pixels to one that the scene was fitted at
    picture: Array  # (H, W, 3) uint8, without the frame's exposure
    white: float  # the Gaussians' colour that 255 stands for
    usable: Array  # (H, W) bool: false on what is not the scene, such as a caption


def choose_photos(capture: Capture, focus: Focus, wanted: list[int]) -> list[Photo]:
    """From all round the path, with those of the `wanted` frames that show it. No held-out frame is read."""
    cameras = {frame: camera for frame, camera in capture.poses.cameras.items() if not capture.is_held_out(frame)}
    sample = focus.points[:: 1 + len(focus.points) // 200]
    framed = {frame: camera.sees(sample).mean() for frame, camera in cameras.items()}
    frames = [frame for frame in sorted(cameras) if framed[frame] > GLIMPSE * max(framed.values())]
    if not frames:
        return []
    count = int(np.clip(ALL_PIXELS / _typical_area(capture, focus, frames), *PHOTOS))
    groups = _stretches({frame: cameras[frame] for frame in frames}, focus.centre, count)
    groups = [_rivals(group, capture.keyframes) for group in groups] + [[each] for each in wanted if each in frames]
    crops = _crops(capture, focus, sorted({frame for group in groups for frame in group}))
    blur = {frame: blur_of(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)) for frame, (_, crop) in crops.items()}
    chosen = sorted({min(group, key=blur.__getitem__) for group in groups})
    return _photos(capture, {frame: crops[frame] for frame in chosen})


def read_photos(capture: Capture, focus: Focus, frames: list[int]) -> list[Photo]:
    """Of frames that show it."""
    return _photos(capture, _crops(capture, focus, frames))


def _typical_area(capture: Capture, focus: Focus, frames: list[int]) -> float:
    windows = [focus.window(capture.camera(frame), MARGIN) for frame in some_of(frames, 15)]
    return float(np.median([window.width * window.height for window in windows]))


def _stretches(cameras: dict[int, Camera], centre: Array, count: int) -> list[list[int]]:
    """Runs of frames in which the view of `centre` changes equally much, so that a pause gives one photo."""
    frames = np.array(list(cameras))
    if len(frames) <= count:
        return [[frame] for frame in cameras]
    rays = np.array([camera.position - centre for camera in cameras.values()])
    bearings = np.array([camera.rotation[2] for camera in cameras.values()])
    steps = np.linalg.norm(np.diff(rays, axis=0), axis=1) / np.linalg.norm(rays[1:], axis=1)
    steps += 0.3 * np.linalg.norm(np.diff(bearings, axis=0), axis=1) + 1e-9
    travelled = np.cumsum([0, *np.minimum(steps, steps.sum() / count)])  # a jump fills one run at most
    runs = np.minimum(travelled / travelled[-1] * count, count - 1).astype(int)
    return [frames[runs == run].tolist() for run in np.unique(runs)]


def _rivals(frames: list[int], keyframes: list[int]) -> list[int]:
    """Keyframes come first, since they were already the sharpest of their time."""
    spread = some_of(frames, 2 * RIVALS + 1)
    return list(dict.fromkeys([*(each for each in frames if each in keyframes), *spread[1::2], *spread]))[:RIVALS]


def _crops(capture: Capture, focus: Focus, frames: list[int]) -> dict[int, tuple[Camera, Array]]:
    """Each frame's window on the object, and its pixels."""
    typical, crops = _typical_area(capture, focus, frames), {}
    for frame, picture in capture.pictures(frames):
        camera = capture.camera(frame)
        window = focus.window(camera, MARGIN)
        x, y = round(camera.cx - window.cx), round(camera.cy - window.cy)
        scale = min(1.0, MAX_PIXELS / max(typical, window.width * window.height / 2)) ** 0.5
        size = max(8, round(scale * window.width)), max(8, round(scale * window.height))
        crop = picture[y : y + window.height, x : x + window.width]
        crops[frame] = window, cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    return crops


def _photos(capture: Capture, crops: dict[int, tuple[Camera, Array]]) -> list[Photo]:
    masks = UsableMasks(capture.poses, capture.footage)
    return parallel_map(lambda frame: _photo(capture, frame, *crops[frame], masks.at(frame)), crops)


def _photo(capture: Capture, frame: int, window: Camera, crop: Array, mask: Array | None) -> Photo:
    full, camera = capture.camera(frame), window.resized(*crop.shape[1::-1])
    corner = np.array([full.cx - window.cx, full.cy - window.cy])
    span = np.array([corner, np.add(corner, (window.width, window.height))]) / (full.width, full.height)
    white = 1.0
    if capture.store.manifest.report is not None:
        gain = cut(capture.gain(frame, full.within(96 * 96)), span, crop.shape[1::-1])
        white = 1 / float(gain.min())
        crop = cv2.convertScaleAbs(crop / (white * gain))
    usable = np.ones(crop.shape[:2], bool)
    if mask is not None:
        usable = cut(mask.astype(np.float32), span, crop.shape[1::-1]) > 0.99
    return Photo(frame, camera, span, camera.fx / full.within(FITTED_PIXELS).fx, crop, white, usable)


def cut(image: Array, span: Array, size: tuple[int, ...]) -> Array:
    """The part of a float32 image between two corners, given as shares of it, at a new width and height."""
    low, high = span * image.shape[1::-1]
    step = (high - low) / size
    matrix = np.column_stack([np.diag(step), low + step / 2 - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
