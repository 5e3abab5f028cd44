"""Objects as splats, the scene without them, and the scene with their labels.

A Gaussian that several objects share is written once. In a labelled splat, `label` is 0 for the rest, then come the
objects that were given, then the rest of the inventory under a model's guesses. `NAME.ply.names.json` lists them.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from geosam3d.assets.patch import mend
from geosam3d.assets.subject import Subject
from geosam3d.core.errors import ModelError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.progress import Listener, Notice
from geosam3d.export.kinds import NAMES, TRANSFORM, Up, companion
from geosam3d.export.request import Named, Request, SceneObjects, label_rows, union
from geosam3d.io.atomic import write_json
from geosam3d.io.splats import usual_up, write_splat

LABEL = "label"  # the PLY property
OPEN = 0.1  # of an object's pixels that may be see-through without it, before the user is told
SAME_OBJECT = 0.5  # the IoU from which an item of the inventory is an object that was given


def write_objects(request: Request) -> None:
    if any(each.is_refitted for each in request.subjects.values()):
        _write(request, Gaussians.concatenate(request.parts()))
    else:
        _write(request, request.capture.gaussians[union(request.named).mask])
    request.note_unseen()


def write_rest(request: Request) -> None:
    _write(request, without(request.objects, request.named, request.patch, request.listener))


def write_labelled(request: Request) -> None:
    """The objects that were given, then the rest of the inventory. Where objects overlap, the smallest wins."""
    scene, named = request.capture.gaussians, _with_inventory(request)
    labels = label_rows(named) if named else np.zeros(len(scene), np.int32)
    old = {} if scene.extras is None else {name: scene.extras[name] for name in scene.extras.dtype.names or ()}
    columns = old | {LABEL: labels}
    extras = np.empty(len(scene), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        extras[name] = values
    _write(request, replace(scene, extras=extras))
    counts = np.bincount(labels, minlength=len(named) + 1).tolist()
    table = [{LABEL: at, "name": name, "gaussians": counts[at]} for at, name in enumerate(["", *named])]
    write_json(companion(request.path, NAMES), table, indent=1)


def _with_inventory(request: Request) -> Named:
    """Items are named by a model's guess, and numbered where names repeat."""
    items, named = None, dict(request.named)
    with suppress(ModelError):
        items = request.inventory(names=True)
    if items is None:
        items = request.inventory()
        request.listener(Notice("The model that names things cannot be loaded, so the objects are only numbered."))
    for item in items:
        mask, stem = item.selection.mask, item.label or "object"
        if all((mask & each.mask).sum() < SAME_OBJECT * (mask | each.mask).sum() for each in request.named.values()):
            options = [stem, *(f"{stem} {number}" for number in range(2, len(named) + 2))]
            named[next(each for each in options if each not in named)] = item.selection
    return named


def without(objects: SceneObjects, named: Named, patch: bool, listener: Listener) -> Gaussians:
    capture, kept = objects.capture, ~union(named).mask
    if not patch:
        return capture.gaussians[kept]
    patches, dropped = [], np.zeros(len(kept), bool)
    for name, selection in named.items():
        rows = kept | selection.mask  # no patch may lie on another object that is removed
        scene, mask = capture.gaussians[rows], selection.mask[rows]
        repair = mend(Subject(scene, mask, objects.cameras, capture.upright, None, capture.device))
        dropped[rows] |= repair.dropped
        patches += repair.patches
        if not repair.patches:
            listener(Notice(f"No plane fits under or behind {name!r}, so a hole remains where it hid the scene."))
        elif repair.open_share > OPEN:
            listener(Notice(f"Behind {repair.open_share:.0%} of {name!r} nothing was filmed, so a hole remains there."))
    return Gaussians.concatenate([capture.gaussians[kept & ~dropped], *patches])


def _write(request: Request, gaussians: Gaussians) -> None:
    path = request.path
    placement = request.placement(_up_axis(path, request.up))
    write_splat(path, placement.gaussians(gaussians))
    if request.upright or request.up:
        turn = np.diag([-1, -1, 1] if path.suffix.lower() == ".glb" else [1, 1, 1])  # as its writer turns it
        write_json(companion(path, TRANSFORM), replace(placement, rotation=turn @ placement.rotation).record, indent=1)


def _up_axis(path: Path, asked: Up | None) -> Up:
    """In the coordinates that the file's writer takes."""
    suffix = path.suffix.lower()
    if asked is None:
        return "y" if usual_up(suffix)[1] > 0 else "-y"
    flipped: dict[Up, Up] = {"y": "-y", "-y": "y"} if suffix == ".glb" else {}  # its writer turns half round Z
    return flipped.get(asked, asked)
