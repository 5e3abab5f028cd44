"""From an object's rendered share of the pixels to its mask in the photo.

Three steps, from coarse to fine. Optical flow takes up what the pose and the geometry are off by. The object's colours
then correct the outline, as far as the photo's edges let them spread. Last, it snaps at the photo's own resolution.
"""

from copy import copy

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import size_within
from geosam3d.recon.stereo.edge_filter import smooth_within_edges
from geosam3d.render import Rendering
from geosam3d.render.edges import snap
from geosam3d.render.motion import moving_patches

MIN_AREA = 12  # rendered pixels; smaller masks and pinholes are noise
SPECK = 0.002  # share of a mask, under which a piece of it is noise too
SNAP_STEP = 0.6  # rendered pixels; the steps before it leave little to do
SLIVER = 0.01  # of the picture
FLOW_PATCH = 16  # rendered pixels
MIN_FLOW_SIDE = 64  # under this, a picture has too few patches to match
WORK_PIXELS = 112 * 112  # of the window in which colours are weighed, whatever the object's size
BINS = 16  # for each colour channel
CONTRAST = 8.0  # levels of colour that stop the smoothing
CRISP, VAGUE = 1.0, 3.75  # widths of a rendered edge, in its pixels, at which colours have no say and all the say
# As shares of the object's size, which is the root of its area:
MARGIN = 0.2
REACH = 0.15
_SPREAD = (np.eye(BINS) + (np.eye(BINS, k=1) + np.eye(BINS, k=-1)) / 4).astype(np.float32)  # to neighbouring bins

Box = tuple[int, int, int, int]  # x0, y0, x1, y1; the last two are exclusive


class Refiner:
    """For one photo, and the rendering of the scene from its camera, at any size."""

    def __init__(self, view: Rendering, picture: Array, usable: Array | None = None) -> None:
        self._usable = usable
        self._picture, self._alpha = picture, np.maximum(view.alpha, 0.5)
        height, width = self._alpha.shape
        self._zoom = np.array(picture.shape[1::-1]) / (width, height)
        self._small = _resized(picture, (width, height))
        grid = np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))
        self._sources = grid + _flow(view, self._small)  # for each pixel of the photo, its place in the rendering
        self.moving = self._moving(view)  # uint8, of the rendering's size: where something passes in front
        if self.moving.any():  # a patch that touches it has no true match
            unmatched = cv2.dilate(self.moving, np.ones((2 * FLOW_PATCH + 1,) * 2, np.uint8)) > 0
            self._sources[unmatched] = grid[unmatched]

    def _moving(self, view: Rendering) -> Array:
        """A sliver of the scene that is merely rendered out of place is gone once the two are aligned."""
        patches = moving_patches(view, self._picture, self._usable, thorough=True)
        if not patches.any():
            return np.zeros(patches.shape, np.uint8)
        aligned = copy(view)
        aligned.planes = np.stack([_warped(plane, self._sources) for plane in view.planes])
        confirmed = np.bincount(patches.ravel()) > SLIVER * patches.size
        confirmed[patches[moving_patches(aligned, self._picture, self._usable, thorough=True) > 0]] = True
        confirmed[0] = False
        return cv2.dilate(confirmed[patches].view(np.uint8), np.ones((5, 5), np.uint8))  # patches are coarse

    def mask(self, share: Array) -> tuple[Box, Array] | None:
        """A window of the photo and the object's mask in it, from the object's blend. None if it hardly shows."""
        shown = share > 0.5 * self._alpha
        if (area := np.count_nonzero(shown)) < MIN_AREA:
            return None
        x, y, across, down = cv2.boundingRect(shown.view(np.uint8))
        margin = 8 + round(MARGIN * area**0.5)
        low = np.maximum((x - margin, y - margin), 0)
        high = np.minimum((x + across + margin, y + down + margin), shown.shape[::-1])
        window = np.s_[low[1] : high[1], low[0] : high[0]]
        own, total = (_warped(each, self._sources[window]) for each in (share, self._alpha))
        corrected = _corrected(own / total, self._small[window], area**0.5)
        x0, y0, x1, y1 = np.rint([low * self._zoom, high * self._zoom]).astype(int).ravel().tolist()
        corrected = cv2.resize(corrected, (x1 - x0, y1 - y0))
        inside = snap(corrected, self._picture[y0:y1, x0:x1], SNAP_STEP * self._zoom[0]) > 0.5
        return (x0, y0, x1, y1), _without_specks(inside, MIN_AREA * self._zoom.prod())


