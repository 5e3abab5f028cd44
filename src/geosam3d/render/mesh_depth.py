"""A triangle mesh's depth map."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import kernel


@kernel
def mesh_depth(pixels: Array, depths: Array, faces: Array, width: int, height: int) -> Array:
    """(height, width), infinite off the mesh. `pixels` and `depths` are the vertices', from `Camera.project`."""
    nearest = np.full((height, width), np.inf, np.float32)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        ax, ay = pixels[a, 0] - 0.5, pixels[a, 1] - 0.5
        bx, by = pixels[b, 0] - 0.5, pixels[b, 1] - 0.5
        cx, cy = pixels[c, 0] - 0.5, pixels[c, 1] - 0.5
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        left, right = np.ceil(max(min(ax, bx, cx), 0)), np.floor(min(max(ax, bx, cx), width - 1))
        top, bottom = np.ceil(max(min(ay, by, cy), 0)), np.floor(min(max(ay, by, cy), height - 1))
        if not (left <= right and top <= bottom and area != 0 and min(depths[a], depths[b], depths[c]) > 0):
            continue
        for y in range(int(top), int(bottom) + 1):
            for x in range(int(left), int(right) + 1):
                of_a = ((cx - bx) * (y - by) - (cy - by) * (x - bx)) / area
                of_b = ((ax - cx) * (y - cy) - (ay - cy) * (x - cx)) / area
                of_c = 1 - of_a - of_b
                if min(of_a, of_b, of_c) >= -1e-9:  # leaves no crack along a shared edge
                    depth = 1 / (of_a / depths[a] + of_b / depths[b] + of_c / depths[c])
                    nearest[y, x] = min(nearest[y, x], depth)
    return nearest
