"""How a rendering differs from its keyframe, and the priors for what photos leave open."""

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.buffers import recycled
from geosam3d.core.parallel import kernel, parallel_ranges
from geosam3d.recon.keyframes import Keyframe, resample, shrink
from geosam3d.recon.stereo.depth import MEASURED, DepthMap
from geosam3d.render import Gradients, Rendering
from geosam3d.render.project import DEPTH, LOG_SCALES, MEANS, OPACITY, OPACITY_LOGIT, X, Y

F = np.float32
KNEE = F(0.04)  # colour errors beyond this pull no harder
COVER = F(0.3)  # the cost of a pixel that is left uncovered
# Costs, for each square pixel that a Gaussian covers:
SIZE = F(0.003)  # of its extent, which also keeps overdraw and so the time of a step down
FADE = F(0.002)  # of its opacity, so that what adds nothing vanishes
RIM_FADE = F(0.05)  # of its opacity on an outline, where it may be painting what lies behind
ANCHOR = F(3)  # of its distance from the depth map


class Target:
    """What one keyframe asks of the Gaussians, at one size."""

    def __init__(self, view: Keyframe, depth_map: DepthMap, pixels: int) -> None:
        self.camera = view.camera.within(pixels)
        self.colour = np.ascontiguousarray(shrink(view.image, self.camera).transpose(2, 0, 1))
        # Stereo fattens things: just inside an outline, its depth may belong to what lies behind.
        rim = cv2.dilate(depth_map.depth, np.ones((5, 5), np.uint8)) > 1.1 * cv2.medianBlur(depth_map.depth, 3)
        self.inverse_depth, self.trust, self.rim = (
            resample(each, depth_map.camera, self.camera, cv2.INTER_NEAREST)
            for each in (1 / depth_map.depth, depth_map.trust * ~rim, rim.astype(np.uint8))
        )
        self.usable = view.usable_in(self.camera)
        self.still: Array = self.usable  # also 0 where something moved through the picture
        self.gain = np.ones(3, np.float32)  # this frame's exposure

    def match_exposure(self, planes: Array) -> None:
        """Set the gain that takes the rendering's colours to the photo's."""
        sample = np.s_[..., ::8, ::8]
        shown, photo = planes[:3][sample] + 1e-3, self.colour[sample] / F(255) + 1e-3
        usable = (planes[4][sample] > 0.9) & (self.still[sample] > 0)
        weights = usable / (0.02 + np.abs(shown * self.gain[:, None, None] - photo).max(0))
        self.gain = ((photo * weights).sum((1, 2)) + 1) / ((shown * weights).sum((1, 2)) + 1)

    def gradient(self, planes: Array, depth_weight: float) -> Array:
        """The loss's gradient by `Rendering.planes`."""
        grads = recycled(*planes.shape)
        images = self.colour, self.inverse_depth, self.trust, self.still, self.usable
        parallel_ranges(
            _gradient,
            planes.shape[1],
            planes,
            *images,
            self.gain,
            F(depth_weight),
            grads,
        )
        return grads

    def residual(self, planes: Array) -> Array:
        """(3, H, W): the rendering less the photo."""
        return np.asarray(planes[:3] * self.gain[:, None, None] - self.colour / F(255))

    def mask_motion(self, planes: Array) -> None:
        """Ignore large patches that the other views cannot explain and stereo could not measure."""
        residual = self.residual(planes)
        highlight = residual.max(0) < -0.05
        wrong = (np.abs(residual).max(0) > 0.15) & (planes[4] > 0.5) & ~highlight & (self.usable > 0)
        size = max(3, round(0.03 * self.still.size**0.5))
        patches = cv2.blur((wrong & (self.trust < MEASURED)).astype(np.float32), (size, size)) > 0.85
        self.still = self.usable * (cv2.dilate(patches.astype(np.uint8), np.ones((2 * size, 2 * size), np.uint8)) == 0)


@kernel
def _gradient(
    start: int,
    stop: int,
    planes: Array,
    colour: Array,
    inverse_depth: Array,
    trust: Array,
    still: Array,
    usable: Array,
    gain: Array,
    depth_weight: float,
    grads: Array,
) -> None:
    """Colour and depth errors count as squares while small and in proportion beyond, so outliers pull no harder."""
    width = planes.shape[2]
    for row in range(start, stop):
        counts = still[row]
        for channel in range(3):
            shown, photo, out, scale = planes[channel, row], colour[channel, row], grads[channel, row], gain[channel]
            for x in range(width):
                error = shown[x] * scale - F(photo[x]) * F(1 / 255)
                out[x] = F(counts[x]) * error / np.sqrt(error * error + KNEE * KNEE)
        depth, alpha, by_depth, by_alpha = planes[3, row], planes[4, row], grads[3, row], grads[4, row]
        inverse, trusted = inverse_depth[row], trust[row]
        for x in range(width):
            error = depth[x] * inverse[x] - alpha[x]
            weight = depth_weight * F(counts[x]) * F(trusted[x] * trusted[x]) * F(1 / 9)
            pull = weight * error / np.sqrt(error * error + F(1e-4))
            by_depth[x] = pull * inverse[x]
            by_alpha[x] = -pull - COVER * F(usable[row, x]) * min((F(1) - alpha[x]) * F(10), F(1))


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
