"""Writing files so that a crash or a full disk leaves the old one whole.

An unfinished write has a hidden name that holds its process, so that what a killed one left can be cleared.
"""

import json
import os
import platform
import re
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError

OVERWRITE = "overwrite it with --overwrite (in Python, overwrite=True)"
MAX_ARRAY_BYTES = 2 << 30  # in one .npz file, unpacked
DAMAGE = (
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error),
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
    *(SyntaxError, TokenError, MemoryError, RuntimeError),  # from the headers of arrays and archives
)
STALE_SECONDS = 24 * 3600  # after which another machine, whose processes cannot be seen, is taken to have stopped
_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"
_DRAFT = re.compile(r"\.[0-9a-f]{12}(-(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9}))?\.(partial|old)(\.\w+)?")


def flush(path: Path) -> None:
    """Wait until a file is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place once the block has finished."""
    draft = draft_beside(path, path.suffix)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for leftover in filter(Path.is_file, abandoned_drafts(path.parent)):
            with suppress(OSError):  # another user's
                leftover.unlink()
        try:
            yield draft
            flush(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write {path}: {cause}. Check the path and the free space.") from error


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse to replace a file unasked."""
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or {OVERWRITE}.")


def save_arrays(path: Path, arrays: dict[str, Array], *, compress: bool = False) -> None:
    """Write an .npz file."""
    with replacing(path) as draft:
        (np.savez_compressed if compress else np.savez)(draft, allow_pickle=False, **arrays)


def load_arrays(path: Path, *names: str) -> dict[str, Array]:
    """Read the named arrays of an .npz file, or all. Pickles are refused, and so is an archive that would blow up."""
    with zipfile.ZipFile(path) as archive:
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        # Other methods of compression unpack without a bound.
        plain = all(each.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members.values())
        if not plain or sum(each.file_size for each in members.values()) > MAX_ARRAY_BYTES:
            raise ValueError("the archive may unpack to more than the limit")
        arrays = {}
        for name in names or members:
            with archive.open(members[name]) as file:
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
        return arrays


def draft_beside(path: Path, suffix: str = "") -> Path:
    return path.parent / f".{uuid.uuid4().hex[:12]}-{_MACHINE}-{os.getpid()}.partial{suffix}"


def abandoned_drafts(folder: Path) -> Iterator[Path]:
    """The files and folders in `folder` that a write began, and that no living process will finish."""
    for path in list(folder.glob(".????????????*")):
        with suppress(OSError):  # finished just now
            if (name := _DRAFT.fullmatch(path.name)) and not path.is_symlink() and _is_abandoned(path, name):
                yield path


def _is_abandoned(path: Path, name: re.Match[str]) -> bool:
    import psutil

    if name["machine"] == _MACHINE:
        return not psutil.pid_exists(int(name["process"]))
    return name["machine"] is None or time.time() - path.stat().st_mtime > STALE_SECONDS


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, record: object, indent: int | None = None) -> None:
    write_text(path, json.dumps(record, indent=indent))
