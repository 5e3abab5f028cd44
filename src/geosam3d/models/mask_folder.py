"""A folder of the user's own masks, standing in for the mask model.

The last number in a picture's name is its frame. A folder with one picture for every frame goes by natural name order
instead. Pictures are PNG, of the frame's shape at any size. Each grey value, palette index or colour is one thing, and
labels under 3 pixels wide are taken for the rim of a soft brush. With a subfolder for each object, masks may overlap.

As many frames are used as the preset gives SAM, and no held-out one. The masks answer the prompts that SAM would get,
so a very small one may never be clicked.
"""

import hashlib
import re
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.geometry.pixels import overlap
from geosam3d.io.mask_pictures import is_users, open_upright
from geosam3d.io.photos import natural_order
from geosam3d.models.protocols import ImageEmbedding, PointLabel

SIDE = 384  # of the masks that are handed on
SURE = 16  # the logit inside a mask, less the logit outside
LAYOUT = "Give PNG label pictures named by frame number, as in 00012.png, or a subfolder of such masks for each object."


class MaskFolder:
    """A `MaskModel` that answers a prompt with the user's masks that fit it best.

    A picture's labels need not match those of other frames. Black and transparent pixels are unlabelled.
    """

    def __init__(self, folder: Path, frame_sizes: list[tuple[int, int]]) -> None:
        self._files: dict[int, list[Path]] = {}
        for each in [folder, *sorted(child for child in folder.iterdir() if child.is_dir() and is_users(child))]:
            for frame, path in _numbered(each, len(frame_sizes)).items():
                _check_shape(path, frame, frame_sizes[frame])
                self._files.setdefault(frame, []).append(path)
        if not self._files:
            raise InputError(f"There are no masks in {folder}. {LAYOUT}")
        self.frames = sorted(self._files)
        self.cache_key = [
            [hashlib.sha256(path.read_bytes()).hexdigest() for path in self._files[at]] for at in self.frames
        ]

    def encode(self, rgb: Array, frame: int | None = None) -> ImageEmbedding:
        paths = [] if frame is None else self._files.get(frame, [])
        masks = sorted((mask for path in paths for mask in _read_masks(path)), key=np.sum)
        stack = np.array([np.zeros((SIDE, SIDE)), *masks], np.float32)
        return ImageEmbedding((stack,), width=rgb.shape[1], height=rgb.shape[0])

    def decode(self, embedding: ImageEmbedding, points: Array, labels: Array) -> tuple[Array, Array]:
        (masks,) = embedding.features
        places = np.asarray(points) * SIDE / (embedding.width, embedding.height)
        chosen = np.zeros((len(places), 4), int)  # mask 0 is empty
        bounds = np.array([cv2.boundingRect((mask > 0.5).view(np.uint8)) for mask in masks], float)
        bounds[:, 2:] += bounds[:, :2]
        for answer, place, kinds in zip(chosen, places, np.asarray(labels), strict=True):
            if kinds[0] == PointLabel.BOX_TOP_LEFT:
                overlaps = overlap(bounds, place[:2].ravel())
                answer[:] = overlaps.argmax() if overlaps.max() > 0.3 else 0
            else:
                x, y = place[0].astype(int).clip(0, SIDE - 1)
                if len(under := np.flatnonzero(masks[:, y, x] > 0.5)):
                    answer[:] = under[[-1, 0, len(under) // 2, -1]]
        return SURE * (masks[chosen] - 0.5), (chosen > 0).astype(np.float32)


def _numbered(folder: Path, frame_count: int) -> dict[int, Path]:
    """With a picture for every frame, their order counts. Otherwise the last number in a name is its frame."""
    files = sorted((path for path in folder.iterdir() if path.is_file() and is_users(path)), key=natural_order)
    pictures = [path for path in files if path.suffix.lower() == ".png"]
    if not pictures and any(path.suffix.lower() in Image.registered_extensions() for path in files):
        raise InputError(
            f"The masks in {folder} are not PNG files, and other formats may blur labels. Save them as PNG."
        )
    if len(pictures) == frame_count:
        return dict(enumerate(pictures))
    numbered: dict[int, Path] = {}
    for path in pictures:
        frame = int((["-1", *re.findall(r"\d+", path.stem)])[-1])
        if not 0 <= frame < frame_count:
            raise InputError(f"{path} names none of the frames 0 to {frame_count - 1}. {LAYOUT}")
        if numbered.setdefault(frame, path) != path:
            raise InputError(f"{numbered[frame].name} and {path.name} in {folder} both name frame {frame}. {LAYOUT}")
    return numbered


def _opened(path: Path) -> Image.Image:
    return open_upright(path, "Save it again as a PNG.")


def _check_shape(path: Path, frame: int, size: tuple[int, int]) -> None:
    width, height = _opened(path).size
    if abs(width / height * size[1] / size[0] - 1) > 0.02:
        raise InputError(
            f"{path} is {width} x {height}, but frame {frame} is {size[0]} x {size[1]}. Give masks of the same shape."
        )


def _read_masks(path: Path) -> list[Array]:
    """(SIDE, SIDE) coverage for each label."""
    image = _opened(path)
    if image.mode in ("P", "I", "I;16") and "transparency" not in image.info:
        labels = np.asarray(image).astype(np.int64)
        # Editors and optimisers order a palette as they like, so black need not be its first entry.
        if image.mode == "P" and any((image.getpalette() or [])[:3]):
            black = ~np.asarray(image.convert("RGB")).any(-1)
            labels = (labels + 1) * ~black if black.any() else labels
    else:
        pixels = np.asarray(image.convert("RGBA")).astype(np.int64)
        colours, opaque = pixels[..., :3] @ (1, 1 << 8, 1 << 16), pixels[..., 3] > 127
        labels = colours if opaque.all() else (colours + 1) * opaque  # on a clear ground, black is a label too
    # A soft brush leaves rims of in-between values, which have no inside.
    solid = np.unique(labels[ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3)])
    if not (known := np.isin(labels, solid)).all() and known.any():
        labels = labels[tuple(ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True))]
    if len(solid) > 1000:
        raise InputError(f"{path} has {len(solid)} colours, so it is not a picture of labels. {LAYOUT}")
    return [
        cv2.resize((labels == label).astype(np.float32), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        for label in solid[solid > 0]
    ]
