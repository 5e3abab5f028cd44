"""Objects as splats, and the scene without them."""

from pathlib import Path

import numpy as np

from geosam3d.assets.patch import mend
from geosam3d.assets.subject import Subject
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.progress import Listener, Notice
from geosam3d.export.kinds import Up
from geosam3d.export.request import Named, Request, SceneObjects, union
from geosam3d.io.splats import usual_up, write_splat


def write_objects(request: Request) -> None:
    if any(each.trimmed for each in request.subjects.values()):
        _write(request, Gaussians.concatenate(request.parts()))
    else:
        _write(request, request.capture.gaussians[union(request.named).mask])


def write_rest(request: Request) -> None:
    _write(request, without(request.objects, request.named, request.patch, request.listener))


def without(objects: SceneObjects, named: Named, patch: bool, listener: Listener) -> Gaussians:
    capture, kept = objects.capture, ~union(named).mask
    if not patch:
        return capture.gaussians[kept]
    patches, dropped = [], np.zeros(len(kept), bool)
    for name, selection in named.items():
        rows = kept | selection.mask  # no patch may lie on another object that is removed
        scene, mask = capture.gaussians[rows], selection.mask[rows]
        remains, found = mend(Subject(scene, mask, objects.cameras, capture.upright, False, capture.device))
        dropped[rows] |= remains
        patches += found
        if not found:
            listener(Notice(f"No plane fits under or behind {name!r}, so a hole remains where it hid the scene."))
    return Gaussians.concatenate([capture.gaussians[kept & ~dropped], *patches])


def _write(request: Request, gaussians: Gaussians) -> None:
    write_splat(request.path, request.placement(_up_axis(request.path, request.up)).gaussians(gaussians))


def _up_axis(path: Path, asked: Up | None) -> Up:
    """In the coordinates that the file's writer takes."""
    suffix = path.suffix.lower()
    if asked is None:
        return "y" if usual_up(suffix)[1] > 0 else "-y"
    flipped: dict[Up, Up] = {"y": "-y", "-y": "y"} if suffix == ".glb" else {}  # its writer turns half round Z
    return flipped.get(asked, asked)
