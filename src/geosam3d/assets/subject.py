"""One object, and what exports need to know about it. Each part is worked out when it is first needed."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from geosam3d.assets.close_ups import VIEWS, CloseUp, Focus, rendered_close_ups
from geosam3d.assets.refitter import Refit, Refitter
from geosam3d.assets.support import Plane, touching_planes
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import PromptError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.prompts import Box3D
from geosam3d.geometry.bounds import attached, oriented_box, solid_points

MAX_SLOPE = np.radians(20)  # of a plane that something stands on
SUNKEN = 0.04  # share of an object's Gaussians that may lie under its floor


class Subject:
    def __init__(
        self,
        scene: Gaussians,
        mask: Array,
        cameras: list[Camera],
        upright: Array,
        refitter: Refitter | None,
        device: str,
        views: int = VIEWS,
        completes: bool = False,
    ) -> None:
        """With `completes`, the refit may add parts that the mask lacks."""
        self._completes = completes
        self.scene, self.mask, self.cameras, self.device = scene, mask, cameras, device
        self._scene_upright, self._refitter, self._views = upright, refitter, views

    @property
    def is_refitted(self) -> bool:
        return self._refitter is not None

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
    def focus(self) -> Focus:
        return Focus(self.scene, self.valid_mask, self.device)

    @cached_property
    def _refit(self) -> Refit | None:
        return self._refitter.refit(self.focus, lambda: self.planes, self._completes) if self._refitter else None

    @property
    def gaussians(self) -> Gaussians:
        """The object alone, refitted or not."""
        return self._refit.gaussians if self._refit else self.focus.alone

    @cached_property
    def close_ups(self) -> list[CloseUp]:
        """Rendered from the scene."""
        return rendered_close_ups(self.focus, self.cameras, views=self._views)

    def photos(self) -> list[CloseUp]:
        """The best pictures of it: source frames if it is refitted."""
        return self._refitter.close_ups(self.focus, self._refit) if self._refitter and self._refit else self.close_ups

    @cached_property
    def planes(self) -> list[Plane]:
        focus = self.focus
        return touching_planes(self.close_ups, focus.points, focus.centre, focus.radius, self._scene_upright)

    @cached_property
    def _support(self) -> Plane | None:
        return next((each for each in self.planes if each.normal @ self._scene_upright[2] > np.cos(MAX_SLOPE)), None)

    @cached_property
    def floor(self) -> Plane | None:
        """The plane that it stands on, lowered where it would cut through it: a plain table's depth is unsure."""
        if self._support is None:
            return None
        lowest = float(np.quantile(self._support.heights(solid_points(self.gaussians)), SUNKEN))
        return replace(self._support, offset=self._support.offset - min(0.0, lowest))

    @cached_property
    def upright(self) -> Array:
        """(3, 3): turns scene coordinates so that +Z is up and the object's own floor is level."""
        if self._support is None:
            return self._scene_upright
        levelling = Rotation.align_vectors([0, 0, 1], self._scene_upright @ self._support.normal)[0]
        return np.asarray(levelling.as_matrix() @ self._scene_upright)

    @cached_property
    def box(self) -> Box3D:
        return oriented_box(solid_points(self.gaussians), self.upright, -self.floor.offset if self.floor else None)


def shared_upright(subjects: list[Subject]) -> Array:
    """The one that levels the floor of the largest."""
    return max(subjects, key=lambda each: float(np.prod(each.box.size))).upright
