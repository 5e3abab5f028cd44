"""The nodes under a click or a stroke."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.prompts import Click, Frame
from geosam3d.geometry.pixels import inset
from geosam3d.objects.nodes import Nodes
from geosam3d.objects.visibility import PIXELS
from geosam3d.render import rasterize

STROKE_SPOTS = 12
STROKE_GAP = 8  # between them, in pixels of a picture with `PIXELS` pixels


@dataclass(frozen=True, eq=False)
class Spot:
    """One pixel of a picture."""

    frame: Frame
    camera: Camera
    place: Array  # (2,) as shares of the picture
    positive: bool
    rows: Array  # the nodes that show there
    weights: Array  # their shares of it

    @classmethod
    def at(cls, nodes: Nodes, camera: Camera, click: Click) -> Self:
        left, top = np.floor([click.x, click.y]).tolist()
        pixel = rasterize(nodes.scene, replace(camera, width=1, height=1, cx=camera.cx - left, cy=camera.cy - top))
        lifted = nodes.gather(pixel.lift(np.ones((1, 1, 1), np.float32)))[:, 0]
        rows = np.flatnonzero(lifted > 1e-3).astype(np.int32)
        place = np.array([(left + 0.5) / camera.width, (top + 0.5) / camera.height])
        return cls(click.frame, camera, place, click.positive, rows, lifted[rows] / max(lifted[rows].sum(), 1e-6))

    def share(self, rows: Array) -> float:
        """How much of the pixel some nodes cover. They are in ascending order."""
        found = np.searchsorted(rows, self.rows).clip(max=len(rows) - 1)
        return float(self.weights @ (rows[found] == self.rows)) if len(rows) else 0.0

    def is_met_by(self, rows: Array) -> bool:
        return (self.share(rows) > 0.5) == self.positive

    def point(self, means: Array) -> Array:
        """(3,) where it lies in the scene."""
        depth = np.quantile(self.camera.project(means[self.rows])[1], 0.5, weights=self.weights, method="inverted_cdf")
        return self.camera.unproject(np.asarray(depth), self.place * (self.camera.width, self.camera.height))


def stroke_points(mask: Array) -> Array:
    """(n, 2) pixels spread along strokes, starting from their middle."""
    pixels = np.argwhere(mask)[:, ::-1]
    if not len(pixels):
        return pixels
    thickness = inset(mask)[mask]
    pixels = pixels[thickness >= min(3, 0.6 * thickness.max())]
    chosen = [int(np.linalg.norm(pixels - pixels.mean(0), axis=1).argmin())]
    gaps = np.linalg.norm(pixels - pixels[chosen[0]], axis=1)
    while len(chosen) < STROKE_SPOTS and gaps.max() > STROKE_GAP * (mask.size / PIXELS) ** 0.5:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(pixels - pixels[chosen[-1]], axis=1))
    return pixels[chosen]
