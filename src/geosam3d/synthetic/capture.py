"""Rendered views as files: a video, or a capture folder with prompts and ground truth."""

import json
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path

import numpy as np
from scipy import ndimage

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import parallel_map
from geosam3d.io import encode
from geosam3d.synthetic.picture import TracedView

HOLD_OUT = 8  # frames 7, 15, ... are kept for scoring and get no prompt
WELL_SEEN = 3  # frames
IGNORED = 255  # the label of what moves
QUALITY = 19
FILES = ("video.mp4", "objects.json", "truth.npz")


def write_video(path: Path | str, frames: Iterable[Array], fps: int = 12, quality: int = QUALITY) -> None:
    """H.264 from (H, W, 3) uint8 frames of even size. A lower `quality` (x264's CRF) is better and larger."""
    # Without cpu-independent, x264 gives other bytes from run to run at some sizes.
    encode.write_video(Path(path), frames, Fraction(fps), {"crf": str(quality), "x264-params": "cpu-independent=1"})


def write_capture(
    folder: Path,
    cameras: Sequence[Camera],
    views: Sequence[TracedView],
    names: Mapping[int, str],
    quality: int = QUALITY,
) -> None:
    """Write video.mp4, objects.json (id, name and prompts of each object in view) and truth.npz."""
    write_video(folder / "video.mp4", [view.rgb for view in views], quality=quality)
    labels = np.stack([view.labels for view in views])
    objects = [
        {"id": object_id, "name": name, "prompts": prompts}
        for object_id, name in names.items()
        if (prompts := _prompts(labels == object_id, np.random.default_rng(object_id)))
    ]
    (folder / "objects.json").write_text(json.dumps(objects, indent=1))
    surface_cm, surface_labels, sightings = _surface(cameras, views)
    np.savez_compressed(
        folder / "truth.npz",
        labels=labels,
        surface_cm=surface_cm,
        surface_labels=surface_labels,
        well_seen=sightings >= WELL_SEEN,
        cam_from_world=np.stack([camera.cam_from_world for camera in cameras]),
        K=cameras[0].matrix,
    )


def _prompts(masks: Array, rng: np.random.Generator) -> dict[str, dict[str, int]]:
    """A box and a central click where the object is largest; two more clicks in other frames that show it well."""
    areas = masks.sum((1, 2))
    areas[HOLD_OUT - 1 :: HOLD_OUT] = 0
    if not areas.any():
        return {}
    best = int(areas.argmax())

    def click(frame: int, shallowest: float, deepest: float) -> dict[str, int]:
        inset = ndimage.distance_transform_edt(np.pad(masks[frame], 1))[1:-1, 1:-1]
        y, x = rng.choice(np.argwhere((inset >= min(shallowest, inset.max())) & (inset <= deepest)))
        return {"frame": int(frame), "x": int(x), "y": int(y)}

    first, second = rng.choice(np.flatnonzero(areas >= 0.6 * areas.max()), 2)
    rows, columns = ndimage.find_objects(masks[best].astype(np.uint8))[0]
    return {
        "center": click(best, np.inf, np.inf),
        "boundary": click(first, 3, 4),
        "random": click(second, 2, np.inf),
        "box": {"frame": best, "x0": columns.start, "y0": rows.start, "x1": columns.stop, "y1": rows.stop},
    }


def _surface(cameras: Sequence[Camera], views: Sequence[TracedView]) -> tuple[Array, Array, Array]:
    """The visible surface at a point per centimetre (3, M), its labels, and the number of frames that see each."""

    def cells_of(frame: int) -> Array:
        camera, view = cameras[frame], views[frame]
        hit = np.isfinite(view.depth) & (view.labels != IGNORED)
        points = camera.unproject(np.where(hit, view.depth, 0))[hit]
        cells = np.column_stack([np.rint(100 * points), view.labels[hit]]).astype(np.int16, order="C")
        ordered = np.sort(cells.view(np.int64).ravel())  # four int16 sort quicker as one number
        is_new = np.diff(ordered, prepend=ordered[:1] - 1) != 0  # np.unique hashes, which is far slower
        return np.asarray(ordered[is_new])

    seen = parallel_map(cells_of, range(len(views)))
    keys, sightings = np.unique(np.concatenate(seen), return_counts=True)
    cells = keys.view(np.int16).reshape(-1, 4)
    return cells[:, :3].T, cells[:, 3].astype(np.uint8), sightings
