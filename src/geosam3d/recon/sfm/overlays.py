"""Find what is fixed to the frame: captions, icons, a time stamp, a car's bonnet.

Its edges stay on the same pixels while the picture moves under them. So can a far skyline, or the thing that an exact
orbit goes round, so what was found is checked against the poses before it is kept out of the fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera, size_within
from geosam3d.geometry.samples import evenly, some_of
from geosam3d.recon.sfm.gray_frames import GrayFrame, Stencil, shrunk_mask

PIXELS = 150_000  # lengths below are at this size
SAMPLES, MIN_SAMPLES = 96, 6
BRIEF, BRIEF_STEP = 8, 2  # samples in which a passing caption must stay, and between two such stretches
MIN_MOVED = 0.3  # the share of a frame's coarse edges that are new, for it to be a sample
FAINT, STRONG = 3, 12  # gray levels a pixel, across an edge
SURE, LIKELY = 0.75, 0.55  # the length of the mean of an edge's unit normals, over a clip
FEW_SAMPLES = 12  # with fewer, edges line up by chance and more is asked
UNCHANGED = 6  # gray levels
MIN_CORNERS, MIN_ROUNDNESS = 12, 0.35  # pixels at which edges face several ways: a line can slide along itself
MIN_BRIEF_CORNERS = 60  # a word's worth: a few specks on the axis of an orbit stay for a while too
MIN_LENGTH = 0.25  # of the frame's shorter side, for an outline without corners
QUIET = 0.5  # of the scene's liveliness, on the far side of such an outline
GAP, PAD = 9, 3  # pixels that are bridged between edges, and added round them
TEXT_HEIGHT = 0.12  # of the frame, at most
MAX_SHARE = 0.5  # of the frame; with more, it is the camera that stands still
MAX_DRIFT = 0.005  # image diagonals that a part of the scene may move, and still be taken for fixed
MIN_STAYING = 0.3  # the share of the points at a place that stay put, if it is the scene that shows there


@dataclass(frozen=True, eq=False)
class Overlay:
    frames: list[int]  # those that it is taken to cover
    samples: list[int]  # those in which it was seen
    region: Array  # (h, w) bool, of any size


def find_overlays(images: dict[int, GrayFrame], clips: list[list[int]]) -> list[Overlay]:
    """In those frames of each clip that are among `images`."""
    shown = ([frame for frame in clip if frame in images] for clip in clips)
    return [each for clip in shown if len(clip) >= MIN_SAMPLES for each in _overlays(images, clip)]


def stencils_of(overlays: list[Overlay], sizes: dict[int, tuple[int, int]]) -> dict[int, Stencil]:
    """For those of the frames in `sizes` that have overlays."""
    covering: dict[int, tuple[Overlay, ...]] = {}
    for overlay in overlays:
        covering |= {frame: (*covering.get(frame, ()), overlay) for frame in overlay.frames if frame in sizes}

    @cache
    def stencil(present: tuple[Overlay, ...], size: tuple[int, int]) -> Stencil:
        return Stencil(shrunk_mask(~np.logical_or.reduce([overlay.region for overlay in present]), size))

    return {frame: stencil(present, sizes[frame]) for frame, present in covering.items()}


def confirmed(overlays: list[Overlay], cameras: dict[int, Camera], points: Array) -> list[Overlay]:
    """Without the parts that the scene itself could have shown, given how the cameras moved."""
    kept = []
    for overlay in overlays:
        views = [cameras[frame].resized(*overlay.region.shape[::-1]) for frame in overlay.samples if frame in cameras]
        parts = [part for part in _parts(overlay.region) if len(views) < 2 or not _could_be_scene(part, views, points)]
        if parts:
            kept.append(replace(overlay, region=np.logical_or.reduce(parts)))
    return kept


def steady_pivot(views: list[Camera]) -> Array | None:
    """The pixel of the point that the views all face, if that point keeps its pixel."""
    across = np.array([np.eye(3) - np.outer(view.rotation[2], view.rotation[2]) for view in views])
    pivot = np.linalg.lstsq(across.sum(0), np.einsum("vij,vj->i", across, [view.position for view in views]))[0]
    pixel, depth = views[0].project(pivot)
    return pixel if depth > 0 and _stay_put(pivot[None], views)[0] else None


def _stay_put(points: Array, views: list[Camera]) -> Array:
    paths = np.array([view.project(points)[0] for view in views])
    drift = np.linalg.norm(paths - np.median(paths, 0), axis=2).max(0)
    return np.asarray(drift < MAX_DRIFT * np.hypot(views[0].width, views[0].height))


def _could_be_scene(part: Array, views: list[Camera], points: Array) -> bool:
    first, places = views[0], np.argwhere(part)[:, ::-1] + 0.5
    pivot = steady_pivot(views)
    if pivot is not None and (places.min(0) < pivot).all() and (pivot < places.max(0)).all():
        return True
    points = points[first.sees(points)]
    x, y = first.project(points)[0].astype(int).T
    witnesses = points[_grown(part, GAP)[y, x]]
    if len(witnesses) < 3:  # too far away to be mapped, if it is the scene
        witnesses = first.unproject(np.full(1, 1e9), places.mean(0, keepdims=True))
    return bool(_stay_put(witnesses, views).mean() >= MIN_STAYING)


def _overlays(images: dict[int, GrayFrame], clip: list[int]) -> Iterator[Overlay]:
    samples = _samples(images, clip)
    if len(samples) < MIN_SAMPLES:
        return
    frames, stack = list(samples), np.array(list(samples.values()))
    usable = np.logical_and.reduce([shrunk_mask(images[frame].usable, stack.shape[:0:-1]) for frame in frames])
    slopes = [_slopes(image) for image in stack]
    lasting = _lasting(stack, slopes, usable)
    if lasting.mean() > MAX_SHARE:
        return
    if lasting.any():
        yield Overlay(clip, frames, lasting)
    strong = [_normals(each, STRONG) for each in slopes]
    for start in range(0, len(frames) - BRIEF + 1, BRIEF_STEP):
        normals = sum(strong[start + 1 : start + BRIEF], strong[start]) / BRIEF
        edges = (np.abs(normals) > 1 - 0.5 / BRIEF) & usable & ~lasting
        if edges.sum() < MIN_BRIEF_CORNERS:
            continue
        region = _padded(_with_corners(edges, edges, normals, MIN_BRIEF_CORNERS))
        if 0 < region.mean() < MAX_SHARE:
            before, after = start - BRIEF_STEP, start + BRIEF + BRIEF_STEP - 1
            first, last = frames[before] if before >= 0 else 0, frames[after] if after < len(frames) else clip[-1]
            yield Overlay([at for at in clip if first <= at <= last], frames[start : start + BRIEF], region)


def _samples(images: dict[int, GrayFrame], clip: list[int]) -> dict[int, Array]:
    """Small frames, each of which has moved on from the last, so that a pause fixes nothing."""
    samples, last = {}, None
    for frame in some_of(clip, SAMPLES):
        image = cv2.resize(images[frame].pixels, size_within(*images[frame].size, PIXELS), interpolation=cv2.INTER_AREA)
        coarse = _normals(_slopes(cv2.pyrDown(cv2.pyrDown(image))), FAINT)
        if last is None or ((coarse * last.conj()).real < 0.5)[coarse != 0].sum() > MIN_MOVED * (coarse != 0).sum():
            samples[frame], last = image, coarse
    return samples


def _lasting(stack: Array, slopes: list[Array], usable: Array) -> Array:
    """What stays through a whole clip: its edges, and the quiet areas that they cut off."""
    normals = sum((_normals(each, FAINT) for each in slopes[1:]), _normals(slopes[0], FAINT)) / len(slopes)
    few = evenly(len(stack), 24)
    changing = (np.abs(stack[few] - np.median(stack[few], 0).astype(np.int16)) > UNCHANGED).mean(0, dtype=np.float32)
    # A gray thing's edge flips with what passes behind it, but it still parts what never changes from what does.
    rim = (changing < 0.05) & (cv2.dilate(changing, np.ones((5, 5), np.uint8)) > 0.6)
    doubt = max(1, (FEW_SAMPLES / len(slopes)) ** 0.5)
    sure, likely = (((np.abs(normals) > min(0.9, doubt * least)) | rim) & usable for least in (SURE, LIKELY))
    if sure.sum() < MIN_CORNERS:
        return np.zeros(sure.shape, bool)
    steady = sum(slopes[1:], slopes[0]) / len(slopes)
    liveliness = np.mean([np.abs(slopes[at] - steady) > FAINT for at in few], 0)
    region = _with_corners(likely, sure, normals, MIN_CORNERS)
    for outline in _parts(_closed(likely)):
        length = max(cv2.boundingRect((outline & sure).astype(np.uint8))[2:])
        if length > MIN_LENGTH * min(sure.shape) or (outline & region).any():
            region |= _cut_off(outline, liveliness)
    still = _closed(region) | (changing < 0.05)
    return _padded(np.logical_or.reduce([region, *(part for part in _parts(still) if (part & region).any())]))


def _cut_off(outline: Array, liveliness: Array) -> Array:
    """The quietest area inside an outline, or between it and a side of the frame, if that is quiet enough."""
    shadows = [np.rot90(np.logical_or.accumulate(np.rot90(outline, turn)), -turn) for turn in range(4)]
    reaches_side = outline.sum() > outline[GAP:-GAP, GAP:-GAP].sum()
    apart, found, least = ~_grown(outline, PAD), np.zeros_like(outline), QUIET
    for area in (np.logical_and.reduce(shadows), *(shadows if reaches_side else ())):
        here, rest = liveliness[area & apart], liveliness[~area & apart]
        if outline.sum() < len(here) < len(rest) and (ratio := here.mean() / (rest.mean() + 1e-9)) < least:
            found, least = area, ratio
    return _closed(found, min(found.shape) // 2 | 1)  # across the gaps in the outline


def _with_corners(edges: Array, sure: Array, normals: Array, least: int) -> Array:
    """Those groups of `edges` in which at `least` so many `sure` ones face several ways."""
    doubled = np.where(sure, normals**2, 0)  # so that opposite sides of a line agree
    x, y, weight = (
        cv2.blur(each.astype(np.float32), (GAP, GAP)) for each in (doubled.real, doubled.imag, np.abs(doubled))
    )
    corners = sure & (np.hypot(x, y) < (1 - MIN_ROUNDNESS) * weight - 1e-6)
    count, group = cv2.connectedComponents(_closed(edges).astype(np.uint8))
    return np.asarray((np.bincount(group[corners], minlength=count) >= least).take(group.astype(int)) & (group > 0))


def _padded(region: Array) -> Array:
    """With a margin. A line of text gets a letter more at each end, where a clock's quickest digits are."""
    padded = _grown(_closed(region), PAD)
    for x, y, width, height, _ in cv2.connectedComponentsWithStats(padded.astype(np.uint8))[2][1:].tolist():
        if height < min(width, TEXT_HEIGHT * len(region)):
            padded[y : y + height, max(0, x - height) : x + width + height] = True
    return padded


def _slopes(image: Array) -> Array:
    """The gradient, as complex numbers."""
    x, y = (cv2.Sobel(image, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    return np.asarray(cv2.merge([x, y]).view(np.complex64)[..., 0])


def _normals(slopes: Array, least: float) -> Array:
    """Of unit length on edges, and 0 elsewhere."""
    length = np.abs(slopes)
    return np.asarray(slopes * ((length > least) / (length + np.float32(1e-6))))


def _parts(region: Array) -> Iterator[Array]:
    count, labels, stats, _ = cv2.connectedComponentsWithStats(region.astype(np.uint8))
    return (labels == label for label in range(1, count) if stats[label, cv2.CC_STAT_AREA] >= MIN_CORNERS)


def _closed(region: Array, gap: int = GAP) -> Array:
    return cv2.morphologyEx(region.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((gap, gap), np.uint8)) > 0


def _grown(region: Array, reach: int) -> Array:
    return cv2.dilate(region.astype(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)) > 0
