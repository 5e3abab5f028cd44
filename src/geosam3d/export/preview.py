"""Pictures of an object from several sides."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from geosam3d.assets.subject import Subject
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.core.prompts import Text
from geosam3d.core.selection import Selection
from geosam3d.export.request import Request, SceneObjects, union
from geosam3d.geometry.bounds import bounding_sphere, solid_points
from geosam3d.io.atomic import replacing
from geosam3d.io.encode import write_video
from geosam3d.render import rasterize
from geosam3d.render.picture import to_picture
from geosam3d.segment.checks import is_positive

BACKGROUND = 0.94
GLANCES = 8  # close-ups that are enough to choose a few sides by
CLEAR_VIEW = 0.85  # share of the object that a view must show, beside the best view
STILLS, ANIMATIONS = (".png", ".jpg", ".jpeg", ".webp"), (".gif", ".webp")
FRAME_MILLISECONDS = 60
SIDE, TURNTABLE_SIDE, TURNTABLE_FRAMES = 360, 400, 48


def write_preview(request: Request) -> None:
    write_pictures(request.path, [preview(request.objects, union(request.named), SIDE, request.trim)])


def write_turntable(request: Request) -> None:
    subject = request.objects.subject(union(request.named), request.trim)
    if request.path.suffix.lower() == ".mp4":
        write_video(request.path, side_views(subject, 96, 720), Fraction(2000, FRAME_MILLISECONDS))
    else:
        write_pictures(request.path, side_views(subject, TURNTABLE_FRAMES, TURNTABLE_SIDE))


def preview(objects: SceneObjects, selection: Selection, side: int, trim: bool | None) -> Array:
    capture, subject = objects.capture, objects.subject(selection, trim)
    if not subject.is_refitted:
        subject = Subject(subject.scene, subject.mask, objects.cameras, capture.upright, None, capture.device, GLANCES)
    sides, means = side_views(subject, 4, side), subject.gaussians.means[::10]
    prompted = (each.frame for each in selection.prompts if not isinstance(each, Text) and is_positive(each))
    frame = next(prompted, max(capture.keyframes, key=lambda at: capture.camera(at).sees(means).sum()))
    camera = capture.camera(frame)
    width = max(1, round(side * camera.width / camera.height))
    pixels = 2 * side * width  # a little finer than it is shown, for a smooth outline
    mask = capture.without_bars(frame, capture.render_mask(selection, camera.within(pixels)))
    context = tinted(capture.picture(frame, pixels), mask)
    return np.hstack([cv2.resize(context, (width, side), interpolation=cv2.INTER_AREA), *sides])


def side_views(subject: Subject, count: int, side: int) -> list[Array]:
    """Pictures along the arc from which the object was filmed. Sides that no frame saw hold nothing to show."""
    gaussians, upright = subject.gaussians, subject.upright
    centre, radius = bounding_sphere(gaussians)
    best = max((each.whole for each in subject.close_ups), default=0)
    clear = [each.camera for each in subject.close_ups if each.whole >= CLEAR_VIEW * best] or subject.cameras
    rays = np.array([camera.position - centre for camera in clear]) @ upright.T
    turns = _turns(np.arctan2(rays[:, 1], rays[:, 0]), count)
    rise = np.median(np.arctan2(rays[:, 2], np.hypot(rays[:, 0], rays[:, 1])))
    distance = max(3 * radius, float(np.median(np.linalg.norm(rays, axis=1))))
    around = np.column_stack([np.cos(turns) * np.cos(rise), np.sin(turns) * np.cos(rise), np.full(count, np.sin(rise))])
    cameras = [Camera.looking_at(eye, centre, upright[2], side, side) for eye in centre + distance * around @ upright]
    return parallel_map(
        lambda camera: to_picture(rasterize(gaussians, camera, device=subject.device), background=BACKGROUND),
        _framed(cameras, gaussians, centre, radius),
    )


def _turns(azimuths: Array, count: int) -> Array:
    azimuths = np.sort(azimuths)
    gaps = np.diff(azimuths, append=azimuths[0] + 2 * np.pi)
    start, arc = azimuths[(gaps.argmax() + 1) % len(gaps)], 2 * np.pi - gaps.max()
    circle = np.linspace(0, 2 * np.pi, count, endpoint=False)
    if arc > np.radians(290):
        return np.asarray(start + circle)
    if count > 8:  # there and back, so that an animation loops
        return np.asarray(start + arc * (0.5 - 0.45 * np.cos(circle)))
    return np.asarray(start + arc * (np.arange(count) + 0.5) / count)


def _framed(cameras: list[Camera], gaussians: Gaussians, centre: Array, radius: float) -> list[Camera]:
    """`cameras` with the one zoom and shift at which the object fills them and stays inside."""
    points = solid_points(gaussians, 5000)
    points = points[np.linalg.norm(points - centre, axis=1) <= 1.15 * radius]
    slopes = np.concatenate([(each.project(points)[0] - each.cx) / each.fx for each in cameras])
    low, high = slopes.min(0), slopes.max(0)
    side, sphere = cameras[0].width, radius / np.linalg.norm(cameras[0].position - centre)
    focal = float(0.86 * side / max(*(high - low), sphere))
    cx, cy = (side / 2 - focal * (low + high) / 2).tolist()
    return [replace(camera, fx=focal, fy=focal, cx=cx, cy=cy) for camera in cameras]


def tinted(picture: Array, mask: Array) -> Array:
    """`picture` with everything outside `mask` dimmed and grey."""
    return np.where(mask[..., None], picture, cv2.transform(picture, 0.4 / 3 + 0.25 * np.eye(3)))


def contact_sheet(thumbnails: dict[str, Array], columns: int = 6) -> Array:
    """Square pictures in a grid, each under its caption."""
    side = max((len(picture) for picture in thumbnails.values()), default=1)
    rows = max(1, -(-len(thumbnails) // columns))
    sheet = Image.new("RGB", (side * min(columns, max(1, len(thumbnails))), (side + 24) * rows), "white")
    for at, (caption, picture) in enumerate(thumbnails.items()):
        x, y = at % columns * side, at // columns * (side + 24)
        sheet.paste(Image.fromarray(picture), (x, y + 24))
        ImageDraw.Draw(sheet).text((x + 4, y + 3), caption, "black", font_size=16)
    return np.asarray(sheet)


def check_suffix(path: Path, suffixes: tuple[str, ...] = STILLS) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write that picture as {path}. End the name in one of {', '.join(suffixes)}.")


def write_pictures(path: Path, pictures: list[Array]) -> None:
    """One picture, or a looping animation."""
    check_suffix(path, STILLS if len(pictures) == 1 else ANIMATIONS)
    images = [Image.fromarray(picture) for picture in pictures]
    if path.suffix.lower() == ".gif":  # one palette for all is far quicker than one each, and does not flicker
        palette = Image.fromarray(np.vstack([picture[::5, ::5] for picture in pictures[::3]])).quantize(255)
        images = [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]
    first, *rest = images
    animation: dict[str, Any] = {"save_all": True, "append_images": rest, "duration": FRAME_MILLISECONDS, "loop": 0}
    with replacing(path) as draft:
        first.save(draft, **(animation if rest else {"compress_level": 1}))
