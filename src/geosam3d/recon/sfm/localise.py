"""Pose more frames against views that are already mapped."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.geometry.neighbours import KDTree
from geosam3d.recon.sfm.gray_frames import GrayFrame
from geosam3d.recon.sfm.match_features import Features, describe, match, nearest_neighbours
from geosam3d.recon.sfm.optical_flow import follow
from geosam3d.recon.sfm.patches import Patches, cut_patches, find_patches

FLOW_POINTS = 120
PATCHES_PER_VIEW = 250
MAX_DEPTH_GAP = 25  # pixels from a feature to the mapped point whose depth it borrows
MIN_INLIERS = 15
MIN_INLIER_SHARE = 0.4
MIN_GUESS_INLIERS = 8
CANDIDATES = 6  # mapped frames that all descriptors are matched against
PROBES = 300  # descriptors that choose those


class Locator:
    """Images are gray, and cameras are in their pixels. `seen` lists the points of each mapped frame."""

    def __init__(
        self, cameras: dict[int, Camera], points: Array, seen: dict[int, Array], image_of: Callable[[int], GrayFrame]
    ) -> None:
        self._cameras, self._points, self._seen, self._image_of = cameras, points, seen, image_of
        self._frames = list(seen)
        self._depth = np.median([np.median(cameras[frame].project(points[rows])[1]) for frame, rows in seen.items()])
        self._places = np.array([self._place(cameras[frame]) for frame in seen])
        self._patches = cache(self._cut)
        self._features = cache(lambda frame: describe(image_of(frame)))

    def by_flow(self, image: GrayFrame, neighbour_image: GrayFrame, neighbour: Camera) -> Camera | None:
        """From a posed frame that looks much the same."""
        points = self._points[np.unique(np.concatenate([self._seen[frame] for frame in self._nearest(neighbour)]))]
        pixels, depth = neighbour.project(points)
        inside = (depth > 0) & ((pixels > 0) & (pixels < (neighbour.width, neighbour.height))).all(1)
        rows = _at_most(np.flatnonzero(inside), FLOW_POINTS)
        moved, found = follow(neighbour_image, image, pixels[rows])
        rough = resect(neighbour, points[rows[found]], moved[found], 2.5)
        rough = rough and improve(rough, points[rows[found]], moved[found], 2.5)
        return rough and (self._by_patches(image, rough, 3.0) or rough)

    def by_descriptors(self, image: GrayFrame, lens: Camera, candidates: list[int]) -> Camera | None:
        """From the first of the mapped `candidates` that shows the same place. Of many, the likeliest are tried."""
        features = describe(image)
        if len(candidates) > CANDIDATES:
            rows = _at_most(np.arange(len(features.pixels)), PROBES)
            probes = Features(features.pixels[rows], features.descriptors[rows])
            candidates = sorted(candidates, key=lambda frame: -len(nearest_neighbours(probes, self._features(frame))))
        for frame in candidates[:CANDIDATES]:
            matches = match(self._features(frame), features)
            there, here = self._features(frame).pixels[matches[:, 0]], features.pixels[matches[:, 1]]
            if camera := self.by_matches(image, lens, {frame: (there, here)}):
                return camera
        return None

    def by_matches(self, image: GrayFrame, lens: Camera, matches: dict[int, tuple[Array, Array]]) -> Camera | None:
        """From pixels in mapped frames, paired with pixels in `image`."""
        points, pixels = [], []
        for frame, (there, here) in matches.items():
            lifted, close = lift(self._cameras[frame], self._points[self._seen[frame]], there)
            points.append(lifted[close])
            pixels.append(here[close])
        camera = resect(lens, np.concatenate(points), np.concatenate(pixels), 5.0)
        for reach in (6.0, 3.0):  # borrowed depths are rough, so only patches can confirm the pose
            camera = camera and self._by_patches(image, camera, reach)
        return camera

    def _by_patches(self, image: GrayFrame, guess: Camera, reach: float) -> Camera | None:
        points, pixels = [], []
        for patches in map(self._patches, self._nearest(guess)):
            rows, found = find_patches(patches, image, guess, reach)
            points.append(patches.points[rows])
            pixels.append(found)
        return improve(guess, np.concatenate(points), np.concatenate(pixels), reach / 2)

    def _nearest(self, camera: Camera) -> list[int]:
        order = np.linalg.norm(self._places - self._place(camera), axis=1).argsort()
        return [self._frames[index] for index in order[:2]]

    def _place(self, camera: Camera) -> Array:
        return np.concatenate([camera.position / self._depth, camera.rotation[2]])

    def _cut(self, frame: int) -> Patches:
        camera, points = self._cameras[frame], self._points[_at_most(self._seen[frame], PATCHES_PER_VIEW)]
        return cut_patches(self._image_of(frame), camera, points, camera.project(points)[0])


def lift(camera: Camera, points: Array, pixels: Array) -> tuple[Array, Array]:
    """`pixels` in 3D at the depth of the nearest of `points` in the image, and which of them had one close by."""
    known, depth = camera.project(points)
    gap, nearest = KDTree(known).query(pixels)
    return camera.unproject(depth[nearest], pixels), gap < MAX_DEPTH_GAP


def _at_most(rows: Array, count: int) -> Array:
    return rows if len(rows) <= count else rows[np.arange(count) * len(rows) // count]


def resect(lens: Camera, points: Array, pixels: Array, max_error: float) -> Camera | None:
    """An unconfirmed guess at the pose, from points of which a few agree to `max_error` pixels."""
    if len(points) < MIN_GUESS_INLIERS:
        return None
    plane = np.ascontiguousarray(lens.rays(pixels)[:, :2], float)
    found, turn, shift, inliers = cv2.solvePnPRansac(
        points,
        plane,
        np.eye(3),
        np.zeros(4),
        iterationsCount=500,
        reprojectionError=max_error / lens.fx,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(inliers) < MIN_GUESS_INLIERS or not np.isfinite([turn, shift]).all():
        return None
    return replace(lens, cam_from_world=_rigid(turn, shift))


def improve(camera: Camera, points: Array, pixels: Array, max_error: float) -> Camera | None:
    """From a close guess, by Gauss-Newton on a Cauchy loss that tightens. None unless many points agree."""
    if len(points) < MIN_INLIERS:
        return None
    plane, pose = camera.rays(pixels)[:, :2], camera.cam_from_world
    for tolerance in np.array([1, 0.5, 0.25, 0.2, 0.2]) * max_error / camera.fx:
        local = points @ pose[:3, :3].T + pose[:3, 3]
        near = 1 / np.maximum(local[:, 2], 1e-6)
        x, y, zero = local[:, 0] * near, local[:, 1] * near, np.zeros(len(near))
        residual = np.array([x, y]) - plane.T
        error2 = (residual**2).sum(0)
        slopes = np.array(
            [[-x * y, -1 - y * y], [1 + x * x, x * y], [-y, x], [near, zero], [zero, near], [-x * near, -y * near]]
        )
        weighted = (slopes * (local[:, 2] > 0) / (tolerance**2 + error2)).reshape(6, -1)
        step = -np.linalg.solve(weighted @ slopes.reshape(6, -1).T + 1e-6 * np.eye(6), weighted @ residual.ravel())
        pose = _rigid(step[:3], step[3:]) @ pose
    if (error2 < (max_error / camera.fx) ** 2).sum() < max(MIN_INLIERS, MIN_INLIER_SHARE * len(points)):
        return None
    return replace(camera, cam_from_world=pose)


def _rigid(turn: Array, shift: Array) -> Array:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = cv2.Rodrigues(turn)[0], shift.ravel()
    return pose
