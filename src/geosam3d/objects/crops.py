"""Pictures of things, from the surveyed views that show them best."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.objects.masks import MaskTable
from geosam3d.objects.nodes import Nodes
from geosam3d.render import rasterize

SIDE = 224
CUTOUT_MARGIN, CONTEXT_MARGIN = 1.2, 1.4  # a picture's side, in lengths of the thing


@dataclass(frozen=True)
class Cropper:
    nodes: Nodes
    table: MaskTable
    cameras: dict[int, Camera]  # of the table's views, by frame
    read: Callable[[Iterable[int]], Iterator[tuple[int, Array]]]

    def cutouts(self, things: Sequence[Array]) -> list[Array]:
        """Each set of nodes in its clearest view, with all else white."""
        return self._crops(things, 0, self._cutout)

    def contexts(self, things: Sequence[Array]) -> list[Array]:
        """Each in another view, among what surrounds it."""
        return self._crops(things, 1, self._context)

    def _crops(self, things: Sequence[Array], rank: int, draw: Callable[[Array, int, Array], Array]) -> list[Array]:
        frames, views = list(self.cameras), [self._clearest(rows)[rank] for rows in things]
        pictures = dict(self.read({frames[view] for view in views}))
        return [draw(rows, view, pictures[frames[view]]) for rows, view in zip(things, views, strict=True)]

    def _clearest(self, rows: Array) -> tuple[int, int]:
        """Two views, not next to each other if that costs little."""
        weights = self.table.weights[rows]
        # Counting nodes favours views of the whole thing, and area favours near ones.
        clarity = (weights > 0).sum(0) ** 2.0 * np.square(weights).sum(0) ** 0.5
        first = int(clarity.argmax())
        return first, int((clarity * (np.abs(np.arange(len(clarity)) - first) / 3).clip(0.2, 1)).argmax())

    def _cutout(self, rows: Array, view: int, picture: Array) -> Array:
        square, cover = self._square(rows, view, picture, CUTOUT_MARGIN)
        kept = np.clip(2 * cover - 0.3, 0, 1)
        return np.asarray(square * kept + 255 * (1 - kept), np.uint8)

    def _context(self, rows: Array, view: int, picture: Array) -> Array:
        return self._square(rows, view, picture, CONTEXT_MARGIN)[0]

    def _square(self, rows: Array, view: int, picture: Array, margin: float) -> tuple[Array, Array]:
        """The part of the picture round the thing, and (SIDE, SIDE, 1) how much of each pixel is the thing."""
        camera = list(self.cameras.values())[view].resized(picture.shape[1], picture.shape[0])
        low, high = self.table.visibilities[view].bounds(rows).reshape(2, 2) * (camera.width, camera.height)
        side = max(16, round(margin * (high - low).max()))
        left, top = np.rint((low + high - side) / 2).tolist()
        shift = np.array([[1.0, 0, -left], [0, 1, -top]])
        square = cv2.warpAffine(picture, shift, (side, side), borderValue=(255, 255, 255))
        square = cv2.resize(square, (SIDE, SIDE), interpolation=cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC)
        window = replace(camera, width=side, height=side, cx=camera.cx - left, cy=camera.cy - top).resized(SIDE, SIDE)
        members = np.zeros(len(self.nodes), np.float32)
        members[rows] = 1
        return square, rasterize(self.nodes.scene, window).blend(self.nodes.spread(members)[:, None])
