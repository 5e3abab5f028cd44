"""Points in the scene that a user names."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError, PromptError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.prompts import Click
from geosam3d.recon.capture import Capture
from geosam3d.render import rasterize
from geosam3d.segment.checks import check_prompts

Point = Click | Sequence[float] | Array  # a pixel of a frame, or scene coordinates


def _point_under(click: Click, camera: Camera, scene: Gaussians, device: str) -> Array:
    """(3,): the surface that the click's pixel shows."""
    view, row, column = rasterize(scene, camera, device=device), int(click.y), int(click.x)
    if view.alpha[row, column] < 0.5:
        raise PromptError(f"The scene is empty at ({click.x:g}, {click.y:g}). Choose a pixel on a surface.")
    # The blended depth at an outline lies in mid-air, so take a depth that much of the neighbourhood has.
    window = np.s_[max(0, row - 2) : row + 3, max(0, column - 2) : column + 3]
    depth = np.quantile(view.depth[window][view.alpha[window] >= 0.5], 0.5, method="lower")
    return camera.unproject(np.array(depth), np.array([click.x, click.y], float))


def point_of(capture: Capture, point: Point) -> Array:
    if isinstance(point, Click):
        check_prompts((point,), capture.size)
        return _point_under(point, capture.camera(point.frame), capture.gaussians, capture.device)
    with suppress(TypeError, ValueError):
        if (place := np.array(point, float)).shape == (3,) and np.isfinite(place).all():
            return place
    raise InputError(f"{point!r} is not a point. Give a Click, or three scene coordinates.")
