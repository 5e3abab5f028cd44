"""Labelling a whole clip from one click an object, beside SAM 2's video tracking from the same clicks.

python -m benchmarks.tracking CAPTURE [--objects N]

The capture is in any layout that `evaluate` reads, and has centre clicks. Each method starts from the footage and
ends with every object's mask in every frame. IoU is pooled over the labelled frames that our scene holds out; the
tracker sees those too. It is transformers' with the same tiny weights, in float32, and encodes each frame once.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
import transformers

import geosam3d as gs
from geosam3d.core.arrays import Array
from geosam3d.evaluate.data.discover import find_captures
from geosam3d.evaluate.data.labelled import Labelled
from geosam3d.io.footage import open_footage
from geosam3d.models import Sam2
from geosam3d.models.pixels import IMAGENET, normalised
from geosam3d.models.sam2.encoder import IMAGE_SIZE

Masks = Iterator[tuple[int, int, Array]]  # frame, the thing's id, (H, W) bool


def ours(labelled: Labelled, clicks: dict[int, gs.Click], work: Path) -> Masks:
    scene = gs.reconstruct(labelled.source, work / "scene", hold_out=labelled.hold_out)
    for thing, click in clicks.items():
        scene.save(str(thing), scene.segment(click))
    for shot, outlines in scene.export.masks([str(thing) for thing in clicks]):
        yield from ((shot.frame, int(each.name), each.mask(*shot.picture.shape[1::-1])) for each in outlines)


@torch.inference_mode()
def tracking(labelled: Labelled, clicks: dict[int, gs.Click], work: Path) -> Masks:
    model, footage = (
        transformers.Sam2VideoModel.from_pretrained(Sam2().checkpoint.folder),
        open_footage(labelled.source),
    )
    pixels = [normalised(rgb, IMAGE_SIZE, IMAGE_SIZE, IMAGENET) for _, rgb in footage.read(range(len(footage)))]
    video, cache = torch.from_numpy(np.concatenate(pixels)).permute(0, 3, 1, 2).contiguous(), None
    for thing, click in clicks.items():
        size = footage.size(click.frame)
        session = transformers.Sam2VideoInferenceSession(
            video, size[1], size[0], dtype=torch.float32, max_vision_features_cache_size=len(video)
        )
        session.cache = cache = cache or session.cache
        point = torch.tensor([[[[click.x, click.y]]]]) * IMAGE_SIZE / torch.tensor(size)
        inputs = {"point_coords": point, "point_labels": torch.ones(1, 1, 1, dtype=torch.int32)}
        session.add_point_inputs(session.obj_id_to_idx(thing), click.frame, inputs)
        session.obj_with_new_inputs = [thing]
        for reverse in (False, True):
            for output in model.propagate_in_video_iterator(session, click.frame, reverse=reverse):
                logits = output.pred_masks[0, 0].numpy()
                yield output.frame_idx, thing, cv2.resize(logits, footage.size(output.frame_idx)) > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--objects", type=int, help="only the first so many")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        labelled = find_captures(arguments.capture, Path(folder))[0].load()
        clicks = {thing.id: thing.prompts["center"][0] for thing in labelled.things[: arguments.objects]}
        for method in (ours, tracking):
            start = time.perf_counter()
            found = method(labelled, clicks, Path(folder))
            masks = {(frame, thing): mask for frame, thing, mask in found if frame in labelled.scored_frames}
            seconds, counts = time.perf_counter() - start, np.zeros((len(clicks), 2))
            for row, thing in enumerate(clicks):
                for frame in labelled.scored_frames:
                    true, unknown = labelled.outline(frame, thing)
                    mask = masks.get((frame, thing), False) & ~unknown
                    counts[row] += (mask & true).sum(), (mask | true).sum()
            ious = counts[:, 0] / counts[:, 1]
            print(f"{method.__name__:<10}{seconds:6.0f} s  IoU {ious.mean():.3f}  {ious.round(2)}", flush=True)


if __name__ == "__main__":
    main()
