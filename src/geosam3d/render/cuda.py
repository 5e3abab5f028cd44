"""Alpha blending on gsplat. Projection is shared with the CPU path, so both see the same splats."""

import re
import sys
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module

import numpy as np
import torch

from geosam3d.core.arrays import Array
from geosam3d.core.gpu import cause_of
from geosam3d.render.blend import CpuBlender
from geosam3d.render.project import CONIC_XX, DEPTH, OPACITY, REACH_X, RED, SPLAT_COLUMNS

TILE = 16
OLDEST_GSPLAT = (1, 5, 2)


@cache
def gsplat_problem() -> str | None:
    """Why gsplat cannot blend, if it cannot. It compiles its kernels here the first time, if it finds nvcc."""
    try:
        with redirect_stdout(sys.stderr):  # it reports on its build to stdout, which is for results
            version = import_module("gsplat").__version__
            if tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST_GSPLAT:
                return f"gsplat {version} is older than {'.'.join(map(str, OLDEST_GSPLAT))}"
            if import_module("gsplat.cuda._backend")._C is None:
                return "gsplat found no nvcc to build its kernels with"
            return None if _blends_as_the_cpu_does() else "gsplat draws a test picture wrongly"
    except Exception as error:  # a build can fail in any way
        return f"gsplat cannot run ({cause_of(error)})"


def _blends_as_the_cpu_does() -> bool:
    splats = np.zeros((1, SPLAT_COLUMNS), np.float32)
    splats[:, :CONIC_XX], splats[:, CONIC_XX:REACH_X] = (10, 6), (0.1, 0, 0.2, 0.8)
    splats[:, REACH_X:RED], splats[:, RED:] = 12, 1
    values = np.ascontiguousarray(splats[:, RED:])
    found, expected = (blender(splats, 24, 16).forward(values) for blender in (CudaBlender, CpuBlender))
    return bool(np.allclose(found, expected, atol=0.02))


class CudaBlender:
    """`CpuBlender`'s twin."""

    def __init__(self, splats: Array, width: int, height: int) -> None:
        import gsplat

        self._splats, self._size = torch.from_numpy(splats).cuda()[None], (width, height)
        grid = -(-width // TILE), -(-height // TILE)
        radii = self._splats[..., REACH_X:RED].ceil().clamp(max=2**20).int()
        _, keys, self._members = gsplat.isect_tiles(
            self._splats[..., :CONIC_XX], radii, self._splats[..., DEPTH], TILE, *grid
        )
        self._offsets = gsplat.isect_offset_encode(keys, 1, *grid)

    def _blend(self, splats: torch.Tensor) -> torch.Tensor:
        import gsplat

        centres, conics, opacities = splats[..., :CONIC_XX], splats[..., CONIC_XX:OPACITY], splats[..., OPACITY]
        images = gsplat.rasterize_to_pixels(
            centres, conics, splats[..., RED:], opacities, *self._size, TILE, self._offsets, self._members
        )
        return torch.cat(images, -1)[0].permute(2, 0, 1).contiguous()

    def _with(self, values: Array) -> torch.Tensor:
        return torch.cat([self._splats[..., :RED], torch.from_numpy(values).cuda()[None]], -1)

    def forward(self, values: Array) -> Array:
        return np.asarray(self._blend(self._with(values)).cpu().numpy())

    def backward(self, values: Array, planes: Array, plane_grads: Array) -> Array:
        with torch.enable_grad():
            splats = self._with(values).requires_grad_()
            (grads,) = torch.autograd.grad(self._blend(splats), splats, torch.from_numpy(plane_grads).cuda())
        return np.asarray(grads[0].cpu().numpy())
