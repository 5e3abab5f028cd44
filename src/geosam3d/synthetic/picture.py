"""A room as a camera sees it, and what a poor one does to that. Pictures are (H, W, 3) uint8 sRGB."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import WORKERS, parallel_ranges
from geosam3d.synthetic.tracer import GAMMA, World, trace

# Offsets from a pixel's centre, no two in one row or column.
SUBPIXELS = np.array([(-1, -3), (3, -1), (1, 3), (-3, 1)]) / 8
EDGE_CONTRAST = 26  # grey levels within 3x3 pixels, above which a pixel gets more rays
GRAIN = 5.0  # grey levels
BLUR = (0.0007, 0.0022)  # least and most spread, as a share of the picture's width
DRIFT_STOPS = 0.55  # either way


class TracedView(NamedTuple):
    rgb: Array  # (H, W, 3) uint8
    depth: Array  # (H, W) metres along the camera's z, at pixel centres; inf where nothing is hit
    labels: Array  # (H, W) uint8 object ids, at pixel centres


def photograph(world: World, camera: Camera) -> TracedView:
    """Ray trace one view, through the camera's lens distortion if it has any."""
    shape = camera.height, camera.width
    colours, depth, labels = _shoot(world, camera, camera.rays())
    contrast = cv2.morphologyEx(_to_srgb(colours).reshape(*shape, 3), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    edges = np.flatnonzero(contrast.max(2) > EDGE_CONTRAST)
    centres = np.stack([edges % camera.width, edges // camera.width], 1) + 0.5
    extra = _shoot(world, camera, camera.rays(centres + SUBPIXELS[:, None]))[0]
    colours[edges] = (colours[edges] + extra.reshape(len(SUBPIXELS), -1, 3).sum(0)) / (1 + len(SUBPIXELS))
    return TracedView(_to_srgb(colours).reshape(*shape, 3), depth.reshape(shape), labels.reshape(shape))


def silhouettes(world: World, camera: Camera) -> Array:
    """The labels of a view alone, flat, for less work."""
    return _shoot(world, camera, camera.rays())[2]


def _shoot(world: World, camera: Camera, local_rays: Array) -> tuple[Array, Array, Array]:
    rays = np.einsum("ni,ij->nj", local_rays.reshape(-1, 3), camera.rotation)
    count = len(rays)
    found = np.zeros((count, 3), np.float32), np.zeros(count, np.float32), np.zeros(count, np.uint8)
    parallel_ranges(trace, count, world, tuple(camera.position), rays, *found, parts=8 * WORKERS)
    return found


def _to_srgb(colours: Array) -> Array:
    return np.asarray(255 * colours.clip(0, 1) ** (1 / GAMMA) + 0.5, np.uint8)


def degraded(rng: Generator, picture: Array) -> Array:
    """Blurred, mostly along the pan and more in some frames than in others, and grainy."""
    across, down = rng.uniform(*BLUR) * picture.shape[1], BLUR[0] * picture.shape[1]
    blurred = cv2.GaussianBlur(picture, (0, 0), across, sigmaY=down)
    return _to_bytes(blurred + GRAIN * rng.standard_normal(picture.shape, np.float32))


def drifting_stops(rng: Generator, frames: int) -> Array:
    """A slow swing of exposure, from darkest to brightest at least once."""
    return DRIFT_STOPS * np.sin(np.linspace(0, rng.uniform(2, 3) * np.pi, frames) + rng.uniform(0, 2 * np.pi))


def exposed(picture: Array, stops: float) -> Array:
    return _to_bytes(picture * np.float32(2 ** (stops / GAMMA)))


def _to_bytes(levels: Array) -> Array:
    return np.asarray(levels.clip(0, 255) + 0.5, np.uint8)
