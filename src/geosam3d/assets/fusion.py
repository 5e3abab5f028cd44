"""The space that an object fills, from its rendered depth and its outlines.

Depth is fused in a grid of up to 144 cells a side, and carved by the outlines. Every pixel inside an outline must meet
the volume, which keeps thin parts, and pieces between which no view saw a gap are joined. Space that no view saw counts
as solid, as far as the convex hull of what was seen. The underside is closed flat on the supporting plane.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from geosam3d.assets.close_ups import CloseUp
from geosam3d.assets.outlines import signed_distance
from geosam3d.assets.subject import Subject
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import PromptError
from geosam3d.core.parallel import kernel, parallel_map, parallel_ranges
from geosam3d.geometry.bounds import bounding_sphere, extremes
from geosam3d.render import rasterize

F = np.float32
MAX_SIDE, MAX_VOXELS = 144, 500_000
BAND = 3.0  # voxels round the surface in which distances count
PAD = 4  # voxels
DISSENT = 6  # one view in this many must see past a voxel to carve it, since any one outline may be off
ABOVE_FLOOR = 0.3  # radii
COVER_ROUNDS = 3
TOO_LITTLE = "Too little of the selection shows to make a mesh of it. Select a whole object that was filmed."


@dataclass(frozen=True, eq=False)
class Volume:
    field: Array  # signed distances in bands, within [-1, 1], and negative inside
    outlines: Array  # the same for the space that lies inside the outlines
    corner: Array  # (3,) the first voxel, in the scene
    steps: Array  # (3, 3): each row leads to the next voxel along an axis. The last points up
    stands: bool  # whether the layers under `PAD` are below its floor


def fuse(subject: Subject) -> Volume:
    """What no view saw counts as solid, as far as the convex hull of what was seen and of its shadow on the floor."""
    upright, floor = subject.upright, subject.floor
    close_ups = subject.close_ups if len(subject.gaussians) > 3 else []
    views = parallel_map(lambda each: _FusedView(subject, each.camera, each), close_ups)
    points = np.concatenate([np.empty((0, 3)), *(view.points for view in views)]) @ upright.T
    if len(points) < 50:
        raise PromptError(TOO_LITTLE)
    low, high = np.quantile(points, [0.0002, 0.9998], axis=0)
    points = points[((points >= low) & (points <= high)).all(1)][:: 1 + len(points) // 30_000]
    if floor:
        low[2] = min(-floor.offset, high[2])
        points = np.concatenate([points, points * (1, 1, 0) + (0, 0, low[2])])
    voxel = float(max((high - low).max() / MAX_SIDE, ((high - low).prod() / MAX_VOXELS) ** (1 / 3)))
    fitted_pixels = [view.pixel * max(1, each.zoom) for view, each in zip(views, close_ups, strict=True)]
    voxel = max(voxel, float(np.median(fitted_pixels)))  # finer voxels would only hold noise
    shape = np.ceil((high - low) / voxel).astype(int) + 2 * PAD + 1
    corner = low - (PAD - 0.5) * voxel  # so that the floor lies midway between two layers
    origin, steps = corner @ upright, voxel * upright

    field, outlines = _distances(views, _level_views(subject), shape, origin, steps)
    field = np.maximum(ndimage.gaussian_filter(field, 1.1), _outside_hull((points - corner) / voxel, shape) / BAND)
    if floor:  # the foot is dark and blurred, so it is carried straight down
        top = PAD + int(np.clip(2 * floor.tolerance / voxel, 1, max(1, (shape[2] - 2 * PAD) // 6)))
        for each in (field, outlines):
            each[..., PAD:top] = np.minimum(each[..., PAD:top], each[..., top, None])
        outlines[..., :PAD] = 1
    field = np.maximum(field, outlines).clip(-1, 1).astype(F)
    rays = [view.rays(origin, steps) for view in views]
    for _ in range(COVER_ROUNDS):
        field = np.maximum(_covering(field, outlines, rays), outlines)
    return Volume(field, outlines, origin, steps, floor is not None)


class _FusedView:
    """The object alone, through a camera without distortion."""

    def __init__(self, subject: Subject, camera: Camera, close_up: CloseUp | None = None) -> None:
        self.camera = camera
        view = rasterize(subject.gaussians, camera, device=subject.device)
        solid, hidden = view.alpha > 0.5, close_up.hidden if close_up else np.zeros(view.alpha.shape, bool)
        self.depth = np.where(solid, view.depth, np.inf).astype(F)
        # Where one part passes in front of another, the blended depth lies between them.
        window, farthest = np.ones((3, 3), np.uint8), np.where(solid, view.depth, 0).astype(F)
        jump = cv2.dilate(farthest, window) - cv2.erode(self.depth, window) > 12 * farthest / camera.fx
        self.weight = np.where(solid & jump, 0.1, 1).astype(F) * np.where(hidden, F(0.1), F(1))
        self.shown = solid & (close_up.outline > 0.5) if close_up else solid
        self.outside = -signed_distance(self.shown | solid & hidden)  # pixels
        # Beside the object, a view says nothing of the space behind what it shows, such as a bowl under its soup.
        self.reach = np.full(solid.shape, np.inf, F)
        if close_up and subject.floor:  # the floor itself hides nothing of it
            blocked = ~solid & (subject.floor.heights(close_up.points) > ABOVE_FLOOR * subject.focus.radius)
            self.reach[blocked] = 1.01 * close_up.depth[blocked]
        sure = (solid & ~jump)[::2, ::2]
        self.points = camera.unproject(farthest[::2, ::2][sure], 2 * np.argwhere(sure)[:, ::-1] + 0.5)
        self.pixel = float(np.median(farthest[solid]) / camera.fx) if solid.any() else 0.0  # its width, in the scene

    def rays(self, origin: Array, steps: Array) -> tuple[Array, Array]:
        """In voxels: the eye, and the surface behind about a pixel for each voxel of the outline."""
        voxel = float(np.linalg.norm(steps[0]))
        stride = max(1, int(voxel / max(self.pixel, 1e-30)))
        inside = (self.shown & (self.outside < -stride))[::stride, ::stride]
        depths = self.depth[::stride, ::stride][inside]
        points = self.camera.unproject(depths, stride * np.argwhere(inside)[:, ::-1] + 0.5)
        return (self.camera.position - origin) @ steps.T / voxel**2, (points - origin) @ steps.T / voxel**2


def _level_views(subject: Subject) -> list[_FusedView]:
    """From the sides that were filmed, but level with the object. Only their gaps count: those under a table top."""
    (centre, radius), up = bounding_sphere(subject.gaussians), subject.upright[2]
    views = []
    for close_up in subject.close_ups[::3]:
        ray = close_up.camera.position - centre
        flat = ray - (ray @ up) * up
        if close_up.whole > 0.7 and np.linalg.norm(flat) > 0.5 * np.linalg.norm(ray):
            eye = centre + 12 * radius * flat / np.linalg.norm(flat)
            view = _FusedView(subject, Camera.looking_at(eye, centre, up, 200, 200, 11))
            view.weight = F(0.4) * (view.outside > 3)
            view.outside = np.full_like(view.outside, -np.inf)
            views.append(view)
    return views


def _distances(
    views: list[_FusedView], level: list[_FusedView], shape: Array, origin: Array, steps: Array
) -> tuple[Array, Array]:
    """In bands: the mean signed distance to the surface along the views' rays, and the distance to their outlines."""
    sums, weights = np.full(shape, -0.02, F), np.full(shape, 0.02, F)
    farthest = np.full((*shape, 1 + len(views) // DISSENT), -1, F)
    for view in views + level:
        to_pixels = view.camera.matrix @ view.camera.cam_from_world[:3]
        projection = (to_pixels @ np.vstack([np.column_stack([*steps, origin]), [0, 0, 0, 1]])).astype(F)
        maps = view.depth, view.reach, view.weight, view.outside / F(view.camera.fx)
        band = F(BAND * np.linalg.norm(steps[0]))
        parallel_ranges(_integrate, int(shape[0]), projection, *maps, band, sums, weights, farthest)
    return sums / weights, ndimage.gaussian_filter(farthest[..., -1], 0.6)


@kernel
def _integrate(
    start: int,
    stop: int,
    p: Array,
    depth: Array,
    reach: Array,
    weight: Array,
    outside: Array,
    band: float,
    sums: Array,
    weights: Array,
    farthest: Array,
) -> None:
    """`farthest` keeps each voxel's few largest distances from an outline, in descending order."""
    height, width = depth.shape
    for i in range(start, stop):
        for j in range(sums.shape[1]):
            for k in range(sums.shape[2]):
                z = p[2, 0] * i + p[2, 1] * j + p[2, 2] * k + p[2, 3]
                x = (p[0, 0] * i + p[0, 1] * j + p[0, 2] * k + p[0, 3]) / z
                y = (p[1, 0] * i + p[1, 1] * j + p[1, 2] * k + p[1, 3]) / z
                if z > 0 and 0 <= x < width and 0 <= y < height:
                    is_blocked = z > reach[int(y), int(x)] + band
                    distance = -1.0 if is_blocked else (depth[int(y), int(x)] - z) / band
                    # Lying well behind a surface is weak evidence, but in every view it outvotes one wrong depth.
                    trust = weight[int(y), int(x)] * (1.0 if distance > -1 else 0.06)
                    sums[i, j, k] += trust * min(max(distance, -1.0), 1.0)
                    weights[i, j, k] += trust
                    beside = -1.0 if is_blocked else min(outside[int(y), int(x)] * z / band, 1.0)
                    for rank in range(farthest.shape[3]):
                        if beside > farthest[i, j, k, rank]:
                            farthest[i, j, k, rank], beside = beside, farthest[i, j, k, rank]


def _covering(field: Array, outlines: Array, rays: list[tuple[Array, Array]]) -> Array:
    """Every ray inside an outline must meet the object. Where depths disagree so that none does, it is put back."""
    lowered = field.copy()
    for eye, points in rays:
        _cover(eye, points, outlines, lowered)
    change = ndimage.gaussian_filter(ndimage.minimum_filter(lowered - field, 2), 0.8)
    return np.asarray(np.maximum(field + change, -1))


@kernel
def _cover(eye: Array, points: Array, outlines: Array, field: Array) -> None:
    """On each ray that meets nothing, fill the voxel that is nearest to being solid, and to the view's own depth."""
    reach = max(field.shape) // 3
    for ray in range(len(points)):
        direction = points[ray] - eye
        direction /= np.sqrt((direction * direction).sum())
        least, best = np.inf, (0, 0, 0)
        for count in range(2 * reach):
            step = (count + 1) // 2 * (1 if count % 2 else -1)  # outwards from the surface, to either side
            i = round(points[ray, 0] + step * direction[0])
            j = round(points[ray, 1] + step * direction[1])
            k = round(points[ray, 2] + step * direction[2])
            if 0 <= i < field.shape[0] and 0 <= j < field.shape[1] and 0 <= k < field.shape[2]:
                if field[i, j, k] < 0:
                    least = np.inf
                    break
                cost = field[i, j, k] + outlines[i, j, k] + 0.02 * abs(step)
                if outlines[i, j, k] < 0 and cost < least:
                    least, best = cost, (i, j, k)
        if least < np.inf:
            field[best] = -0.3


def _outside_hull(points: Array, shape: Array) -> Array:
    """About how many voxels each voxel lies outside the convex hull of `points`, less a margin of one."""
    directions = np.random.default_rng(0).normal(size=(400, 3))
    cube = 0.5 * np.concatenate([np.eye(3), -np.eye(3)])  # gives flat things a volume
    facets = ConvexHull((extremes(points, directions)[:, None] + cube).reshape(-1, 3)).equations.astype(F)
    coarse = np.moveaxis(np.indices(shape // 3 + 2, F), 0, -1) * 3
    outside = np.array([(layer @ facets[:, :3].T + facets[:, 3]).max(-1) for layer in coarse])
    return np.asarray(ndimage.affine_transform(outside, np.eye(3) / 3, output_shape=tuple(shape), order=1) - 0.5)
