"""Whatever a scene can be made from.

Where a folder has both transforms.json and a COLMAP model, the first wins. Of several COLMAP sub-models, the one with
the most images is used. A folder with `point_cloud/*/point_cloud.ply` gives its final or latest splat.

Sizes are checked from the headers: a photo may have 178 megapixels, a video 8,192 pixels a side, and a JSON or YAML
file of cameras 64 MB. A ZIP may hold 10,000 files, which unpack to 200 MB or 20 times its size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geosam3d.core.errors import InputError
from geosam3d.core.names import MANIFEST, digest
from geosam3d.io.footage import Footage, open_footage
from geosam3d.io.manifest import Manifest
from geosam3d.io.photos import is_photo
from geosam3d.io.posed import colmap, trainers, transforms
from geosam3d.io.posed.frames import GivenPoses, number_frames
from geosam3d.io.posed.shots import CameraSet, parsing
from geosam3d.io.splats import is_splat
from geosam3d.io.video import VIDEO_SUFFIXES

MODEL_SUFFIXES = (".ply", ".glb", ".gltf", ".ksplat")
ARCHIVE_SUFFIX = ".zip"
MAX_PICTURES_BESIDE = 5  # a splat or an archive. So few are its covers or screenshots, and would make no scene


@dataclass(frozen=True, eq=False)
class Source:
    """Footage alone, photos with poses, or a splat with or without poses and their photos."""

    path: Path
    footage: Footage | None = None
    given: GivenPoses | None = None
    splat: Path | None = None
    more: int = 0  # the paths that were listed after `path`

    @property
    def name(self) -> str:
        """Without its folder."""
        return self.path.resolve().name + (f" and {self.more} more" if self.more else "")

    def fingerprint(self) -> str:
        """A key that follows the footage and the poses, wherever the files lie."""
        frames = self.footage.fingerprint() if self.footage else ""
        if not self.given:
            return frames
        cameras = {
            frame: [np.asarray(value).tolist() for value in vars(camera).values()]
            for frame, camera in self.given.cameras.items()
        }
        return digest(frames, cameras, len(self.given.points), self.given.point_error)


def open_source(
    source: str | Path | Sequence[str | Path], cameras: str | Path | None = None, images: str | Path | None = None
) -> Source:
    """`cameras` and `images` say where the poses and their photos are, if not in their usual places."""
    paths = [Path(source)] if isinstance(source, str | Path) else list(map(Path, source))
    if not paths:
        raise InputError("The list of sources is empty. Give one or more videos, photos or folders.")
    if len(paths) > 1:
        if cameras or images:
            raise InputError("Cameras and images belong to one splat or data set. Give one source, or leave them out.")
        for path in paths:
            _check_is_footage(path)
        return Source(paths[0], open_footage(paths), more=len(paths) - 1)
    path, photos = paths[0], None if images is None else Path(images)
    with parsing(path):
        if photos and not photos.is_dir():
            raise InputError(f"There is no folder at {photos}. Give the folder that holds the photos.")
        _check_is_no_scene(path)
        alone = _is_model(path)
        splat = path if alone else trainers.trained_splat(path)
        listed = None if alone and not cameras else _read_cameras(Path(cameras or path), photos)
        if cameras and not listed:
            raise InputError(f"There are no cameras at {cameras}. Give a COLMAP model, or a JSON file of poses.")
        if cameras and not splat:
            raise InputError(f"{path} is not a splat. To fit posed photos, give their cameras as the source.")
        if photos and not listed:
            raise InputError("Photos can only be added to the cameras that took them. Give those cameras too.")
        if not listed:
            return Source(path, splat=splat) if splat else _open_unposed(path)
        footage, given = number_frames(listed)
    if not footage and (photos or not splat):
        raise InputError(
            f"None of the photos that {listed.path} lists was found, such as {listed.shots[0].name!r}. Put them in "
            "a folder named images beside the cameras, or name their folder with --images."
        )
    return Source(path, footage, given, splat)


def _open_unposed(path: Path) -> Source:
    """Footage, unless `path` is a folder that is about one splat or archive."""
    files = sorted(file for file in path.glob("[!.]*") if file.is_file())
    is_filmed = any(file.suffix.lower() in VIDEO_SUFFIXES for file in files)
    if not is_filmed and sum(map(is_photo, files)) <= MAX_PICTURES_BESIDE:
        whole = [file for file in files if is_splat(file)]
        whole = whole or [file for file in files if file.suffix.lower() == ARCHIVE_SUFFIX]
        if len(whole) > 1:
            raise InputError(f"{whole[0].name} and {whole[1].name} would each make a scene. Give one at a time.")
        if whole:
            return open_source(whole[0])
    return Source(path, open_footage(path))


def _check_is_no_scene(path: Path) -> None:
    if (path / MANIFEST).is_file() and Manifest.is_one(path / MANIFEST):
        raise InputError(f"{path} is a scene already. Open it, or give the footage or splat to make another from.")


def _is_model(path: Path) -> bool:
    """A model that is no splat counts too, since the splat readers can say what it is."""
    return is_splat(path) or (path.suffix.lower() in MODEL_SUFFIXES and path.is_file())


def _check_is_footage(path: Path) -> None:
    with parsing(path):
        _check_is_no_scene(path)
        if _is_model(path) or trainers.trained_splat(path) or _read_cameras(path, None):
            raise InputError(
                f"{path} has coordinates of its own, so it cannot be joined to other sources. Give it alone, or "
                "list only videos and photos."
            )


def _read_cameras(path: Path, photos: Path | None) -> CameraSet | None:
    if path.is_file():
        if path.suffix.lower() == ".json":
            read = trainers.read_camera_list if path.name == trainers.CAMERA_LIST else transforms.read_transforms
            return read(path, photos)
        return colmap.read_colmap(path.parent, photos) if path in colmap.find_models(path.parent) else None
    if trajectory := trainers.find_trajectory(path):
        if photos:
            raise InputError("MonoGS does not record which photo each frame was. Leave the images out.")
        return trainers.read_monogs(trajectory)
    names = [trainers.CAMERA_LIST] if trainers.trained_splat(path) else []
    for name in (*names, *transforms.FILE_NAMES):
        if (path / name).is_file():
            return _read_cameras(path / name, photos)
    return colmap.read_colmap(path, photos) if colmap.find_models(path) else None
