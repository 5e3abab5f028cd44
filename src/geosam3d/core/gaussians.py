"""A set of 3D Gaussians."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from geosam3d.core.arrays import Array

SH_DC = 0.28209479177387814  # the constant spherical harmonic
COLUMNS = ("means", "log_scales", "quats", "opacity_logits", "sh")


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Float32 values as a splat PLY stores them, so that reading and writing changes none."""

    means: Array  # (N, 3), scene units
    log_scales: Array  # (N, 3), log of the standard deviation along each local axis
    quats: Array  # (N, 4), w x y z, of any length
    opacity_logits: Array  # (N,)
    sh: Array  # (N, (degree + 1) ** 2, 3), spherical harmonic coefficients of RGB

    def __post_init__(self) -> None:
        for name in COLUMNS:
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), np.float32))
        count = len(self.means)
        shapes = [getattr(self, name).shape for name in COLUMNS]
        colour_shapes = [(count, terms, 3) for terms in (1, 4, 9, 16)]
        if shapes[:4] != [(count, 3), (count, 3), (count, 4), (count,)] or shapes[4] not in colour_shapes:
            raise ValueError(f"The columns of Gaussians do not line up: {dict(zip(COLUMNS, shapes, strict=True))}")

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: Array | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in COLUMNS})

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """The rows of all `parts`, which share one SH degree."""
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS))

    @cached_property
    def opacities(self) -> Array:
        """(N,) in [0, 1]."""
        return np.asarray(0.5 + 0.5 * np.tanh(0.5 * self.opacity_logits))

    @cached_property
    def scales(self) -> Array:
        """(N, 3) standard deviations, in scene units."""
        return np.asarray(np.exp(self.log_scales))

    @cached_property
    def colors(self) -> Array:
        """(N, 3) RGB in [0, 1], averaged over viewing directions."""
        return np.asarray(np.clip(0.5 + SH_DC * self.sh[:, 0], 0, 1))

    @cached_property
    def axes(self) -> Array:
        """(N, 3, 3): column j is the direction of local axis j."""
        w, x, y, z = (self.quats / np.maximum(np.linalg.norm(self.quats, axis=1, keepdims=True), 1e-12)).T
        rows = [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
        return np.ascontiguousarray(np.array(rows).transpose(2, 0, 1))

    @cached_property
    def normals(self) -> Array:
        """(N, 3): the thinnest axis, of either sign."""
        return np.asarray(self.axes[np.arange(len(self)), :, self.log_scales.argmin(1)])
