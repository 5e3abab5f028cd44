"""Fitting Gaussians to the keyframes."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.core.progress import Listener, Progress, Snapshot, silent
from geosam3d.recon.adam import Adam, Rates
from geosam3d.recon.density import grounded, spatial_order, split
from geosam3d.recon.depth import DepthMap
from geosam3d.recon.exposure import gain_grid
from geosam3d.recon.loss import Target
from geosam3d.recon.priors import add_priors
from geosam3d.recon.views import View
from geosam3d.render import Gradients, Rendering, rasterize
from geosam3d.render.project import DEPTH, OPACITY_LOGIT
from geosam3d.tune import P

ROUNDS = 12  # Gaussians are added and removed between rounds


@dataclass(frozen=True, eq=False)
class Fit:
    gaussians: Gaussians
    gains: Array  # (views, 3) exposure
    grids: Array  # (views, rows, columns, 3) local exposure
    psnr: Array  # (views,) dB, where nothing moved
    moving: Array  # (views,) share of the picture that was ignored as moving


def train_step(
    optimiser: Adam, target: Target, rates: Rates, depth_weight: float, device: str, blur: float = 0.3
) -> tuple[Rendering, Gradients]:
    """Render one keyframe and move the Gaussians towards it."""
    view = rasterize(optimiser.gaussians, target.camera, device=device, blur=blur)
    target.match_exposure(view.planes)
    gradients = view.backward(target.gradient(view.planes, depth_weight))
    add_priors(view, target, gradients)
    optimiser.step(gradients, view.splats[:, DEPTH] / np.float32(target.camera.fx), rates)
    return view, gradients


def fit_gaussians(
    start: Gaussians,
    views: list[View],
    depths: list[DepthMap],
    *,
    steps: int,
    budget: int,
    device: str = "cpu",
    listener: Listener = silent,
) -> Fit:
    """Optimise for `steps` steps, growing to at most `budget` Gaussians."""
    rng, optimiser = np.random.default_rng(0), Adam(start[spatial_order(start.means)])
    order = np.concatenate([rng.permutation(len(views)) for _ in range(steps // len(views) + 1)])
    pixels = max(view.camera.width * view.camera.height for view in views)
    targets: list[Target] = []
    for round_index in range(ROUNDS):
        if round_index in (0, P("coarse", 3)):
            size = pixels // 4 if round_index < P("coarse", 3) else pixels
            targets = [Target(view, each, size) for view, each in zip(views, depths, strict=True)]
            blur = 0.3 if size == pixels else P("cblur", 0.15)
        if round_index in (1, P("coarse", 3), 7):
            parallel_map(lambda target: _inspect(optimiser.gaussians, target, device), targets)
        listener(Snapshot(optimiser.gaussians[np.arange(len(optimiser.gaussians))]))
        strain = np.zeros(len(optimiser.gaussians), np.float32)
        for step in range(steps * round_index // ROUNDS, steps * (round_index + 1) // ROUNDS):
            progress = step / steps
            depth_weight = P("dw", 3) * P("dwend", 0.1) ** progress
            view, gradients = train_step(optimiser, targets[order[step]], _rates(progress), depth_weight, device, blur)
            strain[gradients.rows] += (
                np.abs(gradients.packed[:, OPACITY_LOGIT]) / (1.01 - view.splats[:, 5])
                if P("strain", 0)
                else np.hypot(gradients.on_screen[:, 0], gradients.on_screen[:, 1])
                * np.maximum(view.splats[:, 6], view.splats[:, 7]) ** P("pw", 1)
            )
            listener(Progress("Fitting Gaussians", step + 1, steps))
        growing = int(P("grow", 8))
        if round_index in (1, 4, 7, 10):
            kept = np.flatnonzero(grounded(optimiser.gaussians, depths[round_index % P("vs", 1) :: P("vs", 1)], device))
            optimiser.replace_rows(optimiser.gaussians[kept], kept)
            strain = strain[kept]
        if round_index < growing:
            count = len(optimiser.gaussians)
            extra = int(np.clip((budget - count) // (growing - round_index), 0, count // 3))
            grown, origins = split(optimiser.gaussians, np.argsort(-strain)[:extra])
            beside = np.argsort(origins, kind="stable")
            optimiser.replace_rows(grown[beside], origins[beside])
    gaussians = replace(optimiser.gaussians)
    inspected = parallel_map(lambda target: _judge(target, _inspect(gaussians, target, device)), targets)
    grids, psnr = map(np.array, zip(*inspected, strict=True))
    moving = np.array([1 - target.still.mean() for target in targets])
    return Fit(gaussians, np.array([target.gain for target in targets]), grids, psnr, moving)


def _rates(progress: float) -> Rates:
    ease = min(1, P("end", 0.1) + (1 - progress) / P("tail", 0.5))
    return Rates(
        means=P("lm", 0.3) * P("lmend", 0.3) ** progress * ease,
        log_scales=P("ls", 0.03) * ease,
        quats=P("lq", 0.01) * ease,
        opacity_logits=P("lo", 0.1) * ease,
        colour=P("lc", 0.03) * ease,
        sheen=P("lsh", 0.004) * ease,
    )


def _inspect(gaussians: Gaussians, target: Target, device: str) -> Array:
    """Bring a target's exposure and motion mask up to date, and return the rendering's planes."""
    planes = rasterize(gaussians, target.camera, device=device).planes
    target.match_exposure(planes)
    target.mask_motion(planes)
    return planes


def _judge(target: Target, planes: Array) -> tuple[Array, float]:
    """The local exposure that is left over, and the PSNR without it."""
    shown, photo = cv2.merge(list(planes[:3])) * target.gain, cv2.merge(list(target.colour)) / np.float32(255)
    grid = gain_grid(np.minimum(shown, 1), photo, (planes[4] > 0.9) * target.still)
    error = ((target.residual(planes) ** 2).mean(0) * target.still).sum() / max(1, int(target.still.sum()))
    return grid, -10 * np.log10(error + 1e-10)
