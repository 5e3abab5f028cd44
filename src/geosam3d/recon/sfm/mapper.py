"""Run the pycolmap worker."""

import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import GeoSamError, InputError
from geosam3d.recon.sfm.match_features import MIN_MATCHES, Pair
from geosam3d.recon.sfm.tracks import Tracks

NEIGHBOUR_RANKS = (0, 1, 3, 7, 13)  # near views share many tracks, and far ones give parallax
SECONDS_PER_VIEW = 5  # many times what it takes, to end only a worker that hangs
PYTHON_FAILED = 1  # the exit status after an uncaught exception
_REMEDY = (
    "Give a splat, or photos with their poses from COLMAP or nerfstudio. Or reconstruct on x86-64 Linux, Windows or "
    "Apple silicon, and copy the scene here."
)


def require_pycolmap() -> None:
    if find_spec("pycolmap") is None:
        raise InputError(
            f"Finding where the cameras stood needs pycolmap, which has no build for this machine. {_REMEDY}"
        )


def map_views(
    tracks: Tracks, matched: list[Pair], lens_of: Array, lens_sizes: Array, *, incremental: bool
) -> dict[int, Camera]:
    """Rough cameras for the largest connected piece of the views, or none if mapping fails."""
    shared = tracks.shared(len(lens_of))
    ranked = np.argsort(-shared, kind="stable")[:, [rank for rank in NEIGHBOUR_RANKS if rank < len(lens_of)]]
    candidates = [*matched, *((view, int(other)) for view, others in enumerate(ranked) for other in others)]
    pairs = sorted({(min(pair), max(pair)) for pair in candidates if shared[pair] >= MIN_MATCHES})
    if not pairs:
        return {}
    with tempfile.TemporaryDirectory(prefix="geosam3d-") as folder:
        np.savez(
            Path(folder, "job.npz"),
            track=tracks.track,
            view=tracks.view,
            pixel=tracks.pixel,
            pairs=pairs,
            lens_of=lens_of,
            lens_sizes=lens_sizes,
            incremental=incremental,
        )
        command = [sys.executable, "-P", "-m", f"{__package__}.mapper_worker", folder]
        try:
            worker = subprocess.run(command, capture_output=True, timeout=60 + SECONDS_PER_VIEW * len(lens_of))
        except subprocess.TimeoutExpired:
            return {}
        if worker.returncode == PYTHON_FAILED:
            cause = worker.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise GeoSamError(f"pycolmap could not run ({cause}). Install it again, with the libraries that it names.")
        if worker.returncode:  # degenerate geometry can abort its native code
            return {}
        with np.load(Path(folder, "result.npz")) as result:
            poses, lenses = result["poses"], result["lenses"]
    cameras = {}
    for view in np.flatnonzero(np.isfinite(poses).all((1, 2))).tolist():
        (width, height), (focal, k1) = lens_sizes[lens_of[view]].tolist(), lenses[lens_of[view]].tolist()
        pose = np.vstack([poses[view], (0, 0, 0, 1)])
        cameras[view] = Camera(width, height, focal, focal, width / 2, height / 2, pose, (k1, 0.0))
    return cameras
