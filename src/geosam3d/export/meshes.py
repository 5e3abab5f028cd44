"""Meshes, and their files."""

from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from trimesh.exchange.gltf import export_glb
from trimesh.exchange.obj import export_obj

from geosam3d.assets.fusion import fuse
from geosam3d.assets.subject import Subject, shared_upright
from geosam3d.core.arrays import Array
from geosam3d.core.progress import Notice, Progress, Stage
from geosam3d.export.placement import Placement
from geosam3d.export.request import Request
from geosam3d.geometry.bounds import extremes
from geosam3d.io.atomic import replacing

HULL_CORNERS = 250  # PhysX and Unity take up to 255


def closed_mesh(subject: Subject) -> trimesh.Trimesh:
    vertices, faces, colours = fuse(subject)
    return trimesh.Trimesh(vertices, faces, vertex_colors=np.rint(255 * colours).astype(np.uint8), process=False)


def convex_hull(mesh: trimesh.Trimesh, up: Array) -> trimesh.Trimesh:
    """Through the vertices that reach farthest in evenly spread directions. Those near -`up` keep its base flat."""
    rng, points = np.random.default_rng(0), np.asarray(mesh.vertices)
    directions = rng.normal(size=(HULL_CORNERS, 3))
    directions[:40] -= 1000 * up
    hull: trimesh.Trimesh = trimesh.convex.convex_hull(extremes(points, directions))
    return hull


def write_hulls(request: Request) -> None:
    write_meshes(request, hulls=True)


def write_meshes(request: Request, hulls: bool = False) -> None:
    """The objects' meshes or their convex hulls, as they stand to each other, on the origin."""
    path, subjects, listener = request.path, request.subjects, request.listener
    up = request.up or ("y" if path.suffix.lower() == ".glb" else "z")
    meshes = {}
    for name, subject in subjects.items():
        meshes[name] = closed_mesh(subject)
        listener(Progress(Stage.MESHES, len(meshes), len(subjects)))
        if subject.floor is None:
            listener(Notice(f"No floor or table was found under {name!r}, so its underside is a guess."))
    points = np.concatenate([mesh.vertices for mesh in meshes.values()])
    if hulls:
        meshes = {name: convex_hull(mesh, subjects[name].upright[2]) for name, mesh in meshes.items()}
    _write(path, meshes, Placement.standing(points, shared_upright([*subjects.values()]), up, request.metres_per_unit))


def _write(path: Path, meshes: dict[str, trimesh.Trimesh], placement: Placement) -> None:
    """An OBJ or a GLB, with one named part for each mesh."""
    scene, is_glb = trimesh.Scene(metadata={"units": placement.units}), path.suffix.lower() == ".glb"
    for name, mesh in meshes.items():
        visual = mesh.visual
        colours = visual.vertex_colors if isinstance(visual, trimesh.visual.ColorVisuals) and visual.defined else None
        if colours is not None and is_glb:  # glTF's vertex colours are linear
            colours = np.rint(255 * trimesh.visual.color.srgb_to_linear(colours[:, :3] / 255)).astype(np.uint8)
        part = trimesh.Trimesh(placement.points(mesh.vertices), mesh.faces, vertex_colors=colours, process=False)
        part.metadata["name"] = name
        scene.add_geometry(part, geom_name=name, node_name=f"{name} mesh")  # trimesh's root is named "world"
    with replacing(path) as draft:
        if is_glb:
            draft.write_bytes(export_glb(scene, include_normals=True, tree_postprocessor=_make_matte))
        else:
            text = export_obj(scene, include_normals=False, header=f"units: {placement.units}")
            draft.write_text(text, encoding="utf-8")


def _make_matte(tree: dict[str, Any]) -> None:
    """glTF's default material is metal, which shows nearly black."""
    tree["materials"] = [{"pbrMetallicRoughness": {"metallicFactor": 0.0}}]
    for mesh in tree["meshes"]:
        for primitive in mesh["primitives"]:
            primitive["material"] = 0
