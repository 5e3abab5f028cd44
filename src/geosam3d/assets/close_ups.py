"""Close-ups of an object in its scene, from the places where it was filmed."""

from dataclasses import dataclass, replace

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import NO_DISTORTION, Camera
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.bounds import STRAYS, bounding_sphere, solid_points
from geosam3d.geometry.samples import evenly
from geosam3d.render import rasterize
from geosam3d.render.edges import snap
from geosam3d.render.picture import to_picture
from geosam3d.render.rasterize import BLUR

VIEWS = 24
SIDE = 200, 320  # of a square with a close-up's area: the least and the most
FITTED_PIXELS = 640 * 480  # about the finest detail that a scene holds


@dataclass(frozen=True, eq=False)
class CloseUp:
    camera: Camera  # without distortion
    zoom: float  # its pixels to one that the scene was fitted at
    picture: Array  # (H, W, 3) uint8, the whole scene
    depth: Array  # (H, W) of the whole scene; infinite where it is empty
    outline: Array  # (H, W) in [0, 1], where the object shows
    hidden: Array  # (H, W) bool, where something lies in front of the object's Gaussians
    whole: float  # in [0, 1]: less as more of the object is hidden or outside the frame

    @property
    def points(self) -> Array:
        """(H, W, 3): what each pixel shows, in the scene. Empty pixels are very far away."""
        return self.camera.unproject(np.minimum(self.depth, 1e9)).astype(np.float32)


def close_ups_of(
    scene: Gaussians, mask: Array, cameras: list[Camera], device: str, margin: float = 0.35, views: int = VIEWS
) -> list[CloseUp]:
    """Up to `views` close-ups of the Gaussians in `mask`, with `margin` radii round them.

    There are none if no camera shows them.
    """
    alone = scene[mask]
    points, (centre, radius) = solid_points(alone, 2000), bounding_sphere(alone)
    framed = np.array([camera.sees(points).mean() for camera in cameras])
    facing = np.flatnonzero(framed > 0.4 * framed.max())
    chosen = facing[evenly(len(facing), views)]

    def look(at: int) -> CloseUp:
        camera, zoom = _close_up(cameras[at].within(FITTED_PIXELS), points, centre, radius, margin)
        blur = BLUR * max(1.0, zoom) ** 2  # as smooth as the frames were, so that magnifying adds no needles
        view, own = (rasterize(each, camera, device=device, blur=blur) for each in (scene, alone))
        picture = to_picture(view)
        share = view.blend(mask[:, None])[..., 0] / np.maximum(view.alpha, 0.7)
        outline, depth = snap(share, picture, max(1.0, zoom)), np.where(view.alpha > 0.3, view.depth, np.inf)
        hidden = (share < 0.5) & (own.alpha > 0.01) & (depth < own.depth - 0.03 * radius - 0.01 * own.depth)
        whole = framed[at] ** 0.5 * (1 - (own.alpha * hidden).sum() / (own.alpha.sum() + 1e-6))
        return CloseUp(camera, zoom, picture, depth, outline, hidden, float(whole))

    return [each for each in parallel_map(look, chosen) if (each.outline > 0.5).any()]


def _close_up(camera: Camera, points: Array, centre: Array, radius: float, margin: float) -> tuple[Camera, float]:
    """The part of the frame round `points`, on a new grid of pixels, and how much that magnifies."""
    seen, camera = points[camera.sees(points)], replace(camera, distortion=NO_DISTORTION)
    margin = 3 + margin * camera.fx * radius / max(radius, float(np.linalg.norm(camera.position - centre)))
    low, high = np.quantile(camera.project(seen)[0], [STRAYS, 1 - STRAYS], axis=0)
    size = np.array([camera.width, camera.height])
    low = np.clip(low - margin, 0, size - 1).astype(int)
    width, height = (np.clip(high + margin, low + 1, size).astype(int) - low).tolist()
    crop = replace(camera, width=width, height=height, cx=camera.cx - low[0], cy=camera.cy - low[1])
    side = (width * height) ** 0.5
    zoom = min(4.0, float(np.clip(side, *SIDE)) / side)
    return crop.resized(max(8, round(width * zoom)), max(8, round(height * zoom))), zoom
