"""Training data for detection and segmentation: frames with PNG masks, COCO or YOLO.

PNG masks are palette indices, but over 254 instances take 16-bit grey, and smaller objects lie on top. COCO's file
names are relative to `images/SPLIT`. In YOLO an object has one polygon, whose pieces and holes are joined by bridges of
no width. Datumaro imports COCO as `coco_instances`, and of YOLO it reads only the boxes.

`frames.json` has `classes`, `instances` with their confidence, the counts of what was `left_out`, and `frames`. A frame
has its clip, split and files, and its objects in the order of YOLO's rows, each with `name`, `category`, `instance_id`
and `box` (x0, y0, x1, y1, the last two exclusive).
"""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.export.annotations import class_colour, polygon, run_lengths
from geosam3d.export.frame_masks import Outline, Shot, Trace
from geosam3d.export.request import Request
from geosam3d.export.training_set import LABELLED, SPLIT, Record, Sample, TrainingSet
from geosam3d.io.atomic import write_json

MAX_PALETTE_LABELS = 254  # 255 means "ignore" to most trainers
_PALETTE = bytes([0, 0, 0, *(value for index in range(255) for value in class_colour(index))])


def write_dataset(request: Request) -> None:
    """As masks, coco or yolo. All have images/ and frames.json."""
    folder, layout, dataset = request.path, request.kind.key, TrainingSet(request)
    if layout == "masks" and (count := len(dataset.classes)) > MAX_PALETTE_LABELS:
        raise InputError(f"A PNG mask holds {MAX_PALETTE_LABELS} classes, not {count}. Export COCO or YOLO.")
    labellers: dict[str, Callable[[Sample, list[Outline]], None]]
    labellers = {"masks": partial(_write_masks, dataset.instance_count), "coco": _keep_runs, "yolo": _write_rows}

    def write_frame(sample: Sample, shot: Shot, trace: Trace) -> None:
        save_frame(sample.file(f"images/{SPLIT}/{sample.stem}.jpg", "image"), shot)
        labellers[layout](sample, trace.outlines)

    samples = dataset.write(write_frame)
    splits = sorted({each.split for each in samples})
    if layout == "coco":
        for split in splits:
            chosen = [each for each in samples if each.split == split]
            write_json(folder / "annotations" / f"instances_{split}.json", _coco(chosen, dataset.classes))
    if layout == "yolo":
        # With no `path`, Ultralytics starts from this file's folder.
        data = {split: f"images/{split}" for split in splits} | {"names": dict(enumerate(dataset.classes))}
        (folder / "data.yaml").write_text(yaml.safe_dump(data, sort_keys=False), encoding="utf-8")


def save_frame(path: Path, shot: Shot) -> None:
    Image.fromarray(shot.picture).save(path, quality=95)


def _write_masks(instance_count: int, sample: Sample, outlines: list[Outline]) -> None:
    by_class, by_instance = np.zeros((2, sample.camera.height, sample.camera.width), np.uint16)
    for each in outlines:  # largest first, so that a part shows on top of its whole
        instance = sample.clip.instances[each.name]
        by_class[each.window][each.inside] = 1 + instance.class_index
        by_instance[each.window][each.inside] = instance.id
    _save_labels(sample.file(f"masks/{SPLIT}/{sample.stem}.png", "mask"), by_class, True)
    path = sample.file(f"instances/{SPLIT}/{sample.stem}.png", "instances")
    _save_labels(path, by_instance, instance_count <= MAX_PALETTE_LABELS)


def _save_labels(path: Path, labels: Array, with_palette: bool) -> None:
    image = Image.fromarray(labels.astype(np.uint8) if with_palette else labels)
    if with_palette:
        image.putpalette(_PALETTE)
    image.save(path, compress_type=zlib.Z_RLE)


def _write_rows(sample: Sample, outlines: list[Outline]) -> None:
    """Polygons where Ultralytics looks, and boxes where Datumaro, which reads no YOLO polygons, looks first."""
    size = sample.camera.width, sample.camera.height
    polygons, boxes = "", ""
    for each in outlines:
        index = sample.clip.instances[each.name].class_index
        low, high = np.reshape(each.box, (2, 2))
        polygons += _row(index, polygon(each) / size)
        boxes += _row(index, np.array([(low + high) / 2, high - low]) / size)
    sample.file(f"labels/{SPLIT}/{sample.stem}.txt", "labels").write_text(polygons)
    sample.file(f"annotations/{SPLIT}/{sample.stem}.txt", "boxes").write_text(boxes)


def _row(index: int, values: Array) -> str:
    return f"{index} {' '.join(f'{each:.6f}' for each in values.ravel().tolist())}\n"


def _keep_runs(sample: Sample, outlines: list[Outline]) -> None:
    sample.details = {each.name: run_lengths(each, sample.camera.width, sample.camera.height) for each in outlines}


def _coco(samples: list[Sample], classes: list[str]) -> Record:
    images: list[Record] = []
    annotations: list[Record] = []
    for image_id, sample in enumerate(samples, 1):
        record = sample.record()
        details = {key: record[key] for key in ("width", "height", "clip", "frame", "covered")}
        images.append({"id": image_id, "file_name": Path(record["image"]).name} | details)
        for entry in sample.objects:
            x0, y0, x1, y1 = entry["box"]
            instance = sample.clip.instances[entry["name"]]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": 1 + instance.class_index,
                    "instance_id": instance.id,
                    "attributes": {"instance_id": instance.id},  # importers drop other keys
                    "segmentation": sample.details[entry["name"]],
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "area": entry["area"],
                    "iscrowd": 0,
                    "covered": entry["covered"],
                }
            )
    categories = [{"id": at, "name": name, "supercategory": ""} for at, name in enumerate(classes, 1)]
    about = {"info": {"description": LABELLED}, "licenses": []}
    return about | {"images": images, "annotations": annotations, "categories": categories}
