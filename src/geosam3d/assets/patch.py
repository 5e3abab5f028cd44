"""The scene without an object, with the hole in its floor, table or wall patched.

Each plane that the object touches gets flat Gaussians where it was hidden. They take the commonest colour round the
hole, and their grain from the best matching part of the plane. Unselected Gaussians inside the object or under the
patch go too.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from geosam3d.assets.close_ups import CloseUp, rendered_close_ups
from geosam3d.assets.subject import Subject
from geosam3d.assets.support import Plane
from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import SH_DC, Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.render import rasterize

CELLS = 256  # across the map of a plane
REACH = 2.6  # radii from the object's centre to that map's edge
HUE, LIGHT, SHADE = 0.22, 0.35, 1.2  # logs of ratios: in hue on one surface, and in brightness lit and in shade
LYING = 0.2  # radii over a plane, up to which a part of the object counts as lying on it
SHADOW = 12  # cells round a hole, at most, that are replaced too, for the shadow where the object stood


@dataclass(frozen=True, eq=False)
class Repair:
    dropped: Array  # (N,) bool: the rows that go besides the object's own
    patches: list[Gaussians]  # one for each plane that it left a hole in
    open_share: float  # of the object's pixels, in which the mended scene can be seen through


def mend(subject: Subject) -> Repair:
    scene, focus = subject.scene, subject.focus
    views = rendered_close_ups(focus, subject.cameras, margin=1.4)
    near = np.flatnonzero((np.linalg.norm(scene.means - focus.centre, axis=1) < REACH * focus.radius) & ~subject.mask)
    around, patches = scene[near], []
    dropped = _remains(around, subject, views, focus.radius)
    for plane in subject.planes:
        chart = _Chart(plane, focus.centre, focus.radius)
        colour, seen, hole = chart.survey(views, focus.points)
        if hole.any() and seen.any():
            patches.append(chart.gaussians(_filled(colour, seen, hole), hole))
            dropped |= chart.covers(around.means, hole)
    rows = np.zeros(len(scene), bool)
    rows[near[dropped]] = True
    rest = Gaussians.concatenate([scene[~rows & ~subject.mask], *patches])
    return Repair(rows, patches, _open_share(rest, views[::3], subject.device))


def _open_share(rest: Gaussians, views: list[CloseUp], device: str) -> float:
    def empty(view: CloseUp) -> Array:
        return np.asarray(rasterize(rest, view.camera, device=device).alpha[view.outline > 0.5] < 0.5)

    return float(np.concatenate(parallel_map(empty, views)).mean()) if views else 1.0


def _remains(around: Gaussians, subject: Subject, views: list[CloseUp], radius: float) -> Array:
    """Unselected Gaussians in the object's box that only ever show within its outline: its inside and its fringe."""
    box = subject.box
    local = (around.means - box.center) @ np.asarray(box.rotation)
    candidates = (np.abs(local) < np.asarray(box.size) / 2 + 0.1 * radius).all(1)
    for plane in subject.planes:
        candidates &= plane.heights(around.means) > plane.tolerance

    def tally(view: CloseUp) -> Array:
        inside = view.outline > 0.3
        return rasterize(around, view.camera, device=subject.device).lift(np.dstack([inside, ~inside]))

    inside, outside = sum(parallel_map(tally, views), np.zeros((len(around), 2))).T
    return np.asarray(candidates & (inside > 3 * outside))


