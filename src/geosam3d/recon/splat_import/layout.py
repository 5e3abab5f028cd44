"""The lie of a splat that came without cameras: where its subject is, and what that stands on."""

from dataclasses import dataclass
from itertools import islice
from typing import Self

import cv2
import numpy as np
from scipy import ndimage

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.geometry.neighbours import KDTree
from geosam3d.geometry.planes import ransac_planes
from geosam3d.geometry.similarity import Similarity, standing_on
from geosam3d.render import rasterize

SAMPLE, NEIGHBOURS = 16_000, 12
MIN_GAUSSIANS = 3
VIEW_PIXELS = 96 * 72
AXES = np.vstack([np.eye(3), -np.eye(3)])[[2, 1, 4, 5, 0, 3]]  # likeliest to be up first
SKY_GAP = 1.8  # what lies past an empty shell this many times wider than it is distant is backdrop
REACH = 4.0  # median distances from the middle, past which an unbounded scene is backdrop too
# In units of the subject's radius:
THICKNESS, CELL = 0.02, 0.08
MIN_PLANE, MAX_BEHIND = 0.06, 0.06  # shares of the subject that lie in a bounding plane, and behind it
MIN_FLOOR = 0.2  # the share that an open floor needs to overrule the hint


@dataclass(frozen=True, eq=False)
class Sketch:
    """A sample of the subject, without sky or strays, in coordinates where it has about radius 1 round the origin."""

    world: Similarity  # from the splat's coordinates
    points: Array  # (M, 3)
    normals: Array  # (M, 3), of either sign
    areas: Array  # (M,) the share of the surface that each stands for
    blobs: Gaussians  # the points, swollen to hide what the whole splat hides

    @classmethod
    def of(cls, gaussians: Gaussians) -> Self:
        rng = np.random.default_rng(0)
        sample = gaussians[np.sort(rng.choice(len(gaussians), min(len(gaussians), 8 * SAMPLE), replace=False))]
        share = len(sample) / max(1, len(gaussians))
        with np.errstate(all="ignore"):
            solid = np.flatnonzero(np.isfinite(sample.means.sum(1) + sample.scales.sum(1)) & (sample.opacities > 0.004))
        if len(np.unique(sample.means[solid[:: 1 + len(solid) // 1000]], axis=0)) < MIN_GAUSSIANS:
            raise InputError(f"The splat has fewer than {MIN_GAUSSIANS} visible Gaussians. Check it in a splat viewer.")
        chosen = solid[np.argsort(rng.exponential(size=len(solid)) / sample.opacities[solid])[:SAMPLE]]
        sample, share = sample[chosen], share * len(chosen) / len(solid)
        points = sample.means.astype(float)
        distances, near = KDTree(points).query(points, min(NEIGHBOURS, len(points)))
        spacing = distances[:, -1] / 2
        subject = _subject(points, spacing)
        low, high = np.quantile(points[subject], [0.01, 0.99], axis=0)
        radius = np.quantile(np.linalg.norm(points[subject] - (low + high) / 2, axis=1), 0.97)
        world = Similarity(np.eye(3), (low + high) / 2, 1 / float(radius + np.median(sample.scales[subject])))

        offsets = points[near[subject]] - points[near[subject]].mean(1, keepdims=True)
        normals = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][..., 0]
        sample, points, spacing = sample[subject], world.points(points[subject]), spacing[subject]
        sizes = world.scale * np.minimum(sample.scales.max(1) / share**0.5, spacing + 1e-3 * radius)
        areas = np.minimum(spacing, np.quantile(spacing, 0.85)) ** 2 + (1e-4 * radius) ** 2
        log_sizes = np.log(sizes + 1e-9)[:, None].repeat(3, 1)
        blobs = Gaussians(
            points, log_sizes, np.ones((len(points), 4)), sample.opacity_logits, np.zeros((len(points), 1, 3))
        )
        return cls(world, points, normals, areas / areas.sum(), blobs)

    def visible(self, camera: Camera) -> Array:
        """(M,) bool, for a camera in the sketch's coordinates."""
        camera = camera.within(VIEW_PIXELS)
        view, inside = rasterize(self.blobs, camera), camera.sees(self.points)
        pixels, depth = camera.project(self.points[inside])
        x, y = pixels.astype(int).T
        inside[inside] = (view.alpha[y, x] < 0.5) | (depth < 1.08 * view.depth[y, x] + 2 * THICKNESS)
        return inside


@dataclass(frozen=True, eq=False)
class Floor:
    up: Array  # (3,) of unit length
    height: float | None  # along `up`, in the sketch; None for an object that stands on nothing
    contents: Array  # (M,) bool: what is not floor, wall or ceiling


def find_floor(sketch: Sketch, hint: Array, *, certain: bool) -> Floor:
    """The bounding plane that things rest on. Files seldom say which way is up, so `hint` only tips the balance."""
    points, areas, planes = sketch.points, sketch.areas, _bounding_planes(sketch)
    heights = points @ planes[:, :3].T + planes[:, 3]
    contents = (heights > 2 * THICKNESS).all(1)
    enclosed = _is_enclosed(sketch, contents) if len(planes) else False
    best, floor = 0.0, Floor(hint, None, contents)
    for up in (hint,) if certain else (hint, *AXES):
        if _has_legs(points @ standing_on(up).T):
            return Floor(up, None, contents)
    for plane, height in zip(planes, heights.T, strict=True):
        on_it, agrees = np.abs(height) < THICKNESS, plane[:3] @ hint > 0.7
        # The flat back of an object is covered by its front. A floor reaches out past what stands on it.
        plan = points @ standing_on(plane[:3])[:2].T
        cells = np.unique(plan // CELL, axis=0, return_inverse=True)[1].ravel()
        bare = on_it & ~np.isin(cells, cells[height > 3 * THICKNESS])
        if not (enclosed or areas[bare].sum() > 0.35 * areas[on_it].sum()) or contents.mean() < 0.005:
            continue
        low, high = np.quantile(plan[on_it], [0.02, 0.98], axis=0)
        over = ((plan > low + CELL) & (plan < high - CELL)).all(1)
        if over[contents].mean() < 0.35 or not (agrees or enclosed or areas[on_it].sum() > MIN_FLOOR):
            continue
        favour = 1.6 if agrees else 0 if certain else 1
        score = favour * areas[on_it].sum() ** 0.5 / (np.median(height[contents]) + 0.1)
        if score > best:
            level = float(np.median(points[on_it] @ (hint if certain else plane[:3])))
            best, floor = score, Floor(hint if certain else plane[:3], level, contents)
    return floor


def _has_legs(points: Array) -> bool:
    """Whether the lowest fifth falls into three or more slender parts that all reach the ground, far apart."""
    low, high = np.quantile(points, [0.001, 0.999], axis=0)
    x, y, z = np.clip((points - low) / (high - low + 1e-9), 0, 0.999).T
    cells, lowest, plan = ((24 * x).astype(int), (24 * y).astype(int)), z < 0.2, np.zeros((24, 24), bool)
    plan[cells[0][lowest], cells[1][lowest]] = True
    parts = ndimage.label(plan, np.ones((3, 3)))[0][cells]
    feet = np.column_stack([x, y])[z < 0.04].astype(np.float32)
    legs = (np.bincount(parts[z < 0.04]) >= 3).sum()
    return bool(legs >= 3 and plan.mean() < 0.25 and cv2.contourArea(cv2.convexHull(feet)) > 0.45)


def _subject(points: Array, spacing: Array) -> Array:
    """(M,) bool. A sky may hold most of the Gaussians, but never the densest."""
    middle = np.median(points[spacing <= np.quantile(spacing, 0.15)], axis=0)
    inside = np.ones(len(points), bool)
    for _ in range(2):
        distances = np.linalg.norm(points - middle, axis=1)
        steps = np.quantile(distances, np.linspace(0.1, 1, 91))
        # A second object across a gap is as dense as the first, and a sky is far sparser.
        for near in steps[:-1][steps[1:] > SKY_GAP * steps[:-1]] * SKY_GAP**0.5:
            if near > 0 and np.median(spacing[distances > near]) > 3 * np.median(spacing[distances <= near]):
                inside = distances <= near
                break
        middle = np.median(points[inside], axis=0)
    sparse = spacing > 2 * np.quantile(spacing[inside], 0.5)
    inside &= ~sparse | (distances <= REACH * np.median(distances[inside]))
    return inside if len(np.unique(points[inside], axis=0)) >= MIN_GAUSSIANS else np.ones(len(points), bool)


def _bounding_planes(sketch: Sketch) -> Array:
    """(K, 4) large planes with next to nothing behind them, facing inwards."""
    points, normals, areas = sketch.points, sketch.normals, sketch.areas

    def propose(rng: np.random.Generator, free: Array) -> tuple[Array, Array]:
        seeds = rng.choice(free, 300, p=areas[free] / areas[free].sum())
        return normals[seeds], points[seeds]

    planes = []
    found = ransac_planes(points, np.full(len(points), THICKNESS), propose, NEIGHBOURS, normals, 0.8, areas)
    for plane, on_it in islice(found, 10):
        height = points @ plane[:3] + plane[3]
        side = 1 if areas @ height > 0 else -1
        if areas[on_it].sum() > MIN_PLANE and areas[side * height < -3 * THICKNESS].sum() < MAX_BEHIND:
            planes.append(side * plane.astype(float) / np.linalg.norm(plane[:3].astype(float)))
    return np.reshape(planes, (-1, 4))


def _is_enclosed(sketch: Sketch, contents: Array) -> bool:
    """Whether the bounding planes hide the contents from most sides, as a room's do."""
    views = [sketch.visible(Camera.looking_at(eye, np.zeros(3), np.ones(3))) for eye in 3 * AXES]
    shown = [sketch.areas[view & contents].sum() for view in views]
    total = sketch.areas[contents].sum()
    return bool(total > 0.005 and np.median(shown) < 0.1 * total and np.ptp(sketch.points, axis=0).min() > 0.4)
