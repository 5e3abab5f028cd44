"""A labelled capture: video.mp4 or images/, objects.json, and truth.npz or labels/ for a few frames.

In objects.json, `prompts` and each of its keys are optional, and `boundary` and `random` are clicks like `center`:

    [{"id": 1, "name": "mug", "prompts": {"center": {"frame": 4, "x": 294, "y": 333},
                                          "box": {"frame": 4, "x0": 205, "y0": 305, "x1": 346, "y1": 348}}}]

truth.npz holds `labels` (frames, height, width), in which 0 is the room and 255 is ignored. With a surface, any 255
marks the capture as dynamic. For 3D figures it also holds `surface_cm` (3, M), the visible surface in centimetres;
`surface_labels` (M); `well_seen` (M), the points that are scored; and `cam_from_world` (frames, 4, 4), in metres and
OpenCV axes. An object that no scored frame shows is excluded, and named on the capture's card.
"""

import re
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.prompts import Box, Click
from geosam3d.evaluate.data.files import listed, read_json, reading
from geosam3d.evaluate.data.labelled import HOLD_OUT, Labelled, Surface, Thing
from geosam3d.io.atomic import load_arrays
from geosam3d.io.footage import open_footage

DATASET, FILMED = "rooms", "real"  # with labels for every frame, and for a few
IGNORED = 255
SOURCES = ("video.mp4", "images")
SURFACE_ARRAYS = ("surface_cm", "surface_labels", "well_seen", "cam_from_world")


