"""Open a video or a folder of photos."""

from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.io.frames import Footage
from geosam3d.io.photos import PHOTO_SUFFIXES, Photos
from geosam3d.io.video import PARTS, Video
from geosam3d.io.video_parts import VideoParts

__all__ = ["Footage", "open_footage"]


def open_footage(path: str | Path) -> Footage:
    """The frames of a local video file, or of the photos in a folder."""
    path = Path(path)
    try:
        if path.is_dir():
            return VideoParts(path) if path.name == PARTS else Photos(path)
        if not path.is_file():
            raise InputError(f"There is no file or folder at {path}. Give the path of a local video or photo folder.")
        if path.suffix.lower() in PHOTO_SUFFIXES:
            raise InputError(f"{path} is one photo, and 3D needs many views. Give a folder of photos, or a video.")
        if path.stat().st_size == 0:
            raise InputError(f"{path} is empty. Copy it from the camera again.")
        return Video(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