def _without_specks(mask: Array, least: float) -> Array:
    """Fills holes of under `least` pixels, and drops pieces that are as small, or tiny beside the whole."""
    cleaned = mask.astype(np.uint8)
    least_piece = max(least, SPECK * np.count_nonzero(mask))
    for ring in cv2.findContours(cleaned, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        area, rim = cv2.contourArea(ring, oriented=True), cv2.arcLength(ring, True) / 2  # a hole's area is positive
        is_hole = area > 0
        if area - rim < least if is_hole else rim - area < least_piece:
            cv2.drawContours(cleaned, [ring], -1, int(is_hole), cv2.FILLED)
    return cleaned.view(bool)


def _resized(picture: Array, size: tuple[int, ...]) -> Array:
    """Halving first avoids aliasing, and is far quicker than INTER_AREA at a ratio that is not whole."""
    while picture.shape[1] > 2 * size[0] and picture.shape[0] > 1:
        picture = cv2.resize(picture, (picture.shape[1] // 2, picture.shape[0] // 2))
    return cv2.resize(picture, size)


def _warped(plane: Array, sources: Array) -> Array:
    return cv2.remap(plane, sources, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _flow(view: Rendering, photo: Array) -> Array:
    """(H, W, 2): from each pixel of `photo` to the place in the rendering that shows the same thing."""
    if min(view.alpha.shape) < MIN_FLOW_SIDE:
        return np.zeros((*view.alpha.shape, 2), np.float32)
    red, green, blue = view.planes[:3]
    grey = (0.3 * red + 0.59 * green + 0.11 * blue) / np.maximum(view.alpha, 0.5)
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    matcher.setFinestScale(1)
    matcher.setVariationalRefinementIterations(0)
    pair = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.convertScaleAbs(grey, alpha=255)
    return np.asarray(matcher.calc(*pair, None))  # type: ignore[call-overload]


def _corrected(share: Array, photo: Array, size: float) -> Array:
    """`share`, moved towards the pixels whose colours are more common on the object than round it."""
    height, width = share.shape
    work = size_within(width, height, WORK_PIXELS)
    prior, photo = _resized(share, work).clip(1e-3, 1 - 1e-3), _resized(photo, work)
    planes = np.stack(cv2.split(photo))  # NumPy is slow along a short last axis
    red, green, blue = (planes // (256 // BINS)).astype(np.intp)
    bins = (red * BINS + green) * BINS + blue
    on, off = (_histogram(bins, weights) for weights in (prior, 1 - prior))
    odds = prior / (1 - prior) * (on / off)[bins]
    reach = max(1.0, REACH * size * work[0] / width)
    smooth = smooth_within_edges((odds / (1 + odds))[..., None], planes.transpose(1, 2, 0), reach, CONTRAST)[..., 0]
    trust = float(np.interp(_edge_width(share), (CRISP, VAGUE), (0, 1)))
    return np.asarray((1 - trust) * share + trust * cv2.resize(smooth, (width, height)))


def _edge_width(share: Array) -> float:
    """Gaussians that have found the object's surface give it a crisp edge."""
    inside = (share > 0.5).view(np.uint8)
    rim = np.count_nonzero(inside - cv2.erode(inside, np.ones((3, 3), np.uint8)))
    return float(np.count_nonzero(np.abs(share - 0.5) < 0.35) / (rim or 1))


def _histogram(bins: Array, weights: Array) -> Array:
    counts = np.bincount(bins.ravel(), weights.ravel(), BINS**3).astype(np.float32)
    for _ in range(3):  # each round blurs one axis, and puts it last
        counts = counts.reshape(BINS, -1).T @ _SPREAD
    return np.asarray(counts.ravel() / counts.sum() + 1e-4, np.float32)
