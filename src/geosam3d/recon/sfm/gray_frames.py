"""Frames as pose estimation sees them: small, gray, without black bars, and smooth where they are not the scene."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera, size_within
from geosam3d.io.footage import Footage

WORK_PIXELS = 400_000
MARGIN = 6  # pixels from a feature to what is masked, so that its patch holds none of that
RINGING = 2  # pixels beside a bar that compression spoils


@dataclass(frozen=True, eq=False)
class Stencil:
    """Which pixels show the scene. Many frames can share one."""

    usable: Array  # (H, W) bool

    @cached_property
    def clear(self) -> Array:
        """(H, W) bool: where a feature may lie."""
        return cv2.erode(self.usable.astype(np.uint8), np.ones((2 * MARGIN + 1,) * 2, np.uint8)) > 0


@dataclass(frozen=True, eq=False)
class GrayFrame:
    pixels: Array  # (H, W) uint8
    stencil: Stencil | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def usable(self) -> Array:
        return self.stencil.usable if self.stencil else np.ones(self.pixels.shape, bool)

    def allows(self, places: Array) -> Array:
        """(N,) bool: which of the pixel positions (N, 2) are clear of what is masked."""
        if self.stencil is None:
            return np.ones(len(places), bool)
        x, y = np.nan_to_num(places).clip(0, np.subtract(self.size, 1)).astype(int).T
        return np.asarray(self.stencil.clear[y, x])

    def masked(self, stencil: Stencil | None) -> "GrayFrame":
        """With less of it usable. The rest is painted over, or its edges would pull flow and descriptors to it."""
        if stencil is None:
            return self
        stencil = Stencil(stencil.usable & self.stencil.usable) if self.stencil else stencil
        return GrayFrame(np.where(stencil.usable, self.pixels, _spread(self.pixels, stencil.usable)), stencil)


@dataclass(frozen=True, eq=False)
class Framing:
    """Between a source's frames and gray ones."""

    footage: Footage
    windows: Array | None = None  # (frames, 4): x0, y0, x1, y1 of the picture between black bars, in source pixels

    def pictures(self, frames: Iterable[int], max_pixels: int) -> Iterator[tuple[int, Array]]:
        """What the gray frames show, in colour and smaller."""
        for frame, (x0, y0, x1, y1), whole in self._whole_frames(frames, gray=False):
            size = size_within(x1 - x0, y1 - y0, max_pixels)
            yield frame, cv2.resize(whole[y0:y1, x0:x1], size, interpolation=cv2.INTER_AREA)

    def read(self, frames: Iterable[int]) -> Iterator[tuple[int, GrayFrame]]:
        """In ascending order, with the masks that the source itself gives."""
        for frame, (x0, y0, x1, y1), whole in self._whole_frames(frames, gray=True):
            mask = self.footage.mask(frame)
            stencil = None if mask is None else Stencil(self.mask_to_gray(frame, mask))
            yield frame, GrayFrame(np.ascontiguousarray(whole[y0:y1, x0:x1])).masked(stencil)

    def lens_key(self, frame: int) -> tuple[int, ...]:
        """Frames with the same key are taken to share a lens."""
        return *self.footage.size(frame), *self._window(frame)

    def zoom(self, frame: int) -> float:
        """Source pixels to a gray one."""
        return self.footage.size(frame)[0] / self._crop(frame)[0][0]

    def to_gray(self, frame: int, camera: Camera) -> Camera:
        size, (x0, y0, x1, y1) = self._crop(frame)
        camera = camera.resized(*size)
        return replace(camera, width=x1 - x0, height=y1 - y0, cx=camera.cx - x0, cy=camera.cy - y0)

    def to_source(self, frame: int, camera: Camera) -> Camera:
        (width, height), (x0, y0, _, _) = self._crop(frame)
        whole = replace(camera, width=width, height=height, cx=camera.cx + x0, cy=camera.cy + y0)
        return whole.resized(*self.footage.size(frame))

    def mask_to_gray(self, frame: int, usable: Array) -> Array:
        """From a mask of any size over the source's frame."""
        size, (x0, y0, x1, y1) = self._crop(frame)
        return shrunk_mask(usable, size)[y0:y1, x0:x1]

    def masks_to_source(self, usable: dict[int, Array]) -> dict[int, Array]:
        """By frame, small masks over the source's whole frames. Those that mask nothing are left out."""
        masks = {}
        for frame, mask in usable.items():
            size, (x0, y0, x1, y1) = self._crop(frame)
            whole = np.zeros(size[::-1], bool)
            whole[y0:y1, x0:x1] = shrunk_mask(mask, (x1 - x0, y1 - y0))
            if not whole.all():
                masks[frame] = shrunk_mask(whole, size_within(*size, WORK_PIXELS))
        return masks

    def _whole_frames(self, frames: Iterable[int], gray: bool) -> Iterator[tuple[int, list[int], Array]]:
        for pixels, run in groupby(sorted(frames), self._pixels_to_read):
            for frame, whole in self.footage.read(run, pixels, gray=gray):
                yield frame, self._crop(frame)[1], whole

    def _window(self, frame: int) -> list[int]:
        return [0, 0, *self.footage.size(frame)] if self.windows is None else list(self.windows[frame].tolist())

    def _pixels_to_read(self, frame: int) -> int:
        (width, height), (x0, y0, x1, y1) = self.footage.size(frame), self._window(frame)
        return round(WORK_PIXELS * width * height / ((x1 - x0) * (y1 - y0)))

    def _crop(self, frame: int) -> tuple[tuple[int, int], list[int]]:
        """The size that the whole frame is read at, and the window there."""
        source = self.footage.size(frame)
        size = size_within(*source, self._pixels_to_read(frame))
        low, high = np.reshape(self._window(frame), (2, 2))
        low, high = low + RINGING * (low > 0), high - RINGING * (high < source)
        return size, [*(-(-low * size // source)).tolist(), *(high * size // source).tolist()]


def shrunk_mask(usable: Array, size: tuple[int, int]) -> Array:
    """At another size, true only where all that a pixel covers was."""
    return np.asarray(cv2.resize(np.uint8(255) * usable, size, interpolation=cv2.INTER_AREA) == 255)


def _spread(pixels: Array, known: Array) -> Array:
    """A blurred picture in which the known pixels have run out over the others, by push and pull."""
    size = pixels.shape[::-1]
    start = size_within(size[0], size[1], pixels.size // 16)
    weighted = cv2.resize(np.dstack([pixels * known, known]).astype(np.float32), start, interpolation=cv2.INTER_AREA)
    levels = [weighted]
    while min(levels[-1].shape[:2]) > 1:
        levels.append(cv2.pyrDown(levels[-1]))
    filled = np.zeros((1, 1), np.float32)
    for level in levels[::-1]:
        filled = (level[..., 0] + 1e-2 * cv2.resize(filled, level.shape[1::-1])) / (level[..., 1] + 1e-2)
    return cv2.resize(cv2.convertScaleAbs(filled), size)
