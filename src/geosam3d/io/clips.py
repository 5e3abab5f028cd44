"""Several videos and runs of photos as one footage, whose frame numbers run on through them."""

import hashlib
import shutil
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.io.frames import MAX_FRAMES, Footage
from geosam3d.io.video import PARTS


class Clips(Footage):
    """Stored as one folder of files, each named for the number of its first frame."""

    def __init__(self, path: Path, parts: Sequence[Footage]) -> None:
        self.path, self._parts = path, parts
        self.files = [file for part in parts for file in part.files]
        *self._starts, self._count = accumulate(map(len, parts), initial=0)
        if self._count > MAX_FRAMES:
            raise InputError(f"The clips have {self._count:,} frames, and the limit is {MAX_FRAMES:,}. Use fewer.")
        videos = [part for part in parts if part.is_video]
        self.is_video = bool(videos)
        self.rate = max(videos, key=len).rate if videos else None

    def __len__(self) -> int:
        return self._count

    def clips(self) -> list[list[int]]:
        return [
            [start + frame for frame in clip]
            for start, part in zip(self._starts, self._parts, strict=True)
            for clip in part.clips()
        ]

    def is_filmed(self, frame: int) -> bool:
        part, own = self._find(frame)
        return part.is_filmed(own)

    def mask(self, frame: int) -> Array | None:
        part, own = self._find(frame)
        return part.mask(own)

    def assume_square_pixels(self) -> None:
        for part in self._parts:
            part.assume_square_pixels()

    def fingerprint(self) -> str:
        return hashlib.sha256("".join(part.fingerprint() for part in self._parts).encode()).hexdigest()

    def store(self, folder: Path) -> Path:
        target, draft = folder / PARTS, folder / "part"
        target.mkdir(parents=True)
        for start, part in zip(self._starts, self._parts, strict=True):
            stored = part.store(draft)
            for file in list(stored.iterdir()) if stored.is_dir() else [stored]:
                first = start + (int(file.stem) if stored.is_dir() else 0)
                file.rename(target / f"{first:06}{file.suffix}")
            shutil.rmtree(draft)
        return target

    def _size(self, frame: int) -> tuple[int, int]:
        part, own = self._find(frame)
        return part.size(own)

    def _read(self, sizes: dict[int, tuple[int, int]], gray: bool) -> Iterator[tuple[int, Array]]:
        for start, part in zip(self._starts, self._parts, strict=True):
            if own := {frame - start: size for frame, size in sizes.items() if 0 <= frame - start < len(part)}:
                yield from ((start + frame, pixels) for frame, pixels in part._read(own, gray))

    def _find(self, frame: int) -> tuple[Footage, int]:
        """The part that holds a frame, and its number there."""
        place = bisect_right(self._starts, frame) - 1
        return self._parts[place], frame - self._starts[place]
