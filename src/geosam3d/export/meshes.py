"""Objects as meshes."""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import trimesh

from geosam3d.assets.collision import convex_hull
from geosam3d.assets.fusion import Volume, fuse
from geosam3d.assets.subject import Subject, shared_upright
from geosam3d.assets.surface import surface_of
from geosam3d.assets.texture import Painter
from geosam3d.core.progress import Notice, Progress, Stage
from geosam3d.export.kinds import FACES
from geosam3d.export.mesh_files import Part, write_glb, write_obj
from geosam3d.export.placement import Placement
from geosam3d.export.request import Request

_volumes: WeakKeyDictionary[Subject, Volume] = WeakKeyDictionary()


def _surface(subject: Subject, faces: int) -> trimesh.Trimesh:
    """Fusing takes most of the time, so an object's volume serves all its exports."""
    if subject not in _volumes:
        _volumes[subject] = fuse(subject)
    return surface_of(_volumes[subject], faces)


def closed_mesh(subject: Subject, faces: int = FACES) -> trimesh.Trimesh:
    """In the scene's coordinates, with vertex colours."""
    mesh = _surface(subject, faces)
    mesh.visual = trimesh.visual.ColorVisuals(mesh, vertex_colors=Painter(mesh, subject.photos()).vertex_colours())
    return mesh


def surfaces(request: Request) -> Iterator[tuple[str, Subject, trimesh.Trimesh]]:
    """Each object's mesh, without colour. The listener hears what is a guess."""
    for done, (name, subject) in enumerate(request.subjects.items()):
        request.listener(Progress(Stage.MESHES, done, len(request.subjects)))
        yield name, subject, _surface(subject, request.faces)
        if subject.floor is None:
            request.listener(Notice(f"No floor or table was found under {name!r}, so its underside is a guess."))
    request.listener(Progress(Stage.MESHES, len(request.subjects), len(request.subjects)))
    request.note_unseen()


def painted(name: str, subject: Subject, mesh: trimesh.Trimesh, textured: bool) -> Part:
    painter = Painter(mesh, subject.photos())
    return Part(name, mesh.vertices, mesh.faces, painter.vertex_colours(), painter.texture() if textured else None)


def write_hulls(request: Request) -> None:
    hulls = {name: convex_hull(mesh.vertices, subject.upright[2]) for name, subject, mesh in surfaces(request)}
    _write(request, [Part(name, hull.vertices, hull.faces) for name, hull in hulls.items()])


def write_meshes(request: Request) -> None:
    _write(request, [painted(*each, request.texture) for each in surfaces(request)])


def _write(request: Request, parts: list[Part]) -> None:
    """As they stand to each other, on the origin."""
    is_glb = request.path.suffix.lower() == ".glb"
    points, upright = np.concatenate([part.vertices for part in parts]), shared_upright([*request.subjects.values()])
    placement = Placement.standing(points, upright, request.up or ("y" if is_glb else "z"), request.metres_per_unit)
    placed = [replace(part, vertices=placement.points(part.vertices)) for part in parts]
    (write_glb if is_glb else write_obj)(request.path, placed, placement.record)