class _Chart:
    """A square of cells on a plane, under an object."""

    def __init__(self, plane: Plane, centre: Array, radius: float) -> None:
        self._plane, self._radius, self._cell = plane, radius, 2 * REACH * radius / CELLS
        self._turn = Rotation.align_vectors(plane.normal, [0, 0, 1])[0]
        self._axes, self._middle = self._turn.as_matrix()[:, :2], centre - plane.heights(centre) * plane.normal
        self._points = (
            self._middle + (np.moveaxis(np.indices((CELLS, CELLS)), 0, -1) - CELLS // 2) * self._cell @ self._axes.T
        )

    def survey(self, views: list[CloseUp], points: Array) -> tuple[Array, Array, Array]:
        """Each cell's colour, whether views saw the bare plane there, and whether the object hid it."""
        colour, (seen, covered, open_air) = np.zeros((CELLS, CELLS, 3)), np.zeros((3, CELLS, CELLS))
        for view in views:
            pixels, depth = view.camera.project(self._points)
            x, y = np.moveaxis(np.where(depth[..., None] > 0, pixels - 0.5, -9).astype(np.float32), -1, 0)
            heights = self._plane.heights(view.points) / self._plane.tolerance
            on_object = cv2.dilate((view.outline > 0.2).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
            states = np.dstack([~on_object & (np.abs(heights) < 3), on_object, ~on_object & (heights < -8)])
            on_plane, behind, beyond = cv2.split(cv2.remap(states.astype(np.uint8), x, y, cv2.INTER_NEAREST))
            colour += (
                cv2.remap(view.picture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) * on_plane[..., None]
            )
            seen, covered, open_air = seen + on_plane, covered + behind, open_air + beyond
        known = seen > 1
        # A table ends somewhere, and so must its patch. It reaches at least as far as the object lay on it.
        lying = self._cells(points[self._plane.heights(points) < LYING * self._radius])
        reached, within = np.concatenate([np.argwhere(known), lying]), np.zeros((CELLS, CELLS), np.uint8)
        if len(reached):
            cv2.fillConvexPoly(within, cv2.convexHull(reached[:, ::-1].astype(np.int32)), (1,))
        allowed = (cv2.dilate(within, np.ones((5, 5), np.uint8)) > 0) & (open_air <= 1 + seen + covered / 4)
        hole, colour = (covered > 2 * seen) & allowed, (colour / np.maximum(seen, 1)[..., None]).astype(np.float32)
        known &= ~hole
        if not (hole.any() and known.any()):
            return colour, known, hole
        plain, shaded = _like_the_plane(colour, known, hole)
        depth, shadow = cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, 3), np.zeros_like(hole)
        for reach in (2, SHADOW // 2, SHADOW):  # a thin leg casts a thin shadow
            shadow |= cv2.distanceTransform((depth <= reach / 2).astype(np.uint8), cv2.DIST_L2, 3) < 1.5 * reach
        gaps = np.ones((SHADOW + 1,) * 2, np.uint8)  # the darkest of the shadow has lost its hue
        hole |= (cv2.morphologyEx((hole | shadow & shaded).view(np.uint8), cv2.MORPH_CLOSE, gaps) > 0) & allowed
        return colour, plain & ~hole if (plain & ~hole).any() else plain, hole

    def _cells(self, points: Array) -> Array:
        """(N, 2): the cell under each point."""
        cells = np.rint((points - self._middle) @ self._axes / self._cell) + CELLS // 2
        return np.asarray(np.clip(cells, 0, CELLS - 1), int)

    def covers(self, points: Array, hole: Array) -> Array:
        """Which points lie on the plane, well inside the hole."""
        i, j = self._cells(points).T
        inner = cv2.erode(hole.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
        return np.asarray(inner[i, j] & (np.abs(self._plane.heights(points)) < 4 * self._plane.tolerance))

    def gaussians(self, colour: Array, hole: Array) -> Gaussians:
        """A flat Gaussian for each cell of the hole, and fainter ones just round it."""
        opacity = 0.95 * cv2.GaussianBlur(cv2.dilate(hole.astype(np.float32), np.ones((3, 3))), (0, 0), 1.2) ** 2
        used = opacity > 0.03
        count = int(used.sum())
        return Gaussians(
            self._points[used],
            np.tile(np.log(self._cell * np.array([0.7, 0.7, 0.05])), (count, 1)),
            np.tile(self._turn.as_quat(scalar_first=True), (count, 1)),
            np.log(opacity[used] / (1 - opacity[used])),
            (colour[used, None] / 255 - 0.5) / SH_DC,
        )


def _like_the_plane(colour: Array, seen: Array, hole: Array) -> tuple[Array, Array]:
    """The seen cells that have the commonest colour round the hole, and those that may be that colour in shade.

    The others show things that lie on the plane, which must neither smear into the patch nor be covered by it.
    """
    distance = cv2.distanceTransform((~hole).view(np.uint8), cv2.DIST_L2, 3)
    logs = np.log(colour + 10)  # in which shade is the same step for any colour
    ring = logs[seen & (distance <= distance[seen].min() + SHADOW / 2)]
    ring = ring[:: 1 + len(ring) // 500]

    def alike(steps: Array, brightness: float) -> Array:
        return np.asarray((np.ptp(steps, axis=-1) < HUE) & (np.abs(steps.mean(-1)) < brightness))

    steps = logs - ring[alike(ring[:, None] - ring, LIGHT).sum(1).argmax()]
    odd = seen & ~alike(steps, LIGHT)
    plain = seen & (cv2.dilate(odd.view(np.uint8), np.ones((3, 3), np.uint8)) == 0)
    return plain if plain.any() else seen, seen & alike(steps, SHADE)


def _filled(colour: Array, seen: Array, hole: Array) -> Array:
    """`colour` continued over what was not seen: smoothly, plus the grain of the best matching part that was."""
    smooth = _spread(colour, seen)
    grain = (smooth - cv2.GaussianBlur(smooth, (0, 0), 4)) * seen[..., None]
    x, y, width, height = cv2.boundingRect(cv2.dilate(hole.astype(np.uint8), np.ones((13, 13), np.uint8)))
    window = np.s_[y : y + height, x : x + width]
    ring = (seen & (cv2.dilate(hole.astype(np.uint8), np.ones((13, 13), np.uint8)) > 0))[window].astype(np.float32)
    unseen = cv2.matchTemplate((~seen).astype(np.float32), hole[window].astype(np.float32), cv2.TM_CCORR) / hole.sum()
    misfit = cv2.matchTemplate(smooth, smooth[window], cv2.TM_SQDIFF, mask=ring) + 1
    row, column = np.unravel_index(np.argmin(misfit * (1 + 10 * unseen) + 1e12 * (unseen > 0.3)), misfit.shape)
    if unseen[row, column] <= 0.3:
        smooth[window] += grain[row : row + height, column : column + width] * hole[window][..., None]
    return np.clip(smooth, 0, 255)


def _spread(colour: Array, seen: Array) -> Array:
    """Unseen cells take the mean of ever wider neighbourhoods."""
    if len(seen) <= 2:
        return np.asarray(np.where(seen[..., None], colour, colour[seen].mean(0)))
    weights = cv2.pyrDown(seen.astype(np.float32))
    half = _spread(cv2.pyrDown(colour * seen[..., None]) / np.maximum(weights, 1e-6)[..., None], weights > 0)
    return np.where(seen[..., None], colour, cv2.pyrUp(half))
