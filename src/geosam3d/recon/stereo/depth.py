"""A complete depth map for every keyframe: stereo where it is sure, planes and interpolation elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import parallel_map
from geosam3d.core.progress import Listener, Progress, Stage, silent
from geosam3d.geometry.planes import find_planes
from geosam3d.models import DepthPrior
from geosam3d.recon.keyframes import Keyframe, choose_partners, resample, shrink
from geosam3d.recon.stereo.consistency import cross_check
from geosam3d.recon.stereo.edge_filter import smooth_within_edges
from geosam3d.recon.stereo.match import Level, Match, Matcher, build_pyramid, match_view, pixel_grid
from geosam3d.recon.stereo.mono_prior import align_prior
from geosam3d.recon.stereo.walls import encloses, find_walls

TOLERANCE = 0.01  # two depths agree within this share
CLEARANCE = 0.8  # round each camera, where the median depth is 1
MAX_STRETCH, OVERLAP = 60, 4  # keyframes
MAX_PLANES, MAX_WALLS = 10, 4
# How far a pixel's depth can be trusted.
CONTRADICTED, GUESSED, CONFIRMED, MEASURED = range(4)


@dataclass(frozen=True, eq=False)
class DepthMap:
    """A keyframe's depth, on a coarser grid than its picture."""

    camera: Camera
    depth: Array  # (H, W), positive everywhere
    normals: Array  # (H, W, 3), in the world
    trust: Array  # (H, W) uint8
    usable: Array  # (H, W) uint8: 0 on what is not the scene


def estimate_depth(
    views: list[Keyframe],
    points: Array,
    pixels: int,
    prior: DepthPrior | None = None,
    listener: Listener = silent,
    stretch: int = MAX_STRETCH,
) -> list[DepthMap]:
    """Depth maps of about `pixels` pixels.

    A long walk is taken about `stretch` keyframes at a time, since each room has a floor and walls of its own.
    """
    parts = np.array_split(np.arange(len(views)), max(1, round(len(views) / stretch)))
    spans = [range(max(0, part[0] - OVERLAP), min(len(views), part[-1] + 1 + OVERLAP)) for part in parts]
    done, total = count(1), 2 * sum(map(len, spans))
    maps = []
    for part, span in zip(parts, spans, strict=True):
        found = _depth_of_stretch(
            [views[at] for at in span],
            points,
            pixels,
            prior,
            listener,
            lambda: listener(Progress(Stage.DEPTH, next(done), total)),
        )
        maps += [found[at - span.start] for at in part]
    return maps


def _depth_of_stretch(
    views: list[Keyframe],
    points: Array,
    pixels: int,
    prior: DepthPrior | None,
    listener: Listener,
    advance: Callable[[], None],
) -> list[DepthMap]:
    indices = range(len(views))
    partners = choose_partners(views, points, 8)
    pyramids = parallel_map(lambda view: build_pyramid(view, pixels), views)
    cameras = [pyramid[-1].camera for pyramid in pyramids]

    def check(index: int, maps: list[Array], tolerance: float) -> tuple[Array, Array, Array]:
        return cross_check(cameras[index], maps[index], [(cameras[j], maps[j]) for j in partners[index]], tolerance)

    def match(index: int) -> Match:
        found = match_view(pyramids[index], [pyramids[j] for j in partners[index][:4]], points[views[index].seen])
        advance()
        return found

    matches = parallel_map(match, indices)
    usable = [view.usable_in(camera) > 0 for view, camera in zip(views, cameras, strict=True)]
    raw = [
        np.where((found.cost < 0.7) & kept, found.inverse_depth, 0) for found, kept in zip(matches, usable, strict=True)
    ]

    def grade(index: int) -> tuple[Array, Array]:
        agreeing, seeing_through, refined = check(index, raw, TOLERANCE)
        found = matches[index]
        textured = (found.texture > 2) & (found.cost < 0.5)
        weights = np.where(agreeing >= 2, np.where(textured, 1, 0.02), np.where(agreeing >= 1, 0.005, 1e-5))
        weights = np.where((seeing_through > agreeing) | ~usable[index], 1e-6, weights).astype(np.float32)
        return np.where(refined > 0, refined, found.inverse_depth), weights

    inverse_depths, weights = zip(*parallel_map(grade, indices), strict=True)
    measured = [np.where(weight == 1, inverse, 0) for inverse, weight in zip(inverse_depths, weights, strict=True)]
    planes, enclosing = _scene_planes([pyramid[-1] for pyramid in pyramids], inverse_depths, weights, matches)

    guides: list[Array | None] = [None] * len(views)
    if prior is not None:
        for index in indices:
            picture = resample(views[index].image, views[index].camera, pyramids[index][-1].finer)
            guides[index] = align_prior(shrink(prior.predict(picture), cameras[index]), measured[index])
            listener(Progress(Stage.DEPTH_PRIOR, index + 1, len(views)))

    def fill(index: int) -> Array:
        coarse = pyramids[index][-2]
        matcher = Matcher(coarse, [pyramids[j][-2] for j in partners[index][:4]], points[views[index].seen])
        witnesses = [(cameras[j], measured[j]) for j in partners[index][:5]]
        own = _interpolate(pyramids[index][-1].image, inverse_depths[index], weights[index], guides[index])
        filled = _fill(pyramids[index], own, weights[index], planes, enclosing, matcher, witnesses)
        advance()
        return filled

    complete = parallel_map(fill, indices)
    shown = [each * kept for each, kept in zip(complete, usable, strict=True)]

    def finish(index: int) -> DepthMap:
        agreeing, seeing_through, _ = check(index, shown, 1.5 * TOLERANCE)
        cases = [measured[index] > 0, seeing_through > agreeing + 1, agreeing >= 2]
        trust = np.select(cases, [MEASURED, CONTRADICTED, CONFIRMED], GUESSED).astype(np.uint8) * usable[index]
        pinhole = cameras[index]
        camera = views[index].camera.resized(pinhole.width, pinhole.height)
        inverse_depth = np.where(trust >= CONFIRMED, complete[index], _clear_of_path(cameras, index, complete[index]))
        maps = 1 / inverse_depth, _surface_normals(pinhole, inverse_depth), trust, usable[index].astype(np.uint8)
        return DepthMap(camera, *(resample(each, pinhole, camera, cv2.INTER_NEAREST) for each in maps))

    return parallel_map(finish, indices)


