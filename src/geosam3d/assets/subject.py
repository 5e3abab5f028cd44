"""One object, and what exports need to know about it. Each part is worked out when it is first needed."""

from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from geosam3d.assets.close_ups import VIEWS, CloseUp, close_ups_of
from geosam3d.assets.support import Plane, touching_planes
from geosam3d.assets.trim import trim
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import PromptError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.prompts import Box3D
from geosam3d.geometry.bounds import attached, bounding_sphere, oriented_box, solid_points

MAX_SLOPE = np.radians(20)  # of a plane that something stands on


class Subject:
    def __init__(
        self,
        scene: Gaussians,
        mask: Array,
        cameras: list[Camera],
        upright: Array,
        trimmed: bool,
        device: str,
        views: int = VIEWS,
    ) -> None:
        self.scene, self.mask, self.cameras, self.trimmed, self.device = scene, mask, cameras, trimmed, device
        self._scene_upright, self._views = upright, views

    @cached_property
    def valid_mask(self) -> Array:
        """The mask without rows that hold NaN, and without distant strays."""
        mask = self.mask.copy()
        mask[self.mask] = self.scene[self.mask].finite
        if not mask.any():
            raise PromptError("The selection holds no valid Gaussian, so it has no shape. Select something else.")
        mask[mask.copy()] = attached(self.scene.means[mask], gap=0.8, share=0.05)
        return mask

    @cached_property
    def gaussians(self) -> Gaussians:
        """The object alone, trimmed or not."""
        alone = self.scene[self.valid_mask]
        return trim(alone, self.close_ups, self.planes, self.device) if self.trimmed else alone

    @cached_property
    def close_ups(self) -> list[CloseUp]:
        return close_ups_of(self.scene, self.valid_mask, self.cameras, self.device, views=self._views)

    @cached_property
    def planes(self) -> list[Plane]:
        alone = self.scene[self.valid_mask]
        return touching_planes(self.close_ups, solid_points(alone), *bounding_sphere(alone), self._scene_upright)

    @cached_property
    def floor(self) -> Plane | None:
        """The plane that it stands on."""
        return next((each for each in self.planes if each.normal @ self._scene_upright[2] > np.cos(MAX_SLOPE)), None)

    @cached_property
    def upright(self) -> Array:
        """(3, 3): turns scene coordinates so that +Z is up and the object's own floor is level."""
        if self.floor is None:
            return self._scene_upright
        levelling = Rotation.align_vectors([0, 0, 1], self._scene_upright @ self.floor.normal)[0]
        return np.asarray(levelling.as_matrix() @ self._scene_upright)

    @cached_property
    def box(self) -> Box3D:
        return oriented_box(solid_points(self.gaussians), self.upright, -self.floor.offset if self.floor else None)


def shared_upright(subjects: list[Subject]) -> Array:
    """The one that levels the floor of the largest."""
    return max(subjects, key=lambda each: float(np.prod(each.box.size))).upright
