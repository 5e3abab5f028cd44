"""Points in the scene that a user names."""

from collections.abc import Sequence

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import PromptError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.prompts import Click
from geosam3d.render import rasterize

Point = Click | Sequence[float] | Array  # a pixel of a frame, or scene coordinates


def point_under(click: Click, camera: Camera, scene: Gaussians, device: str) -> Array:
    """(3,): the surface that the click's pixel shows."""
    view, row, column = rasterize(scene, camera, device=device), int(click.y), int(click.x)
    if view.alpha[row, column] < 0.5:
        raise PromptError(f"The scene is empty at ({click.x:g}, {click.y:g}). Choose a pixel on a surface.")
    # The blended depth at an outline lies in mid-air, so take a depth that much of the neighbourhood has.
    window = np.s_[max(0, row - 2) : row + 3, max(0, column - 2) : column + 3]
    depth = np.quantile(view.depth[window][view.alpha[window] >= 0.5], 0.5, method="lower")
    return camera.unproject(np.array(depth), np.array([click.x, click.y], float))
