"""How a rendering differs from its keyframe, and the priors for what photos leave open."""

from copy import copy
from dataclasses import replace
from typing import Self

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.buffers import recycled
from geosam3d.core.parallel import kernel, parallel_ranges
from geosam3d.recon.fit.exposure import GRID, gain_grid
from geosam3d.recon.keyframes import Keyframe, shrink
from geosam3d.recon.stereo.depth import MEASURED, DepthMap
from geosam3d.render import Gradients, Rendering
from geosam3d.render.motion import moving_patches
from geosam3d.render.project import DEPTH, LOG_SCALES, MEANS, OPACITY, OPACITY_LOGIT, X, Y

F = np.float32
KNEE = F(0.04)  # colour errors beyond this pull no harder
MAX_MEASURED = 0.25  # of a patch that moves: the share whose depth stereo may have measured
LOCAL_EXPOSURE = F(0.7)  # how much of a local difference in brightness is put down to the camera
COVER = F(0.3)  # the cost of a pixel that is left uncovered
# Costs, for each square pixel that a Gaussian covers:
SIZE = F(0.003)  # of its extent, which also keeps overdraw and so the time of a step down
FADE = F(0.002)  # of its opacity, so that what adds nothing vanishes
RIM_FADE = F(0.05)  # of its opacity on an outline, where it may be painting what lies behind
ANCHOR = F(3)  # of its distance from the depth map


