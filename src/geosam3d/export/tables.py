"""Objects as numbers: labels, points and boxes."""

from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.prompts import Box3D
from geosam3d.export.bounds import corners
from geosam3d.export.placing import Placement
from geosam3d.export.targets import write_json
from geosam3d.io.atomic import replacing

MIN_OPACITY = 0.1  # of a point in a cloud


def label_rows(masks: list[Array]) -> Array:
    """(N,) int32: 0 for the rest of the scene, then 1 for the first mask. Where masks overlap, the smallest wins."""
    labels = np.zeros(len(masks[0]), np.int32)
    for at in np.argsort([-mask.sum() for mask in masks], kind="stable"):
        labels[masks[at]] = at + 1
    return labels


def write_points(path: Path, parts: list[Gaussians], placement: Placement) -> None:
    """A plain PLY of the Gaussians' centres and colours, each labelled with its part, from 1."""
    whole = Gaussians.concatenate(parts)
    labels = np.repeat(np.arange(1, len(parts) + 1), [len(part) for part in parts])
    points = np.empty(len(whole), [("position", "<f4", 3), ("colour", "u1", 3), ("label", "<i4")])
    points["position"], points["colour"] = placement.points(whole.means), np.rint(255 * whole.colors)
    points["label"] = labels
    points = points[whole.opacities >= min(MIN_OPACITY, whole.opacities.max())]
    properties = "float x", "float y", "float z", "uchar red", "uchar green", "uchar blue", "int label"
    header = ["ply", "format binary_little_endian 1.0", f"comment units: {placement.units}"]
    header += [f"element vertex {len(points)}", *(f"property {each}" for each in properties), "end_header", ""]
    with replacing(path) as draft:
        draft.write_bytes("\n".join(header).encode() + points.tobytes())


def write_boxes(path: Path, boxes: dict[str, Box3D], up: Array, placement: Placement) -> None:
    def described(name: str, box: Box3D) -> dict[str, object]:
        centre, size = placement.points(np.array(box.center)), placement.scale * np.array(box.size)
        axes = placement.rotation @ np.asarray(box.rotation)
        values = {"center": centre, "size": size, "rotation": axes, "corners": placement.points(corners(box))}
        return {"name": name} | {key: value.tolist() for key, value in values.items()}

    objects = [described(name, box) for name, box in boxes.items()]
    write_json(path, {"units": placement.units, "up": (placement.rotation @ up).tolist(), "objects": objects}, indent=1)
