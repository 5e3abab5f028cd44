"""TIFFs of floats or 32-bit integers. Pillow opens only the grey ones, and takes their values for 0 to 255.

Here white is 1, 255 or 65,535, whichever fits the values. Brighter ones are clipped, and no gamma is applied.
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin

from geosam3d.core.arrays import Array

USUAL_WHITES = (1, 255, 65_535, 2**31 - 1)  # the file does not say which it means
HEADROOM = 8  # how far highlights may lie above white


def deep_layout(file: Path) -> tuple[tuple[int, int], int] | None:
    """The stored size and the orientation, from the header. None for any other kind of file."""
    with file.open("rb") as stream:
        start = stream.read(8)
        if start[:4] not in (b"II*\0", b"MM\0*") or len(start) < 8:
            return None
        tags = TiffImagePlugin.ImageFileDirectory_v2(start)
        stream.seek(tags.next)
        tags.load(stream)
    if tags.get(ExifTags.Base.BitsPerSample, (1,))[0] not in (32, 64):
        return None
    size = int(tags.get(ExifTags.Base.ImageWidth, 0)), int(tags.get(ExifTags.Base.ImageLength, 0))
    if size[0] * size[1] > 2 * (Image.MAX_IMAGE_PIXELS or np.inf):  # where Pillow refuses the others
        raise Image.DecompressionBombError
    return size, int(tags.get(ExifTags.Base.Orientation, 1))


def read_deep(file: Path) -> Array:
    """(H, W) or (H, W, 3) uint8, turned as a viewer shows it. Raises `ValueError` if it cannot be decoded."""
    values = cv2.imdecode(np.fromfile(file, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("OpenCV cannot decode it")
    values = np.nan_to_num(values if values.ndim == 2 else values[..., 2::-1])
    bright = np.quantile(values[::4, ::4], 0.99, method="lower")
    white = next((white for white in USUAL_WHITES if bright <= HEADROOM * white), bright)
    return np.asarray(np.rint(255 * (values / white).clip(0, 1)), np.uint8)
