"""A camera set as numbered frames: its photos as a viewer shows them, each with a `Camera` that fits it."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.core.names import digest
from geosam3d.io.frames import check_camera
from geosam3d.io.mask_pictures import open_upright
from geosam3d.io.photos import Photos, fingerprint_of, is_photo, natural_order, stored_layout
from geosam3d.io.posed.lens import GRID, GivenLens
from geosam3d.io.posed.shots import CameraSet, PosedPhoto, parsing

QUARTER_TURNS = {1: 0, 6: 1, 3: 2, 8: 3}  # clockwise, by EXIF orientation
QUARTER_TURN = np.array([[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


@dataclass(frozen=True, eq=False)
class GivenPoses:
    cameras: dict[int, Camera]  # by frame, ascending, in the coordinates given
    frames_total: int
    points: Array  # (M, 3), perhaps none
    seen: dict[int, Array]  # for each camera, indices into `points`
    point_error: float  # mean, in pixels
    notes: list[str]  # what was left out or changed


class ResampledPhotos(Photos):
    """Photos of which some are redrawn for a simpler lens, and some come with masks."""

    def __init__(self, path: Path, files: list[Path]) -> None:
        super().__init__(path, files)
        self.places: dict[int, Array] = {}  # by frame, as `Lens.stand_in` gives them
        self.masks: dict[int, Path] = {}  # by frame

    def mask(self, frame: int) -> Array | None:
        masks = [super().mask(frame), self._listed_mask(frame)]
        if not (given := [mask for mask in masks if mask is not None]):
            return None
        return np.asarray(self._redrawn(frame, np.uint8(255) * np.logical_and.reduce(given)) > 250)

    def fingerprint(self) -> str:
        photos = super().fingerprint()
        return digest(photos, list(self.masks), fingerprint_of(list(self.masks.values()))) if self.masks else photos

    def _listed_mask(self, frame: int) -> Array | None:
        if frame not in self.masks:
            return None
        image = open_upright(self.masks[frame], "Give a PNG that is black on what to leave out.")
        values = np.asarray(image if image.mode.startswith(("I", "F")) else image.convert("L"))
        if image.has_transparency_data and image.mode != "I;16":
            values = values * (np.asarray(image.convert("RGBA"))[..., 3] > 127)
        # Any value but 0 counts, as in nerfstudio, except for the ripples that JPEG leaves round an edge.
        mask = values > (127 if self.masks[frame].suffix.lower() in (".jpg", ".jpeg") else 0)
        stored, orientation = stored_layout(self.files[frame])
        if _is_alike(image.size, stored):
            mask = np.rot90(mask, -QUARTER_TURNS.get(orientation, 0))
        if not _is_alike(mask.shape[::-1], self.size(frame)):
            raise InputError(
                f"The mask {self.masks[frame]} ({image.width} x {image.height}) has another shape than its photo. "
                "Give masks of the photos' shape, at any scale."
            )
        return cv2.resize(mask.astype(np.uint8), self.size(frame), interpolation=cv2.INTER_NEAREST_EXACT) > 0

    def _is_altered(self, frame: int) -> bool:
        return frame in self.places

    def _pixels(self, frame: int, size: tuple[int, int], gray: bool) -> Array:
        return self._redrawn(frame, super()._pixels(frame, size, gray))

    def _redrawn(self, frame: int, pixels: Array) -> Array:
        if frame not in self.places:
            return pixels
        from scipy.interpolate import RectBivariateSpline  # slow to import, and few lenses need it

        size = pixels.shape[1::-1]
        steps, (across, down) = np.linspace(0, 1, GRID), ((np.arange(side) + 0.5) / side for side in size)
        x, y = (
            (RectBivariateSpline(steps, steps, self.places[frame][..., axis])(down, across) * side - 0.5).astype("f4")
            for axis, side in enumerate(size)
        )
        return cv2.remap(pixels, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def number_frames(listed: CameraSet) -> tuple[Photos | None, GivenPoses]:
    """The frames are the listed photos and others of their kind beside them, or else the cameras themselves."""
    stand_in, notes = cache(GivenLens.stand_in), []
    shots = {shot.photo: shot for shot in listed.shots if shot.photo}
    if shots:
        folders, kinds = {photo.parent for photo in shots}, {photo.suffix.lower() for photo in shots}
        files = [file for each in folders for file in each.iterdir() if file.suffix.lower() in kinds and is_photo(file)]
        files.sort(key=lambda file: (natural_order(file.parent), file.parent, natural_order(file)))
        photos = ResampledPhotos(listed.path, files)
        numbered = {frame: _as_shown(shots[file], file) for frame, file in enumerate(files) if file in shots}
        photos.masks = {frame: shot.mask for frame, shot in numbered.items() if shot.mask}
        if missing := [shot.name for shot in listed.shots if not shot.photo]:
            notes.append(f"{len(missing)} listed photos were not found and are left out, such as {missing[0]!r}.")
    else:
        photos, ordered = None, sorted(listed.shots, key=lambda shot: natural_order(Path(shot.name)))
        numbered = {place if shot.frame is None else shot.frame: shot for place, shot in enumerate(ordered)}
    with parsing(listed.path):
        cameras = {at: replace(stand_in(s.lens)[0], cam_from_world=s.cam_from_world) for at, s in numbered.items()}
        for camera in cameras.values():
            check_camera(camera)
    if photos:
        by_size = {photos.size(frame): shot for frame, shot in numbered.items()}  # for photos that are posed later
        for frame in range(len(photos)):
            shot = numbered.get(frame) or by_size.get(photos.size(frame))
            if shot and (places := stand_in(shot.lens)[1]) is not None:
                photos.places[frame] = places
        if photos.places:
            notes.append(
                f"{len(photos.places)} photos were resampled for a simpler lens. Take pixel positions from the "
                "scene's own frames, in its footage folder."
            )
    seen = {frame: shot.seen for frame, shot in numbered.items()}
    total = len(photos) if photos else max(cameras) + 1
    return photos, GivenPoses(cameras, total, listed.points, seen, listed.point_error, notes)


def _as_shown(shot: PosedPhoto, photo: Path) -> PosedPhoto:
    """For the photo's own size and orientation. Pose tools read pixels as they are stored, and ignore EXIF."""
    (width, height), orientation = stored_layout(photo)
    lens, pose = shot.lens, shot.cam_from_world
    if orientation in QUARTER_TURNS and _is_alike((lens.width, lens.height), (width, height)):
        lens = lens.resized(width, height)
        for _ in range(QUARTER_TURNS[orientation]):
            lens, pose = lens.turned(), QUARTER_TURN @ pose
        return replace(shot, lens=lens, cam_from_world=pose)
    if QUARTER_TURNS.get(orientation, 0) % 2 and _is_alike((lens.width, lens.height), (height, width)):
        return replace(shot, lens=lens.resized(height, width))
    raise InputError(
        f"{photo} ({width} x {height}) is cropped, turned or mirrored against its camera ({lens.width} x "
        f"{lens.height}). Give the photos that the poses were made from, at any scale."
    )


def _is_alike(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    """Whether two sizes have one shape, up to the rounding of a resize."""
    return abs(a[0] * b[1] - a[1] * b[0]) <= max(sum(a), sum(b))
