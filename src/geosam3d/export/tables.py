"""Objects as numbers: labels, points and boxes.

- labels (.npz): `labels`, one for each row of the scene's splat, and `names`. `names[labels]` is "" outside the
  objects.
- points (.ply): the Gaussians' centres, with colour and `label`, which is 1 for the first object.
- boxes (.json): `units`, `up`, `to_scene`, and each object's `center`, `size` (length, width, height), `rotation`
  (whose columns are those directions) and `corners`. The height counts from the plane that it stands on.
"""

import numpy as np

from geosam3d.core.gaussians import Gaussians
from geosam3d.core.prompts import Box3D
from geosam3d.export.request import Request, label_rows
from geosam3d.geometry.bounds import corners
from geosam3d.io.atomic import replacing, save_arrays, write_json

MIN_OPACITY = 0.1  # of a point in a cloud


def write_labels(request: Request) -> None:
    arrays = {"labels": label_rows(request.named), "names": np.array(["", *request.named])}
    save_arrays(request.path, arrays, compress=True)


def write_points(request: Request) -> None:
    """A plain PLY of the Gaussians' centres and colours, each labelled with its part, from 1."""
    parts, placement = request.parts(), request.placement()
    whole = Gaussians.concatenate(parts)
    labels = np.repeat(np.arange(1, len(parts) + 1), [len(part) for part in parts])
    points = np.empty(len(whole), [("position", "<f4", 3), ("colour", "u1", 3), ("label", "<i4")])
    points["position"], points["colour"] = placement.points(whole.means), np.rint(255 * whole.colors)
    points["label"] = labels
    points = points[whole.opacities >= min(MIN_OPACITY, whole.opacities.max())]
    properties = "float x", "float y", "float z", "uchar red", "uchar green", "uchar blue", "int label"
    header = [
        "ply",
        "format binary_little_endian 1.0",
        *(f"comment {key}: {it}" for key, it in placement.record.items()),
    ]
    header += [f"element vertex {len(points)}", *(f"property {each}" for each in properties), "end_header", ""]
    with replacing(request.path) as draft:
        draft.write_bytes("\n".join(header).encode() + points.tobytes())


def write_boxes(request: Request) -> None:
    placement, up = request.placement(), request.capture.upright[2]

    def described(name: str, box: Box3D) -> dict[str, object]:
        centre, size = placement.points(np.array(box.center)), placement.scale * np.array(box.size)
        axes = placement.rotation @ np.asarray(box.rotation)
        values = {"center": centre, "size": size, "rotation": axes, "corners": placement.points(corners(box))}
        return {"name": name} | {key: value.tolist() for key, value in values.items()}

    objects = [described(name, each.box) for name, each in request.subjects.items()]
    write_json(
        request.path, placement.record | {"up": (placement.rotation @ up).tolist(), "objects": objects}, indent=1
    )
