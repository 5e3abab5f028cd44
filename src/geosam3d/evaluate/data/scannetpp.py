"""A scene of ScanNet++: its iPhone video or its DSLR photos, and its labelled mesh.

It needs mesh_aligned_0.05.ply, segments.json and segments_anno.json in scans/. Then iphone/ with colmap/ and rgb.mkv,
rgb.mp4 or rgb/, or dslr/ with colmap/ and resized_images/; each is a capture of its own. Only frames in its COLMAP
models are used, and of the DSLR's at most 150, with the fisheye taken out. The anonymisation masks are not used.
"""

import re
from pathlib import Path

from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.evaluate.data.files import listed, reading
from geosam3d.evaluate.data.labelled import Labelled
from geosam3d.evaluate.data.meshes import read_segmented_mesh
from geosam3d.evaluate.data.scans import Recording, label_scan, pictures_of, thinned
from geosam3d.geometry.samples import evenly
from geosam3d.io.footage import Footage, open_footage
from geosam3d.io.photos import Photos
from geosam3d.io.posed.colmap import find_models, read_colmap
from geosam3d.io.posed.frames import number_frames
from geosam3d.io.posed.shots import CameraSet, PosedPhoto
from geosam3d.recon.presets import PRESETS
from geosam3d.recon.sfm.frame_choice import view_budget

DATASET = "scannetpp"
DEVICES = ("iphone", "dslr")
MAX_PHOTOS = view_budget(PRESETS["default"].keyframes)


def load_scannetpp(device: Path, name: str, work: Path) -> Labelled:
    """`device` is the scene's iphone or dslr folder. Its COLMAP model is in the mesh's coordinates."""
    model = device / "colmap"
    if not find_models(model):
        raise InputError(f"{model} lacks cameras.txt or images.txt. Download them: they place the frames in the mesh.")
    recording = _phone(device) if device.name == "iphone" else _dslr(device)
    names = "mesh_aligned_0.05.ply", "segments.json", "segments_anno.json"
    mesh = read_segmented_mesh(*(device.parent / "scans" / each for each in names))
    return label_scan(name, DATASET, recording, mesh, work)


def _phone(folder: Path) -> Recording:
    """The frames that have a pose, from the video or from the files extracted from it."""
    model = read_colmap(folder / "colmap", folder / "rgb")
    with reading(model.path):
        numbered = thinned(sorted({_frame_number(shot): shot for shot in model.shots}.items()))
    frames, shots = [frame for frame, _ in numbered], [shot for _, shot in numbered]
    files = [shot.photo for shot in shots if shot.photo]
    footage: Footage
    if len(files) == len(shots):
        footage, frames = Photos(folder / "rgb", files), list(range(len(files)))
    elif files := [file for file in (folder / "rgb.mkv", folder / "rgb.mp4") if file.is_file()][:1]:
        footage = open_footage(files[0])
    else:
        raise InputError(f"{folder} has neither rgb.mkv nor every posed frame in rgb/. Download the video.")
    cameras = {at: _radial_camera(shot).resized(*footage.size(frames[at])) for at, shot in enumerate(shots)}
    return Recording(len(shots), pictures_of(footage, frames), cameras, files, _files(model), selection=frames)


def _dslr(folder: Path) -> Recording:
    """Photos spread over those that have a pose, redrawn without the fisheye's distortion."""
    model = read_colmap(folder / "colmap", folder / "resized_images")
    footage, given = number_frames(model)
    if footage is None:
        raise InputError(f"{folder / 'resized_images'} has none of the posed photos. Download that folder.")
    posed = list(given.cameras)
    frames = [posed[at] for at in evenly(len(posed), MAX_PHOTOS)]
    cameras = {at: given.cameras[frame] for at, frame in enumerate(frames)}
    files = [*(footage.files[frame] for frame in frames), *_files(model)]
    return Recording(len(frames), pictures_of(footage, frames), cameras, files, _files(model), is_video=False)


def _frame_number(shot: PosedPhoto) -> int:
    if not (number := re.search(r"frame_(\d+)", shot.name)):
        raise ValueError(f"the image {shot.name!r} is not named frame_<number>")
    return int(number[1])


def _radial_camera(shot: PosedPhoto) -> Camera:
    """The phone's frames stay as they were filmed, so its slight tangential distortion is left out."""
    lens = shot.lens
    k1, k2, *_ = *lens.distortion.radial, 0.0, 0.0
    return Camera(lens.width, lens.height, lens.fx, lens.fy, lens.cx, lens.cy, shot.cam_from_world, (k1, k2))


def _files(model: CameraSet) -> list[Path]:
    return [*listed(model.path, "cameras.*"), *listed(model.path, "images.*")]