class _PromptRecord(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    frame: int = Field(ge=0)


class _ClickRecord(_PromptRecord):
    x: float
    y: float


class _BoxRecord(_PromptRecord):
    x0: float
    y0: float
    x1: float
    y1: float


class _PromptRecords(BaseModel):
    model_config = ConfigDict(extra="forbid")

    center: _ClickRecord | None = None
    boundary: _ClickRecord | None = None
    random: _ClickRecord | None = None
    box: _BoxRecord | None = None


_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _ThingRecord(BaseModel):
    id: int = Field(gt=0)
    name: _Name
    prompts: _PromptRecords = _PromptRecords()


def dataset_of(folder: Path) -> str:
    return FILMED if (folder / "labels").is_dir() and not (folder / "truth.npz").exists() else DATASET


def load_room(folder: Path) -> Labelled:
    source = next((folder / name for name in SOURCES if (folder / name).exists()), None)
    if source is None:
        raise InputError(f"{folder} has neither video.mp4 nor images/. Put the footage beside objects.json.")
    footage, listing, archive = open_footage(source), folder / "objects.json", folder / "truth.npz"
    if len(footage) < HOLD_OUT:
        raise InputError(f"{source} has {len(footage)} frames, and every {HOLD_OUT}th is scored. Give more frames.")
    shape, surface = (len(footage), *footage.size(0)[::-1]), None
    if dataset_of(folder) == FILMED:
        archive = folder / "labels"
        label_files = listed(archive, "*.png")
        labels = _label_pictures(archive, label_files, shape)
    elif not archive.exists():
        raise InputError(f"{folder} has neither truth.npz nor labels/. Put the true outlines beside objects.json.")
    else:
        label_files = [archive]
        with reading(archive):
            truth = load_arrays(archive)
            labels = dict(enumerate(_array(truth, "labels", shape, "iu")))
            surface = _surface(truth, len(footage)) if truth.keys() & SURFACE_ARRAYS[:3] else None
    with reading(listing):
        things = _things(read_json(listing, list[_ThingRecord]), shape)
    with reading(absent := folder / "absent.json"):
        absent_names = read_json(absent, list[_Name]) if absent.exists() else None
    shown = {label for frame in labels.values() for label in np.unique(frame).tolist()}
    if not any(thing.id in shown for thing in things):
        raise InputError(f"The labels in {archive} hold none of the ids in {listing.name}. Use the same ids in both.")
    scored = [frame for frame in labels if frame % HOLD_OUT == HOLD_OUT - 1]
    if not scored:
        raise InputError(f"{archive} labels none of the frames that are scored. Label some of frames 7, 15, 23, ...")
    if len(scored) == len(labels) and not any(thing.prompts for thing in things):
        raise InputError(
            f"{archive} labels only frames that are scored, so no prompt can be drawn. "
            f"Label another frame, or give prompts in {listing.name}."
        )
    return Labelled(
        name=folder.resolve().name,
        dataset=dataset_of(folder),
        source=source,
        things=[thing for thing in things if thing.id in shown],
        outline=lambda frame, thing: (labels[frame] == thing, labels[frame] == IGNORED),
        prompt_frames=[frame for frame in labels if frame not in scored],
        scored_frames=scored,
        truth_files=[listing, *label_files, *([absent] if absent.exists() else [])],
        absent=absent_names,
        surface=surface,
        dynamic=surface is not None and IGNORED in shown,
        excluded={f"{thing.name} ({thing.id})": "no frame shows it" for thing in things if thing.id not in shown},
    )


def _label_pictures(folder: Path, files: list[Path], shape: tuple[int, ...]) -> dict[int, Array]:
    if not files:
        raise InputError(f"{folder} holds no PNG. Give one for each labelled frame, named as in 7.png.")
    labels = {}
    for path in files:
        with reading(path):
            if not (path.stem.isdecimal() and int(path.stem) < shape[0]):
                raise ValueError(f"its name is not a frame number from 0 to {shape[0] - 1}")
            if int(path.stem) in labels:
                raise ValueError(f"another file labels frame {int(path.stem)} too")
            labels[int(path.stem)] = _ids(path, *shape[1:])
    return dict(sorted(labels.items()))


def _ids(path: Path, height: int, width: int) -> Array:
    """The palette indices or grey values of a PNG."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            if picture.size != (width, height):
                raise ValueError(f"it has {picture.width} x {picture.height} pixels, and the frames {width} x {height}")
            if len(picture.getbands()) > 1:
                raise ValueError(
                    f"its pixels are {picture.mode}, where each must be one id, as grey or a palette index"
                )
            return np.asarray(picture).astype(np.uint16)
    except (SyntaxError, Image.DecompressionBombError) as error:  # Pillow's words for a damaged chunk or size
        raise ValueError("it is damaged") from error


def _array(truth: dict[str, Array], name: str, shape: tuple[int, ...], kinds: str) -> Array:
    if name not in truth:
        raise ValueError(f"it has no array named {name}")
    array = truth[name]
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}, where the footage and the other arrays need {shape}")
    if array.dtype.kind not in kinds or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        raise ValueError(f"{name} must hold {'finite' if 'f' in kinds else 'whole'} numbers, and holds {array.dtype}")
    return array


def _surface(truth: dict[str, Array], frames: int) -> Surface:
    count = np.size(truth.get("surface_labels", ()))
    labels = _array(truth, "surface_labels", (count,), "iu")
    points = _array(truth, "surface_cm", (3, count), "iuf").T / 100
    well_seen = _array(truth, "well_seen", (count,), "biu").astype(bool)
    poses = _array(truth, "cam_from_world", (frames, 4, 4), "iuf").astype(float)
    known = labels != IGNORED
    if (labels < 0).any():
        raise ValueError(f"surface_labels holds {labels.min()}, where a point without a label needs {IGNORED}")
    if not labels[well_seen & known].any():
        raise ValueError("no point of an object is well_seen, so nothing could be scored")
    return Surface(points, np.where(known, labels, 0), well_seen & known, dict(enumerate(poses)))


def _things(objects: list[_ThingRecord], shape: tuple[int, ...]) -> list[Thing]:
    ids = [each.id for each in objects]
    if not ids:
        raise ValueError("it lists no objects")
    if odd := [each.name for each in objects if re.search(r"[\x00-\x1f\x7f-\x9f]", each.name)]:
        raise ValueError(f"the name {odd[0]!r} holds a control character")
    if IGNORED in ids:
        raise ValueError(f"the id {IGNORED} stands for pixels that are ignored")
    if repeated := [each for each in ids if ids.count(each) > 1]:
        raise ValueError(f"two objects have the id {repeated[0]}")
    return [
        Thing(each.id, each.name, {kind: (_prompt(mark, each.name, shape),) for kind, mark in each.prompts if mark})
        for each in objects
    ]


def _prompt(mark: _ClickRecord | _BoxRecord, name: str, shape: tuple[int, ...]) -> Click | Box:
    frames, height, width = shape
    if isinstance(mark, _ClickRecord):
        inside = 0 <= mark.x < width and 0 <= mark.y < height
    else:
        inside = 0 <= mark.x0 < mark.x1 <= width and 0 <= mark.y0 < mark.y1 <= height
    if mark.frame >= frames or not inside:
        raise ValueError(f"a prompt for {name!r} lies outside the {frames} frames of {width} x {height} pixels")
    if mark.frame % HOLD_OUT == HOLD_OUT - 1:
        raise ValueError(f"a prompt for {name!r} is in frame {mark.frame}, which is held out for scoring")
    return (Click if isinstance(mark, _ClickRecord) else Box)(**mark.model_dump())
