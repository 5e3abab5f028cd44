"""Training data: the frames of one or more clips with their masks, as PNGs, COCO or YOLO."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from PIL import Image

from geosam3d.core.errors import InputError
from geosam3d.core.names import slug
from geosam3d.core.parallel import parallel_map
from geosam3d.core.progress import Notice
from geosam3d.export.annotations import class_colour, polygon, run_lengths
from geosam3d.export.frame_masks import Shot, Tracer, batches, shots_of, tracer_of
from geosam3d.export.request import Named, Request
from geosam3d.io.atomic import write_json
from geosam3d.recon.capture import Capture

VALIDATION_SHARE = 0.2  # of the clips
MAX_PNG_CLASSES = 254  # 255 means "ignore" to most trainers
LABELLED = "Model-labelled: rendered from objects selected in 3D with GeoSAM-3D"
_PALETTE = bytes([0, 0, 0, *(value for index in range(255) for value in class_colour(index))])
Record = dict[str, Any]


@dataclass(frozen=True)
class Clip:
    source: str  # its file's name
    identity: str  # the same for all scenes of one piece of footage
    shots: Iterable[Shot]
    tracer: Tracer


def write_dataset(request: Request) -> None:
    """As masks, coco or yolo. All have images/ and frames.json."""
    folder, layout, listener = request.path, request.kind.key, request.listener
    clips = [_clip(objects.capture, named, request) for objects, named in request.scenes]
    classes = sorted({name for clip in clips for name in clip.tracer.names})
    if layout == "masks" and len(classes) > MAX_PNG_CLASSES:
        raise InputError(f"A PNG mask holds {MAX_PNG_CLASSES} classes, not {len(classes)}. Export COCO or YOLO.")
    splits = _splits(clips)
    records: list[Record] = []
    for number, clip in enumerate(clips):
        stem = f"{splits[number]}/{number:02}-{slug(Path(clip.source).stem)}"
        write = partial(_write_frame, folder, layout, classes, clip.tracer, stem)
        for batch in batches(shot for shot in clip.shots if shot.camera):
            records += [{"clip": clip.source, "split": splits[number]} | each for each in parallel_map(write, batch)]
    if layout == "coco":
        for split in set(splits):
            chosen = [record for record in records if record["split"] == split]
            write_json(folder / "annotations" / f"{split}.json", _coco(chosen, classes))
    if layout == "yolo":
        # With no `path`, Ultralytics starts from this file's folder. It insists on a `val`.
        data = {"train": "images/train", "val": f"images/{max(splits)}", "names": dict(enumerate(classes))}
        (folder / "data.yaml").write_text(yaml.safe_dump(data, sort_keys=False), encoding="utf-8")
    write_json(folder / "frames.json", {"description": LABELLED, "classes": classes, "frames": records})
    if "val" not in splits:
        listener(Notice("One clip gives training frames only. Add a scene of another clip to validate on."))
    if covered := sum(record["covered"] for record in records):
        listener(Notice(f'Something that moves covers an object in {covered} frames: see "covered" in frames.json.'))


def _clip(capture: Capture, named: Named, request: Request) -> Clip:
    footage, manifest = capture.footage, capture.store.manifest
    identity = footage.fingerprint() if footage else manifest.gaussians_key
    return Clip(
        manifest.source, identity, shots_of(capture, request.stride, request.listener), tracer_of(capture, named)
    )


def _splits(clips: list[Clip]) -> list[str]:
    """Frames of one clip are nearly alike, so a clip is never split. The last clips validate."""
    identities = list(dict.fromkeys(clip.identity for clip in clips))
    training = max(1, len(identities) - max(1, round(VALIDATION_SHARE * len(identities))))
    return ["train" if identities.index(clip.identity) < training else "val" for clip in clips]


def save_frame(path: Path, shot: Shot) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(shot.picture).save(path, quality=95)


def _write_frame(folder: Path, layout: str, classes: list[str], tracer: Tracer, stem: str, shot: Shot) -> Record:
    outlines, (height, width), stem = tracer.outlines(shot), shot.picture.shape[:2], f"{stem}-{shot.frame:06}"
    objects: list[Record] = [
        {"name": each.name, "box": each.box, "area": int(np.count_nonzero(each.inside)), "covered": each.covered}
        for each in outlines
    ]
    record = {"frame": shot.frame, "image": f"images/{stem}.jpg", "width": width, "height": height}
    save_frame(folder / f"images/{stem}.jpg", shot)
    if layout == "coco":
        for entry, each in zip(objects, outlines, strict=True):
            entry["segmentation"] = run_lengths(each, width, height)
    elif layout == "yolo":
        record["labels"] = name = f"labels/{stem}.txt"
        rows = [(classes.index(each.name), (polygon(each) / (width, height)).ravel()) for each in outlines]
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(f"{at} {' '.join(f'{x:.6f}' for x in xy)}\n" for at, xy in rows))
    else:
        record["mask"] = name = f"masks/{stem}.png"
        labels = np.zeros((height, width), np.uint8)
        for each in outlines:  # largest first, so that a part shows on top of its whole
            labels[each.window][each.inside] = 1 + classes.index(each.name)
        image = Image.fromarray(labels)
        image.putpalette(_PALETTE)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, compress_type=zlib.Z_RLE)
    return record | {"covered": any(each.covered for each in outlines), "objects": objects}


def _coco(records: list[Record], classes: list[str]) -> Record:
    """Takes the segmentations out of `records`."""
    images: list[Record] = []
    annotations: list[Record] = []
    for image_id, record in enumerate(records, 1):
        details = {key: record[key] for key in ("width", "height", "clip", "frame", "covered")}
        images.append({"id": image_id, "file_name": Path(record["image"]).name} | details)
        for entry in record["objects"]:
            x0, y0, x1, y1 = entry["box"]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": 1 + classes.index(entry["name"]),
                    "segmentation": entry.pop("segmentation"),
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "area": entry["area"],
                    "iscrowd": 0,
                    "covered": entry["covered"],
                }
            )
    categories = [{"id": at, "name": name} for at, name in enumerate(classes, 1)]
    return {"info": {"description": LABELLED}, "images": images, "annotations": annotations, "categories": categories}
