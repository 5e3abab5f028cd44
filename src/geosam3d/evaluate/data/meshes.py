"""A scanned mesh with an object on each triangle, and which triangle each pixel shows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from trimesh.exchange.ply import load_ply

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.core.parallel import kernel
from geosam3d.evaluate.data.files import read_json, reading

UNKNOWN = -1
MAX_ID = np.iinfo(np.int16).max
ROOM_CLASSES = ("wall", "floor", "ceiling")
VOID_CLASSES = ("", "undefined", "split", "remove")  # the last two mark what ScanNet++'s annotators could not label


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: Array  # (V, 3), in metres
    triangles: Array  # (T, 3)
    labels: Array  # (T,) int16: a thing's id, 0 for the room, or UNKNOWN
    names: Mapping[int, str]  # of the things
    files: list[Path]


class _Segments(BaseModel):
    of_vertex: list[int] = Field(alias="segIndices")


class _Group(BaseModel):
    number: int = Field(alias="objectId", ge=0, lt=MAX_ID)
    label: str
    segments: list[int]


class _Groups(BaseModel):
    groups: list[_Group] = Field(alias="segGroups")


def read_polygons(path: Path) -> tuple[Array, Array, Any]:
    """A PLY's vertices, its faces of three or four corners, and the table of their other properties."""
    with reading(path), path.open("rb") as file:
        mesh = load_ply(file, fix_texture=False, skip_materials=True)
        if np.shape(mesh.get("faces"))[1:] not in ((3,), (4,)):
            raise ValueError("it is not a mesh of triangles or of quads")
        vertices, faces = mesh["vertices"].astype(float), mesh["faces"].astype(np.int64)
        if faces.min() < 0 or faces.max() >= len(vertices) or not np.isfinite(vertices).all():
            raise ValueError("a face has a corner that is missing or is not a number")
        return vertices, faces, mesh["metadata"]["_ply_raw"]["face"]["data"]


def labelled_mesh(vertices: Array, faces: Array, objects: Array, classes: Mapping[int, str], files: list[Path]) -> Mesh:
    """From the data set's object number for each face, and its class for each number. A thing's id is one more."""
    labels, names = np.full(MAX_ID + 1, UNKNOWN, np.int16), {}
    for number, name in classes.items():
        words = " ".join(re.split(r"[\s_-]+", name.lower())).strip()
        if words in ROOM_CLASSES:
            labels[number] = 0
        elif words not in VOID_CLASSES:
            labels[number], names[number + 1] = number + 1, words
    fans = [faces[:, [0, corner - 1, corner]] for corner in range(2, faces.shape[1])]
    of_face = labels[np.where((objects >= 0) & (objects < MAX_ID), objects, MAX_ID)]
    return Mesh(vertices, np.ascontiguousarray(np.concatenate(fans)), np.tile(of_face, len(fans)), names, files)


def read_segmented_mesh(mesh: Path, segments: Path, annotations: Path) -> Mesh:
    """As ScanNet and ScanNet++ label theirs: vertices make up segments, and segments make up objects."""
    vertices, faces, _ = read_polygons(mesh)
    known, segment = np.unique(read_json(segments, _Segments).of_vertex, return_inverse=True)
    if len(segment) != len(vertices):
        raise InputError(
            f"{segments} is for {len(segment):,} vertices, and {mesh.name} has {len(vertices):,}. "
            "Take both from the same release, and do not edit the mesh."
        )
    groups, sizes = read_json(annotations, _Groups).groups, np.bincount(segment)
    members = [(group.number, np.flatnonzero(np.isin(known, group.segments))) for group in groups]
    owners = np.full(len(known), UNKNOWN)
    for number, rows in sorted(members, key=lambda member: -sizes[member[1]].sum()):
        owners[rows] = number  # where objects overlap, the smallest wins, as in ScanNet++'s toolkit
    a, b, c = owners[segment][faces[:, :3]].T
    majority = np.where((a == b) | (a == c), a, np.where(b == c, b, UNKNOWN))
    classes = {group.number: group.label for group in groups}
    return labelled_mesh(vertices, faces, majority, classes, [mesh, segments, annotations])


def nearest_triangles(vertices: Array, triangles: Array, camera: Camera) -> tuple[Array, Array]:
    """For each pixel's centre, the nearest triangle or -1, and its depth along z or infinity. Both sides show."""
    rays = np.ascontiguousarray(camera.rays()[..., :2])
    # Through a distorting lens, a column or a row of pixels spans a range of slopes.
    columns = np.stack([rays[..., 0].min(0), rays[..., 0].max(0)])
    rows = np.stack([rays[..., 1].min(1), rays[..., 1].max(1)])
    nearest, depth = np.full(rays.shape[:2], -1, np.int32), np.full(rays.shape[:2], np.inf, np.float32)
    _draw(vertices @ camera.rotation.T + camera.cam_from_world[:3, 3], triangles, rays, columns, rows, nearest, depth)
    return nearest, depth


@kernel
def _span(local: Array, corners: Array, axis: int, slopes: Array) -> tuple[int, int]:
    """The columns or rows that a triangle may cover."""
    low, high, before, beyond = np.inf, -np.inf, True, True
    for corner in corners:
        side, depth = local[corner, axis], local[corner, 2]
        before &= side < slopes[0, 0] * depth
        beyond &= side > slopes[1, -1] * depth
        low, high = (min(low, side / depth), max(high, side / depth)) if depth > 0 else (-np.inf, np.inf)
    if before or beyond:
        return 0, 0
    return int(np.searchsorted(slopes[1], low - 1e-9)), int(np.searchsorted(slopes[0], high + 1e-9))


@kernel
def _plane(local: Array, a: int, b: int) -> tuple[float, float, float]:
    """The normal of the plane through the camera and an edge."""
    return (
        local[a, 1] * local[b, 2] - local[a, 2] * local[b, 1],
        local[a, 2] * local[b, 0] - local[a, 0] * local[b, 2],
        local[a, 0] * local[b, 1] - local[a, 1] * local[b, 0],
    )


@kernel
def _draw(
    local: Array, triangles: Array, rays: Array, columns: Array, rows: Array, nearest: Array, depth: Array
) -> None:
    """Rays are tested against the triangles, so those that reach behind the camera need no clipping."""
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        if max(local[a, 2], local[b, 2], local[c, 2]) <= 0:
            continue
        left, right = _span(local, triangles[triangle], 0, columns)
        if left >= right:
            continue
        top, bottom = _span(local, triangles[triangle], 1, rows)
        p, q, r = _plane(local, b, c), _plane(local, c, a), _plane(local, a, b)
        volume = local[a, 0] * p[0] + local[a, 1] * p[1] + local[a, 2] * p[2]
        for row in range(top, bottom):
            for column in range(left, right):
                x, y = rays[row, column, 0], rays[row, column, 1]
                u, v, w = p[0] * x + p[1] * y + p[2], q[0] * x + q[1] * y + q[2], r[0] * x + r[1] * y + r[2]
                total = u + v + w
                # The slack closes the cracks that rounding would leave along shared edges.
                if min(u * total, v * total, w * total) >= -1e-7 * total * total and total != 0:
                    distance = volume / total
                    if 0 < distance < depth[row, column]:
                        nearest[row, column], depth[row, column] = triangle, distance
