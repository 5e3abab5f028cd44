"""Pictures of each object, from the keyframes that show it best."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np
from scipy import sparse

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.features.nodes import Nodes
from geosam3d.features.sighting import Sighting
from geosam3d.render import rasterize

SIDE = 224


def object_crops(
    nodes: Nodes,
    objects: sparse.csr_array,
    cameras: dict[int, Camera],
    read: Callable[[Iterable[int]], Iterator[tuple[int, Array]]],
    count: int,
) -> list[list[Array]]:
    """Up to `count` square pictures of each row of `objects`, the clearest first, with all else white."""
    frames = list(cameras)
    sightings = [Sighting.of(nodes, camera) for camera in cameras.values()]
    solid = (objects > 0.5).astype(np.float32)
    visible = [solid[:, sighting.rows] for sighting in sightings]
    # Counting Gaussians favours views of the whole thing, and area favours near ones.
    clarity = np.array(
        [shown.sum(1) * (shown @ each.weights) ** 0.5 for shown, each in zip(visible, sightings, strict=True)]
    ).T
    chosen = [_spread_out(row, count) for row in clarity]
    pictures = dict(read({frames[view] for views in chosen for view in views}))

    def crop(index: int, view: int) -> Array:
        bounds = sightings[view].bounds(visible[view][[index]].indices)
        return _crop(nodes, objects[[index]].toarray()[0], cameras[frames[view]], pictures[frames[view]], bounds)

    return [[crop(index, view) for view in views] for index, views in enumerate(chosen)]


def _spread_out(clarity: Array, count: int) -> list[int]:
    clarity = clarity.copy()
    chosen: list[int] = []
    while len(chosen) < count and clarity.max() > 0:
        chosen.append(int(clarity.argmax()))
        clarity *= np.minimum(np.abs(np.arange(len(clarity)) - chosen[-1]) / 4, 1)
    return chosen


def _crop(nodes: Nodes, probability: Array, camera: Camera, picture: Array, bounds: Array) -> Array:
    camera = camera.resized(picture.shape[1], picture.shape[0])
    low, high = bounds.reshape(2, 2) * (camera.width, camera.height)
    side = max(16, round(1.2 * (high - low).max()))
    left, top = np.rint((low + high - side) / 2).tolist()
    shift = np.array([[1.0, 0, -left], [0, 1, -top]])
    square = cv2.warpAffine(picture, shift, (side, side), borderValue=(255, 255, 255))
    square = cv2.resize(square, (SIDE, SIDE), interpolation=cv2.INTER_AREA if side > SIDE else cv2.INTER_CUBIC)
    window = replace(camera, width=side, height=side, cx=camera.cx - left, cy=camera.cy - top).resized(SIDE, SIDE)
    kept = np.clip(2 * rasterize(nodes.scene, window).blend(nodes.spread(probability)[:, None]) - 0.3, 0, 1)
    return np.asarray(square * kept + 255 * (1 - kept), np.uint8)
