"""Frames of a folder of photos."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from pi_heif import register_heif_opener  # type: ignore[import-untyped]
from PIL import ExifTags, Image, ImageOps

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.io.deep_tiff import deep_layout, read_deep
from geosam3d.io.frames import Footage
from geosam3d.io.icc import to_srgb

register_heif_opener()

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".heic", ".heif", ".avif", ".webp", ".tif", ".tiff", ".bmp")
FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "TIFF", "BMP")
SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
FINGERPRINT_BYTES = 1 << 16
MAX_PHOTOS = 10_000
# JPEG markers. Of the application segments, only APP0, APP14 and a colour profile bear on the pixels.
START_OF_SCAN, END_OF_IMAGE, EXIF_SEGMENT = 0xDA, b"\xff\xd9", b"\xff\xe1"
METADATA_MARKERS = {*range(0xE1, 0xEE), 0xEF, 0xFE}
PROFILE_TAG = b"ICC_PROFILE\0"
MIN_ALPHA = 128  # of a pixel that shows the scene


class Photos(Footage):
    """The `files`, in sRGB, and black where they are transparent. `path` is where they were found."""

    is_video = False

    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path, self.files = path, files
        if len(self.files) > MAX_PHOTOS:
            raise InputError(f"{path} has {len(self.files):,} photos, and the limit is {MAX_PHOTOS:,}. Use fewer.")
        if not self.files:
            raise InputError(f"There are no photos in {path}. Give the folder that holds the JPEG, PNG or HEIC files.")
        self._sizes = [_shown_size(file) for file in self.files]

    def __len__(self) -> int:
        return len(self.files)

    def mask(self, frame: int) -> Array | None:
        if deep_layout(self.files[frame]):
            return None
        with _opened(self.files[frame]) as image:
            return _opaque(_upright(image)) if image.has_transparency_data else None

    def fingerprint(self) -> str:
        return fingerprint_of(self.files)

    def store(self, folder: Path) -> Path:
        target = folder / "photos"
        target.mkdir(parents=True, exist_ok=True)
        for frame, file in enumerate(self.files):
            with _opened(file) as image:
                is_jpeg, orientation = image.format in ("JPEG", "MPO"), _orientation(image)
                has_profile, has_alpha = to_srgb(image) is not None, image.has_transparency_data
            if is_jpeg and not self._is_altered(frame):
                (target / f"{frame:05}.jpg").write_bytes(_bare_jpeg(file, orientation, has_profile))
                continue
            copy = Image.fromarray(self._pixels(frame, self._sizes[frame], gray=False))
            if has_alpha and (mask := self.mask(frame)) is not None:
                copy.putalpha(Image.fromarray(mask))
            if self._is_altered(frame) and copy.mode == "RGB":
                copy.save(target / f"{frame:05}.jpg", quality=95, subsampling=0)
            else:
                copy.save(target / f"{frame:05}.png", compress_level=1)
        return target

    def _size(self, frame: int) -> tuple[int, int]:
        return self._sizes[frame]

    def _read(self, sizes: dict[int, tuple[int, int]], gray: bool) -> Iterator[tuple[int, Array]]:
        return ((frame, self._pixels(frame, size, gray)) for frame, size in sizes.items())

    def _pixels(self, frame: int, size: tuple[int, int], gray: bool) -> Array:
        return _decode(self.files[frame], size, gray)

    def _is_altered(self, frame: int) -> bool:
        """Whether `_pixels` differs from the file."""
        return False


def fingerprint_of(files: list[Path]) -> str:
    """From the size and a few stretches of each."""
    digest = hashlib.sha256()
    for file in files:
        size = file.stat().st_size
        digest.update(size.to_bytes(8))
        with file.open("rb") as stream:
            for start in (0, size // 2, max(0, size - FINGERPRINT_BYTES)):
                stream.seek(start)
                digest.update(stream.read(FINGERPRINT_BYTES))
    return digest.hexdigest()


def is_photo(file: Path) -> bool:
    return file.suffix.lower() in PHOTO_SUFFIXES and not file.name.startswith(".") and file.is_file()


def natural_order(file: Path) -> tuple[list[int | str], str]:
    parts = re.split(r"(\d+)", file.name.casefold())
    return [int(part) if part.isdecimal() else part for part in parts], file.name


def _unreadable(file: Path) -> InputError:
    return InputError(f"Cannot read {file}: it is damaged, cut short or not a photo. Copy it again, or remove it.")


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    with _explaining(file):
        image = Image.fromarray(read_deep(file)) if deep_layout(file) else Image.open(file, formats=FORMATS)
        with image:
            yield image


@contextmanager
def _explaining(file: Path) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise InputError(f"Cannot read {file}: it has too many pixels. Shrink it, or remove it.") from error
    except (OSError, ValueError, SyntaxError, EOFError, cv2.error) as error:
        raise _unreadable(file) from error


def _orientation(image: Image.Image) -> int:
    if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode it all to look further
        return 1
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def stored_layout(file: Path) -> tuple[tuple[int, int], int]:
    """The size of the pixels as they are stored, and the EXIF orientation that a viewer applies to them."""
    with _explaining(file):
        if layout := deep_layout(file):
            return layout
    with _opened(file) as image:
        orientation = _orientation(image)
        turned = image.format == "TIFF" and orientation in SIDEWAYS_ORIENTATIONS  # Pillow reports its turned size
        return image.size[::-1] if turned else image.size, orientation


def _shown_size(file: Path) -> tuple[int, int]:
    size, orientation = stored_layout(file)
    return size[::-1] if orientation in SIDEWAYS_ORIENTATIONS else size


def _upright(image: Image.Image) -> Image.Image:
    if _orientation(image) != 1:
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _opaque(image: Image.Image) -> Array | None:
    """(H, W) bool, or None if all of it is."""
    if not image.has_transparency_data or image.mode.startswith("I"):
        return None
    opaque = np.asarray(image.convert("RGBA").getchannel("A")) >= MIN_ALPHA
    return None if opaque.all() else opaque


def _decode(file: Path, size: tuple[int, int], gray: bool) -> Array:
    with _opened(file) as image:
        opaque, transform = _opaque(_upright(image)), None if gray else to_srgb(image)
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        mode = "L" if gray else transform.input_mode if transform else "RGB"
        pixels = np.asarray(image.convert("RGBA").convert(mode) if image.mode == "P" else image.convert(mode))
    if opaque is not None:  # before shrinking, which would mix what is hidden into the edge
        pixels = cv2.bitwise_and(pixels, pixels, mask=opaque.astype(np.uint8))
    pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return np.array(transform.apply(Image.frombytes(mode, size, pixels.tobytes()))) if transform else pixels


def _bare_jpeg(file: Path, orientation: int, keep_profile: bool) -> bytes:
    """The same compressed pixels with only the metadata that says how to show them, and nothing appended."""
    data = file.read_bytes()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    parts = [data[:2], EXIF_SEGMENT, (len(exif.tobytes()) + 2).to_bytes(2), exif.tobytes()]
    markers, position = re.compile(rb"\xff[^\xff\x00]"), 2
    while marker := markers.search(data, position):
        start, kind = marker.start(), marker.group()[1]
        if kind == START_OF_SCAN:
            return b"".join([*parts, data[start:].partition(END_OF_IMAGE)[0], END_OF_IMAGE])
        position = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if kind not in METADATA_MARKERS or (keep_profile and data.startswith(PROFILE_TAG, start + 4)):
            parts.append(data[start:position])
    raise _unreadable(file)
