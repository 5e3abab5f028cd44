"""Cameras and points that explain a set of tracks, and their joint adjustment."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial.transform import Rotation

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import parallel_ranges
from geosam3d.recon.sfm.block_solver import BlockSolver
from geosam3d.recon.sfm.bundle_kernels import reduced_system, settle_points
from geosam3d.recon.sfm.tracks import Tracks

FOCAL, K1, K2, CX, CY, ASPECT = range(6)
PARTS = 4  # fixed, so that sums do not depend on the number of cores


@dataclass(frozen=True, eq=False)
class Bundle:
    """A view with no observations is not posed."""

    poses: Array  # (views, 3, 4), camera from world
    lenses: Array  # (L, 6), columns FOCAL to ASPECT
    lens_of: Array  # (views,)
    lens_sizes: Array  # (L, 2), width and height
    tracks: Tracks
    tolerance: Array  # (O,) pixels: the error at which an observation's weight halves
    points: Array  # (tracks, 3)

    def camera(self, view: int) -> Camera:
        focal, k1, k2, cx, cy, aspect = self.lenses[self.lens_of[view]].tolist()
        width, height = self.lens_sizes[self.lens_of[view]].tolist()
        pose = np.vstack([self.poses[view], (0, 0, 0, 1)])
        return Camera(width, height, focal, focal * aspect, cx, cy, pose, (k1, k2))

    @cached_property
    def views(self) -> list[int]:
        """The posed views."""
        return list(np.unique(self.tracks.view).tolist())

    @property
    def cameras(self) -> dict[int, Camera]:
        """By posed view."""
        return {view: self.camera(view) for view in self.views}

    @property
    def seen(self) -> dict[int, Array]:
        """The points of each posed view."""
        return {view: self.tracks.track[self.tracks.view == view] for view in self.views}

    @cached_property
    def positions(self) -> Array:
        """(views, 3) camera centres."""
        return np.asarray(-np.einsum("vij,vi->vj", self.poses[:, :, :3], self.poses[:, :, 3]))

    @cached_property
    def errors(self) -> Array:
        """(O,) pixels."""
        return self._settle(0)[1]

    @cached_property
    def cost(self) -> float:
        return float(np.log1p((self.errors / self.tolerance) ** 2).sum())

    @cached_property
    def directions(self) -> Array:
        """(O, 3) unit vectors from each observation's camera to its point."""
        offsets = self.points[self.tracks.track] - self.positions[self.tracks.view]
        return np.asarray(offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-12))

    @cached_property
    def off_centre(self) -> Array:
        """(O,) degrees between each observation's direction and the mean over its track."""
        mean = np.add.reduceat(self.directions, self.tracks.starts[:-1])[self.tracks.track]
        cosine = (self.directions * mean).sum(1) / (np.linalg.norm(mean, axis=1) + 1e-12)
        return np.asarray(np.degrees(np.arccos(np.clip(cosine, -1, 1))))

    @cached_property
    def parallax(self) -> Array:
        """(tracks,) degrees spanned by the views of each point."""
        return np.asarray(2 * np.maximum.reduceat(self.off_centre, self.tracks.starts[:-1]))

    def where(self, rows: Array) -> Self:
        """Only the observations in the mask `rows`, and the points that keep two or more."""
        kept = np.bincount(self.tracks.track[rows], minlength=len(self.tracks)) > 1
        rows = rows & kept[self.tracks.track]
        return replace(self, tracks=self.tracks.where(rows), tolerance=self.tolerance[rows], points=self.points[kept])

    def triangulated(self, tracks: Tracks, tolerance: float) -> Self:
        """The same cameras with other tracks, whose views must be posed."""
        rays = np.empty((len(tracks.view), 3))
        for view in np.unique(tracks.view):
            rows = tracks.view == view
            rays[rows] = self.camera(view).rays(tracks.pixel[rows]) @ self.poses[view, :, :3]
        across = np.eye(3) - rays[:, :, None] * rays[:, None] / (rays**2).sum(1)[:, None, None]
        pulls = np.add.reduceat(across @ self.positions[tracks.view, :, None], tracks.starts[:-1])
        points = np.linalg.solve(np.add.reduceat(across, tracks.starts[:-1]) + 1e-9 * np.eye(3), pulls)[..., 0]
        return replace(self, tracks=tracks, tolerance=np.full(len(rays), tolerance), points=points).settled(5)

    def settled(self, steps: int) -> Self:
        """With better points for the same cameras."""
        return replace(self, points=self._settle(steps)[0])

    def adjusted(self, free: tuple[int, ...], steps: int) -> Self:
        """After Levenberg-Marquardt over poses, points and the `free` columns of the lenses."""
        best, damping = self.settled(1), 1e-6
        movable = np.concatenate([np.ones(6 * len(self.poses), bool), np.isin(np.arange(self.lenses.size) % 6, free)])
        solver = BlockSolver(self._linked)
        for _ in range(steps):
            arguments = *best._arrays, best.points, solver.slots
            parts = parallel_ranges(reduced_system, len(best.points), *arguments, parts=PARTS)
            blocks, gradient = (reduce(np.add, terms) for terms in zip(*parts, strict=True))
            while True:
                step = solver.solve(blocks, -gradient, movable, damping)
                if step is not None and (trial := best._moved(step).settled(2)).cost < best.cost:
                    break
                damping *= 30
                if damping > 1:
                    return best
            gain, best, damping = 1 - trial.cost / best.cost, trial, max(damping / 10, 1e-8)
            if gain < 1e-3:
                break
        return best

    def _moved(self, step: Array) -> Self:
        views = len(self.poses)
        poses = Rotation.from_rotvec(step[:views, :3]).as_matrix() @ self.poses
        poses[:, :, 3] += step[:views, 3:]
        return replace(self, poses=poses, lenses=self.lenses + step[views:])

    @property
    def _linked(self) -> Array:
        """(views + L, views + L) bool: which poses and lenses have a point in common."""
        track, view, views = self.tracks.track, self.tracks.view, len(self.poses)
        places = np.tile(track, 2), np.concatenate([view, views + self.lens_of[view]])
        sees = sparse.csr_array((np.ones(2 * len(track)), places), (len(self.points), views + len(self.lenses)))
        return np.asarray((sees.T @ sees).toarray() > 0)

    @property
    def _arrays(self) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        observations = self.tracks.starts, self.tracks.view, self.tracks.pixel, self.tolerance
        return (self.poses, self.lenses, self.lens_of), observations

    def _settle(self, steps: int) -> tuple[Array, Array]:
        points, errors = self.points.copy(), np.empty(len(self.tracks.view))
        parallel_ranges(settle_points, len(points), *self._arrays, points, errors, steps)
        return points, errors
