"""The Gaussians under a click or a stroke."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.prompts import Click, Frame
from geosam3d.features.nodes import Nodes
from geosam3d.features.sighting import PIXELS
from geosam3d.render import Rendering, rasterize

RADIUS = 8  # pixels of a picture with `PIXELS` pixels: how near counts as beside
STROKE_SPOTS = 12


@dataclass(frozen=True, eq=False)
class Spot:
    """A small window round one point of a picture."""

    frame: Frame
    place: Array  # (2,) as shares of the picture
    positive: bool
    nodes: Nodes
    window: Rendering
    rows: Array  # the Gaussians at the point
    weights: Array  # their shares of it
    nearby: Array  # (M,) each Gaussian's share of the whole window

    @classmethod
    def at(cls, nodes: Nodes, camera: Camera, click: Click) -> Self:
        small, side = camera.within(PIXELS), 2 * RADIUS + 1
        place = (np.floor([click.x, click.y]) + 0.5) / (camera.width, camera.height)
        left, top = place * (small.width, small.height) - side / 2
        window = rasterize(nodes.scene, replace(small, width=side, height=side, cx=small.cx - left, cy=small.cy - top))
        falloff = np.exp(-0.5 * (np.arange(side) - RADIUS) ** 2)
        pixels = np.dstack([np.outer(falloff, falloff), np.full((side, side), side**-2)])
        lifted, nearby = nodes.gather(window.lift(pixels)).T
        rows = np.flatnonzero(lifted > 1e-3)
        return cls(
            click.frame,
            place,
            click.positive,
            nodes,
            window,
            rows,
            lifted[rows] / max(lifted[rows].sum(), 1e-6),
            nearby,
        )

    def share(self, probability: Array) -> float:
        """How much of the point a selection covers."""
        return float(self.weights @ (probability[self.rows] > 0.5))

    def is_at_edge_of(self, probability: Array) -> bool:
        """Whether a selection's outline passes through the window."""
        return bool(0.04 < (self.window.blend(self.nodes.spread(probability > 0.5)[:, None]) > 0.5).mean() < 0.96)

    @property
    def reach(self) -> float:
        """The window's radius in scene units."""
        return float(self.window.depth[RADIUS, RADIUS] * RADIUS / self.window.camera.fx)


def stroke_points(mask: Array) -> Array:
    """(n, 2) pixels spread along strokes, starting from their middle."""
    pixels = np.argwhere(mask)[:, ::-1]
    if not len(pixels):
        return pixels
    thickness = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1][mask]
    pixels = pixels[thickness >= min(3, 0.6 * thickness.max())]
    chosen = [int(np.linalg.norm(pixels - pixels.mean(0), axis=1).argmin())]
    gaps = np.linalg.norm(pixels - pixels[chosen[0]], axis=1)
    while len(chosen) < STROKE_SPOTS and gaps.max() > RADIUS * (mask.size / PIXELS) ** 0.5:
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, np.linalg.norm(pixels - pixels[chosen[-1]], axis=1))
    return pixels[chosen]
