"""Refuse footage that cannot give true poses, with the cause and the remedy."""

from typing import TYPE_CHECKING

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import CaptureError

if TYPE_CHECKING:  # opening a scene reads this file's limits
    from geosam3d.recon.sfm.bundle import Bundle
    from geosam3d.recon.sfm.tracks import Tracks

MIN_VIEWS = 3
MIN_SIDE = 64  # pixels
MIN_SHARED = 25  # tracks between two views
MIN_SHIFT = 3.0  # pixels
MIN_DEPTH_SHIFT = 1.0  # pixels of motion that turning the camera does not explain
MIN_PARALLAX = 2.0  # degrees
MIN_AGREEMENT = 0.6
LENS_BOUNDS = ((-1.0, 1.5), (-0.3, 0.3))  # log of the focal length over the longer side, and k1
SMALL_PIECE = 10  # views; so few are trusted only when they are nearly all of the capture
WALK = "Film again while you walk slowly around the subject, and keep it in view."
OVERLAP = "Film again in one slow, continuous move, or take 20 or more photos that each share most of the last one."


def check_length(frames: int) -> None:
    if frames < MIN_VIEWS:
        raise CaptureError(f"Too few views: there are {frames} to use, and 3D needs {MIN_VIEWS} or more. {OVERLAP}")


def check_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE:
        raise CaptureError(
            f"A frame of {width} x {height} pixels is too small to follow. Give the original footage, without "
            f"thumbnails: each side needs {MIN_SIDE} pixels or more."
        )


def check_detail(corners: int) -> None:
    """`corners` is the most found in any view."""
    if corners < MIN_SHARED:
        raise CaptureError(
            "The footage is blank: it shows no detail to follow. Film again in good light, with the lens "
            "uncovered and in focus, and with textured things in view."
        )


def check_motion(tracks: "Tracks", sizes: Array) -> None:
    """The camera must move, and not only turn. `sizes` is (views, 2)."""
    from scipy.optimize import minimize

    pairs = _widest_pairs(tracks, sizes)
    if not pairs:
        raise _no_overlap(0, len(sizes))
    if max(np.percentile(np.linalg.norm(a - b, axis=1), 60) for a, b in pairs) < MIN_SHIFT:
        raise CaptureError(f"The camera did not move, so the footage holds no depth. {WALK}")
    side = sizes.max()

    def unexplained(lens: Array) -> float:
        return float(np.mean([_after_turning(a, b, side * np.exp(lens[0]), lens[1]) for a, b in pairs]))

    simplex = [(-0.2, 0), (0.2, 0), (-0.2, -0.1)]
    options = {"initial_simplex": simplex, "maxfev": 50}
    if (
        minimize(unexplained, simplex[0], method="Nelder-Mead", bounds=LENS_BOUNDS, options=options).fun
        < MIN_DEPTH_SHIFT
    ):
        raise _only_turned()


def check_map(bundle: "Bundle", agreement: float, overlapping: bool) -> None:
    """The map must cover enough of the views, explain their tracks and hold depth."""
    posed, views = len(bundle.views), len(bundle.poses)
    if posed < max(MIN_VIEWS, min(SMALL_PIECE, 0.9 * views)):
        raise _only_turned() if overlapping else _no_overlap(posed, views)
    if np.median(bundle.parallax) < MIN_PARALLAX:
        raise _only_turned()
    if agreement < MIN_AGREEMENT:
        raise CaptureError(
            "No single camera path explains the footage. The scene may have moved, or parts of it look alike. "
            "Film a still scene again, slowly, with some of its surroundings in view."
        )


def _no_overlap(posed: int, views: int) -> CaptureError:
    return CaptureError(f"The views overlap too little: only {posed} of {views} could be joined. {OVERLAP}")


def _only_turned() -> CaptureError:
    return CaptureError(f"The camera turned on the spot or barely moved, so the footage holds no depth. {WALK}")


def _widest_pairs(tracks: "Tracks", sizes: Array) -> list[tuple[Array, Array]]:
    """Centred pixels common to a few views and their most distant partners."""
    shared, pairs = tracks.shared(len(sizes)), []
    linked = np.flatnonzero(shared.max(1) >= MIN_SHARED)
    for view in linked[:: max(1, len(linked) // 8)]:
        partners = np.flatnonzero(shared[view] >= max(MIN_SHARED, 0.25 * shared[view].max()))
        partner = partners[np.abs(partners - view).argmax()]
        a, b = tracks.common(view, partner)
        pairs.append((a - sizes[view] / 2, b - sizes[partner] / 2))
    return pairs


def _after_turning(a: Array, b: Array, focal: float, k1: float) -> float:
    """The pixels of motion left, for most points, by the rotation that best takes `a` to `b`."""
    plane = np.array([a, b]) / focal
    rays = np.insert(plane * (1 - k1 * (plane**2).sum(2, keepdims=True)), 2, 1, axis=2)
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    weights = np.ones((len(a), 1))
    for _ in range(3):
        u, _, vt = np.linalg.svd((weights * rays[1]).T @ rays[0])
        errors = focal * np.linalg.norm(rays[0] @ (u @ vt).T - rays[1], axis=1)
        weights = 1 / (1 + errors[:, None] ** 2)
    return float(np.percentile(errors, 70))
