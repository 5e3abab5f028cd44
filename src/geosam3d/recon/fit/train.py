"""Fitting Gaussians to the keyframes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import SH_DC, Gaussians
from geosam3d.core.parallel import WORKERS, parallel_map
from geosam3d.core.progress import Listener, Progress, Snapshot, Stage, silent
from geosam3d.recon.fit.adam import Adam, Rates
from geosam3d.recon.fit.density import REACH, grounded, spatial_order, split, strain_of
from geosam3d.recon.fit.loss import Target
from geosam3d.recon.keyframes import Keyframe
from geosam3d.recon.quality import MOTION, share_in_motion
from geosam3d.recon.stereo.depth import DepthMap
from geosam3d.render import Gradients, Rendering, rasterize
from geosam3d.render.project import DEPTH
from geosam3d.render.rasterize import BLUR

ROUNDS = 12  # Gaussians are added and removed between rounds
COARSE_ROUNDS, GROWING_ROUNDS = 3, 8
PRUNE_AFTER, FIND_MOTION_BEFORE = (1, 4, 7, 10), (COARSE_ROUNDS, 7)
FRAMES_AT_ONCE = 2
PIXELS_TO_SAMPLE = 2  # for each Gaussian. With more, a quarter of them teach a step nearly as much as all
FINISH_FROM = 0.9  # of the fit. From there on every pixel counts, and splats are drawn whole, as viewers draw them


@dataclass(frozen=True, eq=False)
class Fit:
    gaussians: Gaussians
    gains: Array  # (keyframes, 3) exposure
    grids: Array  # (keyframes, rows, columns, 3) local exposure
    psnr: Array  # (keyframes,) dB, where nothing moved
    moving: Array  # (keyframes,) share of the picture that was ignored as moving


def train_step(optimiser: Adam, samples: Sequence[Target], progress: float, device: str, blur: float = BLUR) -> Array:
    """Move the Gaussians towards each of a few frames, `progress` of the way through a fit. Returns their strain."""

    def pull(sample: Target) -> tuple[Gradients, Array, Array]:
        reach = REACH if progress < FINISH_FROM else np.inf
        view = rasterize(optimiser.gaussians, sample.camera, device=device, blur=blur / sample.stride**2, reach=reach)
        sample.match_exposure(view.planes)
        gradients = sample.gradients(view, depth_weight=3 * 0.1**progress)
        pixel_sizes = view.splats[:, DEPTH] / np.float32(sample.camera.fx * sample.stride)
        return gradients, pixel_sizes, strain_of(view, gradients)

    # A core for each frame leaves none idle between the kernels. With more cores, they share each frame instead.
    pulls = parallel_map(pull, samples) if 2 * len(samples) > WORKERS else list(map(pull, samples))
    strain = np.zeros(len(optimiser.gaussians), np.float32)
    for gradients, pixel_sizes, strains in pulls:
        optimiser.step(gradients, pixel_sizes, _rates(progress))
        strain[gradients.rows] += strains
    return strain


def fit_gaussians(
    start: Gaussians,
    views: list[Keyframe],
    depths: list[DepthMap],
    *,
    extras: Sequence[Keyframe] = (),
    steps: int,
    budget: int,
    device: str = "cpu",
    listener: Listener = silent,
) -> Fit:
    """Optimise for `steps` steps, splitting the most strained Gaussians until there are about `budget`.

    `extras` are further frames, without depth. They show the scene from between the keyframes.
    """
    rng, optimiser = np.random.default_rng(0), Adam(start[spatial_order(start.means)])
    frames: list[tuple[Keyframe, DepthMap | None]] = [
        *zip(views, depths, strict=True),
        *((view, None) for view in extras),
    ]
    visits = np.concatenate([np.arange(len(views)), np.arange(len(frames))])  # keyframes count twice
    order = np.concatenate([rng.permutation(visits) for _ in range(steps // len(visits) + 1)])
    pixels = max(view.camera.width * view.camera.height for view in views)
    rounds, done = np.array_split(np.arange(steps), ROUNDS), 0
    targets: list[Target] = []
    for round_index in range(ROUNDS):
        coarse = round_index < COARSE_ROUNDS
        if round_index in (0, COARSE_ROUNDS):
            targets = [Target(*pair, pixels // 4 if coarse else pixels) for pair in frames]
        if round_index in FIND_MOTION_BEFORE:
            _mask_motion(optimiser.gaussians, targets[: len(views)], targets[len(views) :], device)
        listener(Snapshot(optimiser.gaussians[np.arange(len(optimiser.gaussians))]))
        strain = np.zeros(len(optimiser.gaussians), np.float32)
        for batch in np.array_split(rounds[round_index], max(1, len(rounds[round_index]) // FRAMES_AT_ONCE)):
            stride = 2 if pixels > PIXELS_TO_SAMPLE * budget and done / steps < FINISH_FROM else 1
            visited = [targets[at] for at in order[batch]]
            samples = [target.sampled(stride, *rng.integers(stride, size=2).tolist()) for target in visited]
            strain += train_step(optimiser, samples, done / steps, device, BLUR / 2 if coarse else BLUR)
            for target, sample in zip(visited, samples, strict=True):
                target.gain, target.grid = sample.gain, sample.grid
            done += len(batch)
            listener(Progress(Stage.FITTING, done, steps))
        if round_index in PRUNE_AFTER:
            kept = np.flatnonzero(grounded(optimiser.gaussians, depths, device))
            optimiser.replace_rows(optimiser.gaussians[kept], kept)
            strain = strain[kept]
        if round_index < GROWING_ROUNDS:
            extra = np.clip((budget - len(strain)) // (GROWING_ROUNDS - round_index), 0, len(strain) // 3)
            optimiser.replace_rows(*split(optimiser.gaussians, np.argsort(-strain)[:extra]))
    targets = targets[: len(views)]
    gaussians = _at_typical_exposure(optimiser.gaussians, targets)

    def judge(target: Target) -> tuple[Array, float]:
        view = _inspect(gaussians, target, device)
        return target.local_exposure(view), target.psnr(view)

    grids, psnr = map(np.array, zip(*parallel_map(judge, targets), strict=True))
    gains, moving = np.array([target.gain for target in targets]), np.array([target.moving for target in targets])
    return Fit(gaussians, gains, grids, psnr, moving)


def _at_typical_exposure(gaussians: Gaussians, targets: list[Target]) -> Gaussians:
    """Colours and gains drift against each other. Other viewers know no gains, so the colours take the median one."""
    typical = np.median([target.gain for target in targets], axis=0)
    sh = gaussians.sh * typical
    sh[:, 0] += 0.5 * (typical - 1) / SH_DC
    for target in targets:
        target.gain = target.gain / typical
    return replace(gaussians, sh=sh)


def _rates(progress: float) -> Rates:
    ease = 1.15 * min(1, 0.12 + 3 * (1 - progress))
    return Rates(
        means=0.3 * 0.3**progress * ease,
        log_scales=0.03 * ease,
        quats=0.01 * ease,
        opacity_logits=0.1 * ease,
        colour=0.03 * ease,
        sheen=0.004 * ease,
    )


def _mask_motion(gaussians: Gaussians, keyframes: list[Target], extras: list[Target], device: str) -> None:
    """In a still scene, nothing is masked: a thing that was left out would never be fitted."""
    inspect = partial(_inspect, gaussians, device=device, reach=REACH)
    parallel_map(inspect, keyframes)
    if share_in_motion(np.array([target.moving for target in keyframes])) > MOTION:
        parallel_map(inspect, extras)
    else:
        for target in (*keyframes, *extras):
            target.still = target.usable


def _inspect(gaussians: Gaussians, target: Target, device: str, reach: float = np.inf) -> Rendering:
    """Bring a target's exposure and motion mask up to date."""
    view = rasterize(gaussians, target.camera, device=device, reach=reach)
    target.mask_motion(view)
    target.match_exposure(view.planes)
    return view
