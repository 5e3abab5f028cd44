"""Dense depth for one view from its partners, coarse to fine."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import NO_DISTORTION, Camera
from geosam3d.geometry.neighbours import KDTree
from geosam3d.recon.keyframes import Keyframe, resample, shrink
from geosam3d.recon.stereo import patchmatch

# Each random step is (octaves of depth, change of slope, share of the old slope that is kept).
_WILD = np.array([(1.0, 1.0, 0), (0.2, 1.0, 1), (0.03, 0.3, 1)], np.float32)
_FINE = np.array([(0.04, 0.5, 1), (0.008, 0.15, 1)], np.float32)
_SCHEDULE = ((4, 4, _WILD), (2, 2, _FINE), (1, 2, _FINE))  # shrink factor, sweeps, steps
_NOISE = np.random.default_rng(0).standard_normal(1 << 14, np.float32)
_INSIDE = (slice(None), *[slice(patchmatch.MARGIN, -patchmatch.MARGIN)] * 2)


@dataclass(frozen=True, eq=False)
class Level:
    """A view without lens distortion, at one size."""

    camera: Camera
    image: Array  # (H, W, 3) uint8
    grey: Array  # (H, W) float32
    finer: Camera  # of `corners`, which has twice the size so that interpolation loses little
    corners: Array


@dataclass(frozen=True, eq=False)
class Match:
    """The best plane found at each pixel."""

    planes: Array  # (3, H, W): see `patchmatch`
    cost: Array  # (H, W), 0 for a perfect match and 1 for none
    texture: Array  # (H, W): variance of the grey levels in the window

    @property
    def inverse_depth(self) -> Array:
        y, x = pixel_grid(self.cost.shape)
        return np.asarray(self.planes[0] * x + self.planes[1] * y + self.planes[2])


def pixel_grid(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Row and column numbers that broadcast to `shape`."""
    return np.arange(shape[0], dtype=np.float32)[:, None], np.arange(shape[1], dtype=np.float32)


def build_pyramid(view: Keyframe, pixels: int) -> list[Level]:
    """Levels from coarse to fine; the last has about `pixels` pixels."""
    pinhole = replace(view.camera, distortion=NO_DISTORTION)
    image = resample(view.image, view.camera, pinhole)
    grey = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY)
    levels = []
    for factor, _, _ in _SCHEDULE:
        camera = pinhole.within(pixels // factor**2)
        finer = camera.resized(2 * camera.width, 2 * camera.height)
        smooth = cv2.GaussianBlur(shrink(grey, finer), (3, 3), 0.7)
        corners = patchmatch.pack_corners(np.rint(smooth))
        levels.append(Level(camera, shrink(image, camera), shrink(smooth, camera), finer, corners))
    return levels


def pixel_warp(source: Camera, target: Camera) -> Array:
    """The (3, 4) map from a source pixel's (column, row, 1, inverse depth) to the target's homogeneous index."""
    to_index = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
    relative = to_index @ target.matrix @ (target.cam_from_world @ np.linalg.inv(source.cam_from_world))[:3]
    return np.column_stack([relative[:, :3] @ np.linalg.inv(to_index @ source.matrix), relative[:, 3]])


class Matcher:
    """One level of a view, ready to be compared with its partners."""

    def __init__(self, level: Level, partners: list[Level], points: Array) -> None:
        colour = np.concatenate([level.grey[None], level.image.transpose(2, 0, 1)])
        self._colour = np.ascontiguousarray(_pad(colour))
        shape = np.max([partner.corners.shape for partner in partners], axis=0)
        self._corners = np.zeros((len(partners), *shape), np.uint32)
        self._warps = np.empty((len(partners), 15), np.float32)
        for corners, warp, partner in zip(self._corners, self._warps, partners, strict=True):
            height, width = partner.corners.shape
            corners[:height, :width] = partner.corners
            warp[:12] = pixel_warp(level.camera, partner.finer).ravel()
            warp[12:] = width - 1, height - 1, _gain(level, partner, points)
        near, far = np.percentile(level.camera.project(points)[1], [1, 99])
        self._limits = float(0.1 / far), float(3 / near), float(level.camera.fx)

    def improve(self, planes: Array, directions: list[int], steps: Array = _FINE) -> Match:
        """Sweep in each of `directions`, starting from (3, H, W) planes."""
        state = _pad(np.concatenate([planes, np.zeros_like(planes[:2])]))
        for index, direction in enumerate(directions):
            noise = _NOISE[101 * index :]
            patchmatch.sweep(self._colour, self._corners, self._warps, state, noise, self._limits, steps, direction)
        state = state[_INSIDE]
        return Match(state[:3], state[3], state[4])


def match_view(pyramid: list[Level], partners: list[list[Level]], points: Array) -> Match:
    """Match a view against its partners, starting from the sparse `points` that it shows."""
    planes, previous = _sparse_start(pyramid[0].camera, points), pyramid[0].camera
    for index, (level, (_, sweeps, steps)) in enumerate(zip(pyramid, _SCHEDULE, strict=True)):
        matcher = Matcher(level, [partner[index] for partner in partners], points)
        match = matcher.improve(_enlarge(planes, previous, level.camera), [1, -1] * (sweeps // 2), steps)
        planes, previous = match.planes, level.camera
    return match


def _pad(planes: Array) -> Array:
    return np.pad(planes.astype(np.float32), [(0, 0), *[(patchmatch.MARGIN,) * 2] * 2], mode="edge")


def _grey_at(level: Level, points: Array) -> Array:
    pixels, depth = level.camera.project(points)
    inside = (depth > 0) & ((pixels >= 0) & (pixels < level.grey.shape[::-1])).all(1)
    x, y = np.where(inside[:, None], pixels, 0).astype(int).T
    return np.where(inside, level.grey[y, x] + 1, np.nan)


def _gain(level: Level, partner: Level, points: Array) -> float:
    """What evens out the two exposures."""
    ratios = _grey_at(level, points) / _grey_at(partner, points)
    return float(np.nanmedian(ratios)) if np.isfinite(ratios).sum() > 10 else 1.0


def _sparse_start(camera: Camera, points: Array) -> Array:
    pixels, depth = camera.project(points)
    grid = np.indices((camera.height, camera.width)).reshape(2, -1)[::-1].T + 0.5
    planes = np.zeros((3, camera.height, camera.width), np.float32)
    planes[2] = (1 / depth)[KDTree(pixels).query(grid)[1]].reshape(planes[2].shape)
    return planes


def _enlarge(planes: Array, source: Camera, target: Camera) -> Array:
    a, b, c = (resample(np.ascontiguousarray(plane), source, target, cv2.INTER_NEAREST) for plane in planes)
    x, y = source.width / target.width, source.height / target.height
    return np.stack([a * x, b * y, c + a * (x - 1) / 2 + b * (y - 1) / 2])
