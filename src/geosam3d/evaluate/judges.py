"""Scoring selections: in 3D on the true surface, and in 2D in the held-out frames."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from skimage.transform import SimilarityTransform

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.gaussians import Gaussians
from geosam3d.evaluate.data.labelled import Surface
from geosam3d.evaluate.metrics import boundary_f, iou, leakage
from geosam3d.geometry.neighbours import KDTree, close_pairs
from geosam3d.render import rasterize
from geosam3d.render.picture import to_masks

# Metres.
REACH = 0.05  # between a Gaussian and the surface that it stands for
CONTACT = 0.0145  # points this close to another object's are too ambiguous to score
MIN_OPACITY = 0.1
_AT_ONCE = 16  # masks in one pass, which bounds the memory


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
        self.tree = KDTree(surface.points)
        pairs = close_pairs(surface.points, CONTACT)
        self.scored = surface.well_seen.copy()
        self.scored[pairs[surface.labels[pairs[:, 0]] != surface.labels[pairs[:, 1]]]] = False
        solid = np.flatnonzero(self.opacities >= MIN_OPACITY)
        distances, nearest = KDTree(self.means[solid]).query(surface.points[self.scored])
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
        distances, nearest = self.tree.query(self.means, distance_upper_bound=3 * REACH)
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


class ViewJudge:
    """`iou2d` and leakage are pooled over the frames. The others are means over those that show either mask."""

    def __init__(
        self,
        gaussians: Gaussians,
        cameras: Mapping[int, Camera | None],
        outline: Callable[[int, int], tuple[Array, Array]],
        device: str = "cpu",
    ) -> None:
        """A frame without a camera counts as showing nothing."""
        self.cameras, self.outline, self._gaussians, self._device = cameras, outline, gaussians, device

    def score(self, things: Sequence[int], masks: Sequence[Array]) -> list[dict[str, float]]:
        sums = np.zeros((len(masks), 6))
        for frame, camera in self.cameras.items():
            view = camera and rasterize(self._gaussians, camera, device=self._device)
            outlines = {thing: self.outline(frame, thing) for thing in set(things)}
            for first in range(0, len(masks), _AT_ONCE):
                some = masks[first : first + _AT_ONCE]
                shown = to_masks(view, np.column_stack(some)) if view else np.zeros((len(some), 1, 1), bool)
                for at, predicted in enumerate(shown, first):
                    true, unknown = outlines[things[at]]
                    sums[at] += _compared(predicted & ~unknown, true)
        return [
            {"iou2d": iou(shared, selected, true), "leakage": leakage(shared, selected)}
            | {"view_iou": ious / max(views, 1), "boundary_f": f_scores / max(views, 1)}
            for shared, selected, true, ious, f_scores, views in sums.tolist()
        ]


def _compared(predicted: Array, true: Array) -> tuple[float, ...]:
    sizes = [int(np.count_nonzero(each)) for each in (predicted & true, predicted, true)]
    return (*sizes, iou(*sizes), boundary_f(predicted, true), 1) if any(sizes) else (0,) * 6
