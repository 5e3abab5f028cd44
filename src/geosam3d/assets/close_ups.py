"""Close-ups of an object in its scene, from the places where it was filmed."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import NO_DISTORTION, Camera
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.bounds import STRAYS, bounding_sphere, solid_points
from geosam3d.geometry.samples import evenly
from geosam3d.render import Rendering, rasterize
from geosam3d.render.edges import snap
from geosam3d.render.picture import to_picture
from geosam3d.render.rasterize import BLUR

VIEWS = 24
SIDE = 200, 320  # of a square with a rendered close-up's area: the least and the most
FITTED_PIXELS = 640 * 480  # about the finest detail that a scene holds


@dataclass(frozen=True, eq=False)
class CloseUp:
    camera: Camera
    zoom: float  # its pixels to one that the scene was fitted at
    picture: Array  # (H, W, 3) uint8: a photo, or a rendering of the whole scene
    depth: Array  # (H, W) of the whole scene; infinite where it is empty
    outline: Array  # (H, W) in [0, 1], where the object shows
    hidden: Array  # (H, W) bool, where something lies in front of the object's Gaussians
    whole: float  # in [0, 1]: less as more of the object is hidden or outside the frame
    white: float = 1.0  # the Gaussians' colour that 255 in the picture stands for
    unknown: Array | bool = False  # (H, W) bool, where the picture says nothing about it
    traced: bool = False  # whether the mask model drew the outline

    @property
    def points(self) -> Array:
        """(H, W, 3): what each pixel shows, in the scene. Empty pixels are very far away."""
        return self.camera.unproject(np.minimum(self.depth, 1e9)).astype(np.float32)

    def points_at(self, where: Array) -> Array:
        """(N, 3): the same for the true pixels of an (H, W) mask."""
        return self.camera.unproject(np.minimum(self.depth[where], 1e9), np.argwhere(where)[:, ::-1] + 0.5)


class Focus:
    """The Gaussians of `scene` in `mask`, as something to point a camera at."""

    def __init__(self, scene: Gaussians, mask: Array, device: str) -> None:
        self.scene, self.mask, self.device = scene, mask, device
        self.alone = scene[mask]
        self.points = solid_points(self.alone, 2000)
        self.centre, self.radius = bounding_sphere(self.alone)

    def framed(self, camera: Camera) -> float:
        """The share of it that falls inside the picture, hidden or not."""
        return float(camera.sees(self.points).mean())

    def window(self, camera: Camera, margin: float, seen: Array | None = None) -> Camera:
        """The part of the frame round it, with `margin` radii to spare. The camera must see some of it."""
        seen = self.points[camera.sees(self.points)] if seen is None else seen
        distance = max(self.radius, float(np.linalg.norm(camera.position - self.centre)))
        spare = 3 * camera.width / camera.within(FITTED_PIXELS).width + margin * camera.fx * self.radius / distance
        low, high = np.quantile(camera.project(seen)[0], [STRAYS, 1 - STRAYS], axis=0)
        size = np.array([camera.width, camera.height])
        low = np.clip(low - spare, 0, size - 1).astype(int)
        width, height = (np.clip(high + spare, low + 1, size).astype(int) - low).tolist()
        return replace(camera, width=width, height=height, cx=camera.cx - low[0], cy=camera.cy - low[1])

    def share(self, view: Rendering) -> Array:
        """(H, W) in [0, 1]: its part in each pixel of a rendering of the scene."""
        return np.asarray(view.blend(self.mask[:, None])[..., 0] / np.maximum(view.alpha, 0.7))

    def close_up(self, camera: Camera, zoom: float, framed: float, photo: Array | None = None) -> CloseUp:
        """What `camera` shows of it. With no photo, the picture is rendered."""
        step = max(1.0, zoom)
        coarse = camera if photo is None else camera.within(round(camera.width * camera.height / step**2))
        blur = BLUR * (step * coarse.width / camera.width) ** 2  # as the frames were, so magnifying adds no needles
        view, own = (rasterize(each, coarse, device=self.device, blur=blur) for each in (self.scene, self.alone))
        share, depth = self.share(view), np.where(view.alpha > 0.3, view.depth, np.float32(np.inf))
        shown = (share > 0.5) & (own.alpha > 0.5)
        hidden = (share < 0.5) & (own.alpha > 0.01) & (depth < 0.99 * own.depth - 0.03 * self.radius)
        depth[shown] = own.depth[shown]  # without what shines through it
        whole = framed**0.5 * (1 - (own.alpha * hidden).sum() / (own.alpha.sum() + 1e-6))
        size, picture = (camera.width, camera.height), to_picture(view) if photo is None else photo
        depths, covers = (
            cv2.resize(each, size, interpolation=cv2.INTER_NEAREST_EXACT) for each in (depth, hidden.view(np.uint8))
        )
        outline = snap(cv2.resize(share, size), picture, step)
        return CloseUp(camera, zoom, picture, depths, outline, covers > 0, float(whole))


def spread(image: Array, known: Array) -> Array:
    """`image` with each pixel that is not `known` taken from the nearest that is."""
    if not known.any():
        return image
    nearest = cv2.distanceTransformWithLabels((~known).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return np.asarray(image[known][np.asarray(nearest[1], np.intp) - 1])


def rendered_close_ups(focus: Focus, cameras: list[Camera], margin: float = 0.35, views: int = VIEWS) -> list[CloseUp]:
    """Up to `views`, without lens distortion and with `margin` radii round it. None if no camera shows it."""
    framed = np.array([focus.framed(camera) for camera in cameras])
    facing = np.flatnonzero(framed > 0.4 * framed.max())

    def look(at: int) -> CloseUp:
        camera = cameras[at].within(FITTED_PIXELS)
        seen = focus.points[camera.sees(focus.points)]
        crop = focus.window(replace(camera, distortion=NO_DISTORTION), margin, seen)
        side = (crop.width * crop.height) ** 0.5
        zoom = min(4.0, float(np.clip(side, *SIDE)) / side)
        magnified = crop.resized(max(8, round(crop.width * zoom)), max(8, round(crop.height * zoom)))
        return focus.close_up(magnified, zoom, framed[at])

    return [each for each in parallel_map(look, facing[evenly(len(facing), views)]) if (each.outline > 0.5).any()]
