"""Pictures of an object from several sides."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.export.cutout import bounding_sphere, framing
from geosam3d.io.atomic import replacing
from geosam3d.render import rasterize
from geosam3d.render.picture import to_picture

BACKGROUND = 0.94
ANIMATIONS = (".gif", ".webp")


def side_views(cutout: Gaussians, cameras: list[Camera], count: int, side: int) -> list[Array]:
    """Pictures along the arc from which the object was filmed. Sides that no frame saw hold nothing to show."""
    centre, radius = bounding_sphere(cutout)
    rays = np.array([camera.position - centre for camera in [c for c in cameras if c.sees(centre)] or cameras])
    azimuths = np.sort(np.arctan2(rays[:, 1], rays[:, 0]))
    gaps = np.diff(azimuths, append=azimuths[0] + 2 * np.pi)
    start, arc = azimuths[(gaps.argmax() + 1) % len(gaps)], 2 * np.pi - gaps.max()
    if arc > np.radians(300):
        turns = np.linspace(0, 2 * np.pi, count, endpoint=False)
    elif count > 8:  # there and back, so that an animation loops
        turns = arc * (1 - np.cos(np.linspace(0, 2 * np.pi, count, endpoint=False))) / 2
    else:
        turns = np.linspace(0, arc, count) if count > 1 else np.array([arc / 2])
    rise = np.median(np.arctan2(rays[:, 2], np.hypot(rays[:, 0], rays[:, 1])))
    distance = max(3 * radius, float(np.median(np.linalg.norm(rays, axis=1))))
    eyes = [
        centre + distance * np.array([np.cos(a) * np.cos(rise), np.sin(a) * np.cos(rise), np.sin(rise)])
        for a in start + turns
    ]
    return [to_picture(rasterize(cutout, framing(eye, centre, radius, side)), background=BACKGROUND) for eye in eyes]


def tinted(picture: Array, mask: Array) -> Array:
    """`picture` with everything outside `mask` dimmed and grey."""
    return np.where(mask[..., None], picture, 0.45 * picture.mean(-1, keepdims=True) + 0.1 * picture).astype(np.uint8)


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


def write_pictures(path: Path, pictures: list[Array]) -> None:
    """One picture, or a looping animation."""
    suffixes = (".png", ".jpg", ".jpeg", ".webp") if len(pictures) == 1 else ANIMATIONS
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write that picture as {path}. End the name in one of {', '.join(suffixes)}.")
    first, *rest = map(Image.fromarray, pictures)
    with replacing(path) as draft:
        first.save(draft, **({"save_all": True, "append_images": rest, "duration": 60, "loop": 0} if rest else {}))
