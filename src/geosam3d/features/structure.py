"""What geometry alone says about objects: they stand apart once the room and their supports are taken away."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from geosam3d.core.arrays import Array
from geosam3d.geometry.neighbours import KDTree
from geosam3d.recon.planes import encloses, find_planes, find_walls

NEIGHBOURS = 8
MIN_PIECE = 12
_COMPASS = np.array([turn(np.radians(np.arange(0, 180, 22.5))) for turn in (np.cos, np.sin)], np.float32)


def local_normals(points: Array, neighbours: Array) -> Array:
    """(N, 3), of either sign."""
    offsets = points[neighbours] - points[neighbours].mean(1, keepdims=True)
    return np.asarray(np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][..., 0])


def _grouped(rows: Array, labels: Array) -> list[Array]:
    return [rows[labels == label] for label in np.flatnonzero(np.bincount(labels) >= MIN_PIECE)]


class Structure:
    """Planes and connections among a sample of the Gaussians."""

    def __init__(self, points: Array, colours: Array, areas: Array, viewpoints: Array) -> None:
        self.points, self._colours = points, colours
        distances, neighbours = KDTree(points).query(points, k=min(2 * NEIGHBOURS, len(points)))
        self.normals = local_normals(points, neighbours)
        self.ranges = KDTree(viewpoints.astype(points.dtype)).query(points)[0]
        tolerances = 0.007 * self.ranges
        chosen = np.random.default_rng(0).choice(len(points), 20_000, p=areas / areas.sum())
        sample = points[chosen], tolerances[chosen]
        planes = find_planes(sample[0], self.normals[chosen], sample[1], 10)
        planes = np.concatenate([planes[encloses(planes, *sample, viewpoints)], find_walls(sample[0], viewpoints, 4)])
        planes *= np.sign(planes[:, :3] @ viewpoints.mean(0) + planes[:, 3])[:, None]
        heights = (points @ planes[:, :3].T + planes[:, 3]) / tolerances[:, None]
        flat = (np.abs(heights) < 1.5) & (np.abs(self.normals @ planes[:, :3].T) > 0.8)
        self.planes = planes[areas @ flat > 0.015 * areas.sum()]  # the room's, facing inwards
        self.in_shell = ((points @ self.planes[:, :3].T + self.planes[:, 3]) < 1.5 * tolerances[:, None]).any(1)

        near, lengths = neighbours[:, 1 : NEIGHBOURS + 1].astype(np.int32), distances[:, 1 : NEIGHBOURS + 1]
        joined = lengths < np.minimum(1.5 * lengths[near, -1], 0.035 * self.ranges[:, None])
        ends = np.nonzero(joined)[0], near[joined]
        links = sparse.csr_array((np.ones(len(ends[0]), np.float32), ends), (len(points), len(points)))
        self.links = (links + links.T).tocsr()

    def pieces(self, rows: Array) -> list[Array]:
        """The connected parts of `rows`, less specks."""
        return _grouped(rows, connected_components(self.links[rows][:, rows], directed=False)[1])

    def beside(self, rows: Array) -> Array:
        """`rows` and their neighbours."""
        return np.union1d(rows, self.links[rows].indices)

    def stands_out(self, rows: Array) -> bool:
        """Whether `rows` differ in colour from what surrounds them, as a poster does and a floor tile does not."""
        around = np.setdiff1d(self.beside(self.beside(self.beside(rows))), self.beside(rows))
        return not len(around) or bool(
            np.abs(np.median(self._colours[rows], 0) - np.median(self._colours[around], 0)).max() > 0.1
        )

    def is_scattered(self, rows: Array, mass: Array) -> bool:
        """Whether `rows` fall into large parts that stand apart. A gap in height is none: something thin bridges it."""
        shares = mass[rows].astype(float) + 1e-9
        drawn = rows[np.random.default_rng(0).choice(len(rows), 400, p=shares / shares.sum())]
        plan, (low, high) = self.points[drawn, :2], np.quantile(self.points[drawn], [0.1, 0.9], axis=0)
        near = np.linalg.norm(plan[:, None] - plan, axis=-1) < 0.22 * np.linalg.norm(high - low)
        return bool(np.bincount(connected_components(near, directed=False)[1]).max() < 0.85 * len(drawn))

    def is_wide(self, rows: Array) -> bool:
        """Whether `rows` stretch further than the camera is from them."""
        return bool(np.linalg.norm(np.ptp(self._bounds(rows), axis=0)) > 1.2 * np.median(self.ranges[rows]))

    def carries(self, lower: Array, upper: Array) -> bool:
        """Whether `upper` begins about where `lower` ends, and above it."""
        (low_bottom, low_top), (up_bottom, up_top) = self._bounds(lower)[:, 2], self._bounds(upper)[:, 2]
        height = up_top - up_bottom
        # A book is thin beside the bottle on it, but sticks out all round.
        depth = 0 if (self._widths(upper) < 0.7 * self._widths(lower)).all() else 0.15 * height
        level = low_bottom < up_bottom - depth and -0.3 * height < low_top - up_bottom < 0.5 * height
        return bool(level and max(self._over(upper, lower), self._over(lower, upper)) > 0.7)

    def is_stacked(self, lower: Array, upper: Array) -> bool:
        """Whether `upper` is a thing of some height that stands within the flat top of `lower`."""
        if not self.carries(lower, upper) or self._over(upper, lower) < 0.8:
            return False
        (low_bottom, low_top), (up_bottom, up_top) = self._bounds(lower), self._bounds(upper)
        low_height, up_height = low_top[2] - low_bottom[2], up_top[2] - up_bottom[2]
        at_top = lower[self.points[lower, 2] > low_top[2] - 0.15 * low_height]
        tapers = len(at_top) <= 3 or (self._widths(at_top) / self._widths(lower)).mean() <= 0.8  # as a shoulder does
        is_flat = not tapers or low_height < 0.3 * self._widths(lower).min()
        widths = self._widths(upper) / self._widths(lower)
        slender = 4 if low_height > 0.3 * up_height else 10  # a bottle on a book is no neck, but a lamp's pole is
        on_a_base = widths.max() > 0.15 or up_height > self._widths(lower).max()
        if up_height > slender * self._widths(upper).min() and on_a_base:
            return False  # a neck, a handle or a pole
        # A cap or a knob is low for what it stands on, unless that is as wide as a table.
        return bool(is_flat and widths.mean() < 0.8 and (up_height > 0.3 * low_height or widths.max() < 0.3))

    def is_stem(self, lower: Array, upper: Array) -> bool:
        """Whether `lower` is tall, and thin where it meets `upper`, which it carries."""
        (bottom, top), (up_bottom, _) = self._bounds(lower)[:, 2], self._bounds(upper)[:, 2]
        height, width = top - bottom, self._widths(upper).mean()
        neck = lower[self.points[lower, 2] > top - 0.3 * height]
        reaches = height > 0.15 * width and -0.1 * height < up_bottom - top < 0.5 * height
        return bool(reaches and self._over(neck, upper) > 0.8 and self.is_slim_beside(neck, upper))

    def is_slim_beside(self, rows: Array, other: Array) -> bool:
        return bool(self._widths(rows).max() < 0.25 * self._widths(other).mean())

    def under(self, upper: Array) -> Array:
        """(N,) bool: what lies between `upper` and the floor."""
        found = ~self.in_shell & (self.points[:, 2] < self._bounds(upper)[0, 2])
        found[found] = self._within(np.flatnonzero(found), upper)
        return np.asarray(found)

    def columns(self, rows: Array, upper: Array) -> list[Array]:
        """`rows`, which lie under `upper`, in heaps that stand apart when seen from above."""
        plan = self.points[rows, :2] - self.points[upper, :2].min(0)
        cells = (plan / (0.04 * self._widths(upper).mean())).astype(int)
        occupied = np.zeros(cells.max(0, initial=0) + 1, bool)
        occupied[tuple(cells.T)] = True
        return _grouped(rows, ndimage.label(occupied, np.ones((3, 3)))[0][tuple(cells.T)])

    def stand_apart(self, first: Array, second: Array) -> bool:
        """Whether both reach as low, each on ground of its own."""
        a, b = self._bounds(first)[:, 2], self._bounds(second)[:, 2]
        apart = max(self._over(first, second), self._over(second, first)) <= 0.3
        return bool(apart and abs(a[0] - b[0]) < 0.25 * (max(a[1], b[1]) - min(a[0], b[0])))

    def stand_side_by_side(self, first: Array, second: Array, strict: bool = True) -> bool:
        """Whether each could stand without the other: both reach as low, on ground of their own, and if `strict`,
        about as high."""
        if min(len(first), len(second)) < MIN_PIECE or not self.stand_apart(first, second):
            return False
        a, b = self._bounds(first)[:, 2], self._bounds(second)[:, 2]
        height = max(a[1], b[1]) - min(a[0], b[0])
        heights = [height, height] if strict else [a[1] - a[0], b[1] - b[0]]
        if np.abs(a - b)[: 1 + strict].max() > 0.25 * min(heights):
            return False
        return all(
            0.35 * own < widths.min() and widths.max() < (1.5 if strict else 2.5) * own
            for own, widths in zip(heights, map(self._widths, (first, second)), strict=True)
        )

    def _bounds(self, rows: Array) -> Array:
        return np.asarray(np.quantile(self.points[rows], [0.02, 0.98], axis=0))

    def _outline(self, rows: Array) -> Array:
        """(2, directions): the extent of the footprint along each of `_COMPASS`."""
        return np.asarray(np.quantile(self.points[rows, :2] @ _COMPASS, [0.02, 0.98], axis=0))

    def _widths(self, rows: Array) -> Array:
        return np.asarray(np.ptp(self._outline(rows), axis=0) + 1e-9)

    def _over(self, rows: Array, other: Array) -> float:
        """The share of `rows` that lies within the footprint of `other`."""
        return float(self._within(rows, other).mean())

    def _within(self, rows: Array, other: Array) -> Array:
        low, high = self._outline(other)
        along = self.points[rows, :2] @ _COMPASS
        return np.asarray(((along > low) & (along < high)).all(1))
