"""Trimming an object, so that it looks right without the surroundings that hid its ragged edge."""

from dataclasses import replace

import cv2
import numpy as np

from geosam3d.assets.close_ups import CloseUp
from geosam3d.assets.support import Plane
from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.bounds import attached, solid_points
from geosam3d.geometry.neighbours import KDTree
from geosam3d.recon.fit.adam import Adam, Rates
from geosam3d.recon.fit.density import split
from geosam3d.render import rasterize
from geosam3d.render.project import DEPTH

STEPS = 72, 120  # before and after the largest Gaussians are split
MIN_GAUSSIANS, MIN_VIEWS = 30, 3
KNEE = 0.05  # errors beyond this pull no harder


def trim(alone: Gaussians, close_ups: list[CloseUp], planes: list[Plane], device: str) -> Gaussians:
    """Fit the object alone to its own close-ups: opaque inside their outlines, and clear outside."""
    if len(alone) < MIN_GAUSSIANS or len(close_ups) < MIN_VIEWS:
        return alone
    points = solid_points(alone)
    targets = parallel_map(lambda each: _CloseUpTarget(each, planes, points), close_ups)
    rough = _fit(_useful(alone, targets, device), targets, STEPS[0], device)
    finer, _ = split(rough, np.argsort(-rough.scales.max(1) * rough.opacities)[: len(rough) // 4])
    trimmed = _useful(_fit(finer, targets, STEPS[1], device), targets, device)
    return trimmed[attached(trimmed.means, gap=0.15, share=0.004)]


class _CloseUpTarget:
    """What one close-up asks of the object."""

    def __init__(self, close_up: CloseUp, planes: list[Plane], points: Array) -> None:
        self.camera, outline, hidden = close_up.camera, close_up.outline, close_up.hidden
        for plane in planes:
            heights = plane.heights(close_up.points)
            hidden = hidden & (heights > 2 * plane.tolerance)  # what lies under the floor is no part of the object
            outline = outline * ~_floor_scraps(close_up, plane, heights, points)
        step = max(1.0, close_up.zoom)
        self.alpha = np.clip(0.5 + 2 * step * (cv2.GaussianBlur(outline, (0, 0), 0.7 * step) - 0.5), 0, 1)
        pixel = np.ones((2 * round(step) + 1,) * 2, np.uint8)
        self.known = 1 - cv2.dilate(hidden.astype(np.uint8), pixel).astype(np.float32) * (self.alpha < 0.9)
        # The rim's pixels hold some background, so they take their colour from further in.
        inside = cv2.erode(self.alpha, pixel) + 0.02 * self.alpha
        picture = close_up.picture.astype(np.float32) / 255
        weights = cv2.GaussianBlur(inside, (0, 0), step)[..., None] + 1e-6
        nearby = cv2.GaussianBlur(picture * inside[..., None], (0, 0), step) / weights
        self.colour = np.ascontiguousarray((nearby + (picture - nearby) * inside[..., None]).transpose(2, 0, 1))

    def gradient(self, planes: Array) -> Array:
        grads = np.zeros_like(planes)
        grads[:3] = np.clip((planes[:3] - planes[4] * self.colour) / KNEE, -1, 1) * (self.alpha * self.known)
        grads[4] = 1.5 * np.clip((planes[4] - self.alpha) / KNEE, -1, 1) * self.known
        grads[4] -= (grads[:3] * self.colour).sum(0)
        return grads


def _floor_scraps(close_up: CloseUp, plane: Plane, heights: Array, points: Array) -> Array:
    """Selected pixels that lie flat on the plane, with nothing of the object rising from them."""
    shown, lifts = close_up.outline > 0.1, plane.heights(points)
    flat = shown & (heights < plane.tolerance)
    rising = (lifts > 1.5 * plane.tolerance) & (lifts < 6 * plane.tolerance)
    if not rising.any() or not 0 < flat.sum() < 0.25 * shown.sum():  # a rug or a sheet of paper is flat itself
        return np.zeros_like(flat)
    feet = KDTree(points[rising] - np.outer(lifts[rising], plane.normal))
    flat[flat] = feet.query(close_up.points[flat].astype(np.float64))[0] > 4 * plane.tolerance
    return np.asarray(flat)


def _fit(gaussians: Gaussians, targets: list[_CloseUpTarget], steps: int, device: str) -> Gaussians:
    optimiser, rng = Adam(gaussians[np.arange(len(gaussians))]), np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(targets)) for _ in range(steps // len(targets) + 1)])
    for step, at in enumerate(order[:steps]):
        target, ease = targets[at], min(1.0, 0.1 + 1.5 * (1 - step / steps))
        view = rasterize(optimiser.gaussians, target.camera, device=device)
        rates = Rates(0.15 * ease, 0.04 * ease, 0.01 * ease, 0.12 * ease, 0.025 * ease, 0.001 * ease)
        pixel_sizes = view.splats[:, DEPTH] / np.float32(target.camera.fx)
        optimiser.step(view.backward(target.gradient(view.planes)), pixel_sizes, rates)
    return replace(optimiser.gaussians)


def _useful(gaussians: Gaussians, targets: list[_CloseUpTarget], device: str) -> Gaussians:
    """Without those that never show, or that show mostly outside the outlines."""

    def tally(target: _CloseUpTarget) -> Array:
        pixels = np.dstack([target.alpha, (1 - target.alpha) * target.known])
        return rasterize(gaussians, target.camera, device=device).lift(pixels)

    inside, outside = np.sum(parallel_map(tally, targets), axis=0).T
    useful = (inside > 0.02 * np.median(inside)) & (inside > 0.4 * outside) & (gaussians.opacities > 0.03)
    return gaussians[useful] if useful.any() else gaussians
