"""The cameras as a COLMAP text model, with their frames: what splat and NeRF trainers start from."""

import numpy as np
from scipy.spatial.transform import Rotation

from geosam3d.export.datasets import save_frame
from geosam3d.export.frame_masks import shots_of
from geosam3d.export.request import Request

MAX_POINTS = 100_000


def write_colmap(request: Request) -> None:
    """The points are the centres of solid Gaussians, so they have no tracks."""
    folder, scene, placement = request.path, request.capture.gaussians, request.placement()
    lenses: dict[str, int] = {}
    images = []
    for shot in shots_of(request.capture, request.stride, request.listener):
        if shot.camera:
            camera, name = placement.camera(shot.camera), f"{shot.frame:06}.jpg"
            save_frame(folder / "images" / name, shot)
            model, distortion = ("OPENCV", (*camera.distortion, 0, 0)) if any(camera.distortion) else ("PINHOLE", ())
            lens = _row(model, camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy, *distortion)
            pose = *Rotation.from_matrix(camera.rotation).as_quat(scalar_first=True), *camera.cam_from_world[:3, 3]
            images += [_row(shot.frame + 1, *pose, lenses.setdefault(lens, len(lenses) + 1), name), ""]
    rows = np.flatnonzero(scene.finite & (scene.opacities > 0.3))
    solid = scene[rows[:: 1 + len(rows) // MAX_POINTS]]
    table = zip(placement.points(solid.means).tolist(), np.rint(255 * solid.colors).astype(int).tolist(), strict=True)
    files = {
        "cameras.txt": [_row(number, lens) for lens, number in lenses.items()],
        "images.txt": images,
        "points3D.txt": [_row(number, *point, *colour, 0) for number, (point, colour) in enumerate(table, 1)],
    }
    (folder / "sparse" / "0").mkdir(parents=True)
    for name, lines in files.items():
        (folder / "sparse" / "0" / name).write_text("\n".join([f"# units: {placement.units}", *lines, ""]))


def _row(*values: object) -> str:
    return " ".join(map(str, values))