def _clear_of_path(cameras: list[Camera], index: int, inverse_depth: Array) -> Array:
    """Move guesses back along their rays until no other camera is near them: there they would fog the view."""
    coarse = cameras[index].within(1200)
    rays = coarse.rays() @ coarse.rotation
    lengths = np.linalg.norm(rays, axis=-1, keepdims=True)
    offsets = np.array([camera.position for camera in cameras]) - coarse.position
    along = rays / lengths @ offsets.T
    half_chord = np.sqrt(np.maximum(CLEARANCE**2 - ((offsets**2).sum(1) - along**2), 0))
    depth = 1 / resample(inverse_depth, cameras[index], coarse, cv2.INTER_NEAREST)
    near = (half_chord > 0) & (along > CLEARANCE) & (depth[..., None] * lengths > along - half_chord)
    least = np.where(near, (along + half_chord) / lengths, 1e-6).max(-1).astype(np.float32)
    return np.minimum(inverse_depth, 1 / resample(least, coarse, cameras[index], cv2.INTER_NEAREST))


def _normals(camera: Camera, a: Array, b: Array, c: Array) -> Array:
    """World normals of planes given as inverse depth over the image."""
    local = np.stack([a * camera.fx, b * camera.fy, c + a * (camera.cx - 0.5) + b * (camera.cy - 0.5)], -1)
    world = local @ camera.rotation.astype(np.float32)
    return np.asarray(world / np.sqrt(np.einsum("...i,...i", world, world) + 1e-30)[..., None], np.float32)


def _surface_normals(camera: Camera, inverse_depth: Array) -> Array:
    # The median keeps a step in depth from tilting the surfaces on either side of it.
    b, a = (cv2.medianBlur(slope, 5) for slope in np.gradient(inverse_depth))
    y, x = pixel_grid(inverse_depth.shape)
    return _normals(camera, a, b, inverse_depth - a * x - b * y)


