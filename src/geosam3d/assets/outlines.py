"""An object's outline in its photos: the selection's, corrected by the mask model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import cv2
import numpy as np
from scipy import ndimage

from geosam3d.assets.close_ups import CloseUp, Focus, spread
from geosam3d.assets.photos import Photo, cut
from geosam3d.assets.support import Plane
from geosam3d.core.arrays import Array
from geosam3d.core.errors import GeoSamError
from geosam3d.core.parallel import parallel_map
from geosam3d.models import ImageEmbedding, MaskModel, PointLabel
from geosam3d.objects.indexer import Indexer
from geosam3d.render import rasterize

AGREEMENT = 0.5  # IoU with the selection, under which the model has outlined something else
LEEWAY = 2.5  # fitted pixels by which the model may always move the outline
SCRAPS = 0.15  # of the outline. What lies flat and is larger was selected on purpose
BEHIND = 1.03  # times the depth of the object


@dataclass(frozen=True, eq=False)
class Outlining:
    """The mask model, and the frames whose embeddings the scene keeps."""

    key: str
    model: MaskModel
    frames: list[int]
    embedding: Callable[[int], ImageEmbedding]

    @classmethod
    def of(cls, indexer: Indexer) -> Self | None:
        """None if the scene's mask model is not to be had."""
        try:
            outliner = indexer.outliner
            return cls(outliner.key, outliner.model, list(indexer.cameras), indexer.embedding)
        except GeoSamError:
            return None

    def trace(self, focus: Focus, photos: list[Photo]) -> Iterator[tuple[int, CloseUp, Array]]:
        """Each frame in which the model finds the object, with its close-up and the model's (H, W) mask."""
        asked = [photo for photo in photos if photo.frame in self.frames]
        for photo, close_up in zip(asked, parallel_map(partial(close_up_of, focus), asked), strict=True):
            shown = close_up.outline > 0.5
            if shown.any() and _overlap(mask := self._answer(photo, shown), shown) > AGREEMENT:
                yield photo.frame, close_up, mask & photo.usable

    def _answer(self, photo: Photo, shown: Array) -> Array:
        """Of the model's masks for a box round `shown`, the one most like it."""
        embedding, span, size = self.embedding(photo.frame), photo.span, shown.shape[::-1]
        x, y, width, height = cv2.boundingRect(shown.view(np.uint8))
        box = span[0] + np.array([[x, y], [x + width, y + height]]) / size * (span[1] - span[0])
        labels = np.array([[PointLabel.BOX_TOP_LEFT, PointLabel.BOX_BOTTOM_RIGHT]])
        logits = self.model.decode(embedding, (box * (embedding.width, embedding.height))[None], labels)[0][0]
        masks = [cut(np.asarray(each, np.float32), span, size) > 0 for each in logits]
        return max(masks, key=lambda mask: _overlap(mask, shown))


def _overlap(first: Array, second: Array) -> float:
    return float((first & second).sum() / (first | second).sum())


def close_up_of(focus: Focus, photo: Photo) -> CloseUp:
    """With the selection's own outline."""
    close_up = focus.close_up(photo.camera, photo.zoom, focus.framed(photo.camera), photo.picture)
    return replace(close_up, outline=close_up.outline * photo.usable, unknown=~photo.usable, white=photo.white)


def outlined_close_ups(
    focus: Focus, photos: list[Photo], outlining: Outlining | None, planes: list[Plane], completes: bool
) -> tuple[Focus, dict[int, CloseUp]]:
    """The object with the Gaussians that the model's outlines give it, and by frame the close-ups that show it."""
    answers = outlining.trace(focus, photos) if outlining else ()
    traced = {frame: _corrected(close_up, mask, planes, completes) for frame, close_up, mask in answers}
    members = _members(focus, list(traced.values()), completes)
    found = parallel_map(lambda photo: (photo.frame, traced.get(photo.frame) or close_up_of(members, photo)), photos)
    return members, {frame: each for frame, each in found if (each.outline > 0.5).any()}


def _corrected(close_up: CloseUp, mask: Array, planes: list[Plane], completes: bool) -> CloseUp:
    """The model moves the edge, takes off scraps of the table, and if it `completes` adds what the selection lacks.

    Where the two differ otherwise, the view has no say: the model overlooks small parts, and knows no user's wishes.
    """
    shown, depth = close_up.outline > 0.5, close_up.depth
    # The model's masks are too coarse for small holes. Those through which the scene lies well behind are kept.
    mask = mask & ~(ndimage.binary_fill_holes(shown) & ~shown & (depth > BEHIND * spread(depth, shown)))
    leeway = LEEWAY * max(1.0, close_up.zoom)
    disputed = shown & (signed_distance(mask) < -leeway)
    for plane in planes if disputed.sum() < SCRAPS * shown.sum() else ():
        disputed[disputed] = plane.heights(close_up.points_at(disputed)) > plane.tolerance
    if not completes:
        disputed |= mask & (signed_distance(shown) < -leeway)
    outline, unknown = (mask & ~disputed).astype(np.float32), close_up.unknown | disputed
    return replace(close_up, outline=outline, hidden=close_up.hidden & ~mask, unknown=unknown, traced=True)


def _members(focus: Focus, traced: list[CloseUp], completes: bool) -> Focus:
    """Where the outlines say enough, Gaussians leave the object, and if it `completes` those near it join."""
    scene = focus.scene

    def tally(close_up: CloseUp) -> Array:
        beside = (1 - close_up.outline) * ~(close_up.hidden | close_up.unknown)
        pixels = np.dstack([close_up.outline, beside]) / close_up.zoom**2
        return rasterize(scene, close_up.camera, device=focus.device).lift(pixels)

    if len(traced) < 2:
        return focus
    votes = np.array(parallel_map(tally, traced))
    inside, outside = votes.sum(0).T
    near = np.linalg.norm(scene.means - focus.centre, axis=1) < 1.3 * focus.radius
    joins = completes & near & (inside > 1.5 * outside) & ((votes[..., 0] > 0.1).sum(0) > 1)
    mask = joins | focus.mask & (outside < 3 * inside + 0.5)
    return Focus(scene, mask, focus.device) if mask.any() else focus


def signed_distance(mask: Array) -> Array:
    """(H, W) pixels from the mask's edge, positive inside."""
    inside, outside = (cv2.distanceTransform(each.view(np.uint8), cv2.DIST_L2, 3) for each in (mask, ~mask))
    return np.asarray(np.where(mask, inside - 0.5, 0.5 - outside).clip(-1e4, 1e4), np.float32)
