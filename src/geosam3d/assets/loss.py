"""How an object alone differs from a close-up of it, and the priors on its Gaussians' shapes."""

from copy import copy

import cv2
import numpy as np

from geosam3d.assets.close_ups import CloseUp
from geosam3d.assets.outlines import signed_distance
from geosam3d.assets.support import Plane
from geosam3d.core.arrays import Array
from geosam3d.core.buffers import recycled
from geosam3d.core.parallel import kernel, parallel_ranges
from geosam3d.render import Gradients, Rendering
from geosam3d.render.project import DEPTH, LOG_SCALES, OPACITY, OPACITY_LOGIT

F = np.float32
KNEE = F(0.3)  # colour errors beyond this pull no harder
COVER, CLEAR = F(0.5), F(0.15)  # the cost of an empty pixel inside the outline, and of a filled one outside it
HIDDEN = 0.03  # of that cost where something hides the object, so that nothing grows there unchecked
DEPTH_WEIGHT = F(0.1)  # of the scene's depth, which stereo has anchored
SIZE, FADE = F(0.0005), F(0.0001)  # of a Gaussian's extent and of its opacity, for each square pixel that it covers
GROW = 1.0  # pixels added to an outline: its own pixels hold part of the object, and a gap shows more than a rim
DOUBT = 1.0  # fitted pixels by which a rendered outline may be off
SURE = 6  # fitted pixels from an outline, beyond which it counts in full


class Goal:
    """What one close-up asks of the object. `trust` in [0, 1] weighs the pixels next to its outline."""

    def __init__(self, close_up: CloseUp, planes: list[Plane], trust: float) -> None:
        self.camera, self.white = close_up.camera, close_up.white
        hidden, step = close_up.hidden.copy(), max(1.0, close_up.zoom)
        for plane in planes:  # what lies under the floor is no part of the object
            hidden[hidden] = plane.heights(close_up.points_at(hidden)) > 2 * plane.tolerance
        fitted_pixel = np.ones((2 * round(step) + 1,) * 2, np.uint8)
        hidden = cv2.dilate((hidden | close_up.unknown).view(np.uint8), fitted_pixel) > 0
        distance = signed_distance(close_up.outline > 0.5)
        grown, doubt = distance + GROW, 0 if close_up.traced else DOUBT * step
        sure = np.clip(np.abs(grown) - doubt, 0, 1) * np.clip(np.abs(grown) / (SURE * step), trust, 1)
        inside, outside = sure * (grown > 0), sure * (grown < 0) * np.where(hidden, F(HIDDEN), 1)
        outside = outside if close_up.traced else np.minimum(outside, 3 * trust)  # the selection may lack a part
        # The rim takes its colour from further in, or it would have the table's.
        core, reach = np.clip(distance, 0, 1), (2 * round(2 * step) + 3,) * 2
        near = cv2.blur(core, reach)
        nearby = cv2.blur(close_up.picture * core[..., None], reach) / (near[..., None] + F(1e-4))
        colour = cv2.convertScaleAbs(nearby + (close_up.picture - nearby) * core[..., None])
        coloured = np.maximum(core, F(0.3) * ((near > 0.05) & ~hidden))
        self.colour: Array = np.ascontiguousarray(colour.transpose(2, 0, 1))
        self.weights: Array = np.rint(255 * np.array([coloured, inside, outside])).astype(np.uint8)
        self.inverse_depth: Array = ((distance > 2 * step) / close_up.depth).astype(F)

    def halved(self) -> "Goal":
        """The same at half the size, which is far quicker."""
        half, size = copy(self), (-(-self.camera.width // 2), -(-self.camera.height // 2))
        half.camera = self.camera.resized(*size)
        half.colour, half.weights = (
            np.array([cv2.resize(plane, size) for plane in each]) for each in (self.colour, self.weights)
        )
        half.inverse_depth = cv2.resize(self.inverse_depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return half

    def gradient(self, planes: Array) -> Array:
        """The loss's gradient by `Rendering.planes`."""
        grads = recycled(*planes.shape)
        images = self.colour, self.weights, self.inverse_depth
        parallel_ranges(_gradient, planes.shape[1], planes, *images, F(self.white / 255), grads)
        return grads


@kernel
def _gradient(
    start: int,
    stop: int,
    planes: Array,
    colour: Array,
    weights: Array,
    inverse_depth: Array,
    level: float,
    grads: Array,
) -> None:
    unit = F(1 / 255)
    for row in range(start, stop):
        coloured, inside, outside = weights[0, row], weights[1, row], weights[2, row]
        alpha, by_alpha = planes[4, row], grads[4, row]
        depth, by_depth, inverse = planes[3, row], grads[3, row], inverse_depth[row]
        for x in range(len(alpha)):
            error = depth[x] * inverse[x] - alpha[x]
            pull = DEPTH_WEIGHT * F(inverse[x] > 0) * error / np.sqrt(error * error + F(1e-4))
            by_depth[x] = pull * inverse[x]
            empty, filled = min((F(1) - alpha[x]) * F(5), F(1)), min(alpha[x] * F(10), F(1))
            filled /= F(1.05) - alpha[x] * F(outside[x]) * unit  # or a stack of opaque Gaussians would feel nothing
            by_alpha[x] = (CLEAR * F(outside[x]) * filled - COVER * F(inside[x]) * empty) * unit - pull
        for channel in range(3):
            shown, photo, out = planes[channel, row], colour[channel, row], grads[channel, row]
            for x in range(len(alpha)):
                # Where the object may end, the photo's colour is asked of it only as far as it shows.
                wanted, edge = F(photo[x]) * level, F(inside[x] == 0)
                error = shown[x] - wanted * (F(1) - edge * (F(1) - alpha[x]))
                out[x] = F(coloured[x]) * unit * error / np.sqrt(error * error + KNEE * KNEE)
                by_alpha[x] -= out[x] * wanted * edge


def add_priors(view: Rendering, gradients: Gradients) -> None:
    """Extent and opacity cost a little, which keeps overdraw down and lets what adds nothing vanish."""
    _add_priors(view.rows, view.splats, view.gaussians.scales, view.camera.fx, gradients.packed)


@kernel
def _add_priors(rows: Array, splats: Array, scales: Array, focal: float, grads: Array) -> None:
    for at in range(len(rows)):
        if grads[at, OPACITY_LOGIT] != 0:  # it shows
            area, opacity = F(0), splats[at, OPACITY]
            for axis in range(3):
                extent = (scales[rows[at], axis] * focal / splats[at, DEPTH]) ** 2
                grads[at, LOG_SCALES + axis] += SIZE * (extent - F(0.01))
                area += extent
            grads[at, OPACITY_LOGIT] += FADE * area * opacity * (F(1) - opacity)
