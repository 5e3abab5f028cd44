"""Gaussians to pixels, pixels to Gaussians, and the gradients between."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Protocol

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.buffers import recycled
from geosam3d.core.camera import Camera
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.gpu import run_on
from geosam3d.core.lanes import LANES
from geosam3d.core.parallel import WORKERS, parallel_ranges
from geosam3d.render import project
from geosam3d.render.blend import CHANNELS, CpuBlender

BLUR = 0.3  # the variance, in pixels squared, that splat viewers add to every splat


class Blender(Protocol):
    """The part of rendering that depends on the device. See `CpuBlender`."""

    def forward(self, values: Array) -> Array: ...

    def backward(self, values: Array, planes: Array, plane_grads: Array) -> Array: ...


class _GpuBlender:
    """Blends with gsplat, and on the CPU once the GPU has failed."""

    def __init__(self, splats: Array, width: int, height: int) -> None:
        from geosam3d.render.cuda import CudaBlender

        self._on: Callable[[str], Blender] = cache(
            lambda device: (CudaBlender if device == "cuda" else CpuBlender)(splats, width, height)
        )

    def forward(self, values: Array) -> Array:
        return run_on("cuda", lambda device: self._on(device).forward(values))

    def backward(self, values: Array, planes: Array, plane_grads: Array) -> Array:
        return run_on("cuda", lambda device: self._on(device).backward(values, planes, plane_grads))


@dataclass(frozen=True, eq=False)
class Gradients:
    """Gradients of the Gaussians in view. Those of all others are zero."""

    rows: Array  # (V,) which Gaussians
    packed: Array  # (V, a multiple of LANES): means, log_scales, quats, opacity_logits, sh, padding
    on_screen: Array  # (V, 2), by the splat's position in pixels


class Rendering:
    """One view of some Gaussians. Images are blended when first asked for, over black."""

    def __init__(self, gaussians: Gaussians, camera: Camera, device: str, blur: float, reach: float) -> None:
        self.gaussians, self.camera = gaussians, camera
        self._lens = project.Lens.of(camera, blur, gaussians.antialiased, reach)
        self._geometry = gaussians.means, gaussians.scales, gaussians.quats
        rows, splats = np.empty(len(gaussians), np.int32), recycled(len(gaussians), project.SPLAT_COLUMNS)
        inputs = self._lens, *self._geometry, gaussians.opacities, gaussians.sh
        ends = parallel_ranges(project.project, len(gaussians), *inputs, rows, splats, parts=2 * WORKERS)
        spans = [slice(*pair) for pair in ends]
        self.rows = np.concatenate([rows[span] for span in spans])
        self.splats = np.concatenate([splats[span] for span in spans], out=recycled(len(self.rows), splats.shape[1]))
        blender = _GpuBlender if device == "cuda" and len(self.rows) else CpuBlender
        self._blender: Blender = blender(self.splats, camera.width, camera.height)

    @cached_property
    def _colour_and_depth(self) -> Array:
        return np.ascontiguousarray(self.splats[:, project.RED :])

    @cached_property
    def planes(self) -> Array:
        """(5, H, W): red, green, blue and depth, each weighted by alpha, then alpha."""
        return self._blender.forward(self._colour_and_depth)

    @property
    def color(self) -> Array:
        """(H, W, 3)."""
        return self.planes[:3].transpose(1, 2, 0)

    @property
    def alpha(self) -> Array:
        """(H, W)."""
        return np.asarray(self.planes[CHANNELS])

    @property
    def depth(self) -> Array:
        """(H, W): the mean depth of what a pixel shows, or 0 where it shows nothing."""
        return np.asarray(self.planes[3] / np.maximum(self.alpha, 1e-6))

    @property
    def footprints(self) -> Array:
        """(V,) the weight that each of `rows` would have with nothing in front of it, and no edge to the picture."""
        xx, xy, yy, opacity = self.splats[:, project.CONIC_XX : project.OPACITY + 1].T
        return np.asarray(2 * np.pi * opacity / np.sqrt((xx * yy - xy * xy).clip(min=1e-20)))

    def blend(self, values: Array) -> Array:
        """Render any number of channels: (N, C) per Gaussian to (H, W, C)."""
        padded = np.pad(values[self.rows].astype(np.float32), [(0, 0), (0, -values.shape[1] % CHANNELS)])
        groups = np.split(padded, padded.shape[1] // CHANNELS, axis=1)
        planes = [self._blender.forward(np.ascontiguousarray(group))[:CHANNELS] for group in groups]
        return np.concatenate(planes)[: values.shape[1]].transpose(1, 2, 0)

    def lift(self, pixels: Array) -> Array:
        """The transpose of `blend`: (H, W, C) to (N, C), each Gaussian's sum of pixels times its weight in them."""
        lifted = np.zeros((len(self.gaussians), pixels.shape[2]), np.float32)
        no_values = np.zeros((len(self.rows), CHANNELS), np.float32)
        for first in range(0, pixels.shape[2], CHANNELS):
            group = pixels[..., first : first + CHANNELS].transpose(2, 0, 1)
            blank, plane_grads = np.zeros((2, CHANNELS + 1, *pixels.shape[:2]), np.float32)
            plane_grads[: len(group)] = group
            sums = self._blender.backward(no_values, blank, plane_grads)
            lifted[self.rows, first : first + CHANNELS] = sums[:, project.RED : project.RED + len(group)]
        return lifted

    def backward(self, plane_grads: Array) -> Gradients:
        """From a loss's gradient by `planes` to its gradient by the Gaussians."""
        if self._lens.antialiased:
            raise ValueError("Anti-aliased Gaussians can be rendered and lifted to, but not differentiated")
        plane_grads = np.ascontiguousarray(plane_grads, np.float32)
        if plane_grads.shape != self.planes.shape:
            raise ValueError(f"Expected gradients of shape {self.planes.shape}, not {plane_grads.shape}")
        splat_grads = self._blender.backward(self._colour_and_depth, self.planes, plane_grads)
        terms = self.gaussians.sh.shape[1]
        packed = recycled(len(self.rows), packed_width(terms))
        arguments = self._lens, *self._geometry, terms, self.rows, self.splats, splat_grads, packed
        parallel_ranges(project.project_backward, len(self.rows), *arguments)
        return Gradients(self.rows, packed, splat_grads[:, : project.Y + 1])


def packed_width(sh_terms: int) -> int:
    """The number of columns in `Gradients.packed`."""
    return -(-(project.SH + 3 * sh_terms) // LANES) * LANES


def rasterize(
    gaussians: Gaussians, camera: Camera, *, device: str = "cpu", blur: float = BLUR, reach: float = np.inf
) -> Rendering:
    """View `gaussians` through `camera`, lens distortion included.

    A `reach`, in standard deviations, spares the work on each splat's faint skirt, of which some is then missing.
    """
    return Rendering(gaussians, camera, device, blur, reach)


def lift(gaussians: Gaussians, camera: Camera, pixels: Array, *, device: str = "cpu") -> Array:
    """Sum (H, W, C) pixels onto the Gaussians that show in them, giving (N, C)."""
    return rasterize(gaussians, camera, device=device).lift(pixels)
