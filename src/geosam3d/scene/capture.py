"""A stored scene's Gaussians, cameras and frames."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError, SceneError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.prompts import Frame
from geosam3d.core.selection import Selection
from geosam3d.features.nodes import Nodes
from geosam3d.io.atomic import load_arrays
from geosam3d.io.footage import Footage, open_footage
from geosam3d.io.ply import read_ply
from geosam3d.io.store import EXPOSURE, GAUSSIANS, POSES, SceneStore, gaussians_key
from geosam3d.recon.exposure import Exposure
from geosam3d.recon.poses import Poses, locate
from geosam3d.recon.sfm.keyframes import choose_keyframes
from geosam3d.recon.sfm.survey import is_held_out
from geosam3d.render import rasterize
from geosam3d.render.picture import to_picture


class Capture:
    """Each part is read when it is first needed."""

    def __init__(self, store: SceneStore, device: str) -> None:
        self.store, self.device = store, device
        self._located = lru_cache(1024)(lambda frame: locate(self.footage, self.poses, frame))

    @cached_property
    def gaussians(self) -> Gaussians:
        with self.store.reading(GAUSSIANS) as path:
            gaussians = read_ply(path)
        if gaussians_key(gaussians) != self.store.manifest.gaussians_key:
            raise SceneError(f"{path} was changed, so the scene's objects no longer fit it. Restore the original.")
        return gaussians

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes.of(self.gaussians)

    @property
    def upright(self) -> Array:
        """(3, 3): turns scene coordinates so that +Z is up."""
        return np.eye(3)

    @cached_property
    def poses(self) -> Poses:
        with self.store.reading(POSES) as path:
            return Poses.load(path)

    @cached_property
    def _exposure(self) -> Exposure:
        with self.store.reading(EXPOSURE) as path:
            return Exposure(**load_arrays(path))

    @cached_property
    def footage(self) -> Footage:
        return open_footage(self.store.path(self.store.manifest.footage))

    @property
    def keyframes(self) -> list[int]:
        return self.poses.keyframes

    def spread_cameras(self, count: int) -> dict[int, Camera]:
        """Up to `count` keyframes that differ most."""
        cameras = {frame: self.poses.cameras[frame] for frame in self.keyframes}
        return {frame: cameras[frame] for frame in choose_keyframes(cameras, dict.fromkeys(cameras, 1.0), count)}

    def camera(self, frame: Frame) -> Camera:
        if isinstance(frame, Camera):
            return frame
        if not isinstance(frame, int | np.integer) or not 0 <= frame < self.poses.frames_total:
            raise InputError(f"There is no frame {frame!r}. Choose one from 0 to {self.poses.frames_total - 1}.")
        return self.poses.cameras.get(int(frame)) or self._located(int(frame))

    def size(self, frame: Frame) -> tuple[int, int]:
        return self.camera(frame).width, self.camera(frame).height

    def is_held_out(self, frame: Frame) -> bool:
        return not isinstance(frame, Camera) and bool(is_held_out(np.array(frame), self.store.manifest.hold_out))

    def render(self, frame: Frame, max_pixels: int | None = None) -> Array:
        camera = self.camera(frame) if max_pixels is None else self.camera(frame).within(max_pixels)
        gain = 1.0 if isinstance(frame, Camera) else self._exposure.at(frame, camera, self.poses.cameras)
        return to_picture(rasterize(self.gaussians, camera, device=self.device), gain)

    def picture(self, frame: Frame, max_pixels: int | None = None) -> Array:
        """The photo of a source frame, or the rendering for any other camera."""
        if isinstance(frame, Camera):
            return self.render(frame, max_pixels)
        return dict(self.pictures([frame], max_pixels))[frame]

    def pictures(self, frames: Iterable[int], max_pixels: int | None = None) -> Iterator[tuple[int, Array]]:
        """Each of `frames` with its photo, in ascending order."""
        return self.footage.read(frames, max_pixels)

    def render_mask(self, selection: Selection, frame: Frame) -> Array:
        view = rasterize(self.gaussians, self.camera(frame), device=self.device)
        shown = view.blend(np.column_stack([self.own(selection).mask, ~selection.mask]))
        return np.asarray(shown[..., 0] > np.maximum(shown[..., 1], 0.25))

    def own(self, selection: Selection) -> Selection:
        """`selection`, if it was made for these Gaussians."""
        fits = selection.probability.shape == (len(self.gaussians),)
        if not fits or selection.scene_key != self.store.manifest.gaussians_key:
            raise SceneError("This object was made in another scene, whose Gaussians differ. Segment it again here.")
        return selection
