"""The Gaussians that segmentation works on. In a very large scene, each stands for several of its neighbours."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.geometry.neighbours import KDTree

MAX_NODES = 300_000


@dataclass(frozen=True, eq=False)
class Nodes:
    scene: Gaussians  # all N, which are what is rendered
    gaussians: Gaussians  # the M that stand for them
    owners: Array  # (N,) the node of each Gaussian; M for a row that holds NaN or infinity

    @classmethod
    def of(cls, scene: Gaussians, limit: int = MAX_NODES) -> Self:
        valid = rows = np.flatnonzero(scene.finite)
        owners = np.full(len(scene), min(len(valid), limit), np.int32)
        if len(valid) <= limit:
            owners[valid] = np.arange(len(valid))
        else:
            # A draw weighted by opacity: faint Gaussians are the likeliest to be haze.
            waits = np.random.default_rng(0).exponential(size=len(valid)) / (scene.opacities[valid] + 0.05)
            rows = valid[np.sort(np.argpartition(waits, limit)[:limit])]
            owners[valid] = KDTree(scene.means[rows]).query(scene.means[valid])[1]
        return cls(scene, scene if len(rows) == len(scene) else scene[rows], owners)

    def __len__(self) -> int:
        return len(self.gaussians)

    def gather(self, sums: Array) -> Array:
        """(N, C) sums over pixels to (M, C)."""
        if self.gaussians is self.scene:
            return sums
        rows = np.flatnonzero(sums.any(1))
        totals = [np.bincount(self.owners[rows], column, len(self) + 1)[:-1] for column in sums[rows].T]
        return np.column_stack(totals).astype(np.float32)

    def mean(self, values: Array) -> Array:
        """(N,) values to (M,)."""
        sums, counts = self.gather(np.column_stack([values, np.ones(len(values))])).T
        return np.asarray(sums / np.maximum(counts, 1))

    def spread(self, values: Array) -> Array:
        """(M,) values to (N,)."""
        return np.append(values, np.zeros(1, values.dtype))[self.owners]
