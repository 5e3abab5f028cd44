"""Footage to a stored scene, stage by stage."""

import shutil
from dataclasses import fields
from functools import cache
from pathlib import Path

import numpy as np

from geosam3d.core.gaussians import COLUMNS, Gaussians
from geosam3d.core.progress import Listener
from geosam3d.io.atomic import load_arrays, save_arrays
from geosam3d.io.footage import Footage
from geosam3d.io.manifest import Manifest
from geosam3d.io.ply import write_ply
from geosam3d.io.store import EXPOSURE, FOOTAGE, GAUSSIANS, POSES, gaussians_key
from geosam3d.io.workshop import Workshop
from geosam3d.models import DepthPrior
from geosam3d.recon.depth import CONFIRMED, DepthMap, estimate_depth
from geosam3d.recon.exposure import Exposure
from geosam3d.recon.fit import fit_gaussians
from geosam3d.recon.poses import Poses, estimate_poses
from geosam3d.recon.presets import PRESETS
from geosam3d.recon.quality import check_coverage, judge
from geosam3d.recon.seeding import seed_gaussians
from geosam3d.recon.views import View, load_views

_MAPS = [field.name for field in fields(DepthMap)[1:]]


def build_scene(
    footage: Footage,
    workshop: Workshop,
    *,
    recipe: str,
    preset: str,
    hold_out: int,
    depth_prior: DepthPrior | None,
    device: str,
    listener: Listener,
) -> None:
    """Run the stages that `workshop` does not hold yet, then publish the scene."""
    budget = PRESETS[preset]

    def find_poses(path: Path) -> None:
        estimate_poses(footage, keyframes=budget.keyframes, hold_out=hold_out, listener=listener).save(path)

    poses_file = workshop.stage("poses", (footage.fingerprint(), budget.keyframes, hold_out), ".npz", find_poses)
    poses = Poses.load(poses_file)

    @cache
    def views() -> list[View]:
        return load_views(footage, poses, budget.pixels)

    def find_depth(path: Path) -> None:
        maps = estimate_depth(views(), poses.points, budget.pixels // 4, depth_prior, listener)
        arrays = {f"{name}{index}": getattr(each, name) for index, each in enumerate(maps) for name in _MAPS}
        np.savez(path, **arrays)

    stored = load_arrays(workshop.stage("depth", recipe, ".npz", find_depth))
    depths = [
        DepthMap(view.camera.resized(*stored[f"depth{index}"].shape[::-1]), *(stored[f"{n}{index}"] for n in _MAPS))
        for index, view in enumerate(views())
    ]
    coverage = float(np.mean([(each.trust >= CONFIRMED).mean() for each in depths]))
    check_coverage(coverage)

    def fit(path: Path) -> None:
        seeds = seed_gaussians(views(), depths, budget.sh_degree, device)
        fitted = fit_gaussians(
            seeds, views(), depths, steps=budget.steps, budget=budget.gaussians, device=device, listener=listener
        )
        columns = {name: getattr(fitted.gaussians, name) for name in COLUMNS}
        np.savez(path, gains=fitted.gains, grids=fitted.grids, psnr=fitted.psnr, moving=fitted.moving, **columns)

    fitted = load_arrays(workshop.stage("fitting", recipe, ".npz", fit))
    gaussians = Gaussians(*(fitted[name] for name in COLUMNS))
    report = judge(poses, coverage, float(fitted["psnr"].mean()), float((fitted["moving"] > 0.002).mean()))

    write_ply(workshop.folder / GAUSSIANS, gaussians)
    save_arrays(workshop.folder / EXPOSURE, vars(Exposure(np.array(poses.keyframes), fitted["gains"], fitted["grids"])))
    copies = workshop.folder / FOOTAGE
    shutil.rmtree(copies, ignore_errors=True)
    copies.mkdir()
    manifest = Manifest(
        source=footage.path.resolve().name,
        recipe=recipe,
        preset=preset,
        hold_out=hold_out,
        footage=footage.store(copies).relative_to(workshop.folder).as_posix(),
        gaussians_key=gaussians_key(gaussians),
        report=report,
        seconds=workshop.seconds,
    )
    workshop.publish(
        manifest, {name: workshop.folder / name for name in (GAUSSIANS, EXPOSURE)} | {POSES: poses_file}, copies
    )
