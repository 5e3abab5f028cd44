"""The files that a scene is made from, on their way to disk."""

import shutil
import tempfile
import time
import zipfile
from collections.abc import AsyncIterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

import anyio
import anyio.to_thread

from geosam3d.app.errors import Refusal
from geosam3d.app.schema import Upload
from geosam3d.app.settings import Limits
from geosam3d.core.names import is_clutter, printable, safe_file_name
from geosam3d.toolkit.sources import ARCHIVE_SUFFIX, PHOTO_SUFFIXES, SOG_META, VIDEO_SUFFIXES, Source, used_files

# Formats that may name files anywhere, such as camera sets, are left to the command line.
SPLAT_SUFFIXES = ".ply", ".spz", ".splat", ".sog", ".glb"
_FOOTAGE = VIDEO_SUFFIXES + PHOTO_SUFFIXES
SPARE_BYTES = 500_000_000
CUT_OFF = "The upload was cut off, so no scene was made. Start it again."
_NAMED = 4  # of the files that were left out


class Uploads:
    """Files are announced first, so that what is too large or of no use is never sent."""

    def __init__(self, files: list[Upload], scratch: Path, limits: Limits) -> None:
        self._files = {index: file for index, file in enumerate(files) if _may_be_of_use(file.name)}
        _check(list(self._files.values()), limits)
        self._limits = limits
        self._announced = [file.name for file in files if not (file.name.startswith(".") or is_clutter(file.name))]
        self._used = list(self._files.values())
        self._missing = set(self._files)
        self.last_heard = time.monotonic()
        # The scene keeps a copy of its frames.
        if shutil.disk_usage(scratch).free < 2 * sum(file.size for file in self._used) + SPARE_BYTES:
            raise Refusal(507, "The disk is too full for this scene. Remove other scenes, or try again later.")
        self.folder = Path(tempfile.mkdtemp(dir=scratch)).resolve() / "upload"
        self.source = self._path(self._used[0]) if len(self._used) == 1 else self.folder

    @property
    def missing(self) -> list[int]:
        """The places, among the announced files, of those that are still to come."""
        return sorted(self._missing.copy())

    @property
    def complete(self) -> bool:
        return not self._missing

    @property
    def title(self) -> str:
        """After the files that the scene is made from."""
        if any(file.name == SOG_META for file in self._used):
            return "SOG splat"
        others = [printable(PurePosixPath(file.name).stem) for file in self._used if not _is_photo(file)]
        parts = [
            *others[:1],
            _counted(len(others[1:]), "more clip"),
            _counted(sum(map(_is_photo, self._used)), "photo"),
        ]
        return " and ".join(filter(None, parts))

    @property
    def left_out(self) -> str | None:
        """A sentence on the files that the scene is not made from."""
        used = {file.name for file in self._used}
        if not (names := [printable(name) for name in self._announced if name not in used]):
            return None
        more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
        return f"Left out: {', '.join(names[:_NAMED])}{more}. A scene is made from videos and photos, or one splat."

    def note_use(self, source: Source) -> None:
        """Take in which files the reader chose."""
        chosen = set(used_files(source))
        self._used = [file for file in self._used if self._path(file) in chosen]

    async def receive(self, index: int, chunks: AsyncIterable[bytes]) -> None:
        if index not in self._missing:
            raise Refusal(409, "This file was not asked for, or has arrived already. Start the upload again.")
        path, left = self._path(self._files[index]), self._files[index].size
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
        if path.suffix.lower() == ARCHIVE_SUFFIX:
            await anyio.to_thread.run_sync(_check_archive, path, self._limits)
        self._missing.discard(index)

    def _path(self, file: Upload) -> Path:
        return self.folder / safe_file_name(file.name)


def _suffix(name: str) -> str:
    return "" if name.endswith("/") else PurePosixPath(name).suffix.lower()


def _is_photo(file: Upload) -> bool:
    return _suffix(file.name) in PHOTO_SUFFIXES


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count > 1)}" if count else ""


def _may_be_of_use(name: str) -> bool:
    """By its name. Which of these make the scene is for the reader to say, once they are here."""
    is_known = _suffix(name) in (*_FOOTAGE, *SPLAT_SUFFIXES, ARCHIVE_SUFFIX) or name == SOG_META
    return is_known and not PurePosixPath(name).name.startswith(".")


def _check(files: list[Upload], limits: Limits) -> None:
    if len(files) < 2 and all(_is_photo(file) or file.name == SOG_META for file in files):
        videos, splats = ", ".join(VIDEO_SUFFIXES), ", ".join(SPLAT_SUFFIXES)
        raise Refusal(
            415,
            f"A scene needs videos ({videos}) or several photos, one ZIP of those, or one splat ({splats}). "
            "Of a folder, only the files directly in it count.",
        )
    if len({safe_file_name(file.name).casefold() for file in files}) < len(files):
        raise Refusal(400, "Two of these files have the same name. Rename one, or leave it out.")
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
