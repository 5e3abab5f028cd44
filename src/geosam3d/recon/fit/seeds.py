"""The first Gaussians: flat discs laid on the depth maps, small where the picture has detail."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import SH_DC, Gaussians
from geosam3d.recon.keyframes import Keyframe, shrink
from geosam3d.recon.stereo.depth import CONFIRMED, CONTRADICTED, DepthMap
from geosam3d.render import rasterize

CELLS = (8, 4, 2)  # sides, in depth map pixels


def seed_gaussians(views: list[Keyframe], depths: list[DepthMap], sh_degree: int, device: str) -> Gaussians:
    """Cover every view once: first with what is confirmed, and only then with guesses."""
    # Bit-reversed order takes far-apart views first, so each adds whole areas, not slivers.
    order = sorted(range(len(views)), key=lambda index: f"{index:016b}"[::-1])
    cells = [_cell_sides(shrink(view.image, each.camera), each.depth) for view, each in zip(views, depths, strict=True)]
    parts = [_discs(views[0], depths[0], cells[0], np.zeros(depths[0].depth.shape, bool))]
    for least_trust in (CONFIRMED, CONTRADICTED):
        for index in order:
            each, parts = depths[index], [Gaussians.concatenate(parts)]
            shown = rasterize(parts[0], each.camera, device=device, blur=0.1)
            bare = shown.alpha < 0.5
            if least_trust == CONFIRMED:
                bare |= shown.depth > 1.04 * each.depth
            wanted = bare & (each.trust >= least_trust) & (each.usable > 0)
            parts.append(_discs(views[index], each, cells[index], wanted))
    seeds = Gaussians.concatenate(parts)
    return replace(seeds, sh=np.pad(seeds.sh, [(0, 0), (0, (sh_degree + 1) ** 2 - 1), (0, 0)]))


def _cell_sides(image: Array, depth: Array) -> Array:
    """For each pixel, the side of the largest grid cell round it that is plain and has no step in depth."""
    height, width = depth.shape
    stack = np.dstack([image, 500 * np.abs(cv2.Laplacian(np.log(depth), -1))]).astype(np.float32)
    stack = np.pad(stack, [(0, -height % CELLS[0]), (0, -width % CELLS[0]), (0, 0)], mode="edge")
    sides = np.full(stack.shape[:2], CELLS[-1])
    for side in CELLS[-2::-1]:
        mean, mean_square = (
            cv2.resize(each, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA) for each in (stack, stack**2)
        )
        plain = (mean_square - mean**2).max(-1) * side < 80
        sides[plain.repeat(side, 0).repeat(side, 1)] = side
    return sides[:height, :width]


def _discs(view: Keyframe, depth_map: DepthMap, sides: Array, wanted: Array) -> Gaussians:
    camera = depth_map.camera
    y, x = np.nonzero(wanted)
    side = sides[y, x]
    central = (y % side == side // 2) & (x % side == side // 2)
    y, x, side = y[central], x[central], side[central]
    depth, normals = depth_map.depth[y, x], depth_map.normals[y, x]
    means = camera.unproject(depth, np.column_stack([x, y]) + 0.5)

    # A disc seen at a slant is stretched along the slope, so that it still covers its cell.
    sight = means - camera.position
    sight /= np.linalg.norm(sight, axis=1, keepdims=True)
    across = np.cross(normals, sight) + 1e-6
    across -= normals * (across * normals).sum(1, keepdims=True)
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    slant = np.maximum(np.abs((normals * sight).sum(1)), 0.35)
    radius = 0.6 * side * depth / camera.fx
    scales = radius[:, None] * np.column_stack([np.ones_like(slant), 1 / slant, np.full_like(slant, 0.15)])

    sh = (shrink(view.image, camera)[y, x, None] / 255 - 0.5) / SH_DC
    quats = _quaternions(np.stack([across, np.cross(normals, across), normals], -1))
    return Gaussians(means, np.log(scales), quats, np.full(len(means), 1.5), sh)


def _quaternions(rotations: Array) -> Array:
    return Rotation.from_matrix(rotations).as_quat(scalar_first=True) if len(rotations) else np.empty((0, 4))
