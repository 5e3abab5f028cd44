"""Which Gaussians a view shows, and where."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import kernel
from geosam3d.geometry.nodes import Nodes
from geosam3d.render import rasterize
from geosam3d.render.project import DEPTH

PIXELS = 640 * 480  # weights are in pixels of a picture this large, whatever the view's own size
FAINTEST = 0.1
# A Gaussian only shows through what is in front of it if it lies this share further off, and so little of it is seen.
BEHIND, GLIMPSE = 0.03, 0.4
F = np.float32


def lift_seen(nodes: Nodes, camera: Camera, pixels: Array, device: str, usable: Array | None = None) -> Array:
    """(H, W, 2) pixels summed onto the nodes, then their weight: (M, 3), in pixels of a picture with `PIXELS`.

    No surface is quite opaque. What shows through an object would fall in its mask, and is left out.
    """
    view = rasterize(nodes.scene, camera, device=device)
    planes = np.stack([*pixels.transpose(2, 0, 1), np.ones_like(view.alpha), view.depth])
    if usable is not None:
        planes *= cv2.resize(usable.astype(F), view.alpha.shape[::-1])
    sums = view.lift(planes.transpose(1, 2, 0))
    weights, depths = sums[view.rows, 2:].T
    hidden = (weights * view.splats[:, DEPTH] > (1 + BEHIND) * depths) & (weights < GLIMPSE * view.footprints)
    sums[view.rows[hidden]] = 0
    return nodes.gather(sums[:, :3]) * F(PIXELS / view.alpha.size)


@dataclass(frozen=True, eq=False)
class Visibility:
    """One view, lifted once, so that any number of masks can be lifted by a lookup at each node's place."""

    rows: Array  # (V,) the nodes that show, ascending
    weights: Array  # (V,) their rendering weight, summed over the picture
    places: Array  # (V, 2) the centre of each one's visible part, as shares of the width and height

    @classmethod
    def of(cls, nodes: Nodes, camera: Camera, device: str = "cpu", usable: Array | None = None) -> Self:
        """What lies behind a caption, or anything else that is not `usable` in the photo, does not show."""
        camera = camera.within(PIXELS)
        y, x = np.indices((camera.height, camera.width), np.float32) + F(0.5)
        sums = lift_seen(
            nodes, camera, np.stack([x / camera.width, y / camera.height]).transpose(1, 2, 0), device, usable
        )
        rows = np.flatnonzero(sums[:, 2] > FAINTEST).astype(np.int32)
        return cls(rows, sums[rows, 2], sums[rows, :2] / sums[rows, 2:])

    def inside(self, logits: Array) -> Array:
        """The nodes in a mask, given as (H, W) logits that span the picture."""
        return np.asarray(self.rows[_inside(self.places, np.ascontiguousarray(logits, np.float32))])

    def positions(self, nodes: Array) -> Array:
        """Where in `rows` those of `nodes` are that show."""
        found = np.searchsorted(self.rows, nodes)
        return np.asarray(found[np.append(self.rows, -1)[found] == nodes])

    def bounds(self, nodes: Array) -> Array:
        """(x0, y0, x1, y1), as shares of the picture, round `nodes`, less a few strays. Some of them must show."""
        shown = self.positions(nodes)
        places, weights = self.places[shown], np.minimum(self.weights[shown], 3)
        return np.asarray(np.quantile(places, [0.002, 0.998], axis=0, weights=weights, method="inverted_cdf")).ravel()


@kernel
def _inside(places: Array, logits: Array) -> Array:
    height, width = logits.shape
    found, count = np.empty(len(places), np.int32), 0
    for at in range(len(places)):
        x = min(max(places[at, 0] * F(width) - F(0.5), F(0)), F(width - 1.001))
        y = min(max(places[at, 1] * F(height) - F(0.5), F(0)), F(height - 1.001))
        i, j = np.uint32(y), np.uint32(x)
        above = logits[i, j] + (logits[i, j + 1] - logits[i, j]) * (x - F(j))
        below = logits[i + 1, j] + (logits[i + 1, j + 1] - logits[i + 1, j]) * (x - F(j))
        found[count] = at
        count += above + (below - above) * (y - F(i)) > 0
    return found[:count].copy()
