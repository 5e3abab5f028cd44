"""Posed photos with masks in a few of them, staged so that `hold_out` keeps those views from the scene.

The given poses are used. COLMAP's points are not, since the scored views helped to find them.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.evaluate.data.files import reading
from geosam3d.evaluate.data.footage import fitted, staged, staged_camera, write_photo
from geosam3d.io.atomic import write_json
from geosam3d.io.posed.colmap import find_models, read_colmap
from geosam3d.io.posed.frames import ResampledPhotos, number_frames
from geosam3d.io.posed.transforms import OPENGL_AXES

MAX_STRETCH = 0.02  # between the shapes of a mask and its photo


@dataclass(frozen=True, eq=False)
class PosedViews:
    """A COLMAP model's photos, by their names without the suffix."""

    photos: ResampledPhotos
    places: Mapping[str, int]  # in `photos`
    cameras: Mapping[str, Camera]  # at the size that is staged

    def coverage(self, mask: Path, view: str) -> Array:
        """How much of each staged pixel of `view` is bright in `mask`."""
        camera = self.cameras[view]
        with reading(mask), Image.open(mask) as image:
            gray = np.asarray(image.convert("L"))
            if abs(image.width * camera.height / (image.height * camera.width) - 1) > MAX_STRETCH:
                raise ValueError(f"its {image.width} x {image.height} pixels do not have the shape of the photo {view}")
        return fitted((gray > gray.max() // 2).astype(np.float32), camera)


@dataclass(frozen=True, eq=False)
class Staged:
    source: Path
    frames: Mapping[str, int]  # by view
    hold_out: int


def read_views(model: Path, folder: Path) -> PosedViews:
    if not find_models(model):
        raise InputError(f"There is no COLMAP model in {model}. Check that the copy is complete.")
    cameras = read_colmap(model, folder)
    if missing := [shot.name for shot in cameras.shots if not shot.photo]:
        raise InputError(f"{folder} lacks {len(missing)} photos, such as {missing[0]!r}. Copy the folder again.")
    photos, given = number_frames(cameras)
    if not isinstance(photos, ResampledPhotos) or photos.places:
        raise InputError(f"The lens in {cameras.path} is too distorted for the masks. Use the undistorted model.")
    places = {photos.files[place].stem: place for place in given.cameras}
    return PosedViews(photos, places, {view: staged_camera(given.cameras[place]) for view, place in places.items()})


def stage_views(name: str, views: PosedViews, unseen: Collection[str], work: Path) -> Staged:
    """Without the model's points, which the unseen views helped to find: the product triangulates its own."""
    order, hold_out = [view for view in views.places if view not in unseen], len(views.places) // len(unseen)
    if hold_out < 2:
        raise InputError(f"{name} has only {len(order)} photos beside its test views. Check that the copy is complete.")
    for index, view in enumerate(sorted(unseen), 1):
        order.insert(index * hold_out - 1, view)
    frames = {view: frame for frame, view in enumerate(order)}
    entries = [_entry(views.cameras[view]) for view in order]

    def write(folder: Path) -> None:
        paths = {}
        for place, picture in views.photos.read(views.places.values()):
            view = views.photos.files[place].stem
            paths[frames[view]] = write_photo(folder, frames[view], fitted(picture, views.cameras[view]))
        listing = [entry | {"file_path": paths[frame]} for frame, entry in enumerate(entries)]
        write_json(folder / "transforms.json", {"frames": listing})

    files = [views.photos.files[views.places[view]] for view in order]
    return Staged(staged(work, name, files, entries, write), frames, hold_out)


def outlines_of(
    masks: Mapping[tuple[str, int], Path], views: PosedViews, frames: Mapping[str, int]
) -> Callable[[int, int], tuple[Array, Array]]:
    """From the mask file of each view and thing. Where a view has none for a thing, nothing is known."""
    known = {(frames[view], thing): views.coverage(file, view) >= 0.5 for (view, thing), file in masks.items()}
    shapes = {frames[view]: (camera.height, camera.width) for view, camera in views.cameras.items()}

    def outline(frame: int, thing: int) -> tuple[Array, Array]:
        shown = known.get((frame, thing), np.zeros(shapes[frame], bool))
        return shown, np.full(shapes[frame], (frame, thing) not in known)

    return outline


def _entry(camera: Camera) -> dict[str, object]:
    matrix = np.linalg.inv(camera.cam_from_world) * OPENGL_AXES
    lens = {"w": camera.width, "h": camera.height, "fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx}
    k1, k2 = camera.distortion
    return {**lens, "cy": camera.cy, "k1": k1, "k2": k2, "transform_matrix": matrix.tolist()}
