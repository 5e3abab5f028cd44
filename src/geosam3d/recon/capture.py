"""A stored scene's Gaussians, cameras and frames."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from geosam3d.core.arguments import described
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError, InputError, SceneError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.prompts import Frame
from geosam3d.core.selection import Selection, SelectionOrName, check_selection
from geosam3d.geometry.nodes import Nodes
from geosam3d.geometry.similarity import Similarity, standing_on
from geosam3d.io.atomic import load_arrays
from geosam3d.io.cache import Arrays
from geosam3d.io.frames import Footage
from geosam3d.io.ply import read_ply
from geosam3d.io.store import EXPOSURE, GAUSSIANS, POSES, SceneStore, gaussians_key
from geosam3d.recon.sfm.result import Poses, camera_arrays, read_cameras

if TYPE_CHECKING:
    from geosam3d.recon.fit.exposure import Exposure
    from geosam3d.recon.poses import FrameLocator

MID_GREY = 0.5


class Capture:
    """Each part is read when it is first needed, and so is the code for it: `geosam3d info` needs next to none."""

    def __init__(self, store: SceneStore, device: str) -> None:
        self.store, self.device = store, device
        self._located = lru_cache(1024)(self._locate)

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

    @cached_property
    def upright(self) -> Array:
        """(3, 3): turns scene coordinates so that +Z is up."""
        return standing_on(np.array(self.store.manifest.up))

    @property
    def scale(self) -> float:
        """The median depth of the views, in scene units."""
        return self.store.manifest.scale

    @cached_property
    def poses(self) -> Poses:
        with self.store.reading(POSES) as path:
            return Poses.load(path)

    @cached_property
    def _exposure(self) -> "Exposure":
        from geosam3d.recon.fit.exposure import GRID, Exposure

        with self.store.reading(EXPOSURE) as path:
            exposure, count = Exposure(**load_arrays(path)), len(self.keyframes)
            fits = exposure.gains.shape == (count, 3) and exposure.grids.shape == (count, *GRID, 3)
            if not (fits and exposure.frames.tolist() == self.keyframes and (exposure.grids > 0).all()):
                raise ValueError("not the exposure of these keyframes")
            return Exposure(exposure.frames, exposure.gains.astype(np.float32), exposure.grids.astype(np.float32))

    @cached_property
    def footage(self) -> Footage | None:
        """None where the frames are renderings."""
        footage = self.store.footage()
        sizes = {frame: (camera.width, camera.height) for frame, camera in self.poses.cameras.items()}

        def fits(footage: Footage) -> bool:
            return len(footage) >= self.poses.frames_total and all(footage.size(at) == sizes[at] for at in sizes)

        if footage and not fits(footage):  # a stored scene may have been posed on anamorphic frames as they are coded
            footage.assume_square_pixels()
        if footage and not fits(footage):
            raise SceneError(f"{footage.path} no longer matches the scene's cameras. Restore it from a copy.")
        return footage

    @cached_property
    def _backdrop(self) -> float:
        """A grey that an imported splat stands out against."""
        colours = self.gaussians[:: 1 + len(self.gaussians) // 10_000].colors
        return 0.15 if np.nanmean(colours) > 0.6 else 0.95

    @cached_property
    def _unit_keyframes(self) -> dict[int, Camera]:
        return {frame: self._at_unit_depth(self.poses.cameras[frame]) for frame in self.keyframes}

    def _at_unit_depth(self, camera: Camera) -> Camera:
        return Similarity(np.eye(3), np.zeros(3), 1 / self.scale).camera(camera)

    @property
    def keyframes(self) -> list[int]:
        return self.poses.keyframes

    def spread_cameras(self, count: int, among: Iterable[int] | None = None) -> dict[int, Camera]:
        """Up to `count` frames that differ most: keyframes, or those of `among` that are posed and not held out."""
        from geosam3d.recon.sfm.frame_choice import choose_keyframes

        cameras = {}
        for frame in self.keyframes if among is None else among:
            with suppress(CaptureError):
                if not self.is_held_out(frame):
                    cameras[frame] = self._at_unit_depth(self.camera(frame))
        if not cameras:
            raise InputError("Every frame that has masks is held out or cannot be posed. Give masks for other frames.")
        return {frame: self.camera(frame) for frame in choose_keyframes(cameras, dict.fromkeys(cameras, 1.0), count)}

    def camera(self, frame: Frame) -> Camera:
        if isinstance(frame, Camera):
            return frame
        return self.poses.cameras.get(self._checked(frame)) or self._find_camera(int(frame))

    def _checked(self, frame: int) -> int:
        if not isinstance(frame, int | np.integer) or not 0 <= frame < self.poses.frames_total:
            raise InputError(
                f"There is no frame {described(frame)}. Choose one from 0 to {self.poses.frames_total - 1}."
            )
        return int(frame)

    def _find_camera(self, frame: int) -> Camera:
        if not (self.footage and len(self.poses.points)):
            nearest = min(self.poses.cameras, key=lambda known: abs(known - frame))
            raise CaptureError(f"Frame {frame} came without a camera. Use another frame, such as {nearest}.")
        if camera := self._located(frame):
            return camera
        from geosam3d.recon.poses import no_camera

        raise no_camera(self.poses, frame)

    @cached_property
    def _locator(self) -> "FrameLocator":
        from geosam3d.recon.poses import FrameLocator

        assert self.footage
        return FrameLocator(self.footage, self.poses)

    def _locate(self, frame: int) -> Camera | None:
        """Once for a scene. A failure is kept too, since it takes the longest."""

        def find() -> Arrays:
            camera = self._locator.locate(frame)
            return camera_arrays({frame: camera} if camera else {})

        return self.store.cache.get("camera", frame, find, read_cameras).get(frame)

    def size(self, frame: Frame) -> tuple[int, int]:
        return self.camera(frame).width, self.camera(frame).height

    @property
    def frame_sizes(self) -> list[tuple[int, int]]:
        """The width and height of every frame, posed or not."""
        return [(self.footage or self).size(frame) for frame in range(self.poses.frames_total)]

    def is_held_out(self, frame: Frame) -> bool:
        from geosam3d.recon.sfm.frame_choice import is_held_out

        return not isinstance(frame, Camera) and bool(is_held_out(np.array(frame), self.store.manifest.hold_out))

    def render(self, frame: Frame, max_pixels: int | None = None, gaussians: Gaussians | None = None) -> Array:
        from geosam3d.render.picture import to_picture
        from geosam3d.render.rasterize import rasterize

        camera = self.camera(frame) if max_pixels is None else self.camera(frame).within(max_pixels)
        view = rasterize(self.gaussians if gaussians is None else gaussians, camera, device=self.device)
        if self.store.manifest.report is None:
            return to_picture(view, background=self._backdrop)
        gain = 1.0 if isinstance(frame, Camera) else self.gain(frame, camera)
        if gaussians is not None:  # dark things show on it as well as light ones, and it takes no exposure
            return self.without_bars(frame, to_picture(view, gain, background=MID_GREY / gain))
        # Gaps take the colours round them, but round a cut-out there is nothing.
        return self.without_bars(frame, to_picture(view, gain, background=0 if self.poses.cut_out else None))

    def without_bars(self, frame: Frame, image: Array) -> Array:
        """A picture or a mask of a frame, at any size, with zeros where the frame has black bars."""
        if isinstance(frame, Camera) or self.poses.windows is None:
            return image
        window = self.poses.windows[frame].reshape(2, 2) * image.shape[1::-1] / self.size(frame)
        (x0, y0), (x1, y1) = np.rint(window).astype(int)
        framed = np.zeros_like(image)
        framed[y0:y1, x0:x1] = image[y0:y1, x0:x1]
        return framed

    def gain(self, frame: int, camera: Camera) -> Array:
        """(H, W, 3) from the Gaussians' colours to a frame's. `camera` is the frame's, at any size."""
        return self._exposure.at(frame, self._at_unit_depth(camera), self._unit_keyframes)

    def picture(self, frame: Frame, max_pixels: int | None = None) -> Array:
        """The photo of a source frame, or the rendering for any other camera."""
        if isinstance(frame, Camera):
            return self.render(frame, max_pixels)
        return dict(self.pictures([frame], max_pixels))[frame]

    def pictures(self, frames: Iterable[int], max_pixels: int | None = None) -> Iterator[tuple[int, Array]]:
        """Each of `frames` with its photo, or its rendering in a scene without photos, in ascending order."""
        frames = sorted(set(map(self._checked, frames)))
        if self.footage:
            return self.footage.read(frames, max_pixels)
        return ((frame, self.render(frame, max_pixels)) for frame in frames)

    def render_mask(self, selection: SelectionOrName, frame: Frame) -> Array:
        from geosam3d.render.picture import to_masks
        from geosam3d.render.rasterize import rasterize

        mask = self.own(selection).mask
        view = rasterize(self.gaussians, self.camera(frame), device=self.device)
        return self.without_bars(frame, np.asarray(to_masks(view, mask)[0]))

    def own(self, selection: SelectionOrName) -> Selection:
        """`selection` or the saved object of that name, if it was made for these Gaussians."""
        if isinstance(selection, str):
            selection = self.store.load_object(selection)
        check_selection(selection, "Give a saved object's name, or a selection")
        fits = selection.probability.shape == (len(self.gaussians),)
        if not fits or selection.scene_key != self.store.manifest.gaussians_key:
            raise SceneError("This object was made in another scene, whose Gaussians differ. Segment it again here.")
        return selection
