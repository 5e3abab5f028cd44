"""How much of an object the footage shows, and which side it lacks.

The share is that of the object's convex hull, without its underside, which some keyframe faces with nothing in the way.
Under 0.9, a side to film is named.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.gaussians import Gaussians
from geosam3d.geometry.bounds import STRAYS, bounding_sphere, solid_points
from geosam3d.render import rasterize

SAMPLES = 1500
DEPTH_PIXELS = 160 * 120
GRAZING = np.cos(np.radians(78))  # a surface that is only seen more obliquely than this is a smear
UNDERSIDE = -0.7  # the upward part of a normal
WELL_SEEN = 0.9  # from this share on, no side is named


@dataclass(frozen=True)
class Coverage:
    """`str` gives it as a sentence."""

    share: float  # in [0, 1], of the surface without the underside
    side: str | None  # the one to film, such as "the back, as frame 12 shows it". None if little is missing

    def __str__(self) -> str:
        return f"{self.share:.0%} of its surface was seen." + (f" Film {self.side}." if self.side else "")


@dataclass(frozen=True, eq=False)
class DepthView:
    """What stands in a camera's way."""

    camera: Camera
    depth: Array  # (H, W); infinite where the scene is empty

    @classmethod
    def of(cls, scene: Gaussians, camera: Camera, device: str) -> "DepthView":
        view = rasterize(scene, camera.within(DEPTH_PIXELS), device=device, blur=0.1)
        return cls(view.camera, np.where(view.alpha > 0.5, view.depth, np.inf))

    def shows(self, points: Array, normals: Array, slack: float) -> Array:
        """(N,) bool: in the picture, facing it, and no more than `slack` behind what it shows."""
        rays = self.camera.position - points
        shown = self.camera.sees(points) & ((rays * normals).sum(1) > GRAZING * np.linalg.norm(rays, axis=1))
        pixels, depths = self.camera.project(points[shown])
        x, y = pixels.astype(int).T
        shown[shown] = 0.97 * depths - slack < self.depth[y, x]
        return np.asarray(shown)


def coverage_of(alone: Gaussians, views: dict[int, DepthView], up: Array) -> Coverage:
    """What was never seen has no Gaussians, so the surface is that of their convex hull."""
    centre, radius = bounding_sphere(alone)
    points, normals = _hull_samples(solid_points(alone, 4000) - centre, radius)
    upper = normals @ up > UNDERSIDE
    points, normals = centre + points[upper], normals[upper]
    shown = np.array([view.shows(points, normals, 0.2 * radius) for view in views.values()])
    seen = shown.any(0)
    if seen.mean() >= WELL_SEEN:
        return Coverage(float(seen.mean()), None)
    frame = list(views)[shown.sum(1).argmax()]
    sides = _sides(views[frame].camera, up)
    missing = np.maximum(normals[~seen] @ np.array(list(sides.values())).T, 0) ** 2
    return Coverage(float(seen.mean()), f"{list(sides)[missing.sum(0).argmax()]}, as frame {frame} shows it")


def _hull_samples(points: Array, radius: float) -> tuple[Array, Array]:
    """Points spread evenly over the convex hull of all but a few strays, and their outward normals."""
    axes = np.linalg.eigh(points.T @ points)[1]
    points = np.clip(points @ axes, *np.quantile(points @ axes, [3 * STRAYS, 1 - 3 * STRAYS], axis=0)) @ axes.T
    thickness = 0.005 * radius * np.concatenate([np.eye(3), -np.eye(3)])  # gives flat things a volume
    hull = ConvexHull((points[:, None] + thickness).reshape(-1, 3))
    corners, rng = hull.points[hull.simplices], np.random.default_rng(0)
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    faces = rng.choice(len(areas), SAMPLES, p=areas / areas.sum())
    return np.einsum("ni,nij->nj", rng.dirichlet(np.ones(3), SAMPLES), corners[faces]), hull.equations[faces, :3]


def _sides(camera: Camera, up: Array) -> dict[str, Array]:
    """Directions, by the names that someone who holds `camera` would give them."""
    right, down, forward = camera.rotation
    away = np.cross(up, right) if abs(right @ up) < abs(down @ up) else forward - (forward @ up) * up
    away = away / (np.linalg.norm(away) + 1e-12)
    right = np.cross(away, up)
    return {"the back": away, "the left side": -right, "the right side": right, "the front": -away, "the top": up}
