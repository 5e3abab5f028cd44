"""Colours for a mesh, from pictures of the object: at its vertices, or as a UV texture.

Each part takes the frames that see it best, with about a texel to a pixel, up to 2048 a side. The colours hold the
scene's lighting, so the material is matte.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from trimesh import Trimesh

from geosam3d.assets.close_ups import CloseUp, spread
from geosam3d.core.arrays import Array
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.neighbours import KDTree
from geosam3d.render.mesh_depth import mesh_depth

SIDES = 256, 2048  # of a texture: the least and the most
FILL = 0.4  # about the share of a texture that its charts cover
FAVOUR = 6  # the power of a view's quality. Blending many views would blur, and taking one would show seams
MIN_CHARTS = 40  # growing a chart takes time with the square of its faces
GUTTER = 3  # texels round each chart


@dataclass(frozen=True, eq=False)
class Texture:
    uv: Array  # (T, 2) in [0, 1], from the bottom left
    corners: Array  # (F, 3) the rows of `uv` at each face's corners
    image: Array  # (side, side, 3) uint8


class Painter:
    """Each vertex takes its colour from the few close-ups that see it most squarely and from closest."""

    def __init__(self, mesh: Trimesh, close_ups: list[CloseUp]) -> None:
        self._mesh, self._close_ups = mesh, close_ups
        self._vertices, self._faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
        self._normals = np.asarray(mesh.vertex_normals)
        self._slack = 0.02 * float(mesh.scale)
        quality = np.array(parallel_map(self._quality, close_ups))
        best = quality.max(0)
        self._seen = best > 0
        self._density = float(np.median(best[self._seen])) if self._seen.any() else 0.0
        weights = (quality / np.where(self._seen, best, 1)) ** FAVOUR
        self._weights = np.maximum(weights - 0.2, 0).astype(np.float32)
        # A glossy thing is brighter from some sides. Each view is levelled to the mean of all, or seams would show.
        samples = np.array([_sample(each, self._vertices) for each in close_ups])
        mean = np.einsum("nv,nvc->vc", quality, samples) / np.maximum(quality.sum(0), 1e-30)[:, None]
        self._gains = (self._weights @ mean + 1) / (np.einsum("nv,nvc->nc", self._weights, samples) + 1)
        self._sums = np.einsum("nv,nc,nvc->vc", self._weights, self._gains, samples)

    def vertex_colours(self) -> Array:
        """(V, 3) uint8. What no view saw takes the colour of the nearest that was seen."""
        colours, seen = self._sums / np.maximum(self._weights.sum(0), 1e-9)[:, None], self._seen
        if seen.any() and not seen.all():
            sources = np.flatnonzero(seen)[:: 1 + int(seen.sum()) // 1000]
            nearest = KDTree(self._vertices[sources]).query(self._vertices[~seen], k=min(24, len(sources)))[1]
            colours[~seen] = colours[sources][nearest.reshape(len(nearest), -1)].mean(1)
        return np.asarray(np.clip(np.rint(colours), 0, 255), np.uint8)

    def texture(self) -> Texture:
        """With about a texel for each pixel of the best views."""
        side = int(np.clip(2 ** np.round(np.log2(1 + self._density * (self._mesh.area / FILL) ** 0.5)), *SIDES))
        uv, corners = _unwrap(self._mesh, side)
        charted, owners, shares = _texels((uv * (1, -1) + (0, 1))[corners] * side, side)
        ends = self._faces[owners]

        def blended(values: Array, rows: Array | slice) -> Array:
            return np.asarray(np.einsum("ni,ni...->n...", shares[rows], values[ends[rows]]))

        points, total = blended(self._vertices, np.s_[:]), np.full(len(owners), 1e-3, np.float32)
        sums = total[:, None] * blended(self.vertex_colours().astype(np.float32), np.s_[:])
        for close_up, weights, gain in zip(self._close_ups, self._weights, self._gains, strict=True):
            rows = np.flatnonzero((weights[self._faces].max(1) > 0)[owners])
            weight = blended(weights, rows)
            sums[rows] += weight[:, None] * gain * _sample(close_up, points[rows])
            total[rows] += weight
        image = np.zeros((side, side, 3), np.uint8)
        image[charted] = np.clip(np.rint(sums / total[:, None]), 0, 255)
        return Texture(uv, corners, spread(image, charted))

    def _quality(self, close_up: CloseUp) -> Array:
        """(V,) about the pixels to a unit of length at each vertex. Zero where the close-up does not show it."""
        camera = close_up.camera
        pixels, depths = camera.project(self._vertices)
        rays = camera.position - self._vertices
        facing = (rays * self._normals).sum(1) / np.linalg.norm(rays, axis=1)
        rows = np.flatnonzero(camera.sees(self._vertices) & (facing > 0.1))
        x, y = pixels[rows].astype(int).T
        surface = mesh_depth(pixels, depths, self._faces, camera.width, camera.height)
        # Near the outline, a small error in the mesh would paint it with the background.
        inside = cv2.distanceTransform(((close_up.outline > 0.5) & np.isfinite(surface)).view(np.uint8), cv2.DIST_L2, 3)
        clear = np.clip((inside[y, x] - 1) / (3 * max(1.0, close_up.zoom)), 0, 1)
        quality = np.zeros(len(depths))
        quality[rows] = (depths[rows] < surface[y, x] + self._slack) * clear * facing[rows] * camera.fx / depths[rows]
        return quality


def _sample(close_up: CloseUp, points: Array) -> Array:
    """(N, 3) its colours where the points fall, from 0 to 255."""
    if not len(points):
        return np.empty((0, 3))
    places = (close_up.camera.project(points)[0] - 0.5).astype(np.float32)
    grid = np.pad(places, ((0, -len(places) % 1024), (0, 0))).reshape(-1, 1024, 2)  # remap's sides are limited
    colours = cv2.remap(close_up.picture, grid[..., 0], grid[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(colours.reshape(-1, 3)[: len(points)] * np.float32(close_up.white))


def _unwrap(mesh: Trimesh, side: int) -> tuple[Array, Array]:
    """(T, 2) UV coordinates, and (F, 3) the rows of them for each face."""
    faces = np.asarray(mesh.faces)
    try:
        import xatlas
    except ImportError:  # it has no wheel for Linux on Arm, where each face gets a cell of its own
        across = int(np.ceil(len(faces) ** 0.5))
        cells = np.column_stack(np.divmod(np.arange(len(faces)), across))[:, None]
        uv = (cells + np.array([[0.15, 0.15], [0.85, 0.15], [0.15, 0.85]])) / across
        return uv.reshape(-1, 2), np.arange(faces.size).reshape(-1, 3)
    atlas, charts, packing = xatlas.Atlas(), xatlas.ChartOptions(), xatlas.PackOptions()
    scale = 100 / mesh.extents.max()  # its tolerances are absolute
    charts.max_chart_area = mesh.area * scale**2 / MIN_CHARTS
    packing.resolution, packing.padding = side, GUTTER
    atlas.add_mesh(scale * (mesh.vertices - mesh.centroid), faces)
    atlas.generate(charts, packing)
    _, corners, uv = atlas[0]
    return uv.astype(np.float64), corners.astype(np.int64)


def _texels(triangles: Array, side: int) -> tuple[Array, Array, Array]:
    """Which texels (F, 3, 2) triangles cover, and for each of those its triangle and its barycentric coordinates."""
    owners = np.full((side, side), -1, np.int32)
    for face, corners in enumerate(np.rint(16 * (triangles - 0.5)).astype(np.int32)):
        cv2.fillConvexPoly(owners, corners, (face,), shift=4)
    charted = owners >= 0
    faces = owners[charted]
    inverses = np.linalg.pinv((triangles[:, 1:] - triangles[:, :1]).transpose(0, 2, 1)).astype(np.float32)
    offsets = (np.argwhere(charted)[:, ::-1] + 0.5 - triangles[faces, 0]).astype(np.float32)
    later = np.einsum("nij,nj->ni", inverses[faces], offsets)
    shares = np.maximum(np.column_stack([1 - later.sum(1), later]), 0)
    return charted, faces, shares / shares.sum(1, keepdims=True)
