"""Small splats and posed data sets, made on the spot."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import geosam3d as gs
from geosam3d.core.gaussians import SH_DC, Gaussians
from geosam3d.geometry.similarity import Similarity
from geosam3d.recon.presets import PRESETS, Preset
from geosam3d.scene import build

ELSEWHERE = Similarity(Rotation.from_rotvec([1.9, -0.7, 0.4]).as_matrix(), np.array([5.0, -3, 2]), 40)
BALL = np.array([0.7, 0.2, 0.35])


@pytest.fixture
def quick(monkeypatch):
    """A preset called "quick", and no search for objects, which takes most of the time of an import."""
    monkeypatch.setitem(PRESETS, "quick", Preset(10, 240 * 180, steps=60, gaussians=9000, sh_degree=1, mask_views=4))
    monkeypatch.setattr(gs.Scene, "prepare", lambda scene: None)
    unloaded = SimpleNamespace(model=None, choice=None)
    monkeypatch.setattr(build, "given_outliner", lambda *_: unloaded)  # a click still loads SAM


def blobs(points, colour, size):
    count, rng = len(points), np.random.default_rng(0)
    sh = rng.normal(0, 0.02, (count, 4, 3))
    sh[:, 0] += (np.array(colour) - 0.5) / SH_DC
    return Gaussians(points, np.full((count, 3), np.log(size)), rng.normal(size=(count, 4)), np.full(count, 4), sh)


def ball(centre, radius, colour, count):
    directions = np.random.default_rng(count).normal(size=(count, 3))
    points = centre + radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return blobs(points, colour, 2.5 * radius / count**0.5)


def box(low, high, colour, step):
    """All six faces."""
    axes = [np.linspace(a, b, max(2, round((b - a) / step))) for a, b in zip(low, high, strict=True)]
    grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, 3)
    points = grid[(np.isclose(grid, low) | np.isclose(grid, high)).any(1)]
    return blobs(points + np.random.default_rng(0).normal(0, step / 20, points.shape), colour, 0.7 * step)


def room():
    """Closed on all sides, with +Z up. The first 900 rows are a red ball."""
    walls = box((-2.5, -2, 0), (2.5, 2, 2.6), (0.8, 0.8, 0.7), 0.11)
    crate = box((-1, -0.6, 0), (-0.3, 0.1, 0.6), (0.1, 0.2, 0.8), 0.05)
    return Gaussians.concatenate([ball(BALL, 0.35, (0.9, 0.1, 0.1), 900), crate, walls])


def write_transforms(path, cameras, names, **more):
    lens = cameras[0]
    record = {"w": lens.width, "h": lens.height, "fl_x": lens.fx, "fl_y": lens.fy, "cx": lens.cx, "cy": lens.cy}
    matrices = [np.linalg.inv(camera.cam_from_world) @ np.diag([1, -1, -1, 1]) for camera in cameras]
    frames = [{"file_path": name, "transform_matrix": m.tolist()} for name, m in zip(names, matrices, strict=True)]
    path.write_text(json.dumps(record | {"frames": frames} | more))
    return path


def write_colmap(folder, cameras, names, points=()):
    """As text. Every image lists the points that fall inside it."""
    folder.mkdir(parents=True)
    lens, points, lines = cameras[0], np.reshape(points, (-1, 3)), []
    (folder / "cameras.txt").write_text(f"7 PINHOLE {lens.width} {lens.height} {lens.fx} {lens.fy} {lens.cx} {lens.cy}")
    for number, (camera, name) in enumerate(zip(cameras, names, strict=True)):
        pose = *Rotation.from_matrix(camera.rotation).as_quat(scalar_first=True), *camera.cam_from_world[:3, 3]
        lines.append(f"{number + 1} {' '.join(map(str, pose))} 7 {name}")
        lines.append(" ".join(f"1 1 {3 * row}" for row in np.flatnonzero(camera.sees(points))))
    (folder / "images.txt").write_text("\n".join(lines), encoding="utf-8")
    rows = (f"{3 * row} {x} {y} {z} 0 0 0 0.25" for row, (x, y, z) in enumerate(points))
    (folder / "points3D.txt").write_text("\n".join(rows))
