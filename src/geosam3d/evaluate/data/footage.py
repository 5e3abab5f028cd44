"""Footage made from a data set's frames, under the work folder. The data set itself is only read.

Frames are shrunk to 0.92 megapixels at most, and made again when a file that they came from changes.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import cv2
from PIL import Image

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera, size_within
from geosam3d.core.names import digest, slug
from geosam3d.evaluate.data.files import reading
from geosam3d.evaluate.store import CODE
from geosam3d.export.staging import staged_folder
from geosam3d.recon.presets import PRESETS

MAX_PIXELS = max(preset.pixels for preset in PRESETS.values())


def staged(work: Path, name: str, inputs: Iterable[Path], settings: object, write: Callable[[Path], None]) -> Path:
    """The folder that `write` fills, unless it is there for the same `inputs` and `settings`."""
    stamps = []
    for file in inputs:
        with reading(file):
            status = file.stat()
            stamps.append((str(file.resolve()), status.st_size, status.st_mtime_ns))
    folder = work / "staged" / f"{slug(name)}-{digest(CODE, MAX_PIXELS, stamps, settings)}"
    if not folder.is_dir():
        with staged_folder(folder, overwrite=True) as draft:
            write(draft)
    return folder


def staged_camera(camera: Camera) -> Camera:
    """No larger than any preset uses, and with the even sides that H.264 needs."""
    width, height = size_within(camera.width, camera.height, MAX_PIXELS)
    return camera.resized(width - width % 2, height - height % 2)


def cropped(camera: Camera, margin: int) -> Camera:
    width, height = camera.width - 2 * margin, camera.height - 2 * margin
    return replace(camera, width=width, height=height, cx=camera.cx - margin, cy=camera.cy - margin)


def fitted(picture: Array, camera: Camera) -> Array:
    return cv2.resize(picture, (camera.width, camera.height), interpolation=cv2.INTER_AREA)


def write_photo(folder: Path, frame: int, picture: Array) -> str:
    """Returns its path from `folder`."""
    name = f"images/{frame:05}.jpg"
    (folder / "images").mkdir(exist_ok=True)
    Image.fromarray(picture).save(folder / name, quality=97, subsampling=0)
    return name
