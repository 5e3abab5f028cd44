"""Fitting an object alone to its photos, which gives it their detail and a clean edge.

A scene spreads its Gaussians over everything, so an object cut from it is soft, and shows the haze that its
surroundings hid. Here it is fitted to 48 to 160 source frames, the sharpest from each place, with each frame's pose
refined on it. The object stays where the scene has it.
"""

from dataclasses import replace

import cv2
import numpy as np

from geosam3d.assets.alignment import Alignment
from geosam3d.assets.close_ups import CloseUp, Focus, spread
from geosam3d.assets.loss import Goal, add_priors
from geosam3d.assets.support import Plane
from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import SH_DC, Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.core.progress import Progress, Stage, wait_listener
from geosam3d.geometry.bounds import attached
from geosam3d.geometry.neighbours import KDTree
from geosam3d.recon.fit.adam import Adam, Rates
from geosam3d.recon.fit.density import spatial_order, split, strain_of
from geosam3d.render import rasterize
from geosam3d.render.project import DEPTH
from geosam3d.render.rasterize import BLUR

ROUNDS = 10  # poses are refined, and Gaussians added and removed, between rounds
COARSE_ROUNDS, GROWING_ROUNDS = 5, 6
ALIGN_AFTER, PRUNE_AFTER = (1, 4), (0, 4)
SEED_BEFORE = (0, 2)
SEED_SPACING = 0.04  # of the side of a square with the outline's area
COARSE_FROM = 15_000  # pixels of the object, from which the first rounds are at half size
WORK = 60e6  # pixels of the object, summed over the steps
BASE_STEPS, VISITS = 450, 6  # steps for any object, and further ones for each photo, as far as that work allows
STEPS = 300, 1200  # the least and the most
PIXELS_EACH = 5  # of the object in its nearer views, to one Gaussian
BUDGET = 2500, 30_000  # of Gaussians: the least and the most
SH_TERMS = 16
MANY_VIEWS = 100  # with fewer, view-dependent colour is learnt more slowly, since it would learn each view by heart
TRACED_TRUST, RENDERED_TRUST = 0.3, 0.1  # in the mask model's outlines, and beside those in the selection's
# A Gaussian's length over its width and over its thickness, at most. Others show as hairs from sides never filmed.
SLENDERNESS, FLATNESS = 3.5, 12.0


