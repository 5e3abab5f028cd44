"""Exported masks beside `render_mask`, and the time that they take.

python benchmarks/training_sets.py SCENE... --truth CAPTURE...

A capture holds objects.json and labels/FRAME.png, and its scene was made with hold_out=8. Objects are selected with
their true masks in the frames that are not held out, saved in the scene for the next run, and scored in the others.
Times are for all of a scene's objects together, over its first frames.
"""

import argparse
import json
import time
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

import geosam3d as gs
from geosam3d.export.frame_masks import Shot, tracer_of

IGNORED, TIMED_FRAMES = 255, 160


def measure(folder: Path, capture: Path) -> np.ndarray:
    """(objects, 2): the IoU of the exported masks, and of the rendered ones."""
    scene = gs.Scene.open(folder)
    labels = {int(path.stem): np.asarray(Image.open(path)) for path in capture.glob("labels/*.png")}
    scored = [frame for frame in labels if scene.indexer.capture.is_held_out(frame)]
    ids = {f"{each['name']} {each['id']}": each["id"] for each in json.loads((capture / "objects.json").read_bytes())}
    for name in ids.keys() - scene.objects:
        prompts = [gs.Mask(frame, labels[frame] == ids[name]) for frame in labels if frame not in scored]
        scene.save(name, scene.segment(*prompts))
    tracer = tracer_of(scene.indexer.capture, {name: scene.load(name) for name in ids})
    counts = np.zeros((len(ids), 2, 2))
    for frame, picture in scene.pictures(scored):
        truth, outlines = labels[frame], tracer.outlines(Shot(frame, picture, scene.camera(frame)))
        exported = {each.name: each.mask(*truth.shape[::-1]) for each in outlines}
        for row, (name, at) in enumerate(ids.items()):
            for column, mask in enumerate((exported.get(name, False), scene.render_mask(name, frame))):
                counts[row, column] += (mask & (truth == at)).sum(), (mask & (truth != IGNORED) | (truth == at)).sum()
    scores = counts[..., 0] / np.maximum(counts[..., 1], 1)
    frames, wall, cpu = scene.export.masks(list(ids)), time.perf_counter(), time.process_time()
    count = sum(1 for _ in islice(frames, TIMED_FRAMES))
    speed = (
        f"{count / (time.perf_counter() - wall):.0f} frames a second, {(time.process_time() - cpu) / count:.3f} CPU s"
    )
    print(f"{capture.name:10}{scores.mean(0).round(3)}  {len(ids)} objects in {picture.shape[1::-1]}: {speed} a frame")
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("--truth", nargs="+", type=Path, required=True, help="a labelled capture for each scene")
    args = parser.parse_args()
    exported, rendered = np.concatenate([measure(*each) for each in zip(args.scenes, args.truth, strict=True)]).mean(0)
    print(f"IoU: exported {exported:.3f}, rendered {rendered:.3f}")


if __name__ == "__main__":
    main()
