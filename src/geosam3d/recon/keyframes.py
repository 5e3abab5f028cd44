"""Keyframes as the dense stages see them."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.io.footage import Footage
from geosam3d.recon.poses import Poses

MIN_USED = 0.3  # of a picture: for less, its pixels are not multiplied further


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A keyframe at working size."""

    frame: int
    camera: Camera
    image: Array  # (H, W, 3) uint8
    seen: Array  # indices of the sparse points that it shows
    usable: Array | None = None  # bool, of any size: false on what is not the scene

    def usable_in(self, camera: Camera) -> Array:
        """(H, W) uint8 through `camera`, at this pose: 1 where the whole pixel shows the scene."""
        if self.usable is None:
            return np.ones((camera.height, camera.width), np.uint8)
        lens = self.camera.resized(camera.width, camera.height)
        return resample(
            (shrink(self.usable.astype(np.float32), lens) > 0.99).astype(np.uint8), lens, camera, cv2.INTER_NEAREST
        )


def load_keyframes(footage: Footage, poses: Poses, pixels: int) -> list[Keyframe]:
    """The keyframes, each with about `pixels` pixels at most in the box round its usable ones. The others are black."""
    shares = [mask.any(0).mean() * mask.any(1).mean() for mask in poses.usable.values()]
    pixels = round(pixels / max([MIN_USED, *shares] if len(shares) == len(poses.keyframes) else [1]))
    views = [
        Keyframe(frame, poses.cameras[frame].within(pixels), image, poses.seen[frame], poses.usable.get(frame))
        for frame, image in footage.read(poses.keyframes, pixels)
    ]
    return [replace(view, image=view.image * view.usable_in(view.camera)[..., None]) for view in views]


def shrink(image: Array, camera: Camera) -> Array:
    """`image` averaged onto `camera`'s pixel grid."""
    return cv2.resize(image, (camera.width, camera.height), interpolation=cv2.INTER_AREA)


def resample(image: Array, source: Camera, target: Camera, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Redraw an image for another lens or pixel grid at the same pose."""
    if not any(source.distortion + target.distortion):
        exact = cv2.INTER_NEAREST_EXACT if interpolation == cv2.INTER_NEAREST else interpolation
        return cv2.resize(image, (target.width, target.height), interpolation=exact)
    pixels, _ = source.project(target.unproject(np.ones((target.height, target.width))))
    x, y = np.moveaxis(pixels - 0.5, -1, 0).astype(np.float32)
    return cv2.remap(image, x, y, interpolation, borderMode=cv2.BORDER_REPLICATE)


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
