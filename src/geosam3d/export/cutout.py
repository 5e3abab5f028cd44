"""An object on its own."""

from dataclasses import replace

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.render import rasterize

MAX_SPILL = 0.2  # share of a Gaussian that may fall outside the object's outline


def cut_out(gaussians: Gaussians, mask: Array, cameras: list[Camera]) -> Gaussians:
    """The masked Gaussians, without the spikes and haze that their surroundings used to hide.

    Seen alone from `cameras`, the object's solid part gives an outline. Gaussians that spill over it are shortened,
    and dropped if that does not help.
    """
    cutout = gaussians[mask]
    if len(cutout) < 50:
        return cutout
    centre, radius = bounding_sphere(cutout)
    windows = [framing(camera.position, centre, 1.3 * radius, 256) for camera in cameras if camera.sees(centre)]
    if not windows:
        return cutout
    for _ in range(3):
        longest = cutout.log_scales.max(1, keepdims=True)
        limit = np.where(_spill(cutout, windows)[:, None] > MAX_SPILL, longest + np.log(0.6), longest)
        cutout = replace(cutout, log_scales=np.minimum(cutout.log_scales, limit))
    return cutout[_spill(cutout, windows) < 3 * MAX_SPILL]


def bounding_sphere(gaussians: Gaussians) -> tuple[Array, float]:
    """The centre and radius of all but a few strays."""
    centre = np.quantile(gaussians.means, [0.005, 0.995], axis=0).mean(0)
    reach = np.linalg.norm(gaussians.means - centre, axis=1) + gaussians.scales.max(1)
    return centre, float(np.quantile(reach, 0.995))


def _spill(cutout: Gaussians, windows: list[Camera]) -> Array:
    def measure(window: Camera) -> Array:
        view = rasterize(cutout, window)
        solid = cv2.morphologyEx((view.alpha > 0.7).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
        outside = 1 - cv2.dilate(solid, np.ones((3, 3), np.uint8))
        return view.lift(np.dstack([outside, np.ones_like(outside)]))

    outside, total = np.sum(parallel_map(measure, windows), axis=0).T
    return np.asarray(outside / (total + 1e-3))


def framing(eye: Array, centre: Array, radius: float, side: int) -> Camera:
    """An upright, square camera at `eye` that a sphere just fills."""
    half_angle = np.arcsin(min(0.85, radius / max(float(np.linalg.norm(eye - centre)), 1e-9)))
    return Camera.looking_at(eye, centre, np.array([0.0, 0.0, 1.0]), side, side, 2 * np.degrees(half_angle))
