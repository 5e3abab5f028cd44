"""Hidden names for unfinished writes. Each names its process, so that what a killed one left can be cleared."""

import os
import platform
import re
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

STALE_SECONDS = 24 * 3600  # after which another machine, whose processes cannot be seen, is taken to have stopped
_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"
_DRAFT = re.compile(r"\.[0-9a-f]{12}(-(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9}))?\.(partial|old)(\.\w+)?")
_CLUTTER = (".ds_store", "thumbs.db", "desktop.ini", "train.cache", "val.cache")  # the last two are YOLO's


def is_clutter(name: str) -> bool:
    """Whether a file is one that file managers and trainers drop beside the user's, and make again."""
    return name.lower() in _CLUTTER or name.startswith("._")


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
