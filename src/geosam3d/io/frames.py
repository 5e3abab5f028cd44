"""What every kind of footage offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera, size_within
from geosam3d.core.errors import InputError

MAX_FRAMES = 500_000
MAX_SIDE, MAX_PIXELS = 32_000, 180_000_000  # of any frame


def check_camera(camera: Camera) -> None:
    """Raises `ValueError` for a camera from a file that could not be rendered through."""
    sides = camera.width, camera.height
    if not all(isinstance(side, int) and 0 < side <= MAX_SIDE for side in sides) or sides[0] * sides[1] > MAX_PIXELS:
        raise ValueError(f"a camera of {camera.width} x {camera.height} pixels is past the limit")
    pose, lens = camera.cam_from_world, np.array([camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion])
    if pose.shape != (4, 4) or not np.abs(np.append(pose, lens)).max() < 1e12 or lens[:2].min() < 1:
        raise ValueError("a camera has impossible values")
    if np.abs(camera.rotation @ camera.rotation.T - np.eye(3)).max() > 1e-2:
        raise ValueError("a camera's pose is not a rotation and a translation")


class Footage(ABC):
    """Frames numbered from 0, as a player shows them. Holds no open file between calls."""

    path: Path
    files: list[Path]  # that the frames come from
    is_video: bool  # whether any of it was filmed
    rate: Fraction | None = None  # frames a second; photos have none

    @abstractmethod
    def __len__(self) -> int: ...

    def size(self, frame: int) -> tuple[int, int]:
        """Width and height in pixels."""
        return self._size(self._checked(frame))

    def clips(self) -> list[list[int]]:
        """The frames in groups that share a framing: those of each video, and the photos of each size."""
        groups: dict[tuple[int, int], list[int]] = {}
        for frame in range(len(self)):
            groups.setdefault(self._size(frame), []).append(frame)
        return list(groups.values())

    def is_filmed(self, frame: int) -> bool:
        """Whether its neighbours can be expected to look like it."""
        return self.is_video

    def mask(self, frame: int) -> Array | None:
        """(H, W) bool, false where the source says that a pixel is not the scene. None if it says so of none."""
        return None

    def assume_square_pixels(self) -> None:  # noqa: B027 (only video has others)
        """Give the frames at the size that they are coded in, whatever shape the file gives its pixels."""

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