def _scene_planes(
    levels: list[Level], inverse_depths: tuple[Array, ...], weights: tuple[Array, ...], matches: list[Match]
) -> tuple[Array, Array]:
    """The planes, and which of them bound the scene."""
    rng, samples, cameras = np.random.default_rng(0), [], [level.camera for level in levels]
    for camera, inverse_depth, weight, match in zip(cameras, inverse_depths, weights, matches, strict=True):
        y, x = np.nonzero(weight > 0.01)
        # In proportion to area, so that a far wall counts for as much as a near table.
        area = inverse_depth[y, x].astype(float) ** -2
        if len(area):
            chosen = rng.choice(len(x), 1000, p=area / area.sum())
            y, x = y[chosen], x[chosen]
            depth = 1 / inverse_depth[y, x]
            world = camera.unproject(depth, np.column_stack([x, y]) + 0.5)
            samples.append(np.column_stack([world, _normals(camera, *match.planes[:, y, x]), depth]))
    table = np.concatenate([np.empty((0, 7)), *samples])
    points, tolerances = table[:, :3], 0.7 * TOLERANCE * table[:, 6]
    viewpoints = np.array([camera.position for camera in cameras])
    planes = find_planes(points, table[:, 3:6], tolerances, MAX_PLANES)
    enclosing = encloses(planes, points, tolerances, viewpoints)
    for floor in planes[enclosing & (np.abs(planes[:, 2]) > 0.98)][:1]:
        edges = np.concatenate([_floor_edges(*pair, floor) for pair in zip(levels, matches, strict=True)])
        points = np.concatenate([points, edges[:: max(1, 2 * len(edges) // len(points))]])
    walls = find_walls(points, viewpoints, MAX_WALLS)
    return np.concatenate([planes, walls]), np.append(enclosing, np.ones(len(walls), bool))


def _floor_edges(level: Level, match: Match, floor: Array) -> Array:
    """Strong edges that lie roughly on the floor, put exactly on it. Stereo is weak along a wall's foot."""
    on_floor = _over_image(level.camera, floor[None])[1][0]
    near = np.abs(match.inverse_depth - on_floor) < 0.15 * on_floor
    y, x = np.nonzero(near & (cv2.Canny(level.image, 60, 120) > 0))
    return level.camera.unproject(1 / on_floor[y, x], np.column_stack([x, y]) + 0.5)


def _over_image(camera: Camera, planes: Array) -> tuple[Array, Array]:
    """World planes as coefficients (K, 3) of inverse depth over the image, and as that inverse depth (K, H, W)."""
    local = planes @ np.linalg.inv(camera.cam_from_world)
    slopes = -local[:, :3] / np.where(local[:, 3:] == 0, 1e-12, local[:, 3:]) @ np.linalg.inv(camera.matrix)
    slopes[:, 2] += slopes[:, :2].sum(1) / 2
    a, b, c = slopes.T.astype(np.float32)[..., None, None]
    y, x = pixel_grid((camera.height, camera.width))
    return slopes, a * x + b * y + c


def _interpolate(image: Array, inverse_depth: Array, weights: Array, guide: Array | None) -> Array:
    """Spread the surer depths over their patches of colour. With a guide, spread their ratio to it."""
    shape = 1.0 if guide is None else guide
    sums = smooth_within_edges(np.stack([weights * inverse_depth / shape, weights], -1), image, reach=12, contrast=12)
    return np.where(weights == 1, inverse_depth, shape * sums[..., 0] / sums[..., 1])


def _fill(
    pyramid: list[Level],
    interpolated: Array,
    weights: Array,
    planes: Array,
    enclosing: Array,
    matcher: Matcher,
    witnesses: list[tuple[Camera, Array]],
) -> Array:
    """Give each unsure pixel the plane that its patch of colour supports, or else its neighbours' depth."""
    fine, coarse = pyramid[-1], pyramid[-2]
    own = resample(interpolated, fine.camera, coarse.camera, cv2.INTER_NEAREST)
    sure = resample(weights, fine.camera, coarse.camera, cv2.INTER_NEAREST) == 1
    slopes, candidates = _over_image(coarse.camera, planes)
    flat = np.stack([0 * own, 0 * own, own])
    costs = [np.where(sure, 0.8, matcher.improve(flat, [0]).cost + 0.05)]
    shell = candidates[enclosing].max(0, initial=0)
    costs[0] += 0.1 * (own < 0.95 * shell)
    for slope, candidate, encloser in zip(slopes, candidates, enclosing, strict=True):
        on_plane = np.abs(candidate / own - 1) < 2 * TOLERANCE
        if (candidate > 0).mean() < 0.01:
            costs.append(np.full_like(own, 3))
            continue
        mismatch = matcher.improve(np.broadcast_to(slope[:, None, None], flat.shape), [0]).cost
        hides = cross_check(coarse.camera, np.where(sure, 0, candidate), witnesses, 2 * TOLERANCE)[1]
        doubt = np.where(candidate < 0.97 * shell, 0.3, 0 if encloser else 0.12)
        costs.append(np.where(sure, np.where(on_plane, 0, 1), mismatch + 0.2 * hides + doubt))
    smoothed = smooth_within_edges(np.stack(costs, -1), coarse.image, reach=40, contrast=8)
    choice = resample(smoothed.argmin(-1).astype(np.uint8), coarse.camera, fine.camera, cv2.INTER_NEAREST)
    options = np.concatenate([interpolated[None], _over_image(fine.camera, planes)[1]])
    chosen = np.take_along_axis(options, choice[None], 0)[0]
    usable = (weights < 1) & (chosen > 0.5 * interpolated.min())
    return np.where(usable, chosen, interpolated).astype(np.float32)
