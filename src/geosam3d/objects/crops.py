"""Pictures of things, from the surveyed views that show them best."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.nodes import Nodes
from geosam3d.objects.masks import MaskTable
from geosam3d.render import rasterize

SIDE = 224
MARGIN = 1.3  # a picture's side, in lengths of the thing


@dataclass(frozen=True)
class Cropper:
    nodes: Nodes
    table: MaskTable
    cameras: dict[int, Camera]  # of the table's views, by frame
    read: Callable[[Iterable[int]], Iterator[tuple[int, Array]]]

    def cutouts(self, things: Sequence[Array]) -> list[Array]:
        """Each set of nodes, with all else white."""
        return self._crops(things, _cut_out)

    def in_context(self, things: Sequence[Array]) -> list[Array]:
        """Each cut out, and laid on its own surroundings, which are blurred."""
        return self._crops(things, _in_context)

    def _crops(self, things: Sequence[Array], draw: Callable[[Array, Array], Array]) -> list[Array]:
        frames, shots = list(self.cameras), [(rows, self._clearest_view(rows)) for rows in things]
        pictures = dict(self.read({frames[view] for _, view in shots}))
        return parallel_map(lambda shot: draw(*self._square(*shot, pictures[frames[shot[1]]])), shots)

    def _clearest_view(self, rows: Array) -> int:
        weights = self.table.weights[rows]
        # Counting nodes favours views of the whole thing, and area favours near ones.
        return int(((weights > 0).sum(0) ** 2.0 * np.square(weights).sum(0) ** 0.5).argmax())

    def _square(self, rows: Array, view: int, picture: Array) -> tuple[Array, Array]:
        """The part of the picture round the thing, and (SIDE, SIDE) how much of each pixel is the thing."""
        camera = list(self.cameras.values())[view].resized(picture.shape[1], picture.shape[0])
        low, high = self.table.visibilities[view].bounds(rows).reshape(2, 2) * (camera.width, camera.height)
        side = max(16, round(MARGIN * (high - low).max()))
        left, top = np.rint((low + high - side) / 2).tolist()
        shift = np.array([[1.0, 0, -left], [0, 1, -top]])
        square = cv2.warpAffine(picture, shift, (side, side), borderValue=(255, 255, 255))
        square = cv2.resize(square, (SIDE, SIDE), interpolation=cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC)
        window = replace(camera, width=side, height=side, cx=camera.cx - left, cy=camera.cy - top).resized(SIDE, SIDE)
        members = np.zeros(len(self.nodes), np.float32)
        members[rows] = 1
        return square, rasterize(self.nodes.scene, window).blend(self.nodes.spread(members)[:, None])[..., 0]


def _cut_out(square: Array, cover: Array) -> Array:
    kept = np.clip(2 * cover - 0.3, 0, 1)[..., None]
    return np.asarray(square * kept + 255 * (1 - kept), np.uint8)


def _in_context(square: Array, cover: Array) -> Array:
    """Cut out on white, a pale or ragged thing is unknowable. Left as it is, its neighbours get its name."""
    kept = cv2.GaussianBlur(cv2.dilate((cover > 0.4).astype(np.float32), np.ones((13, 13))), (0, 0), 4)[..., None]
    return np.asarray(square * kept + (1 - kept) * cv2.GaussianBlur(square, (0, 0), 9), np.uint8)
