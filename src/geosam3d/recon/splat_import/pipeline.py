"""A splat to a stored scene. Its rows stay as they are: only views, up and scale are added."""

import time
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.geometry.samples import some_of
from geosam3d.geometry.up import median_depth, upright
from geosam3d.io.footage import Footage
from geosam3d.io.source import Source
from geosam3d.io.splats import usual_up
from geosam3d.recon.result import Reconstruction, check_scale
from geosam3d.recon.sfm.frame_choice import is_held_out
from geosam3d.recon.sfm.result import Poses
from geosam3d.recon.splat_import.layout import Sketch, find_floor
from geosam3d.recon.splat_import.virtual_views import virtual_views
from geosam3d.render import rasterize
from geosam3d.render.picture import to_picture

MAX_KEYFRAMES = 150
MIN_SEEN = 20  # of the sketch's Gaussians, in a view that counts
MIN_LIKENESS = 0.6  # the correlation between a photo and the rendering through its camera
CHECK_PIXELS = 96 * 72


def import_splat(source: Source, splat: Path, gaussians: Gaussians, up: Array | None, hold_out: int) -> Reconstruction:
    """With the source's own cameras if it has any, and else with virtual ones."""
    start, sketch = time.perf_counter(), Sketch.of(gaussians)
    if source.given:
        cameras, total = source.given.cameras, source.given.frames_total
    else:
        floor = find_floor(sketch, np.asarray(usual_up(splat), float) if up is None else up, certain=up is not None)
        up, cameras = floor.up, dict(enumerate(virtual_views(sketch, floor)))
        total = len(cameras)
    frames = [frame for frame in cameras if not is_held_out(np.array(frame), hold_out)]
    frames = some_of(frames, MAX_KEYFRAMES)
    seen = {frame: np.flatnonzero(sketch.visible(sketch.world.camera(cameras[frame]))) for frame in frames}
    seen = {frame: rows for frame, rows in seen.items() if len(rows) >= min(MIN_SEEN, len(sketch.points) / 4)}
    if len(seen) <= len(frames) // 2 or (source.footage and not _alike(gaussians, cameras, list(seen), source.footage)):
        raise InputError(
            "The cameras do not show the splat as they should: most likely its trainer moved or scaled it. Give "
            "cameras in the splat's own coordinates, or give the splat alone."
            if source.given
            else f"{splat} shows next to nothing from any side. Check it in a splat viewer."
        )
    points = sketch.world.inverse.points(sketch.points)
    up = upright(cameras, points, seen).rotation[2] if up is None else up
    poses = Poses(cameras, list(seen), np.empty((0, 3)), dict.fromkeys(seen, np.empty(0, int)), total, total)
    return Reconstruction(
        gaussians,
        poses,
        up,
        check_scale(median_depth(cameras, points, seen)),
        {"views": round(time.perf_counter() - start, 2)},
    )


def _alike(gaussians: Gaussians, cameras: dict[int, Camera], frames: list[int], footage: Footage) -> bool:
    """Whether the splat looks like a few of the photos, where it covers them."""
    likeness = []
    for frame, photo in footage.read(some_of(frames, 5), CHECK_PIXELS):
        view = rasterize(gaussians, cameras[frame].within(CHECK_PIXELS))
        covered = view.alpha > 0.5
        colours = to_picture(view)[covered], photo[covered]
        a, b = ((each - each.sum(0) / max(1, len(each))).ravel() for each in colours)
        likeness.append(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-9))
    return bool(np.median(likeness) > MIN_LIKENESS)
