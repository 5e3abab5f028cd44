"""Pictures of masks: reading one as a prompt, and copying a folder of them into a scene."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError, PromptError
from geosam3d.core.masks import binary_mask, painted_mask


def read_mask(path: Path) -> Array:
    """(H, W) bool: the opaque pixels of a picture with a clear ground, and otherwise the light ones."""
    image = open_upright(path)
    try:
        if image.mode.startswith(("I", "F")):  # converting would clip them at 255
            return binary_mask(image)
        return painted_mask(np.asarray(image.convert("RGBA")))
    except PromptError as error:
        raise PromptError(
            f"{path} has several labels or no clear background, so it does not say which pixels are the object. "
            "Give a picture that is white on the object and black elsewhere."
        ) from error


def copy_masks(source: Path, target: Path) -> None:
    """The PNG files of a folder and its subfolders, without their metadata, in which editors leave paths."""
    for file in (*source.glob("*"), *source.glob("*/*")):
        name = file.relative_to(source)
        if file.suffix.lower() == ".png" and file.is_file() and all(map(is_users, (name, name.parent))):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            open_upright(file).save(target / name, icc_profile=None)


def open_upright(path: Path, remedy: str = "Give a PNG that is white on the object.") -> Image.Image:
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read {path} as a picture. {remedy}") from error


def is_users(path: Path) -> bool:
    return not path.name.startswith((".", "__MACOSX"))