class Target:
    """What one frame asks of the Gaussians, at one size. A frame that is no keyframe has no depth map."""

    def __init__(self, view: Keyframe, depth_map: DepthMap | None, pixels: int) -> None:
        self.camera = view.camera.within(pixels)
        self.image = (
            view.image
            if view.image.size <= 3 * self.camera.width * self.camera.height
            else shrink(view.image, self.camera)
        )
        self._maps: tuple[Array, ...] = np.ones((1, 1), F), *np.zeros((2, 1, 1), np.uint8)
        if depth_map:
            # Stereo fattens things: just inside an outline, its depth may belong to what lies behind.
            rim = cv2.dilate(depth_map.depth, np.ones((5, 5), np.uint8)) > 1.1 * cv2.medianBlur(depth_map.depth, 3)
            self._maps = 1 / depth_map.depth, depth_map.trust * ~rim, rim.astype(np.uint8)
        self.usable = view.usable_in(self.camera)
        self._cover = self.usable.astype(np.int8)  # 1 where a pixel must be covered, and -1 where it must stay empty
        self._is_cut_out = view.cut_out
        if view.cut_out:
            self._cover -= cv2.dilate(self.usable, np.ones((5, 5), np.uint8)) == 0
        self.still: Array = self.usable  # also 0 where something moved through the picture
        self.gain = np.ones(3, np.float32)  # this frame's exposure
        self.grid = np.ones((*GRID, 3), np.float32)  # and its local exposure, on top of that
        self.stride = 1

    def sampled(self, stride: int, left: int, top: int) -> Self:
        """Every `stride`th pixel from (left, top) on. Over all offsets, its mean gradient is the whole picture's."""
        sample, pixels = copy(self), np.s_[top::stride, left::stride]
        sample.image = self.image[pixels]
        sample.usable, sample.still, sample._cover = (
            np.ascontiguousarray(each[pixels]) for each in (self.usable, self.still, self._cover)
        )
        (height, width), camera = sample.usable.shape, self.camera
        sample.camera = replace(
            camera,
            width=width,
            height=height,
            fx=camera.fx / stride,
            fy=camera.fy / stride,
            cx=(camera.cx - left - 0.5) / stride + 0.5,
            cy=(camera.cy - top - 0.5) / stride + 0.5,
        )
        sample.stride = stride
        return sample

    @property
    def moving(self) -> float:
        """The share of the picture that is ignored as moving."""
        return 1 - cv2.countNonZero(self.still) / max(1, cv2.countNonZero(self.usable))

    def maps(self) -> list[Array]:
        """Inverse depth, trust and outlines, each (H, W). They are kept small, since there may be hundreds."""
        return [cv2.resize(each, self.usable.shape[::-1], interpolation=cv2.INTER_NEAREST) for each in self._maps]

    def match_exposure(self, planes: Array) -> None:
        """Set the gains that take the rendering's colours to the photo's."""
        step = 8 // self.stride
        sample = np.s_[..., step // 2 :: step, step // 2 :: step]
        shown, photo = (
            each.transpose(1, 2, 0) + F(1e-3)
            for each in (planes[:3][sample], self.image.transpose(2, 0, 1)[sample] / F(255))
        )
        usable = (planes[4][sample] > 0.9) & (self.still[sample] > 0)
        for _ in range(2):
            errors = np.abs(shown * self.gain * cv2.resize(self.grid, usable.shape[::-1]) - photo).max(-1)
            weights = usable / (1 + 50 * errors)
            self.gain = (np.einsum("yxc,yx", photo, weights) + 0.02) / (np.einsum("yxc,yx", shown, weights) + 0.02)
            self.grid = gain_grid(shown * self.gain, photo, weights) ** LOCAL_EXPOSURE

    def local_exposure(self, view: Rendering) -> Array:
        """The grid that leaves no local difference in brightness, for showing this frame as it was filmed."""
        shown = np.minimum(cv2.merge(list(view.planes[:3])) * self.gain, 1)
        return gain_grid(shown, self.image / F(255), (view.alpha > 0.9) * self.still)

    def gains(self) -> Array:
        """(3, H, W)."""
        gains = recycled(3, *self.usable.shape)
        for plane, grid in zip(gains, (self.grid * self.gain).transpose(2, 0, 1), strict=True):
            cv2.resize(np.ascontiguousarray(grid), plane.shape[::-1], plane)
        return gains

    def gradients(self, view: Rendering, depth_weight: float) -> Gradients:
        """Of the loss and the priors."""
        planes, (inverse_depth, trust, rim) = view.planes, self.maps()
        by_plane = recycled(*planes.shape)
        images = np.stack(cv2.split(self.image)), inverse_depth, trust, self.still, self._cover, self.gains()
        parallel_ranges(_gradient, planes.shape[1], planes, *images, F(depth_weight), F(self.stride**2), by_plane)
        gradients, camera, gaussians = view.backward(by_plane), view.camera, view.gaussians
        shapes = view.rows, view.splats, gaussians.means, gaussians.scales, camera.position.astype(F)
        parallel_ranges(
            _add_priors,
            len(view.rows),
            *shapes,
            F(camera.fx * self.stride),
            inverse_depth,
            trust,
            rim,
            gradients.packed,
        )
        return gradients

    def mask_motion(self, view: Rendering) -> None:
        """Ignore what passed in front of the scene. What stereo could measure stood still, and is yet to be fitted."""
        if self._is_cut_out:  # its rim and its gloss change with every view, and what passes by is masked already
            return
        patches = moving_patches(view, self.image, self.usable) * self.usable
        self.still = self.usable
        if patches.any():
            measured = np.bincount(patches.ravel(), self.maps()[1].ravel() == MEASURED) / (
                np.bincount(patches.ravel()) + 1
            )
            moving = ((patches > 0) & (measured < MAX_MEASURED)[patches]).view(np.uint8)
            self.still = self.usable * (cv2.dilate(moving, np.ones((7, 7), np.uint8)) == 0)

    def psnr(self, view: Rendering) -> float:
        """In dB, where nothing moved."""
        errors = (np.minimum(view.planes[:3] * self.gains(), 1) - self.image.transpose(2, 0, 1) / F(255)) ** 2
        return float(-10 * np.log10((errors.mean(0) * self.still).sum() / max(1, int(self.still.sum())) + 1e-10))


@kernel
def _gradient(
    start: int,
    stop: int,
    planes: Array,
    colour: Array,
    inverse_depth: Array,
    trust: Array,
    still: Array,
    cover: Array,
    gain: Array,
    depth_weight: float,
    area: float,
    grads: Array,
) -> None:
    """Colour and depth errors count as squares while small and in proportion beyond, so outliers pull no harder."""
    width = planes.shape[2]
    for row in range(start, stop):
        counts = still[row]
        for channel in range(3):
            shown, photo, out, scale = (
                planes[channel, row],
                colour[channel, row],
                grads[channel, row],
                gain[channel, row],
            )
            for x in range(width):
                error = shown[x] * scale[x] - F(photo[x]) * F(1 / 255)
                out[x] = area * F(counts[x]) * error / np.sqrt(error * error + KNEE * KNEE)
        depth, alpha, by_depth, by_alpha = planes[3, row], planes[4, row], grads[3, row], grads[4, row]
        inverse, trusted = inverse_depth[row], trust[row]
        for x in range(width):
            error = depth[x] * inverse[x] - alpha[x]
            weight = area * depth_weight * F(counts[x]) * F(trusted[x] * trusted[x]) * F(1 / 9)
            pull = weight * error / np.sqrt(error * error + F(1e-4))
            by_depth[x] = pull * inverse[x]
            wrong = F(1) - alpha[x] if cover[row, x] > 0 else alpha[x]
            by_alpha[x] = -pull - area * COVER * F(cover[row, x]) * min(wrong * F(10), F(1))


@kernel
def _add_priors(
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
