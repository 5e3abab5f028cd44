"""A set of 3D Gaussians."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from geosam3d.core.arguments import described
from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.selection import Selection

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
    antialiased: bool = False  # trained with opacity that falls as the screen-space blur widens a Gaussian
    extras: Array | None = None  # (N,) records: a PLY's other properties, by name
    metres_per_unit: float | None = None  # on an export in metres: what the scene's lengths were multiplied by

    def __post_init__(self) -> None:
        for name in COLUMNS:
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), np.float32))
        count = len(self.means)
        shapes = [getattr(self, name).shape for name in COLUMNS]
        colour_shapes = [(count, terms, 3) for terms in (1, 4, 9, 16)]
        if shapes[:4] != [(count, 3), (count, 3), (count, 4), (count,)] or shapes[4] not in colour_shapes:
            raise ValueError(f"The columns of Gaussians do not line up: {dict(zip(COLUMNS, shapes, strict=True))}")
        if self.extras is not None and (self.extras.shape != (count,) or not self.extras.dtype.names):
            raise ValueError(f"The extras of {count} Gaussians must be as many records, not {self.extras.shape}")

    def __repr__(self) -> str:
        units = ", in metres" if self.metres_per_unit else ""
        return f"<{len(self):,} Gaussians with harmonics of degree {math.isqrt(self.sh.shape[1]) - 1}{units}>"

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: Array | slice) -> Self:
        if isinstance(rows, str | Selection):
            raise InputError(f"Cannot index Gaussians by {described(rows)}. Give a slice, rows, or a selection's mask.")
        extras = None if self.extras is None else self.extras[rows]
        return replace(self, **{name: getattr(self, name)[rows] for name in COLUMNS}, extras=extras)

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """The rows of all `parts`: anti-aliased, or in metres, if any is. Missing harmonics and extras are zero."""
        terms = max(part.sh.shape[1] for part in parts)
        parts = [part._padded(terms) for part in parts]
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS}
        return cls(
            **columns,
            antialiased=any(part.antialiased for part in parts),
            extras=_joined_extras(parts),
            metres_per_unit=next((part.metres_per_unit for part in parts if part.metres_per_unit), None),
        )

    def rescaled(self, metres_per_unit: float | None) -> Self:
        """In metres by that scale or, with None, back in the scene's units."""
        if metres_per_unit == self.metres_per_unit:
            return self
        factor = (metres_per_unit or 1) / (self.metres_per_unit or 1)
        with np.errstate(over="ignore"):  # an imported splat may hold any value
            means = self.means * factor
        return replace(
            self, means=means, log_scales=self.log_scales + math.log(factor), metres_per_unit=metres_per_unit
        )

    def _padded(self, terms: int) -> Self:
        missing = terms - self.sh.shape[1]
        return replace(self, sh=np.pad(self.sh, ((0, 0), (0, missing), (0, 0)))) if missing else self

    @cached_property
    def opacities(self) -> Array:
        """(N,) in [0, 1]."""
        return np.asarray(0.5 + 0.5 * np.tanh(0.5 * self.opacity_logits))

    @cached_property
    def scales(self) -> Array:
        """(N, 3) standard deviations, in scene units."""
        return np.asarray(np.exp(self.log_scales))

    @property
    def finite(self) -> Array:
        """(N,) bool: the rows that can be used. Imported splats may hold NaN."""
        sums = self.means.sum(1) + self.sh[:, 0].sum(1) + self.quats.sum(1) + self.scales.sum(1) + self.opacities
        return np.asarray(np.isfinite(sums))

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


def _joined_extras(parts: Sequence[Gaussians]) -> Array | None:
    columns: dict[str, list[tuple[slice, Array]]] = {}
    stop = 0
    for part in parts:
        start, stop = stop, stop + len(part)
        if part.extras is not None:
            for name in part.extras.dtype.names or ():
                columns.setdefault(name, []).append((slice(start, stop), part.extras[name]))
    if not columns:
        return None
    layout = [(name, np.result_type(*(values for _, values in pieces))) for name, pieces in columns.items()]
    joined = np.zeros(stop, layout)
    for name, pieces in columns.items():
        for rows, values in pieces:
            joined[name][rows] = values
    return joined
