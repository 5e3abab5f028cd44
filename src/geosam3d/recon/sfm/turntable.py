"""A thing that turns in front of a camera which stays where it is, on a tripod or in a hand.

The footage then holds two motions. The backdrop's is kept out of mapping, so that the cameras circle the thing, and
the backdrop is cut away from the keyframes.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera, size_within
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.neighbours import KDTree
from geosam3d.geometry.samples import some_of
from geosam3d.recon.sfm.bundle import Bundle
from geosam3d.recon.sfm.gray_frames import GrayFrame, Stencil
from geosam3d.recon.sfm.match_features import LOOP_PIXELS, MIN_MATCHES, Features, describe, nearest_neighbours
from geosam3d.recon.sfm.overlays import UNCHANGED, steady_pivot
from geosam3d.recon.sfm.refine import agreement
from geosam3d.recon.sfm.tracks import Tracks

PROBES, MIN_PROBES = 72, 8  # frames in which the backdrop is looked for
APART = 1 / 7  # of the footage: by then the thing has turned, and the backdrop has not
MAX_SHIFT, MAX_PARALLAX = 0.25, 0.015  # of the backdrop between two such frames, in image diagonals
MIDDLE = 0.3  # of each side, from the centre: where the thing is expected
MAX_STAYING = 0.25  # of the features in the middle, against the share of those round it
NEIGHBOURS, MIN_VOTES = 8, 2  # the features that say whether a place is backdrop, and those of them that must stay
MIN_TURN = 45  # degrees
MAX_AGREEMENT = 0.4  # the share of the backdrop that the thing's cameras may explain
PLAIN_SHARE = 0.8  # of the frame's border that never changes, in front of a plain backdrop


@dataclass(frozen=True, eq=False)
class Backdrop:
    """Features that stay where they are while the middle of the picture changes."""

    features: dict[int, Array]  # by frame: (N, 2) pixels of all that it has
    matches: dict[tuple[int, int], Array]  # by pair of frames: (M, 2) indices of those that stay

    @classmethod
    def find(cls, images: dict[int, GrayFrame]) -> Self | None:
        """None for most footage, after a look at two frames."""
        frames = some_of(images, PROBES)
        if len(frames) < MIN_PROBES or len({image.size for image in images.values()}) > 1:
            return None
        size, step = np.array(images[frames[0]].size), max(2, round(APART * len(frames)))
        pairs = list(zip(frames, frames[step:], strict=False))
        features_of = cache(lambda frame: describe(images[frame], LOOP_PIXELS))

        def staying(pair: tuple[int, int]) -> Array:
            return _staying(features_of(pair[0]), features_of(pair[1]), size)

        for pair in (pairs[round(share * (len(pairs) - 1))] for share in (0.5, 0.1, 0.9)):
            if not _stay_round_the_middle(features_of(pair[0]).pixels, staying(pair)[:, 0], size):
                return None
        features = dict(zip(frames, (each.pixels for each in parallel_map(features_of, frames)), strict=True))
        return cls(features, dict(zip(pairs, parallel_map(staying, pairs), strict=True)))

    def hidden(self, images: dict[int, GrayFrame]) -> dict[int, GrayFrame]:
        """`images` with only a rough zone round the thing left."""
        known = [frame for frame in self.features if self._stays(frame).any()]
        zone = cache(lambda frame: Stencil(_zone(self.features[frame], self._stays(frame), images[frame].size)))
        return {at: image.masked(zone(min(known, key=lambda other: abs(other - at)))) for at, image in images.items()}

    def is_apart_from(self, bundle: Bundle, frames: list[int]) -> bool:
        """Whether the map of the middle turns, and the backdrop does not. `frames` are those of the map's views."""
        view_of = {frame: int(np.abs(np.subtract(frames, frame)).argmin()) for frame in self.features}
        views, pixels = [], []
        for (a, b), rows in self.matches.items():
            views.append(np.tile([view_of[a], view_of[b]], len(rows)))
            pixels.append(np.stack([self.features[a][rows[:, 0]], self.features[b][rows[:, 1]]], 1).reshape(-1, 2))
        view = np.concatenate(views)
        tracks = Tracks.of(np.arange(len(view)) // 2, view, np.concatenate(pixels))
        return _turn(list(bundle.cameras.values())) >= MIN_TURN and agreement(bundle, tracks) < MAX_AGREEMENT

    def _stays(self, frame: int) -> Array:
        """(N,) bool, for the frame's features."""
        stays = np.zeros(len(self.features[frame]), bool)
        for pair, rows in self.matches.items():
            if frame in pair:
                stays[rows[:, pair.index(frame)]] = True
        return stays


def has_plain_backdrop(images: list[GrayFrame], cameras: list[Camera]) -> bool:
    """Whether the cameras go round a point that keeps its pixel, while the frame's border shows nothing new."""
    if len({image.size for image in images}) > 1 or _turn(cameras) < MIN_TURN or steady_pivot(cameras) is None:
        return False
    border = np.pad(np.zeros(np.subtract(images[0].pixels.shape, 2), bool), 1, constant_values=True)
    levels = np.array([image.pixels[border] for image in images], int)
    changing = (np.abs(levels - np.median(levels, 0)) > UNCHANGED) & [image.usable[border] for image in images]
    return bool((changing.mean(0) < 0.1).mean() >= PLAIN_SHARE)


def _turn(cameras: list[Camera]) -> float:
    """The largest angle between two of them, in degrees."""
    rotations = np.array([camera.rotation.ravel() for camera in cameras])
    return float(np.degrees(np.arccos(np.clip(((rotations @ rotations.T).min() - 1) / 2, -1, 1))))


def _in_the_middle(pixels: Array, size: Array) -> Array:
    return np.asarray(np.linalg.norm(pixels / size - 0.5, axis=1) < MIDDLE)


def _staying(a: Features, b: Features, size: Array) -> Array:
    """(M, 2) indices of the matches that move as the picture's outer part does, if that is only a small shift."""
    matches, diagonal = nearest_neighbours(a, b), float(np.hypot(*size))
    here, there = a.pixels[matches[:, 0]], b.pixels[matches[:, 1]]
    near = np.linalg.norm(here - there, axis=1) < MAX_SHIFT * diagonal
    outer = near & ~_in_the_middle(here, size)
    if outer.sum() < MIN_MATCHES:
        return matches[:0]
    shift, _ = cv2.estimateAffinePartial2D(here[outer], there[outer], ransacReprojThreshold=MAX_PARALLAX * diagonal)
    if shift is None:
        return matches[:0]
    stays = near & (np.linalg.norm(here @ shift[:, :2].T + shift[:, 2] - there, axis=1) < MAX_PARALLAX * diagonal)
    return matches[stays] if (stays & outer).sum() >= max(MIN_MATCHES, outer.sum() / 2) else matches[:0]


def _stay_round_the_middle(pixels: Array, staying: Array, size: Array) -> bool:
    middle = _in_the_middle(pixels, size)
    if not len(staying) or middle.sum() < MIN_MATCHES:
        return False
    return bool(middle[staying].sum() / middle.sum() < MAX_STAYING * (~middle[staying]).sum() / (~middle).sum())


def _zone(pixels: Array, stays: Array, size: tuple[int, int]) -> Array:
    """(H, W) bool: the area with the most features among which none stay."""
    tree = KDTree(pixels)
    turns = stays[tree.query(pixels, NEIGHBOURS)[1]].sum(1) < MIN_VOTES
    width, height = size_within(*size, 100 * 100)
    grid = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).reshape(-1, 2) + 0.5
    turning = (turns & ~stays)[tree.query(grid * size / (width, height))[1]].reshape(height, width)
    count, areas = cv2.connectedComponents(turning.astype(np.uint8))
    x, y = (pixels / size * (width, height)).astype(int).clip(0, (width - 1, height - 1)).T
    largest = areas == 1 + np.bincount(areas[y, x], minlength=count + 1)[1:].argmax()
    outlines, _ = cv2.findContours(largest.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.resize(cv2.drawContours(np.zeros((height, width), np.uint8), outlines, -1, 255, cv2.FILLED), size) > 127
