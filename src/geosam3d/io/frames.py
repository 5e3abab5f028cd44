"""What every kind of footage offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path

from geosam3d.core.arrays import Array
from geosam3d.core.camera import size_within
from geosam3d.core.errors import InputError


class Footage(ABC):
    """Frames numbered from 0, as a player shows them. Holds no open file between calls."""

    path: Path
    is_video: bool  # whether neighbouring frames can be expected to look alike

    @abstractmethod
    def __len__(self) -> int: ...

    def size(self, frame: int) -> tuple[int, int]:
        """Width and height in pixels."""
        return self._size(self._checked(frame))

    def read(
        self, frames: Iterable[int], max_pixels: int | None = None, *, gray: bool = False
    ) -> Iterator[tuple[int, Array]]:
        """Each of `frames` once, in ascending order, as (H, W, 3) uint8 RGB or as (H, W) `gray`."""
        sizes = {int(frame): self.size(frame) for frame in sorted(set(frames))}
        if max_pixels is not None:
            sizes = {frame: size_within(*size, max_pixels) for frame, size in sizes.items()}
        return self._read(sizes, gray)

    @abstractmethod
    def fingerprint(self) -> str:
        """A quick key that follows the content, wherever the files lie."""

    @abstractmethod
    def store(self, folder: Path) -> Path:
        """Write a copy with the same frames and no private metadata into `folder`. Returns what to open."""

    @abstractmethod
    def _size(self, frame: int) -> tuple[int, int]: ...

    @abstractmethod
    def _read(self, sizes: dict[int, tuple[int, int]], gray: bool) -> Iterator[tuple[int, Array]]: ...

    def _checked(self, frame: int) -> int:
        if not 0 <= frame < len(self):
            raise InputError(f"There is no frame {frame} in {self.path}. Choose one from 0 to {len(self) - 1}.")
        return frame