def refit(focus: Focus, close_ups: list[CloseUp], planes: list[Plane]) -> tuple[Gaussians, Array]:
    """The object, opaque inside the outlines and clear outside, and the close-ups' (N, 4, 4) poses as refined on it."""
    trust = RENDERED_TRUST if sum(each.traced for each in close_ups) >= 3 else TRACED_TRUST
    goals = parallel_map(lambda each: Goal(each, planes, TRACED_TRUST if each.traced else trust), close_ups)
    areas = np.array([(each.outline > 0.5).sum() for each in close_ups])
    halves = [goal.halved() for goal in goals] if np.median(areas) > COARSE_FROM else goals
    steps = int(np.clip(min(WORK / areas.mean(), BASE_STEPS + VISITS * len(goals)), *STEPS))
    optimiser, alignment = Adam(_start(focus.alone)), Alignment(halves, focus.centre, focus.radius)
    budget = np.clip(max(np.quantile(areas, 0.8) / PIXELS_EACH, 1.3 * len(focus.alone)), *BUDGET)
    rng, device, sheen = np.random.default_rng(0), focus.device, min(1, len(goals) / MANY_VIEWS) ** 0.5
    order = np.concatenate([rng.permutation(len(goals)) for _ in range(steps // len(goals) + 1)])
    traced = [half for half, each in zip(halves, close_ups, strict=True) if each.traced]
    for round_index in range(ROUNDS):
        _report(round_index)
        if round_index in SEED_BEFORE:
            for goal in traced:
                optimiser.replace_rows(*_seeded(optimiser.gaussians, goal, device))
        sized = halves if round_index < COARSE_ROUNDS else goals
        blur, strain = BLUR if sized is goals else BLUR / 2, np.zeros(len(optimiser.gaussians), np.float32)
        for step in range(steps * round_index // ROUNDS, steps * (round_index + 1) // ROUNDS):
            rows, pull = _step(optimiser, sized[order[step]], _rates(step / steps, sheen), device, blur)
            strain[rows] += pull
            if step % 4 == 0:
                _round_off(optimiser.gaussians)
        if round_index in ALIGN_AFTER:
            alignment.improve(optimiser.gaussians, device)
            for goal, half in zip(goals, halves, strict=True):
                goal.camera = replace(goal.camera, cam_from_world=half.camera.cam_from_world)
        if round_index in PRUNE_AFTER:
            kept = _useful(optimiser.gaussians, halves, device)
            optimiser.replace_rows(optimiser.gaussians[kept], kept)
            strain = strain[kept]
        if round_index < GROWING_ROUNDS:
            growth = np.clip((budget / len(strain)) ** (1 / (GROWING_ROUNDS - round_index)) - 1, 0, 1)
            optimiser.replace_rows(*split(optimiser.gaussians, np.argsort(-strain)[: int(growth * len(strain))]))
    _report(ROUNDS)
    _round_off(fitted := optimiser.gaussians)
    fitted = fitted[fitted.opacities >= min(0.02, fitted.opacities.max())]
    poses = np.array([goal.camera.cam_from_world for goal in goals])
    return fitted[attached(fitted.means, gap=0.15, share=0.004)], poses


def _report(rounds_done: int) -> None:
    """A refit starts wherever an export first needs it, as a download does."""
    wait_listener()(Progress(Stage.FITTING, rounds_done, ROUNDS, "to the object"))


def _start(alone: Gaussians) -> Gaussians:
    """Without crumbs, which splitting would make look like parts."""
    start = alone[attached(alone.means, gap=0.4, share=0.03)]
    start = start[spatial_order(start.means)]
    sh = np.pad(start.sh, ((0, 0), (0, SH_TERMS - start.sh.shape[1]), (0, 0)))
    return replace(start, sh=sh, antialiased=False, extras=None)


def _seeded(gaussians: Gaussians, goal: Goal, device: str) -> tuple[Gaussians, Array]:
    """With more wherever the outline is empty, as deep as the nearest edge. Also returns a like old row for each."""
    view, rows = rasterize(gaussians, goal.camera, device=device), np.arange(len(gaussians))
    inside = goal.weights[1] > 0
    spacing, solid = max(2, round(SEED_SPACING * inside.sum() ** 0.5)), view.alpha > 0.5
    empty = cv2.erode((inside & ~solid & (goal.weights[0] == 255)).view(np.uint8), np.ones((3, 3), np.uint8))
    y, x = spacing * np.argwhere(empty[::spacing, ::spacing]).T
    if not (len(x) and solid.any()):
        return gaussians, rows
    depths = spread(view.depth, solid)[y, x]
    seeds = Gaussians(
        goal.camera.unproject(depths, np.column_stack([x, y]) + 0.5),
        np.log(0.7 * spacing * depths / goal.camera.fx)[:, None].repeat(3, 1),
        np.tile([1, 0, 0, 0], (len(x), 1)),
        np.ones(len(x)),
        (goal.colour[:, y, x].T[:, None] * (goal.white / 255) - 0.5) / SH_DC,
    )
    return Gaussians.concatenate([gaussians, seeds]), np.append(rows, KDTree(gaussians.means).query(seeds.means)[1])


def _step(optimiser: Adam, goal: Goal, rates: Rates, device: str, blur: float) -> tuple[Array, Array]:
    """The rows in view, and their strain."""
    view = rasterize(optimiser.gaussians, goal.camera, device=device, blur=blur)
    gradients = view.backward(goal.gradient(view.planes))
    add_priors(view, gradients)
    optimiser.step(gradients, view.splats[:, DEPTH] / np.float32(goal.camera.fx), rates)
    return view.rows, strain_of(view, gradients)


def _rates(progress: float, sheen: float) -> Rates:
    ease = min(1, 0.05 + 1.6 * (1 - progress))
    return Rates(
        means=0.25 * 0.3**progress * ease,
        log_scales=0.03 * ease,
        quats=0.01 * ease,
        opacity_logits=0.1 * ease,
        colour=0.03 * ease,
        sheen=0.004 * sheen * ease,
    )


def _round_off(gaussians: Gaussians) -> None:
    """Needles become shorter and wider, and flakes thicker, in place."""
    logs = gaussians.log_scales
    a, b, c = logs.T
    longest, thinnest = np.maximum(np.maximum(a, b), c), np.minimum(np.minimum(a, b), c)
    middle = a + b + c - longest - thinnest
    excess = np.maximum(longest - middle - np.log(SLENDERNESS), 0) / 2
    logs[np.arange(len(logs)), np.abs(logs - middle[:, None]).argmin(1)] += excess
    np.clip(logs, (longest - excess - np.log(FLATNESS))[:, None], (longest - excess)[:, None], out=logs)
    np.exp(logs, out=gaussians.scales)


def _useful(gaussians: Gaussians, goals: list[Goal], device: str) -> Array:
    """The rows that have not faded, and that do not show mostly outside the outlines."""

    def tally(goal: Goal) -> Array:
        return rasterize(gaussians, goal.camera, device=device).lift(goal.weights[1:].transpose(1, 2, 0))

    inside, outside = np.sum(parallel_map(tally, goals[:: 1 + len(goals) // 32]), axis=0).T
    useful = (inside >= outside / 2) & (gaussians.opacities > 0.03)
    return np.flatnonzero(useful if useful.any() else ~useful)
