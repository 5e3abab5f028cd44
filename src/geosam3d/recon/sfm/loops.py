"""Keep look-alike places apart in a video.

The two sides of a can, or two floor tiles, match as well as a true revisit does, and would fold the path onto itself.
So a video is mapped along its order first, and a loop is closed only where that map already expects one.
"""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from geosam3d.core.arrays import Array
from geosam3d.recon.sfm.bundle import Bundle
from geosam3d.recon.sfm.localise import lift
from geosam3d.recon.sfm.match_features import MIN_FLOW_LINK, Matches, Pair
from geosam3d.recon.sfm.tracks import LOOP_GAP, Tracks

MIN_LINK = 30  # tracks from one view to the next; with fewer, the video is cut there
MAX_DRIFT, DRIFT_VIEWS = 0.08, 30  # image diagonals, over so many views
MAX_MATCH_ANGLE = 60  # degrees; descriptors do not match across more
MAX_EPIPOLAR_ERROR = 4.0  # pixels


def pairs_along_path(matches: Matches, flow_shared: Array) -> list[Pair]:
    """The pairs that are close in time, and those around the best bridges between the stretches that cuts leave."""
    counts = np.zeros_like(flow_shared)
    for pair, rows in matches.rows.items():
        counts[pair] = len(rows)
    stretch = np.append(0, np.cumsum(np.diagonal(flow_shared + counts, 1) < MIN_LINK))
    best = {(stretch[a], stretch[b]): (a, b) for a, b in sorted(matches.rows, key=counts.__getitem__)}
    weakness = np.zeros((stretch[-1] + 1,) * 2)
    for ends, pair in best.items():
        weakness[ends] = 1 / counts[pair]
    bridges = [best[min(ends), max(ends)] for ends in zip(*minimum_spanning_tree(weakness).nonzero(), strict=True)]
    return [
        (a, b)
        for a, b in matches.rows
        if b - a <= LOOP_GAP or any(max(abs(a - c), abs(b - d)) <= LOOP_GAP for c, d in bridges)
    ]


def expected_pairs(matches: Matches, bundle: Bundle) -> list[Pair]:
    """The pairs that the map does not contradict."""
    cameras, seen = bundle.cameras, bundle.seen

    def expected(a: int, b: int) -> bool:
        here, there = matches.pixels((a, b))
        points, _ = lift(cameras[a], bundle.points[seen[a]], here)
        drift = np.linalg.norm(cameras[b].project(points)[0] - there, axis=1)
        cosines = (_rays(bundle, a, here) * _rays(bundle, b, there)).sum(1)
        allowed = MAX_DRIFT * np.clip((b - a) / DRIFT_VIEWS, 1, 2)  # drift grows along the path
        near = np.median(drift) < allowed * np.hypot(cameras[b].width, cameras[b].height)
        return bool(near and np.median(cosines) > np.cos(np.radians(MAX_MATCH_ANGLE)))

    return [(a, b) for a, b in matches.rows if a not in cameras or b not in cameras or expected(a, b)]


def is_torn(bundle: Bundle, flow: Tracks) -> bool:
    """Whether the map parts two neighbouring views that flow ties firmly together."""
    for a in set(bundle.views) & {view - 1 for view in bundle.views}:
        here, there = flow.common(a, a + 1)
        if len(here) < MIN_FLOW_LINK:
            continue
        first, second = _rays(bundle, a, here), _rays(bundle, a + 1, there)
        normals = np.cross(bundle.positions[a + 1] - bundle.positions[a], first)
        off_plane = np.abs((normals * second).sum(1)) / (np.linalg.norm(normals, axis=1) + 1e-12)
        turned = np.median((first * second).sum(1)) < np.cos(np.radians(MAX_MATCH_ANGLE))
        if turned or np.percentile(off_plane, 30) * bundle.camera(a).fx > MAX_EPIPOLAR_ERROR:
            return True
    return False


def _rays(bundle: Bundle, view: int, pixels: Array) -> Array:
    """Unit directions in the world."""
    rays = bundle.camera(view).rays(pixels) @ bundle.poses[view, :, :3]
    return np.asarray(rays / np.linalg.norm(rays, axis=1, keepdims=True))
