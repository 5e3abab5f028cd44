"""Looking at a source as `reconstruct` will, before the work starts, and telling scenes from other folders."""

from pathlib import Path

from geosam3d.io.photos import PHOTO_SUFFIXES
from geosam3d.io.source import ARCHIVE_SUFFIX, Source, open_source
from geosam3d.io.splat_formats.sog import META as SOG_META
from geosam3d.io.store import is_scene
from geosam3d.io.video import VIDEO_SUFFIXES

__all__ = [
    "ARCHIVE_SUFFIX",
    "PHOTO_SUFFIXES",
    "SOG_META",
    "VIDEO_SUFFIXES",
    "Source",
    "is_scene",
    "open_source",
    "used_files",
]


def used_files(source: Source) -> list[Path]:
    """The files that a source without poses is read from."""
    if source.splat and source.splat.is_dir():
        meta = source.splat / SOG_META
        listing = meta.read_bytes()
        return [meta, *(file for file in source.splat.iterdir() if f'"{file.name}"'.encode() in listing)]
    return source.footage.files if source.footage and source.path.is_dir() else [source.path]
