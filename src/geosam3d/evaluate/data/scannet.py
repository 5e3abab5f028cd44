"""A scan of ScanNet v2: its .sens stream or the folders exported from it, and its labelled mesh.

It needs SCAN_vh_clean_2.ply, SCAN_vh_clean_2.0.010000.segs.json, SCAN.aggregation.json, and SCAN.sens or color/, pose/
and intrinsic/. Frames that were resized on export also need SCAN.txt. Frames lose 1/64 of their width at every edge,
where undistortion left them black.
"""

import io
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.evaluate.data.files import listed, read_matrices, reading
from geosam3d.evaluate.data.footage import cropped, fitted
from geosam3d.evaluate.data.labelled import Labelled
from geosam3d.evaluate.data.meshes import read_segmented_mesh
from geosam3d.evaluate.data.scans import Recording, label_scan, pictures_of, thinned, true_pose
from geosam3d.io.frames import check_camera
from geosam3d.io.photos import Photos

DATASET = "scannet"
MARGIN = 1 / 64  # of the width. Undistortion left black edges on the colour frames
SENS_VERSION, PNG, JPEG = 4, 1, 2
# The colour intrinsics, three other matrices, colour and depth codecs, their sizes, the depth's unit, the frame count.
_HEADER = struct.Struct("<16f192xi4x2I12xQ")
_FRAME = struct.Struct("<16f16x2Q")  # camera to world, two time stamps, and the bytes of colour and of depth


def load_scannet(folder: Path, scan: str, work: Path) -> Labelled:
    stream = folder / f"{scan}.sens"
    recording = _from_stream(stream) if stream.is_file() else _from_folders(folder, scan)
    ends = "_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json", ".aggregation.json"
    mesh = read_segmented_mesh(*(folder / f"{scan}{end}" for end in ends))
    return label_scan(scan, DATASET, _without_margin(recording), mesh, work)


def _from_stream(path: Path) -> Recording:
    with reading(path), path.open("rb") as file:
        size, (version, name_bytes) = path.stat().st_size, struct.unpack("<IQ", file.read(12))
        if version != SENS_VERSION or name_bytes > size:
            raise ValueError(f"it is not a .sens stream of version {SENS_VERSION}")
        file.seek(name_bytes, io.SEEK_CUR)
        *intrinsics, codec, width, height, count = _HEADER.unpack(file.read(_HEADER.size))
        if codec not in (PNG, JPEG):
            raise ValueError("its colour frames are neither JPEG nor PNG")
        camera, frames = _camera(np.reshape(intrinsics, (4, 4)), width, height), []
        for _ in range(count):
            *pose, colour_bytes, depth_bytes = _FRAME.unpack(file.read(_FRAME.size))
            if file.tell() + colour_bytes + depth_bytes > size:
                raise EOFError
            frames.append((np.reshape(pose, (4, 4)), file.tell(), colour_bytes))
            file.seek(colour_bytes + depth_bytes, io.SEEK_CUR)
    kept = thinned(frames)

    def pictures() -> Iterator[Array]:
        with reading(path), path.open("rb") as file:
            for _, start, length in kept:
                file.seek(start)
                yield np.asarray(Image.open(io.BytesIO(file.read(length)), formats=("JPEG", "PNG")).convert("RGB"))

    cameras = _posed(camera, [true_pose(pose, path) for pose, _, _ in kept])
    return Recording(len(kept), pictures, cameras, [path], [path])


def _from_folders(folder: Path, scan: str) -> Recording:
    root = next((each for each in (folder, folder / "frames") if (each / "color").is_dir()), folder)
    photos = list(thinned(listed(root / "color", "*.jpg")))
    if not photos:
        raise InputError(
            f"{folder} has no colour frames. Download {scan}.sens, or export color/, pose/ and intrinsic/ from it."
        )
    footage, lens = Photos(root / "color", photos), root / "intrinsic" / "intrinsic_color.txt"
    with reading(lens):
        camera = _camera(read_matrices(lens)[0], *_recorded_size(folder / f"{scan}.txt") or footage.size(0))
        if max(abs(camera.cx / camera.width - 0.5), abs(camera.cy / camera.height - 0.5)) > 0.1:
            raise ValueError(f"it is for frames of another size; if they were resized, put {scan}.txt by the mesh")
    files = [root / "pose" / f"{photo.stem}.txt" for photo in photos]
    cameras = _posed(camera.resized(*footage.size(0)), [true_pose(read_matrices(file)[0], file) for file in files])
    return Recording(len(photos), pictures_of(footage), cameras, photos, [lens, *files])


def _recorded_size(notes: Path) -> tuple[int, int] | None:
    """The exporter can resize the frames, and leaves their intrinsics as they were."""
    if not notes.is_file():
        return None
    with reading(notes):
        pairs = (line.partition("=") for line in notes.read_text(encoding="utf-8-sig").splitlines())
        values = {key.strip(): value for key, _, value in pairs}
        return int(values["colorWidth"]), int(values["colorHeight"])


def _camera(intrinsics: Array, width: int, height: int) -> Camera:
    """ScanNet's pixel centres are at whole numbers."""
    (fx, _, cx, _), (_, fy, cy, _) = intrinsics[:2].tolist()
    camera = Camera(width, height, fx, fy, cx + 0.5, cy + 0.5)
    check_camera(camera)
    return camera


def _posed(camera: Camera, poses: list[Array | None]) -> dict[int, Camera]:
    return {frame: replace(camera, cam_from_world=pose) for frame, pose in enumerate(poses) if pose is not None}


def _without_margin(recording: Recording) -> Recording:
    if not recording.cameras:
        return recording
    whole = next(iter(recording.cameras.values()))
    margin = round(whole.width * MARGIN)
    inner = slice(margin, whole.height - margin), slice(margin, whole.width - margin)
    return replace(
        recording,
        pictures=lambda: (fitted(picture, whole)[inner] for picture in recording.pictures()),
        cameras={frame: cropped(camera, margin) for frame, camera in recording.cameras.items()},
    )
