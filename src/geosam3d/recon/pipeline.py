"""Footage to fitted Gaussians, stage by stage."""

from dataclasses import fields, replace
from functools import partial
from operator import itemgetter

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import CaptureError
from geosam3d.core.gaussians import COLUMNS, Gaussians
from geosam3d.core.progress import Listener
from geosam3d.geometry.similarity import Similarity
from geosam3d.geometry.up import upright
from geosam3d.io.build_folder import BuildFolder
from geosam3d.io.cache import Arrays
from geosam3d.io.source import Source
from geosam3d.models import DepthPrior
from geosam3d.recon.fit.exposure import Exposure
from geosam3d.recon.fit.seeds import seed_gaussians
from geosam3d.recon.fit.train import fit_gaussians
from geosam3d.recon.keyframes import frames_between, load_keyframes
from geosam3d.recon.poses import Poses, estimate_poses
from geosam3d.recon.presets import PRESETS
from geosam3d.recon.quality import check_coverage, judge, share_in_motion
from geosam3d.recon.result import Reconstruction, check_scale
from geosam3d.recon.sfm.given_poses import adopt_poses
from geosam3d.recon.stereo.depth import CONFIRMED, DepthMap, estimate_depth

MAX_OFFSET = 4000  # median depths from the origin, where float32 still resolves a fraction of a pixel
EXTRAS = 2  # further frames that are fitted, for each keyframe of the preset
_MAPS = [field.name for field in fields(DepthMap)[1:]]


def fit_scene(
    source: Source,
    build_folder: BuildFolder,
    *,
    recipe: str,
    preset: str,
    hold_out: int,
    up: Array | None,
    depth_prior: DepthPrior | None,
    device: str,
    listener: Listener,
) -> Reconstruction:
    """Run the stages that `build_folder` does not hold yet. Given poses are kept, and so are their coordinates."""
    budget, footage = PRESETS[preset], source.footage
    assert footage is not None

    def find_poses() -> Arrays:
        find = partial(adopt_poses, given=source.given) if source.given else partial(estimate_poses)
        return find(footage, keyframes=budget.keyframes, hold_out=hold_out, listener=listener).to_arrays()

    found = build_folder.stage("poses", (source.fingerprint(), budget.keyframes, hold_out), find_poses)
    poses = kept = Poses.from_arrays(found)
    world = _normalising(kept, up) if source.given else Similarity(np.eye(3), np.zeros(3), 1)
    if source.given:
        cameras = {frame: world.camera(camera) for frame, camera in kept.cameras.items()}
        poses = replace(kept, cameras=cameras, points=world.points(kept.points))

    budget = budget.grown_to(len(poses.keyframes))
    frames = load_keyframes(footage, poses, budget.pixels, frames_between(poses, hold_out, EXTRAS * budget.keyframes))
    views, extras = frames[: len(poses.keyframes)], frames[len(poses.keyframes) :]

    def find_depth() -> Arrays:
        maps = estimate_depth(
            views,
            poses.points,
            max(view.image[..., 0].size for view in views) // 4,
            depth_prior,
            listener,
            budget.keyframes,
        )
        return {f"{name}{index}": getattr(each, name) for index, each in enumerate(maps) for name in _MAPS}

    stored = build_folder.stage("depth", recipe, find_depth)
    depths = [
        DepthMap(view.camera.resized(*stored[f"depth{index}"].shape[::-1]), *(stored[f"{n}{index}"] for n in _MAPS))
        for index, view in enumerate(views)
    ]
    coverage = float(np.mean([(each.trust >= CONFIRMED).sum() / max(1, each.usable.sum()) for each in depths]))
    check_coverage(coverage)

    def fit() -> Arrays:
        seeds = seed_gaussians(views, depths, budget.sh_degree, device)
        fitted = fit_gaussians(
            seeds,
            views,
            depths,
            extras=extras,
            steps=budget.steps,
            budget=budget.gaussians,
            device=device,
            listener=listener,
        )
        columns = {name: getattr(fitted.gaussians, name) for name in COLUMNS}
        return columns | {name: getattr(fitted, name) for name in ("gains", "grids", "psnr", "moving")}

    fitted = build_folder.stage("fitting", recipe, fit)
    gaussians = Gaussians(*itemgetter(*COLUMNS)(fitted))
    report = judge(poses, coverage, float(fitted["psnr"].mean()), share_in_motion(fitted["moving"]))

    exposure = Exposure(np.array(poses.keyframes), fitted["gains"], fitted["grids"])
    gaussians = world.inverse.gaussians(gaussians) if source.given else gaussians
    return Reconstruction(gaussians, kept, world.rotation[2], 1 / world.scale, build_folder.seconds, exposure, report)


def _normalising(poses: Poses, up: Array | None) -> Similarity:
    """To the coordinates that depth and fitting expect."""
    world = upright(poses.cameras, poses.points, poses.seen, poses.up if up is None else up)
    check_scale(1 / world.scale)
    if np.abs(world.origin).max() * world.scale > MAX_OFFSET:
        raise CaptureError(
            "The cameras lie so far from the origin that a splat's 32-bit numbers could not hold the scene. "
            "Subtract an offset from them, as COLMAP's model_aligner does for ENU coordinates."
        )
    return world
