"""Alpha blending on gsplat. Projection is shared with the CPU path, so both see the same splats."""

import importlib.util
from functools import cache

import numpy as np
import torch

from geosam3d.core.arrays import Array
from geosam3d.render.project import CONIC_XX, DEPTH, OPACITY, REACH_X, RED

TILE = 16


@cache
def gsplat_works() -> bool:
    """Whether gsplat is installed and has its kernels. It compiles them here the first time, if it finds nvcc."""
    if not torch.cuda.is_available() or importlib.util.find_spec("gsplat") is None:
        return False
    return importlib.import_module("gsplat.cuda._backend")._C is not None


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
