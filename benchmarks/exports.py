"""Time and accuracy of the exports.

python benchmarks/exports.py SCENE...                    # seconds for each kind, whole and at a tenth
python benchmarks/exports.py SCENE --truth CAPTURE       # accuracy, on a labelled capture that SCENE was made from

Times are for the scene's first saved object, or else for what is in the middle of a frame. Each includes trimming,
but not compiling or opening the scene. A tenth is every tenth Gaussian, or a tenth of the frames. Kinds that go through
the frames get at most --frames of them, beside the time that merely decoding those and saving them as JPEG takes.

A labelled capture holds objects.json and truth.npz, as generated rooms do. Objects are selected with their
true masks in a third of the frames. Meshes stand beside the Gaussians' centres, and masks beside `render_mask`.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import geosam3d as gs
from geosam3d.core.arrays import Array
from geosam3d.export.exporter import Exporter
from geosam3d.export.kinds import KINDS, Trait
from geosam3d.io.store import SceneStore
from geosam3d.recon.capture import Capture

BY_FRAME = (*[key for key, kind in KINDS.items() if Trait.MERGES in kind.traits], "overlay", "colmap")
QUICK = ("ply", "without", "obj", "turntable", "masks")
HOLD_OUT, IGNORED = 8, 255


def timed(work: Callable[[], object]) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return f"{time.perf_counter() - wall:6.2f} s ({time.process_time() - cpu:6.2f} CPU)"


def times(folder: Path, kinds: list[str], most_frames: int, out: Path) -> None:
    scene = gs.Scene.open(folder)
    frame = scene.keyframes[len(scene.keyframes) // 2]
    camera = scene.camera(frame)
    middle = gs.Click(frame, camera.width / 2, camera.height / 2)
    whole = scene.load(scene.objects[0]) if scene.objects else scene.segment(middle)
    full, thinned = (Capture(SceneStore(folder.absolute()), "cpu") for _ in range(2))
    full.gaussians, thinned.gaussians = scene.gaussians, scene.gaussians[::10]
    tenth, stride = replace(whole, probability=whole.probability[::10]), -(-scene.frame_count // most_frames)
    frames = range(0, scene.frame_count, stride)
    print(f"{folder.name}: {len(scene.gaussians):,} Gaussians, {whole.mask.sum():,} selected;", end=" ")
    print(f"{len(frames)} frames of {camera.width} x {camera.height}\n{'':10}{'whole':24}a tenth")

    def write(key: str, capture: Capture, selection: gs.Selection, stride: int) -> None:
        Exporter(scene.indexer, scene.inventory).write(
            key, selection, out / f"{key}{KINDS[key].suffix}", stride=stride, overwrite=True
        )

    def copy_frames(frames: range) -> None:
        for _, picture in scene.pictures(frames):
            Image.fromarray(picture).save(out / "frame.jpg", quality=95)

    write("obj", thinned, tenth, 1)  # compiles
    for key in kinds:
        small = (full, whole, 10 * stride) if key in BY_FRAME else (thinned, tenth, 1)
        print(f"{key:10}{timed(partial(write, key, full, whole, stride))}   {timed(partial(write, key, *small))}")
    print(f"{'JPEGs only':10}{timed(lambda: copy_frames(frames))}   {timed(lambda: copy_frames(frames[::10]))}")


def accuracy(folder: Path, capture: Path) -> None:
    scene, truth = gs.Scene.open(folder), dict(np.load(capture / "truth.npz"))
    labels, surface = truth["labels"], truth["surface_cm"].T.astype(float)
    found = np.array([scene.camera(frame).position for frame in scene.keyframes])
    true = 100 * np.linalg.inv(truth["cam_from_world"][scene.keyframes])[:, :3, 3]
    turn = Rotation.align_vectors(true - true.mean(0), found - found.mean(0))[0]
    scale = np.linalg.norm(true - true.mean(0)) / np.linalg.norm(found - found.mean(0))

    def to_cm(points: Array) -> Array:
        return np.asarray(scale * turn.apply(points - found.mean(0)) + true.mean(0))

    prompted = [frame for frame in range(len(labels)) if (frame + 1) % HOLD_OUT][::3]
    ids = {f"{each['id']} {each['name']}": each["id"] for each in json.loads((capture / "objects.json").read_bytes())}
    objects = {name: scene.segment(*(gs.Mask(f, labels[f] == at) for f in prompted)) for name, at in ids.items()}
    overlaps = {name: np.zeros((2, 2)) for name in ids}
    for shot, outlines in scene.export.masks(objects):
        if (shot.frame + 1) % HOLD_OUT == 0:
            known, size = labels[shot.frame] != IGNORED, labels[shot.frame].shape
            exported = {each.name: each.mask(*size[::-1]) for each in outlines}
            for name, at in ids.items():
                masks = exported.get(name, np.zeros(size, bool)), scene.render_mask(objects[name], shot.frame)
                wanted = labels[shot.frame] == at
                overlaps[name] += [((mask & wanted).sum(), (mask & known | wanted).sum()) for mask in masks]
    print(f"{capture.name:22}{'mesh cm':>9}{'centres':>9}{'mask IoU':>10}{'rendered':>10}  closed")
    rows = []
    for name, selection in objects.items():
        mesh, visible = (
            scene.export.mesh(selection),
            surface[(truth["surface_labels"] == ids[name]) & truth["well_seen"]],
        )
        clouds = np.concatenate([mesh.vertices, mesh.triangles_center]), scene.gaussians.means[selection.mask]
        errors = [np.median(KDTree(to_cm(points)).query(visible)[0]) for points in clouds]
        rows.append([*errors, *(overlaps[name][:, 0] / np.maximum(overlaps[name][:, 1], 1))])
        print("{:22}{:9.2f}{:9.2f}{:10.3f}{:10.3f}  {}".format(name, *rows[-1], mesh.is_volume), flush=True)
    print("{:22}{:9.2f}{:9.2f}{:10.3f}{:10.3f}".format("mean", *np.mean(rows, axis=0)))
    print("cm: the median distance from the true visible surface, whose points are rounded to 1 cm.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("--truth", nargs="+", type=Path, help="a labelled capture for each scene")
    parser.add_argument("--kinds", default=",".join(QUICK), help="or all; default: %(default)s")
    parser.add_argument("--frames", type=int, default=700, help="default: %(default)s")
    args = parser.parse_args()
    if args.truth:
        for folder, capture in zip(args.scenes, args.truth, strict=True):
            accuracy(folder, capture)
        return
    with tempfile.TemporaryDirectory() as out:
        for folder in args.scenes:
            times(folder, [*KINDS] if args.kinds == "all" else args.kinds.split(","), args.frames, Path(out))


if __name__ == "__main__":
    main()
