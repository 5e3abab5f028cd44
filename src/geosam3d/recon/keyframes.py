"""Keyframes as the dense stages see them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from typing import Any

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.geometry.neighbours import KDTree
from geosam3d.geometry.samples import farthest_points
from geosam3d.io.footage import Footage
from geosam3d.recon.sfm.frame_choice import is_held_out
from geosam3d.recon.sfm.result import Poses
from geosam3d.recon.usable import UsableMasks

MIN_USED = 0.3  # of a picture: for less, its pixels are not multiplied further


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A keyframe at working size."""

    frame: int
    camera: Camera
    image: Array  # (H, W, 3) uint8
    seen: Array  # indices of the sparse points that it shows
    usable: Array | None = None  # bool, of any size: false on what is not the scene
    cut_out: bool = False  # whether that is empty space

    def usable_in(self, camera: Camera) -> Array:
        """(H, W) uint8 through `camera`, at this pose: 1 where the whole pixel shows the scene."""
        if self.usable is None:
            return _everything(camera.height, camera.width)
        lens = self.camera.resized(camera.width, camera.height)
        return resample(
            (shrink(self.usable.astype(np.float32), lens) > 0.99).astype(np.uint8), lens, camera, cv2.INTER_NEAREST
        )


@lru_cache(8)
def _everything(height: int, width: int) -> Array:
    return np.ones((height, width), np.uint8)


def load_keyframes(footage: Footage, poses: Poses, pixels: int, extras: Sequence[int] = ()) -> list[Keyframe]:
    """The keyframes and then `extras`, with about `pixels` pixels at most in the box round the usable ones.

    The other pixels are black.
    """
    shares = [mask.any(0).mean() * mask.any(1).mean() for mask in poses.usable.values()]
    pixels = round(pixels / max([MIN_USED, *shares] if len(shares) == len(poses.keyframes) else [1]))
    views, masks = {}, UsableMasks(poses, footage)
    for frame, image in footage.read([*poses.keyframes, *extras], pixels):
        usable = masks.at(frame)
        view = Keyframe(
            frame,
            poses.cameras[frame].within(pixels),
            image,
            poses.seen.get(frame, np.empty(0, int)),
            usable,
            poses.cut_out,
        )
        views[frame] = view if usable is None else replace(view, image=image * view.usable_in(view.camera)[..., None])
    return [views[frame] for frame in (*poses.keyframes, *extras)]


def frames_between(poses: Poses, hold_out: int, count: int) -> list[int]:
    """Up to `count` further frames, where the keyframes leave the widest gaps. Depths should be about 1."""
    masks = list(poses.usable.values())
    if masks and not (len(masks) == len(poses.keyframes) and all(np.array_equal(masks[0], mask) for mask in masks)):
        return []  # each would need a mask of its own
    frames = [
        frame for frame in poses.cameras if frame not in poses.seen and not is_held_out(np.array(frame), hold_out)
    ]
    if not frames:
        return []
    others, keyframes = (
        np.array([poses.cameras[frame].viewpoint for frame in some]) for some in (frames, poses.keyframes)
    )
    farthest = islice(farthest_points(others, KDTree(keyframes).query(others)[0]), min(count, len(frames)))
    return [frames[row] for row, gap in farthest if gap > 0]


def shrink(image: Array, camera: Camera) -> Array:
    """`image` averaged onto `camera`'s pixel grid."""
    return cv2.resize(image, (camera.width, camera.height), interpolation=cv2.INTER_AREA)


def resample(image: Array, source: Camera, target: Camera, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Redraw an image for another lens or pixel grid at the same pose."""
    if source.distortion == target.distortion:
        exact = cv2.INTER_NEAREST_EXACT if interpolation == cv2.INTER_NEAREST else interpolation
        return cv2.resize(image, (target.width, target.height), interpolation=exact)
    x, y = _pixel_map(
        *((each.width, each.height, each.fx, each.fy, each.cx, each.cy, each.distortion) for each in (source, target))
    )
    return cv2.remap(image, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(8)
def _pixel_map(*lenses: tuple[Any, ...]) -> Array:
    """(2, H, W): where each pixel of the second lens lies in the first. Most keyframes share a lens."""
    source, target = (replace(Camera(*lens[:-1]), distortion=lens[-1]) for lens in lenses)
    return np.ascontiguousarray(np.moveaxis(source.project(target.rays())[0] - 0.5, -1, 0), np.float32)


def choose_partners(views: list[Keyframe], points: Array, count: int) -> list[list[int]]:
    """For each view, the `count` others that best fix its depth: much in common, from a useful and varied angle."""
    sees = np.zeros((len(views), len(points)), bool)
    for row, view in zip(sees, views, strict=True):
        row[view.seen] = True
    positions = np.array([view.camera.position for view in views])
    partners = []
    for index, view in enumerate(views):
        sample = view.seen[:: max(1, len(view.seen) // 200)]
        # Far things have few matches but need the widest baselines, so they get a say of their own.
        ranges = np.linalg.norm(points[view.seen] - positions[index], axis=1)
        farthest = view.seen[np.argsort(ranges)[-1 - len(ranges) // 30 :]]
        sample = np.concatenate([sample, np.resize(farthest, len(sample) // 3)])
        rays = points[sample] - positions[:, None]
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        angles = np.degrees(np.arccos(np.clip((rays * rays[index]).sum(-1), -1, 1)))
        usefulness = np.minimum(angles / 4, 1) ** 2 / (1 + (angles / 14) ** 2)
        # Tracks break often, so a point that falls inside a view counts a little even if it was not matched there.
        inside = np.array([other.camera.sees(points[sample]) for other in views])
        score = (usefulness * (0.3 * sees[:, sample] + inside)).sum(1)
        score[index] = 0
        baselines = positions - positions[index]
        lengths = np.linalg.norm(baselines, axis=1) + 1e-12
        chosen: list[int] = []
        while len(chosen) < count and score.max() > 0:
            best = int(score.argmax())
            chosen.append(best)
            apart = np.linalg.norm(baselines - baselines[best], axis=1) / np.maximum(lengths, lengths[best])
            score *= np.minimum(apart, 1) ** 0.5
        partners.append(chosen)
    return partners
