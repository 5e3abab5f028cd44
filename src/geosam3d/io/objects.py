"""A named selection as one file."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import PromptError
from geosam3d.core.names import as_category, printable
from geosam3d.core.prompts import Box, Click, Mask, Prompt, Scribble, Text
from geosam3d.core.selection import Selection
from geosam3d.io.atomic import load_arrays, save_arrays
from geosam3d.io.frames import check_camera

_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Click, Box, Mask, Scribble, Text, Camera)}


def write_object(path: Path, name: str, selection: Selection) -> None:
    arrays = {"probability": selection.probability.astype(np.float32)}

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, np.ndarray):
            key = f"array_{len(arrays)}"
            arrays[key] = value
            return {"array": key}
        return {"kind": type(value).__name__} | {field.name: getattr(value, field.name) for field in fields(value)}

    details = {field.name: getattr(selection, field.name) for field in fields(selection) if field.name not in arrays}
    text = json.dumps({"name": name} | details, default=encode)
    save_arrays(path, arrays | {"details": np.array(text)}, compress=True)


def read_name(path: Path) -> str:
    return str(json.loads(str(load_arrays(path, "details")["details"]))["name"])


def read_object(path: Path) -> Selection:
    arrays = load_arrays(path)

    def decode(record: dict[str, Any]) -> Array | object:
        if "array" in record:
            return arrays[record["array"]]
        values: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in record.items()
        }
        if "mask" in values:  # an object of format version 1 may hold numbers here, and was made from all but zero
            values["mask"] = np.asarray(values["mask"], bool)
        value = _KINDS[values.pop("kind")](**values) if "kind" in values else values
        if isinstance(value, Camera):
            check_camera(value)
        return value

    try:
        details = json.loads(str(arrays["details"]), object_hook=decode)
    except PromptError as error:
        raise ValueError("not a prompt") from error
    probability, prompts, doubt = arrays["probability"], tuple(details["prompts"]), details["doubt"]
    if probability.dtype != np.float32 or probability.ndim != 1 or not all(isinstance(p, Prompt) for p in prompts):
        raise ValueError("not a selection")
    confidence = float(details["confidence"])
    category = as_category(details.get("category") or "") or None
    return Selection(probability, str(details["scene_key"]), prompts, confidence, doubt and printable(doubt), category)
