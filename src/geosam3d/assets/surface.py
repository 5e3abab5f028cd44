"""A closed mesh of few faces round a fused volume."""

import fast_simplification
import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric
from skimage.measure import marching_cubes
from trimesh import Trimesh

from geosam3d.assets.fusion import BAND, PAD, TOO_LITTLE, Volume
from geosam3d.core.arrays import Array
from geosam3d.core.errors import PromptError

CRUMB = 0.01  # of the largest piece's volume
MAX_REDUCTION = 8  # of the number of faces, by decimation


def surface_of(volume: Volume, max_faces: int) -> Trimesh:
    """In the scene's coordinates, with outward faces."""
    field, size = _solid_pieces(_joined(_solid_pieces(volume.field), volume.outlines)), 1.0
    if volume.stands:
        field[..., :PAD] = np.abs(field[..., PAD, None])
    while True:
        vertices, faces, _, _ = marching_cubes(np.pad(_coarser(field, size), 1, constant_values=1), 0)
        if len(faces) <= MAX_REDUCTION * max_faces and (mesh := _decimated(size * (vertices - 1), faces, max_faces)):
            break
        # Decimation pinches what is thinner than its triangles, so it starts again from fewer details.
        size *= max(1.15, 1.05 * (len(faces) / (MAX_REDUCTION * max_faces)) ** 0.5)
    vertices = np.array(mesh.vertices)
    if volume.stands:
        sole = vertices[:, 2] < min(PAD - 0.5 + 0.4 * size, vertices[:, 2].mean())
        vertices[sole, 2] = PAD - 0.5
    return Trimesh(volume.corner + vertices @ volume.steps, mesh.faces, process=False)


def _coarser(field: Array, size: float) -> Array:
    """In voxels of this size. Parts that would fall between them are thickened."""
    if size == 1:
        return field
    width = int(size) + 1
    thick = ndimage.maximum_filter(ndimage.minimum_filter(field < 0, width), 2 * width + 1)
    thin = (field < 0) & ~thick
    field = ndimage.gaussian_filter(field, size / 3)
    if thin.any():
        field = np.minimum(field, (ndimage.distance_transform_edt(~thin) - 0.7 * size) / BAND)
    shape = np.ceil(np.array(field.shape) / size).astype(int)
    return _solid_pieces(ndimage.affine_transform(field, np.full(3, size), output_shape=tuple(shape), order=1, cval=1))


def _solid_pieces(field: Array) -> Array:
    """Without crumbs and closed cavities, and with no value so near zero that two vertices would coincide."""
    labels, count = ndimage.label(field < 0)
    if not count:
        raise PromptError(TOO_LITTLE)
    sizes = np.bincount(labels.ravel()) * (np.arange(count + 1) > 0)
    air = ndimage.label(np.pad(~(sizes > CRUMB * sizes.max())[labels], 1, constant_values=True))[0]
    signs = np.where(air[1:-1, 1:-1, 1:-1] == air[0, 0, 0], 1, -1)
    return np.asarray(signs * np.maximum(np.abs(field), 0.02), np.float32)


def _joined(field: Array, outlines: Array) -> Array:
    """Pieces between which the views saw no gap are one thing, and are joined by the likeliest way."""
    labels, count = ndimage.label(field < 0)
    if count < 2:
        return field
    pieces = 1 + np.argsort(-np.bincount(labels.ravel())[1:])
    costs = np.where(field < 0, 0.01, np.where(outlines < 0.5, 0.3 + field + 3 * outlines.clip(min=0), -1))
    router = MCP_Geometric(costs, fully_connected=False)
    totals = router.find_costs([np.argwhere(labels == pieces[0])[0]])[0]
    ways = np.zeros(field.shape, bool)
    for end in ndimage.minimum_position(totals, labels, pieces[1:]):
        if np.isfinite(totals[end]):
            ways[tuple(np.transpose(router.traceback(end)))] = True
    ways = ndimage.binary_dilation(ways & (field > 0))
    return np.where(ways, np.minimum(field, -0.3), field)


def _decimated(vertices: Array, faces: Array, max_faces: int) -> Trimesh | None:
    """None if it would no longer be closed."""
    if len(faces) <= max_faces:
        return Trimesh(vertices, faces, process=False)
    for share in (1, 0.9):
        points, triangles = fast_simplification.simplify(vertices, faces, target_count=int(share * max_faces), agg=5)
        # A collapse can fold a fin flat, which leaves two faces back to back.
        _, twins, counts = np.unique(np.sort(triangles), axis=0, return_inverse=True, return_counts=True)
        mesh = Trimesh(points, triangles[counts[twins] == 1], process=False)
        mesh.remove_unreferenced_vertices()
        if len(mesh.faces) <= max_faces and mesh.is_volume:
            return mesh
    return None
