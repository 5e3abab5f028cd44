"""Convex stand-ins for a mesh, which is what physics engines collide."""

import numpy as np
import trimesh

from geosam3d.core.arrays import Array
from geosam3d.geometry.bounds import extremes

HULL_CORNERS = 250  # PhysX and Unity take up to 255
PARTS, PART_CORNERS = 32, 64
VOXELS = 40_000
SLACK = 4.0  # percent of a part's volume that may be air
SOLE = 0.02  # of its size: corners so near the floor are put on it


def convex_hull(points: Array, up: Array) -> trimesh.Trimesh:
    """Through the points that reach farthest in evenly spread directions. Those near -`up` keep its base flat."""
    directions = np.random.default_rng(0).normal(size=(HULL_CORNERS, 3))
    directions[:40] -= 1000 * up
    hull: trimesh.Trimesh = trimesh.convex.convex_hull(extremes(np.asarray(points), directions))
    return hull


def convex_parts(mesh: trimesh.Trimesh) -> list[trimesh.Trimesh]:
    """Up to `PARTS` hulls that together fill a mesh that stands on z = 0, and leave its hollows open."""
    size = float(mesh.extents.max())
    found = trimesh.decomposition.convex_decomposition(
        mesh.copy().apply_scale(1 / size),
        maxConvexHulls=PARTS,
        resolution=VOXELS,
        minimumVolumePercentErrorAllowed=SLACK,
        maxRecursionDepth=7,
        maxNumVerticesPerCH=PART_CORNERS,
        asyncACD=False,
    )
    parts = []
    for each in found:
        corners = size * np.array(each["vertices"])
        sole = min(SOLE * size, corners[:, 2].max() / 2)
        corners[:, 2] = np.where(corners[:, 2] < sole, 0, corners[:, 2])  # or it would rock
        if np.linalg.svd(corners - corners.mean(0), compute_uv=False)[-1] > 1e-3 * size:  # MuJoCo refuses flat hulls
            parts.append(trimesh.convex.convex_hull(corners))
    return parts or [convex_hull(mesh.vertices, np.array([0, 0, 1]))]
