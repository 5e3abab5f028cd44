"""The files that a scene is made from, on their way to disk."""

import shutil
import time
import zipfile
from collections.abc import AsyncIterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal

import anyio
import anyio.to_thread

from geosam3d.app.errors import Refusal
from geosam3d.app.schema import Upload
from geosam3d.app.settings import Limits
from geosam3d.core.names import safe_file_name

# Formats that name other files, such as camera sets, are left to the command line: a server must not follow those.
SUFFIXES: dict[Literal["video", "photo", "splat"], list[str]] = {
    "video": [".mp4", ".mov", ".m4v", ".webm", ".mkv", ".avi", ".mts", ".m2ts"],
    "photo": [".jpg", ".jpeg", ".png", ".heic", ".heif", ".avif", ".webp", ".tif", ".tiff", ".bmp"],
    "splat": [".ply", ".spz", ".splat", ".sog", ".glb"],
}
ARCHIVE = ".zip"
_FOOTAGE = SUFFIXES["video"] + SUFFIXES["photo"]
SPARE_BYTES = 500_000_000


class Uploads:
    """Files are announced first, so that what is too large or of no use is refused before it is sent."""

    def __init__(self, folder: Path, files: list[Upload], limits: Limits) -> None:
        _check(files, limits)
        self._limits = limits
        self._sizes = [file.size for file in files]
        self._paths = [folder / safe_file_name(file.name) for file in files]
        if len({path.name.casefold() for path in self._paths}) < len(files):
            raise Refusal(400, "Two of these files have the same name. Rename one, or leave it out.")
        self._missing = set(range(len(files)))
        self.source = self._paths[0] if len(files) == 1 else folder
        self.last_heard = time.monotonic()
        # The scene keeps a copy of its frames.
        if shutil.disk_usage(folder.parent.parent).free < 2 * sum(self._sizes) + SPARE_BYTES:
            raise Refusal(507, "The disk is too full for this scene. Remove other scenes, or try again later.")

    @property
    def complete(self) -> bool:
        return not self._missing

    async def receive(self, index: int, chunks: AsyncIterable[bytes]) -> None:
        if index not in self._missing:
            raise Refusal(409, "This file was not announced, or has arrived already. Start the upload again.")
        path, left = self._paths[index], self._sizes[index]
        path.parent.mkdir(exist_ok=True)
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in chunks:
                left -= len(chunk)
                if left < 0:
                    raise Refusal(413, f"{path.name} is larger than was announced. Start the upload again.")
                await file.write(chunk)
                self.last_heard = time.monotonic()
        if left:
            raise Refusal(400, f"Only a part of {path.name} arrived. Start the upload again.")
        if path.suffix.lower() == ARCHIVE:
            await anyio.to_thread.run_sync(_check_archive, path, self._limits)
        self._missing.discard(index)


def _check(files: list[Upload], limits: Limits) -> None:
    suffixes = [PurePosixPath(file.name).suffix.lower() for file in files]
    alone = [*SUFFIXES["video"], ARCHIVE, *SUFFIXES["splat"]]
    if not files or not set(suffixes) <= set(alone if len(files) == 1 else _FOOTAGE):
        videos, splats = (", ".join(SUFFIXES[kind]) for kind in ("video", "splat"))
        raise Refusal(
            415, f"A scene needs videos ({videos}) or several photos, one ZIP of those, or one splat ({splats})."
        )
    _check_amount([file.size for file in files], limits)


def _check_archive(path: Path, limits: Limits) -> None:
    """The limits hold for what is in it too. The reconstruction says what is wrong with a damaged one."""
    with suppress(zipfile.BadZipFile, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        names = {member: PurePosixPath(member.filename) for member in archive.infolist()}
        wanted = [each for each, name in names.items() if name.suffix.lower() in _FOOTAGE and name.name[0] != "."]
        _check_amount([member.file_size for member in wanted], limits)


def _check_amount(sizes: list[int], limits: Limits) -> None:
    if len(sizes) > limits.files:
        raise Refusal(413, f"That is {len(sizes):,} files, and the limit is {limits.files:,}. Choose fewer.")
    if (megabytes := sum(sizes) / 1e6) > limits.upload_megabytes:
        raise Refusal(
            413, f"That is {megabytes:,.0f} MB, and the limit is {limits.upload_megabytes:,} MB. Choose less footage."
        )
