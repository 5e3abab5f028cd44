"""The demo scene beside its ground truth, for the tests of exports."""

import os
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from filelock import FileLock
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import geosam3d as gs
from geosam3d.geometry.similarity import moved
from geosam3d.render import rasterize
from geosam3d.synthetic import demo as demo_scene
from geosam3d.synthetic.demo import TABLE_TOP

CAN_HEIGHT, CAN_WIDTH, CAN_FOOT = 0.171, 0.128, np.array([0.53, 0.14, TABLE_TOP])
MUG_HEIGHT = 0.13
ODD_NAME = '../a "mug": {x} <b>'


class Room:
    """One copy of the scene, with objects selected by their true labels, so that no network is judged here."""

    def __init__(self, folder, views):
        self.scene, self.cameras = gs.Scene.open(folder), demo_scene.cameras()
        self.export = self.scene.export
        found = np.array([self.scene.camera(frame).position for frame in self.scene.keyframes])
        true = np.array([self.cameras[frame].position for frame in self.scene.keyframes])
        self._turn = Rotation.align_vectors(true - true.mean(0), found - found.mean(0))[0]
        self.metres = np.linalg.norm(true - true.mean(0)) / np.linalg.norm(found - found.mean(0))
        self._shift = true.mean(0) - self.metres * self._turn.apply(found.mean(0))
        self.views = views
        votes = sum(self._votes(frame) for frame in self.views)
        seen = np.flatnonzero(votes.sum(1) > 0.05)
        labels = votes.argmax(1)[seen][KDTree(self.scene.gaussians.means[seen]).query(self.scene.gaussians.means)[1]]
        self.true = {name: self.selection(labels == at) for name, at in demo_scene.OBJECT_IDS.items()}
        for name in ("can", "chair", "mug"):
            self.scene.save(name, self.true[name])

    def _votes(self, frame):
        """(N, 9) by label. What lies behind the true surface only shows through it, and is no part of it."""
        view, camera, gaussians = self.views[frame], self.scene.camera(frame), self.scene.gaussians
        planes = np.dstack([view.labels[..., None] == np.arange(9), view.depth.clip(max=100)])
        votes, depths = np.split(rasterize(gaussians, camera).lift(planes), [9], axis=1)
        behind = (self.metres * camera.project(gaussians.means)[1] - 0.2) * votes.sum(1) > depths[:, 0]
        return votes * ~behind[:, None]

    def selection(self, mask):
        return gs.Selection(mask.astype(np.float32), self.scene.store.manifest.gaussians_key)

    def in_metres(self, points):
        return self.metres * self._turn.apply(np.array(points)) + self._shift

    def mask(self, name, frame):
        return self.views[frame].labels == demo_scene.OBJECT_IDS[name]


@pytest.fixture(scope="session")
def true_views(tmp_path_factory):
    """By frame. They are slow to trace, so all workers share them."""
    base = tmp_path_factory.getbasetemp()
    path = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "true-views.pickle"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            cameras = demo_scene.cameras()
            path.write_bytes(pickle.dumps({frame: demo_scene.render(cameras[frame]) for frame in (2, 14, 26, 36, 46)}))
    return pickle.loads(path.read_bytes())


@pytest.fixture(scope="module")
def room(demo_scene_folder, true_views, tmp_path_factory):
    return Room(shutil.copytree(demo_scene_folder, tmp_path_factory.mktemp("exports") / "scene"), true_views)


@pytest.fixture
def measured(room):
    room.export.set_height("can", CAN_HEIGHT)
    yield room
    (room.scene.folder / "scale.json").unlink()


@pytest.fixture(scope="module")
def imported(room, tmp_path_factory):
    """The table and its things as someone else's splat: tilted, ten times as large, with a NaN row and an extra."""
    folder, matrix = tmp_path_factory.mktemp("imported"), np.eye(4)
    matrix[:3] = np.column_stack([10 * Rotation.from_euler("xz", (100, 30), degrees=True).as_matrix(), (5, -3, 8)])
    rows = np.flatnonzero(np.linalg.norm(room.in_metres(room.scene.gaussians.means) - (0.33, 0, 0.5), axis=1) < 0.55)
    splat, mask = moved(room.scene.gaussians[rows], matrix), room.true["can"].mask[rows]
    splat.means[np.flatnonzero(mask)[3]] = np.nan
    gs.write_splat(folder / "in.ply", replace(splat, extras=np.arange(len(rows), dtype="f4").view([("tag", "f4")])))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gs.Scene, "prepare", lambda self: None)  # it would run SAM for a minute, and nothing is clicked
        scene = gs.reconstruct(folder / "in.ply", folder / "scene", up=matrix[:3, 2].tolist())
    scene.save("can", gs.Selection(mask.astype(np.float32), scene.store.manifest.gaussians_key))
    return scene, gs.read_splat(folder / "in.ply"), mask


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def notices(write, *args, **options):
    events = []
    write(*args, listener=events.append, **options)
    return " ".join(event.message for event in events if isinstance(event, gs.Notice))
