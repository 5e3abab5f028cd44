"""Adding Gaussians where the fit wants them, and removing those that stand for no surface."""

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.recon.stereo.depth import CONFIRMED, DepthMap
from geosam3d.render import Gradients, Rendering, rasterize
from geosam3d.render.project import REACH_X, REACH_Y

MARGIN = 0.02  # share of the depth by which a Gaussian may miss the surface
REACH = 2.5  # standard deviations to which a splat is drawn while fitting, which spares a third of its area


def strain_of(view: Rendering, gradients: Gradients) -> Array:
    """How hard the picture pulls at each Gaussian in view, for its size."""
    pull = np.sqrt(gradients.on_screen[:, 0] ** 2 + gradients.on_screen[:, 1] ** 2)
    return np.asarray(pull * np.maximum(view.splats[:, REACH_X], view.splats[:, REACH_Y]))


def split(gaussians: Gaussians, rows: Array) -> tuple[Gaussians, Array]:
    """Halve `rows` along their longest axes. Also returns the old row that each new one came from."""
    origins = np.concatenate([np.arange(len(gaussians)), rows])
    result, parents = gaussians[origins], gaussians[rows]
    each, longest = np.arange(len(rows)), parents.log_scales.argmax(1)
    offsets = 0.6 * parents.axes[each, :, longest] * parents.scales[each, longest, None]
    opacities = np.clip(1 - (1 - parents.opacities) ** 0.75, 1e-3, 0.99)
    for children, sign in ((rows, 1), (len(gaussians) + each, -1)):
        result.means[children] += sign * offsets
        result.log_scales[children, longest] += np.log(0.65)
        result.opacity_logits[children] = np.log(opacities / (1 - opacities))
    beside = np.argsort(origins, kind="stable")  # neighbours in space stay neighbours in memory
    return result[beside], origins[beside]


def grounded(gaussians: Gaussians, depths: list[DepthMap], device: str) -> Array:
    """Which Gaussians show in some view, and do not hang in front of or lie behind the confirmed surfaces."""

    def vote(depth_map: DepthMap) -> Array:
        camera, window = depth_map.camera, np.ones((5, 5), np.uint8)
        view = rasterize(gaussians, camera, device=device, blur=0.1, reach=REACH)
        shown = view.lift(depth_map.usable[..., None].astype(np.float32))[view.rows, 0]
        x, y = np.clip(view.splats[:, :2], 0, (camera.width - 1, camera.height - 1)).astype(int).T
        nearest, farthest = cv2.erode(depth_map.depth, window)[y, x], cv2.dilate(depth_map.depth, window)[y, x]
        depth, known = view.splats[:, -1], depth_map.trust[y, x] >= CONFIRMED
        astray = (depth < nearest * (1 - MARGIN)) | (depth > farthest * (1 + MARGIN))
        tally = np.zeros((3, len(gaussians)), np.float32)
        tally[:, view.rows] = shown, shown * (known & astray), shown * (known & ~astray)
        return tally

    shown, against, in_favour = np.sum(parallel_map(vote, depths), axis=0)
    return np.asarray((shown > 0.3) & (gaussians.opacities > 0.05) & (against <= 2 * in_favour))


def spatial_order(points: Array) -> Array:
    """An order along a Z curve, in which neighbours in space are mostly neighbours in memory."""
    ranks = points.argsort(0).argsort(0) * 1024 // max(1, len(points))
    code = sum(((ranks[:, axis] >> bit) & 1) << (3 * bit + axis) for bit in range(10) for axis in range(3))
    return np.argsort(code, kind="stable")
