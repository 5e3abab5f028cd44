"""Objects as rigid bodies that rest where they stood, with the files that MJCF and URDF share.

Inertia is that of the mesh as a uniform solid. Each body is levelled, and a small gap or overlap to the ground or to
the object under it is closed. One whose support was not exported gets a fixed slab to stand on.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import trimesh

from geosam3d.assets.collision import convex_parts
from geosam3d.assets.subject import shared_upright
from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.names import hyphenated, safe_file_name
from geosam3d.core.progress import Notice
from geosam3d.export.mesh_files import Part, write_obj
from geosam3d.export.meshes import painted, surfaces
from geosam3d.export.placement import Placement
from geosam3d.export.request import Request
from geosam3d.io.atomic import write_json

MODEL = "model"  # the stem of the file that holds all the bodies
DENSITY = 500.0  # kg/m³ if none is given: about that of wood, or of a half-full container
SETTLE = 0.03  # of the views' usual depth: the gap or overlap that is taken for an error, and closed


@dataclass(frozen=True, eq=False)
class Body:
    """In its own frame, whose origin lies under its middle, with Z up."""

    name: str  # safe as a file's stem and in XML
    hulls: list[trimesh.Trimesh]
    mass: float
    centre: Array  # (3,) of mass
    inertia: Array  # (3, 3) about that centre
    position: Array  # (3,) of its origin among the others
    textured: bool
    propped: bool = False  # what it stood on was not exported, so it needs a fixed slab under it

    @property
    def collision_names(self) -> list[str]:
        return [f"{self.name}.collision{at}" for at in range(len(self.hulls))]

    @property
    def bounds(self) -> Array:
        """(2, 3) in its own frame."""
        corners = np.concatenate([hull.vertices for hull in self.hulls])
        return np.array([corners.min(0), corners.max(0)])


def write_bodies(request: Request) -> list[Body]:
    """Writes each one's meshes, and `transform.json`."""
    masses, folder = _masses(request), request.path
    if request.up not in (None, "z"):
        raise InputError(f"Up cannot be {request.up!r} in {request.kind.key!r}: simulators have Z up. Leave it out.")
    bodies, placements, points = [], [], []
    for stem, (name, subject, mesh) in zip(_stems([*request.named]), surfaces(request), strict=True):
        placement = Placement.standing(mesh.vertices, subject.upright, "z", request.metres_per_unit)
        part = replace(painted(stem, subject, mesh, request.texture), vertices=placement.points(mesh.vertices))
        write_obj(folder / f"{stem}.obj", [part], placement.record, folder / f"{stem}.png")
        solid = trimesh.Trimesh(part.vertices, part.faces, process=False)
        solid.density = masses[name] / solid.volume if name in masses else request.density or DENSITY
        properties = float(solid.mass), solid.center_mass, solid.moment_inertia
        body = Body(stem, convex_parts(solid), *properties, placement.origin, request.texture)
        for label, hull in zip(body.collision_names, body.hulls, strict=True):
            write_obj(folder / f"{label}.obj", [Part(label, hull.vertices, hull.faces)], placement.record)
        bodies.append(body)
        placements.append(placement)
        points.append(mesh.vertices)
    if request.density is None and len(masses) < len(bodies):
        request.listener(Notice(f"Mass is a guess, from a density of {DENSITY:g} kg/m³. Give --mass or --density."))
    upright = shared_upright([*request.subjects.values()])
    world = Placement.standing(np.concatenate(points), upright, "z", request.metres_per_unit)
    bodies = [replace(body, position=world.points(body.position)) for body in bodies]
    bodies = settled(bodies, SETTLE * world.scale * request.capture.scale)
    described = [
        {"name": name, "body": body.name, "mass": body.mass, "position": body.position.tolist()} | placement.record
        for name, body, placement in zip(request.named, bodies, placements, strict=True)
    ]
    write_json(folder / "transform.json", world.record | {"objects": described}, indent=1)
    return bodies


def settled(bodies: list[Body], tolerance: float) -> list[Body]:
    """Each moved up or down by at most `tolerance`, onto the ground or onto a lower body. The others are propped."""
    done: dict[int, Body] = {}
    for at in np.argsort([body.position[2] for body in bodies], kind="stable").tolist():
        body = bodies[at]
        gaps = [body.position[2], *(_gap(body, lower) for lower in done.values())]
        gap = min((each for each in gaps if each > -tolerance), default=np.inf)  # a deep overlap is a neighbour's
        rests = bool(gap < tolerance)
        done[at] = replace(body, position=body.position - (0, 0, gap if rests else 0), propped=not rests)
    return [done[at] for at in range(len(bodies))]


def _gap(upper: Body, lower: Body) -> float:
    """How far `upper` can sink before the two touch. Infinite if it would miss."""
    shift = upper.position - lower.position
    return min(_drop(upper.hulls, shift, lower.hulls, 1), _drop(lower.hulls, -shift, upper.hulls, -1))


def _drop(hulls: list[trimesh.Trimesh], shift: Array, others: list[trimesh.Trimesh], sign: int) -> float:
    """How far the shifted hulls' corners are above the tops of `others`, or with a negative sign under their bases."""
    points, least = np.concatenate([hull.vertices for hull in hulls]) + shift, np.inf
    for other in others:
        normals, (low, high) = other.face_normals, other.bounds[:, :2]
        over = points[((points[:, :2] >= low) & (points[:, :2] <= high)).all(1)]
        heights = over @ normals.T - (normals * other.triangles[:, 0]).sum(1)
        facing = sign * normals[:, 2] > 0
        falls = heights / np.where(facing, 1, -1) / np.maximum(np.abs(normals[:, 2]), 1e-9)
        enters, leaves = falls[:, facing].max(1), falls[:, ~facing].min(1)
        least = min(least, enters[enters <= leaves].min(initial=np.inf))
    return float(least)


def _masses(request: Request) -> dict[str, float]:
    names, mass = [*request.named], request.mass
    if isinstance(mass, Mapping):
        if unknown := [name for name in mass if name not in names]:
            raise InputError(f"A mass is given for {unknown[0]!r}, which is not exported. Check its name.")
        return dict(mass)
    if mass is not None and len(names) > 1:
        raise InputError('One mass cannot serve several objects. Give a density, or in Python mass={"mug": 0.3}.')
    if mass is not None and request.density is not None:
        raise InputError("Both a mass and a density were given, and each follows from the other. Give one.")
    return {} if mass is None else {names[0]: mass}


def _stems(names: list[str]) -> list[str]:
    """Plain ASCII, which every simulator can open, and all different."""
    taken = [MODEL, "world"]
    for name in names:
        stem = safe_file_name(hyphenated(name, ascii_only=True) or "object")
        options = [stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2))]
        taken.append(next(each for each in options if each not in taken))
    return taken[2:]
