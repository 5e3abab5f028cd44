"""Scoring in 3D: the true surface, matched to a scene's Gaussians."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from skimage.transform import SimilarityTransform

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.threads import CORES
from geosam3d.evaluate.data.labelled import Surface
from geosam3d.evaluate.metrics import iou, leakage

# Metres.
REACH = 0.05  # between a Gaussian and the surface that it stands for
CONTACT = 0.0145  # points this close to another object's are too ambiguous to score
MIN_OPACITY = 0.1


def alignment(cameras: Mapping[int, Camera], surface: Surface) -> Array:
    """The (4, 4) similarity from a scene to the truth that best matches the cameras' positions."""
    frames = [frame for frame in cameras if frame in surface.cam_from_world]
    found = np.array([cameras[frame].position for frame in frames])
    true = np.array(
        [replace(cameras[frame], cam_from_world=surface.cam_from_world[frame]).position for frame in frames]
    )
    fitted = SimilarityTransform.from_estimate(found, true) if len(frames) >= 3 else None
    if not fitted:
        raise CaptureError("Too few frames have both a found and a true pose, so the scene cannot be scored in 3D.")
    return np.asarray(fitted.params)


class SurfaceJudge:
    """Each true point takes the label of the nearest solid Gaussian within reach."""

    def __init__(self, gaussians: Gaussians, surface: Surface, to_truth: Array) -> None:
        self.surface, self.to_truth, self.opacities = surface, to_truth, gaussians.opacities
        self.means = gaussians.means @ to_truth[:3, :3].T + to_truth[:3, 3]
        self.tree = KDTree(surface.points, balanced_tree=False)
        pairs = self.tree.query_pairs(CONTACT, output_type="ndarray")
        self.scored = surface.well_seen.copy()
        self.scored[pairs[surface.labels[pairs[:, 0]] != surface.labels[pairs[:, 1]]]] = False
        solid = np.flatnonzero(self.opacities >= MIN_OPACITY)
        distances, nearest = KDTree(self.means[solid]).query(surface.points[self.scored], workers=CORES)
        # For each scored point.
        self.labels, self.gaps, self.nearest = surface.labels[self.scored].astype(int), distances, solid[nearest]
        covered = distances <= REACH
        self.sizes = np.bincount(self.labels, minlength=int(surface.labels.max()) + 1)
        self._tallies = sparse.csr_array(
            (np.ones(covered.sum()), (self.labels[covered], self.nearest[covered])), (len(self.sizes), len(self.means))
        )

    def size(self, thing: int) -> int:
        """How many points an object is scored on."""
        return int(self.sizes[thing]) if thing < len(self.sizes) else 0

    def score(self, thing: int, mask: Array) -> dict[str, float]:
        selected = self._tallies @ mask
        return {
            "iou3d": iou(selected[thing], selected.sum(), self.sizes[thing]),
            "leakage": leakage(selected[thing], selected.sum()),
        }

    @cached_property
    def nearest_surface(self) -> tuple[Array, Array]:
        """For each Gaussian, its distance to the surface (inf beyond three reaches) and the label there, or -1."""
        distances, nearest = self.tree.query(self.means, distance_upper_bound=3 * REACH, workers=CORES)
        return distances, np.append(self.surface.labels.astype(int), -1)[nearest]

    @cached_property
    def gaussian_labels(self) -> Array:
        """(N,), with -1 for floaters."""
        distances, labels = self.nearest_surface
        return np.where(distances <= REACH, labels, -1)

    @property
    def floaters(self) -> float:
        return float(np.average(self.gaussian_labels < 0, weights=self.opacities))

    def points_in_scene(self, thing: int) -> Array:
        """A few thousand of an object's points, in the scene's coordinates."""
        points = self.surface.points[self.surface.labels == thing]
        return np.asarray(
            (points[:: len(points) // 4000 + 1] - self.to_truth[:3, 3]) @ np.linalg.inv(self.to_truth[:3, :3]).T
        )
