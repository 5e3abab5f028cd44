"""Gaussians and cameras as the 3D view takes them."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

import geosam3d as gs
from geosam3d.app.schema import Framing, Sphere, Vector, Viewpoint

Floats = NDArray[np.floating]
VIEW_PIXELS = 640 * 480
_SAMPLE = 100_000


def write_for_display(path: Path, gaussians: gs.Gaussians, max_bytes: int) -> None:
    """A PLY with every row in its place, and as many harmonics as fit. Rows with no finite shape become invisible."""
    terms = max((n for n in (4, 9, 16) if len(gaussians) * 4 * (11 + 3 * n) <= max_bytes), default=1)
    columns = [gaussians.means, gaussians.log_scales, gaussians.quats]
    whole = np.logical_and.reduce([np.isfinite(column).all(1) for column in columns])
    means, log_scales, quats = (np.where(whole[:, None], column, 1) for column in columns)
    opacity_logits = np.where(whole, np.nan_to_num(gaussians.opacity_logits, nan=-30).clip(-30, 30), -30)
    gs.write_splat(path, gs.Gaussians(means, log_scales, quats, opacity_logits, np.nan_to_num(gaussians.sh[:, :terms])))


def framing_of_scene(scene: "gs.Scene", frame: int) -> Framing:
    """Orbit round what `frame` shows in its middle, from a step behind and above its camera, so that the path shows."""
    camera = scene.camera(frame)
    pixels, depths = camera.project(sample(scene.gaussians.means))
    off_centre = np.abs(pixels / (camera.width, camera.height) - 0.5).max(1)
    central = depths[(depths > 0) & (off_centre < 0.2)]
    distance = float(np.median(central if len(central) else np.abs(depths))) or 1.0
    _, down, forward = camera.rotation
    centre, eye = camera.position + distance * forward, camera.position - distance * (0.2 * forward + 0.11 * down)
    return Framing(
        subject=Sphere(center=vector(centre), radius=distance),
        up=vector(scene.up),
        view=view_of(gs.Camera.looking_at(eye, centre, -down)),
        antialiased=scene.gaussians.antialiased,
    )


def framing_of_snapshot(gaussians: gs.Gaussians) -> Framing:
    """A scene in the making has +Z up, and was filmed from about 1 away. Look from above its open side."""
    points = sample(gaussians.means)
    centre = np.median(points, axis=0)
    to_walls = points[points[:, 2] >= np.quantile(points[:, 2], 0.85), :2] - centre[:2]
    x, y = (to_walls / np.maximum(np.linalg.norm(to_walls, axis=1, keepdims=True), 1e-9)).mean(0)
    heading = np.arctan2(y, x)
    back = np.array([-0.85 * np.cos(heading), -0.85 * np.sin(heading), 0.55])
    view = Viewpoint(eye=vector(centre + back), forward=vector(-back), up=(0, 0, 1), fov=50, aspect=4 / 3)
    return Framing(subject=Sphere(center=vector(centre), radius=1), up=(0, 0, 1), view=view, antialiased=False)


def view_of(camera: gs.Camera) -> Viewpoint:
    return Viewpoint(
        eye=vector(camera.position),
        forward=vector(camera.rotation[2]),
        up=vector(-camera.rotation[1]),
        fov=float(np.clip(np.degrees(2 * np.arctan(camera.height / 2 / camera.fy)), 0.1, 175)),
        aspect=camera.width / camera.height,
    )


@lru_cache(16)  # the same camera for a hover and its click, so that the scene knows them for one
def camera_of(view: Viewpoint) -> gs.Camera:
    if not np.linalg.norm(np.cross(view.forward, view.up)) > 1e-9:
        raise gs.GeoSamError("This view has no direction. Reset the 3D view, and try again.")
    height = round((VIEW_PIXELS / view.aspect) ** 0.5)
    width, eye = round(height * view.aspect), np.array(view.eye)
    half_of_shorter_side = np.arctan(np.tan(np.radians(view.fov) / 2) * min(width / height, 1))
    fov = float(np.degrees(2 * half_of_shorter_side))
    return gs.Camera.looking_at(eye, eye + view.forward, np.array(view.up), width, height, fov)


def bounds(points: Floats) -> Sphere:
    """A ball round all but a few strays."""
    if not len(points := sample(points)):
        return Sphere(center=(0, 0, 0), radius=0)
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    return Sphere(center=vector((low + high) / 2), radius=float(np.linalg.norm(high - low) / 2))


def prism(points: Floats, up: Floats) -> list[Vector]:
    """The corners of an upright prism round all the points. An upright box that holds them holds the points."""
    points = points[np.isfinite(points).all(1)].astype(float)
    if not len(points):
        return []
    level = np.linalg.svd(up[None])[2][1:]  # two directions across `up`
    plan, heights = (points - points[0]) @ level.T, points @ up
    rim = points[cv2.convexHull(plan.astype(np.float32), returnPoints=False).ravel()]
    return [vector(corner + (height - corner @ up) * up) for height in (heights.min(), heights.max()) for corner in rim]


def sample(points: Floats) -> Floats:
    """An even share of the finite points, few enough to measure at once."""
    points = points[:: len(points) // _SAMPLE + 1]
    return np.asarray(points[np.isfinite(points).all(1)])


def vector(values: Floats) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])
