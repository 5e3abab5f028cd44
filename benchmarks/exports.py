"""Time and accuracy of the exports.

python benchmarks/exports.py SCENE...                    # seconds for each kind
python benchmarks/exports.py SCENE --truth CAPTURE       # accuracy, on a labelled capture that SCENE was made from

Times are for the scene's first saved object, or else for what is in the middle of a frame. The refit is timed once,
on a copy of the scene, and the kinds then find it in the cache. Kinds that go through the frames get at most --frames
of them, beside the time that merely decoding those and saving them as JPEG takes.

A labelled capture holds objects.json, and truth.npz or labels/FRAME.png. Objects are selected with their true masks
in some frames, and outlines are judged in the held-out ones.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from trimesh import Trimesh

import geosam3d as gs
from geosam3d.core.arrays import Array
from geosam3d.export.kinds import KINDS
from geosam3d.render import rasterize
from geosam3d.render.mesh_depth import mesh_depth

QUICK = ("ply", "without", "obj", "mjcf", "turntable", "masks")
HOLD_OUT, IGNORED = 8, 255


def timed(work: Callable[[], object]) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return f"{time.perf_counter() - wall:6.2f} s ({time.process_time() - cpu:6.2f} CPU)"


def times(folder: Path, kinds: list[str], most_frames: int, out: Path) -> None:
    scene = gs.Scene.open(shutil.copytree(folder, out / "scene", ignore=shutil.ignore_patterns("refit-*")))
    frame = scene.keyframes[len(scene.keyframes) // 2]
    camera, stride = scene.camera(frame), -(-scene.frame_count // most_frames)
    middle = gs.Click(frame, camera.width / 2, camera.height / 2)
    selection = scene.load(scene.objects[0]) if scene.objects else scene.segment(middle)
    frames = range(0, scene.frame_count, stride)
    print(f"{folder.name}: {len(scene.gaussians):,} Gaussians, {selection.mask.sum():,} selected;", end=" ")
    print(f"{len(frames)} frames of {camera.width} x {camera.height}")

    def copy_frames() -> None:
        for _, picture in scene.pictures(frames):
            Image.fromarray(picture).save(out / "frame.jpg", quality=95)

    print(f"{'refit':12}{timed(partial(scene.export.extract, selection))}")
    for key in kinds:
        path = out / KINDS[key].file_name("object")
        print(f"{key:12}{timed(partial(scene.export.write, key, selection, path, stride=stride))}")
    print(f"{'JPEGs only':12}{timed(copy_frames)}")


def mesh_outline(scene: gs.Scene, mesh: Trimesh, frame: int, selected: Array) -> Array:
    """Without what lies well behind something else in the scene."""
    camera = scene.camera(frame)
    depth = mesh_depth(*camera.project(mesh.vertices), np.asarray(mesh.faces), camera.width, camera.height)
    clear = rasterize(scene.gaussians, camera).depth > 0.98 * depth - 0.05 * mesh.scale
    return np.asarray(np.isfinite(depth) & (selected | clear))


def surface_error(scene: gs.Scene, truth: dict[str, Array], mesh: Trimesh, label: int) -> float:
    """The median distance in cm from the true visible surface, whose points are rounded to 1 cm."""
    found = np.array([scene.camera(frame).position for frame in scene.keyframes])
    true = 100 * np.linalg.inv(truth["cam_from_world"][scene.keyframes])[:, :3, 3]
    turn = Rotation.align_vectors(true - true.mean(0), found - found.mean(0))[0]
    scale = np.linalg.norm(true - true.mean(0)) / np.linalg.norm(found - found.mean(0))
    points = scale * turn.apply(mesh.sample(200_000) - found.mean(0)) + true.mean(0)
    visible = truth["surface_cm"].T[(truth["surface_labels"] == label) & truth["well_seen"]]
    return float(np.median(KDTree(points).query(visible)[0]))


def accuracy(folder: Path, capture: Path, ids: list[int] | None) -> None:
    scene, truth = gs.Scene.open(folder), {}
    labels = {int(path.stem): np.asarray(Image.open(path)) for path in capture.glob("labels/*.png")}
    if not labels:
        truth = dict(np.load(capture / "truth.npz"))
        labels = dict(enumerate(truth["labels"]))
    scored = [frame for frame in sorted(labels) if (frame + 1) % HOLD_OUT == 0]
    prompted = [frame for frame in sorted(labels) if frame not in scored][:: 3 if truth else 1]
    print(f"{capture.name:24}{'mesh cm':>9}{'mesh IoU':>10}{'selection':>10}{'pieces':>8}  closed")
    rows = []
    for each in json.loads((capture / "objects.json").read_bytes()):
        if ids and each["id"] not in ids:
            continue
        selection = scene.segment(*(gs.Mask(frame, labels[frame] == each["id"]) for frame in prompted))
        mesh, overlaps = scene.export.mesh(selection, metres=False), np.zeros((2, 2))
        for frame in scored:
            wanted, known = labels[frame] == each["id"], labels[frame] != IGNORED
            selected = scene.render_mask(selection, frame)
            masks = mesh_outline(scene, mesh, frame, selected), selected
            overlaps += [((mask & wanted).sum(), (mask & known | wanted).sum()) for mask in masks]
        error = surface_error(scene, truth, mesh, each["id"]) if truth else np.nan
        rows.append([error, *(overlaps[:, 0] / np.maximum(overlaps[:, 1], 1)), mesh.body_count])
        print("{:24.23}{:9.2f}{:10.3f}{:10.3f}{:8}  {}".format(each["name"], *rows[-1], mesh.is_volume), flush=True)
    print("{:24}{:9.2f}{:10.3f}{:10.3f}{:8.1f}".format("mean", *np.mean(rows, axis=0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("--truth", nargs="+", type=Path, help="a labelled capture for each scene")
    parser.add_argument("--ids", nargs="+", type=int, help="only these objects of each capture")
    parser.add_argument("--kinds", default=",".join(QUICK), help="or all; default: %(default)s")
    parser.add_argument("--frames", type=int, default=700, help="default: %(default)s")
    args = parser.parse_args()
    if args.truth:
        for folder, capture in zip(args.scenes, args.truth, strict=True):
            accuracy(folder, capture, args.ids)
        return
    for folder in args.scenes:
        with tempfile.TemporaryDirectory() as out:
            times(folder, [*KINDS] if args.kinds == "all" else args.kinds.split(","), args.frames, Path(out))


if __name__ == "__main__":
    main()
