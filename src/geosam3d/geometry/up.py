"""Turn, scale and move a reconstruction so that it stands on its floor."""

from itertools import islice

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.geometry.neighbours import KDTree
from geosam3d.geometry.planes import normals_through, ransac_planes
from geosam3d.geometry.similarity import Similarity, standing_on

PLANE_THICKNESS = 0.008  # of the median depth
MIN_PLANE_SHARE = 0.04
MIN_PLANE_POINTS = 20
PLANE_TRIES = 2000
CELL = 8  # plane thicknesses
WIDE, MAX_SUNKEN = 0.75, 0.25  # a floor or a table: square median depths, and points just under it for each on it
PRIOR_ERROR = 3  # degrees
MAX_SLOPE, SLOPE_STEP = 20, 0.5  # degrees that a keyboard or a lectern may slope by, and between the directions tried
EDGE_ERROR, PEAK_WIDTH = 1, 6  # degrees
MIN_EDGES = 1.0  # the length of the edges that agree, in image diagonals
OVER_PLANE, OVER_OTHERS = 1.5, 1.25  # times the edges along the plane's normal, and along any other direction


def median_depth(cameras: dict[int, Camera], points: Array, seen: dict[int, Array]) -> float:
    return float(np.median(np.concatenate([cameras[frame].project(points[rows])[1] for frame, rows in seen.items()])))


def upright(
    cameras: dict[int, Camera],
    points: Array,
    seen: dict[int, Array],
    up: Array | None = None,
    edges: Array | None = None,
) -> Similarity:
    """The map to a world with +Z up, the floor near z = 0, the subject over the origin and a median depth of 1.

    `edges` (N, 3) are normals of planes that each hold a camera and a straight edge, as long as the edges look.
    """
    depth = median_depth(cameras, points, seen)
    views = [cameras[frame] for frame in seen]
    up = _up(views, points, PLANE_THICKNESS * depth, edges) if up is None else up
    right = max(views[0].rotation[:2], key=lambda axis: np.linalg.norm(np.cross(up, axis)))
    ahead = np.cross(up, right) / np.linalg.norm(np.cross(up, right))
    rotation = np.array([np.cross(ahead, up), ahead, up])
    turned = points @ rotation.T
    middle = np.median(turned[np.concatenate(list(seen.values()))], 0)
    middle[2] = _floor_height(turned[:, 2], PLANE_THICKNESS * depth)
    return Similarity(rotation, middle @ rotation, 1 / depth)


def _floor_height(heights: Array, thickness: float) -> float:
    """The lowest crowded level, or else the bottom of the points."""
    heights = np.sort(heights)
    crowd = np.searchsorted(heights, heights + thickness) - np.searchsorted(heights, heights - thickness)
    if crowd.max() < MIN_PLANE_SHARE * len(heights):
        return float(np.percentile(heights, 2))
    lowest = heights[(crowd >= 0.3 * crowd.max()).argmax()]
    return float(heights[np.where(heights <= lowest + 4 * thickness, crowd, 0).argmax()])


def _up(cameras: list[Camera], points: Array, thickness: float, edges: Array | None) -> Array:
    """The normal of the best supported plane that could be a floor, or else what the cameras' axes suggest."""
    right, down, forward = np.array([camera.rotation for camera in cameras]).transpose(1, 0, 2)
    eye = np.mean([camera.position for camera in cameras], 0)
    # People pitch a camera freely but seldom roll it, so up is across every right axis.
    prior = np.linalg.eigh(right.T @ right + 0.02 * forward.T @ forward)[1][:, 0]
    prior *= np.sign(-(down + 0.1 * forward).mean(0) @ prior) or 1

    # One point a cell, so that a wide table outweighs the busy keyboard on it.
    points = points[np.unique(points // (CELL * thickness), axis=0, return_index=True)[1]]
    points = (points - eye) / thickness  # float32 is exact enough there, whatever the units

    def propose(rng: np.random.Generator, free: Array) -> tuple[Array, Array]:
        sample = points[rng.permutation(free)[:2000]]
        first = sample[rng.integers(len(sample), size=PLANE_TRIES)]
        _, around = KDTree(sample).query(first, len(sample) // 8 + 2)  # near points more often share a plane
        others = sample[around[np.arange(PLANE_TRIES), rng.integers(around.shape[1], size=(2, PLANE_TRIES))]]
        normals = normals_through(first, *others)
        normals *= -np.sign((first * normals).sum(1, keepdims=True))
        level = (np.median(np.abs(normals @ right.T), 1) < 0.2) & (normals @ -down.mean(0) > 0.4)
        plausible = level | (normals @ prior > np.cos(np.radians(15)))
        return normals[plausible], first[plausible]

    least = max(MIN_PLANE_POINTS, MIN_PLANE_SHARE * len(points))
    found = [
        (plane * np.sign(plane[3]), len(rows))
        for plane, rows in islice(ransac_planes(points, np.ones(len(points)), propose, least), 3)
    ]
    plane, cells = max(found, key=lambda each: each[1] * (each[0][:3] @ prior), default=(np.append(prior, 0), 0))
    up = plane[:3].astype(float) / np.linalg.norm(plane[:3].astype(float))
    # A keyboard's plane is small, or cuts through the desk. It gives way to edges that the cameras do not contradict.
    heights = points @ up + plane[3]
    sunken = ((heights < -2) & (heights > -CELL)).sum()
    is_ground = cells * (CELL * PLANE_THICKNESS) ** 2 > WIDE and sunken < MAX_SUNKEN * cells
    if edges is None or is_ground or (plumb := _plumb_line(edges, up)) is None:
        return np.asarray(up)
    by_edges, by_plane = np.degrees(np.arccos(np.clip([plumb @ prior, up @ prior], -1, 1)))
    return np.asarray(plumb if by_edges < by_plane + PRIOR_ERROR or not found else up)


def _plumb_line(edges: Array, guess: Array) -> Array | None:
    """The direction near `guess` along which edges run, if there is clearly one and it is clearly not `guess`."""
    slopes = np.tan(np.radians(np.arange(-MAX_SLOPE, MAX_SLOPE + SLOPE_STEP, SLOPE_STEP)))
    trials = np.stack(np.broadcast_arrays(*np.meshgrid(slopes, slopes), 1), -1) @ standing_on(guess)
    trials /= np.linalg.norm(trials, axis=-1, keepdims=True)
    lengths = np.linalg.norm(edges, axis=1)
    votes = np.array(
        [np.exp(-0.5 * (row @ edges.T / lengths / np.radians(EDGE_ERROR)) ** 2) @ lengths for row in trials]
    )
    best = trials.reshape(-1, 3)[votes.argmax()]
    others = votes[trials @ best < np.cos(np.radians(PEAK_WIDTH))].max()
    least = max(MIN_EDGES, OVER_PLANE * votes[len(slopes) // 2, len(slopes) // 2], OVER_OTHERS * others)
    return best if votes.max() > least else None
