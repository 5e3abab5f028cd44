"""Like pieces of furniture in a row, which the mask model takes for one when their tops touch."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.rectangles import lengthwise
from geosam3d.geometry.neighbours import KDTree

MIN_POINTS = 50  # for each thing
# As shares of one thing's length: how deep its end is, how near counts as the same place, and half of a seam.
END, SAME, SEAM = 0.2, 0.08, 0.05


def copies(points: Array) -> list[Array]:
    """Upright (N, 3) `points` as (N,) bool for each of two to four like things in a row, or nothing if they are not."""
    points = np.column_stack([lengthwise(points[:, :2]), points[:, 2]]).astype(np.float32)
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    points, (length, width, height) = points - low.astype(np.float32), high - low
    for count in (4, 3, 2):
        pitch = length / count
        upright = 0.5 * width < pitch < 2 * min(width, height)
        if upright and len(points) >= count * MIN_POINTS and _repeats(points / np.float32(pitch), count):
            places = (points[:, 0] // pitch).clip(0, count - 1)
            return [places == at for at in range(count)]
    return []


def _repeats(points: Array, count: int) -> bool:
    """Whether both ends recur at every whole step along x, on either side of a seam. A bench's legs do not."""
    tree, x = KDTree(points), points[:, 0]

    def recurs(some: Array, step: float) -> Array:
        return np.asarray(tree.query(some + np.array([step, 0, 0], np.float32))[0] < SAME)

    for end, inwards in ((points[x < END], 1), (points[x > count - END], -1)):
        telling = end[~recurs(end, inwards / 2)]  # a seat or a rail runs all along, and says nothing
        if len(telling) < 0.3 * len(end) or any(recurs(telling, inwards * at).mean() < 0.35 for at in range(1, count)):
            return False
    # Bays that share a wall or a pair of legs are one piece of furniture.
    below = x[points[:, 2] < 0.8 * np.quantile(points[:, 2], 0.99)]
    gaps = np.abs(below[:, None] - np.arange(1, count))
    return bool(((gaps < SEAM).sum(0) / SEAM < 0.7 * (gaps < END).sum(0) / END).all())
