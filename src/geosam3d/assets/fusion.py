"""A closed surface from an object's rendered depth."""

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.measure import marching_cubes

from geosam3d.assets.subject import Subject
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import PromptError
from geosam3d.core.parallel import kernel, parallel_map, parallel_ranges
from geosam3d.geometry.bounds import bounding_sphere, extremes
from geosam3d.geometry.neighbours import KDTree
from geosam3d.render import rasterize

F = np.float32
MAX_SIDE, MAX_VOXELS = 144, 600_000
BAND = 3.0  # voxels round the surface in which distances count
PAD = 4  # voxels
_TOO_LITTLE = "Too little of the selection shows to make a mesh of it. Select a whole object that was filmed."


def fuse(subject: Subject) -> tuple[Array, Array, Array]:
    """Vertices in the scene's coordinates, outward triangles, and each vertex's RGB in [0, 1].

    What no view saw counts as solid, as far as the convex hull of what was seen and of its shadow on the floor.
    """
    gaussians, upright, floor = subject.gaussians, subject.upright, subject.floor
    views = (
        parallel_map(lambda each: _DepthView(subject, each.camera, each.hidden), subject.close_ups)
        if len(gaussians) > 3
        else []
    )
    points = np.concatenate([np.empty((0, 3)), *(view.points for view in views)]) @ upright.T
    if len(points) < 50:
        raise PromptError(_TOO_LITTLE)
    low, high = np.quantile(points, [0.0002, 0.9998], axis=0)
    points = points[((points >= low) & (points <= high)).all(1)]
    if floor:
        low[2] = min(-floor.offset, high[2])
        points = np.concatenate([points, points * (1, 1, 0) + (0, 0, low[2])])
    voxel = float(max((high - low).max() / MAX_SIDE, ((high - low).prod() / MAX_VOXELS) ** (1 / 3)))
    shape = np.ceil((high - low) / voxel).astype(int) + 2 * PAD + 1
    corner = low - (PAD - 0.5) * voxel  # so that the floor lies midway between two layers

    field = ndimage.gaussian_filter(
        _distances(views + _level_views(subject), shape, corner @ upright, voxel * upright), 0.8
    )
    field = np.maximum(field, _outside_hull((points - corner) / voxel, shape) / BAND)
    if floor:  # the foot is dark and blurred, so it is carried straight down
        top = PAD + int(np.clip(2 * floor.tolerance / voxel, 1, max(1, (shape[2] - 2 * PAD) // 6)))
        field[..., PAD:top] = np.minimum(field[..., PAD:top], field[..., top, None])
    field = _solid_pieces(field)
    if floor:
        field[..., :PAD] = np.abs(field[..., PAD, None])
    vertices, faces, _, _ = marching_cubes(np.pad(field, 1, constant_values=1), 0)
    vertices = (corner + voxel * (vertices - 1)) @ upright
    return vertices, faces, _colours(vertices, views, BAND * voxel)


class _DepthView:
    """The object alone, through a close-up's camera."""

    def __init__(self, subject: Subject, camera: Camera, hidden: Array | bool = False) -> None:
        self.camera = camera
        view = rasterize(subject.gaussians, self.camera, device=subject.device)
        solid, self.colour = view.alpha > 0.5, view.color / np.maximum(view.alpha, 1e-3)[..., None]
        self.depth = np.where(solid, view.depth, np.inf).astype(F)
        # Where one part passes in front of another, the blended depth lies between them.
        window, farthest = np.ones((3, 3), np.uint8), np.where(solid, view.depth, 0).astype(F)
        jump = cv2.dilate(farthest, window) - cv2.erode(self.depth, window) > 12 * farthest / self.camera.fx
        self.weight = np.where(solid & jump, 0.1, 1).astype(F) * np.where(hidden, F(0.1), F(1))
        sure = (solid & ~jump)[::2, ::2]
        self.points = self.camera.unproject(farthest)[::2, ::2][sure]


def _level_views(subject: Subject) -> list[_DepthView]:
    """From the sides that were filmed, but level with the object. Only their gaps count: those under a table top."""
    (centre, radius), up = bounding_sphere(subject.gaussians), subject.upright[2]
    views = []
    for close_up in subject.close_ups[::3]:
        ray = close_up.camera.position - centre
        flat = ray - (ray @ up) * up
        if close_up.whole > 0.7 and np.linalg.norm(flat) > 0.5 * np.linalg.norm(ray):
            eye = centre + 12 * radius * flat / np.linalg.norm(flat)
            view = _DepthView(subject, Camera.looking_at(eye, centre, up, 200, 200, 11))
            gaps = cv2.erode(np.isinf(view.depth).astype(np.uint8), np.ones((7, 7), np.uint8))
            view.weight = F(0.4) * gaps
            views.append(view)
    return views


def _distances(views: list[_DepthView], shape: Array, corner: Array, steps: Array) -> Array:
    """The mean signed distance to the surface along the views' rays, in bands, within [-1, 1]."""
    sums, weights = np.full(shape, -0.02, F), np.full(shape, 0.02, F)
    for view in views:
        to_pixels = view.camera.matrix @ view.camera.cam_from_world[:3]
        projection = (to_pixels @ np.vstack([np.column_stack([*steps, corner]), [0, 0, 0, 1]])).astype(F)
        band = F(BAND * np.linalg.norm(steps[0]))
        parallel_ranges(_integrate, int(shape[0]), projection, view.depth, view.weight, band, sums, weights)
    return np.asarray(sums / weights)


@kernel
def _integrate(
    start: int, stop: int, projection: Array, depth: Array, weight: Array, band: float, sums: Array, weights: Array
) -> None:
    p, (height, width) = projection, depth.shape
    for i in range(start, stop):
        for j in range(sums.shape[1]):
            for k in range(sums.shape[2]):
                z = p[2, 0] * i + p[2, 1] * j + p[2, 2] * k + p[2, 3]
                x = (p[0, 0] * i + p[0, 1] * j + p[0, 2] * k + p[0, 3]) / z
                y = (p[1, 0] * i + p[1, 1] * j + p[1, 2] * k + p[1, 3]) / z
                if z > 0 and 0 <= x < width and 0 <= y < height:
                    distance = (depth[int(y), int(x)] - z) / band
                    # Lying well behind a surface is weak evidence, but in every view it outvotes one wrong depth.
                    trust = weight[int(y), int(x)] * (1.0 if distance > -1 else 0.06)
                    sums[i, j, k] += trust * min(max(distance, -1.0), 1.0)
                    weights[i, j, k] += trust


def _outside_hull(points: Array, shape: Array) -> Array:
    """About how many voxels each voxel lies outside the convex hull of `points`, less a margin of one."""
    directions = np.random.default_rng(0).normal(size=(400, 3))
    cube = 0.5 * np.concatenate([np.eye(3), -np.eye(3)])  # gives flat things a volume
    facets = ConvexHull((extremes(points, directions)[:, None] + cube).reshape(-1, 3)).equations.astype(F)
    coarse = np.moveaxis(np.indices(shape // 3 + 2, F), 0, -1) * 3
    outside = np.array([(layer @ facets[:, :3].T + facets[:, 3]).max(-1) for layer in coarse])
    return np.asarray(ndimage.affine_transform(outside, np.eye(3) / 3, output_shape=tuple(shape), order=1) - 0.5)


def _solid_pieces(field: Array) -> Array:
    """Without crumbs and closed cavities, and with no value so near zero that two vertices would coincide."""
    labels, count = ndimage.label(field < 0)
    if not count:
        raise PromptError(_TOO_LITTLE)
    sizes = np.bincount(labels.ravel()) * (np.arange(count + 1) > 0)
    solid = ndimage.binary_fill_holes((sizes > 0.02 * sizes.max())[labels])
    return np.asarray(np.where(solid, -1, 1) * np.maximum(np.abs(field), 0.01), F)


def _colours(vertices: Array, views: list[_DepthView], reach: float) -> Array:
    """The mean over the views that see a vertex. Unseen ones take the colour of the nearest that are seen."""
    sums, weights = np.zeros((len(vertices), 3)), np.zeros(len(vertices))
    for view in views:
        rows = np.flatnonzero(view.camera.sees(vertices))
        pixels, depth = view.camera.project(vertices[rows])
        x, y = pixels.astype(int).T
        weight = view.weight[y, x] * np.exp(-(((view.depth[y, x] - depth) / reach) ** 2))
        sums[rows] += weight[:, None] * view.colour[y, x]
        weights[rows] += weight
    colours, seen = sums / (weights[:, None] + 1e-30), weights >= min(0.1, weights.max())
    if not seen.all():
        sources = np.flatnonzero(seen)[:: 1 + int(seen.sum()) // 4000]
        nearest = KDTree(vertices[sources]).query(vertices[~seen], k=min(6, len(sources)))[1]
        colours[~seen] = colours[sources][nearest.reshape(len(nearest), -1)].mean(1)
    return np.clip(colours, 0, 1)
