"""What photos leave open and a clean scene needs: small Gaussians that lie on the surface."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import kernel, parallel_ranges
from geosam3d.recon.loss import Target
from geosam3d.render import Gradients, Rendering
from geosam3d.render.project import DEPTH, LOG_SCALES, MEANS, OPACITY, OPACITY_LOGIT, X, Y

F = np.float32
# Costs, for each square pixel that a Gaussian covers:
SIZE = F(0.003)  # of its extent, which also keeps overdraw and so the time of a step down
FADE = F(0.002)  # of its opacity, so that what adds nothing vanishes
RIM_FADE = F(0.05)  # of its opacity on an outline, where it may be painting what lies behind
ANCHOR = F(3)  # of its distance from the depth map


def add_priors(view: Rendering, target: Target, gradients: Gradients) -> None:
    """Add the priors' gradients to those of the Gaussians that show in `view`."""
    camera, gaussians = view.camera, view.gaussians
    arguments = view.rows, view.splats, gaussians.means, gaussians.scales, camera.position.astype(F), F(camera.fx)
    maps = target.inverse_depth, target.trust, target.rim
    parallel_ranges(
        _add,
        len(view.rows),
        *arguments,
        *maps,
        gradients.packed,
    )


@kernel
def _add(
    start: int,
    stop: int,
    rows: Array,
    splats: Array,
    means: Array,
    scales: Array,
    eye: Array,
    focal: float,
    inverse_depth: Array,
    trust: Array,
    rim: Array,
    grads: Array,
) -> None:
    height, width = trust.shape
    for at in range(start, stop):
        if grads[at, OPACITY_LOGIT] == 0:  # hidden
            continue
        row, depth, opacity = np.uint32(rows[at]), splats[at, DEPTH], splats[at, OPACITY]
        a, b, c = scales[row, 0] * focal / depth, scales[row, 1] * focal / depth, scales[row, 2] * focal / depth
        grads[at, LOG_SCALES] += SIZE * (a * a - F(0.01))
        grads[at, LOG_SCALES + 1] += SIZE * (b * b - F(0.01))
        grads[at, LOG_SCALES + 2] += SIZE * (c * c - F(0.01))
        area = a * b + b * c + a * c + F(0.3)
        grads[at, OPACITY_LOGIT] += FADE * area * opacity * (F(1) - opacity)
        x, y = splats[at, X], splats[at, Y]
        if not (0 <= x < width and 0 <= y < height):
            continue
        grads[at, OPACITY_LOGIT] += RIM_FADE * F(rim[np.uint32(y), np.uint32(x)]) * area * opacity * (F(1) - opacity)
        error = depth * inverse_depth[np.uint32(y), np.uint32(x)] - F(1)
        # Far from the depth map, a Gaussian belongs to something else: a thin or a hidden thing.
        pull = error / np.sqrt(error * error + F(1e-4)) / (F(1) + error * error * F(400))
        pull *= ANCHOR * F(trust[np.uint32(y), np.uint32(x)]) * F(1 / 3) * area * opacity / (depth * depth)
        for axis in range(3):
            grads[at, MEANS + axis] += pull * (means[row, axis] - eye[axis])
