"""One video that is stored as several files."""

import hashlib
import shutil
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.io.frames import Footage
from geosam3d.io.video import PARTS, Video


class VideoParts(Footage):
    """The videos in a folder, each named for the number of its first frame."""

    is_video = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self._parts = [Video(file) for file in sorted(path.glob("[0-9]*"))]
        *self._starts, self._count = accumulate(map(len, self._parts), initial=0)
        if not self._parts or [part.path.stem for part in self._parts] != [f"{start:06}" for start in self._starts]:
            raise InputError(f"A part of the video in {path} is missing. Restore the folder from a copy.")
        self.rate = max(self._parts, key=len).rate

    def __len__(self) -> int:
        return self._count

    def fingerprint(self) -> str:
        return hashlib.sha256("".join(part.fingerprint() for part in self._parts).encode()).hexdigest()

    def store(self, folder: Path) -> Path:
        return Path(shutil.copytree(self.path, folder / PARTS))

    def _size(self, frame: int) -> tuple[int, int]:
        return self._parts[0].size(0)

    def _read(self, sizes: dict[int, tuple[int, int]], gray: bool) -> Iterator[tuple[int, Array]]:
        for start, part in zip(self._starts, self._parts, strict=True):
            if own := {frame - start: size for frame, size in sizes.items() if 0 <= frame - start < len(part)}:
                yield from ((start + frame, pixels) for frame, pixels in part._read(own, gray))
