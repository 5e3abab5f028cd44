"""From footage, posed photos or a splat to a scene that is ready to click."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from pathlib import Path

import numpy as np

from geosam3d.core.arguments import as_path, check_listener, check_type
from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.extras import require
from geosam3d.core.names import digest
from geosam3d.core.progress import Listener, Notice, Progress, Stage, reporting_waits, silent
from geosam3d.io.build_folder import LAST_STAGE, BuildFolder, is_built, open_build_folder, record_up
from geosam3d.io.manifest import Manifest
from geosam3d.io.source import Source, open_source
from geosam3d.io.splats import read_splat
from geosam3d.io.store import gaussians_key
from geosam3d.models import DepthAnything, MaskModel, resolve_device
from geosam3d.models.device import note_idle_gpu
from geosam3d.objects.outliner import model_key
from geosam3d.propagate import Operator
from geosam3d.propagate.operators import needs_features
from geosam3d.recon.pipeline import fit_scene
from geosam3d.recon.presets import preset_named
from geosam3d.recon.result import Reconstruction
from geosam3d.recon.splat_import.pipeline import import_splat
from geosam3d.render.device import render_device
from geosam3d.scene.choices import given_operator, given_outliner
from geosam3d.scene.precompile import compiling_ahead
from geosam3d.scene.rebuild import Predecessor, note_dropped_choices, restore_objects
from geosam3d.scene.scene import Scene


def reconstruct(
    source: str | Path | Sequence[str | Path],
    scene: str | Path,
    *,
    preset: str = "default",
    hold_out: int = 0,
    overwrite: bool = False,
    cameras: str | Path | None = None,
    images: str | Path | None = None,
    up: str | Sequence[float] | None = None,
    device: str = "auto",
    sam: str | Path | None = None,
    mask_model: str | Path | MaskModel | None = None,
    operator: str | Operator | None = None,
    depth_prior: str | Path | None = None,
    listener: Listener = silent,
) -> Scene:
    """Build the folder `scene` from a video, photos, a posed data set or a splat. A run that was cut off resumes.

    A list, a folder or a ZIP of clips and photos makes one scene, and frame numbers run on through them.
    With `hold_out=n`, frames n-1, 2n-1, ... get cameras but feed nothing else. `overwrite` replaces an existing
    scene once the new one is whole, and carries its objects over.
    `cameras` adds poses to a splat, and `images` is the folder of the posed photos.
    `up`, such as "-y" or a vector, settles which way is up in the scene's coordinates. For footage it can be given
    again later, and nothing is rebuilt. `sam` and `depth_prior` are hub names or folders.
    `mask_model` and `operator` are as in `Scene.open`. The scene remembers them and `sam`.
    """
    folder = as_path(scene, "The scene")
    asked_device, device = device, resolve_device(device)
    cameras, images = (None if path is None else as_path(path) for path in (cameras, images))
    listed = source if isinstance(source, list | tuple) else [source]
    found = open_source([as_path(each, "The source") for each in listed], cameras, images)
    check_listener(listener)
    check_type(preset, str, "The preset", "Give its name.")
    check_type(hold_out, Integral, "`hold_out`", "Give 0 for none, or n to keep every nth frame out of the fit.")
    check_type(depth_prior, str | Path | None, "`depth_prior`", "Give a hub name or a folder.")
    preset_named(preset)
    hold_out = int(hold_out)
    if hold_out < 0 or hold_out == 1:
        raise InputError(f"hold_out={hold_out} leaves nothing to fit. Give 0 for none, or 2 or more.")
    direction = None if up is None else _direction(up)
    operator = given_operator(operator) if operator else None
    if operator and needs_features(operator):
        require("torch", "An operator with learned features")

    def check_models() -> None:
        """Missing weights and masks that do not fit fail now, not after a minute's work."""
        nonlocal mask_model
        if asked_device == "auto":
            note_idle_gpu(listener)
        note_dropped_choices(folder, {"mask_model": mask_model or sam, "operator": operator}, listener)
        outliner = given_outliner(sam, mask_model, device, lambda: _frame_sizes(found))
        model = outliner.model
        if outliner.choice and outliner.choice.kind == "plug-in":
            mask_model = model  # so that it is loaded once

    # Footage is fitted in coordinates that do not depend on `up`, so there it is no part of the recipe.
    given_up = direction if found.splat or found.given else None
    with reporting_waits(listener), compiling_ahead():
        _build(found, folder, preset, hold_out, overwrite, given_up, device, check_models, depth_prior, listener)
        if direction is not None and given_up is None:
            record_up(folder, direction)
        opened = Scene.open(
            folder, device=device, sam=sam, mask_model=mask_model, operator=operator, remember=True, listener=listener
        )
        start = time.perf_counter()
        opened.prepare()
        restore_objects(opened, listener)
    opened.store.record_seconds(LAST_STAGE, time.perf_counter() - start)
    for note in [*(found.given.notes if found.given else ()), *(opened.report.warnings if opened.report else ())]:
        listener(Notice(note))
    return opened


def _build(
    source: Source,
    folder: Path,
    preset: str,
    hold_out: int,
    overwrite: bool,
    up: Array | None,
    device: str,
    check_models: Callable[[], None],
    depth_prior: str | Path | None,
    listener: Listener,
) -> None:
    """Leaves the scene's files in `folder`, and nothing in memory."""
    parts = [source.fingerprint(), preset, hold_out, depth_prior and model_key(depth_prior)]
    splat_key = None
    if source.splat:
        listener(Progress(Stage.IMPORTING, 0, 1))
        gaussians = read_splat(source.splat)
        splat_key = gaussians_key(gaussians)
        parts += [splat_key, gaussians.antialiased]
    recipe = digest(*parts, *([] if up is None else up.tolist()))

    def make(build_folder: BuildFolder) -> Reconstruction:
        if source.splat:
            return import_splat(source, source.splat, gaussians, up, hold_out)
        return fit_scene(
            source,
            build_folder,
            recipe=recipe,
            preset=preset,
            hold_out=hold_out,
            up=up,
            depth_prior=DepthAnything(depth_prior, device) if depth_prior else None,
            device=render_device(device, silent),
            listener=listener,
        )

    def write(reconstruction: Reconstruction, predecessor: Predecessor, draft: Path) -> Manifest:
        manifest = reconstruction.write(draft, source, recipe, preset, hold_out)
        predecessor.hand_over(draft, manifest.gaussians_key)
        predecessor.note_lost_length(manifest.gaussians_key, listener)
        return manifest

    if not is_built(folder, recipe, overwrite):
        check_models()
        with open_build_folder(folder) as build_folder:
            if not is_built(folder, recipe, overwrite):  # another process may have finished it meanwhile
                predecessor = Predecessor(folder, source.footage, recipe)
                predecessor.warn(splat_key, listener)
                build_folder.publish(partial(write, make(build_folder), predecessor))
    if source.splat:
        listener(Progress(Stage.IMPORTING, 1, 1))


def _frame_sizes(source: Source) -> list[tuple[int, int]]:
    if not source.footage:
        raise InputError("A folder of masks needs the frames that they outline. Give the splat's cameras and photos.")
    return [source.footage.size(frame) for frame in range(len(source.footage))]


def _direction(up: str | Sequence[float]) -> Array:
    axes = dict(zip(("x", "y", "z", "-x", "-y", "-z"), np.vstack([np.eye(3), -np.eye(3)]), strict=True))
    try:
        values = axes.get(up.lower().lstrip("+"), up.split(",")) if isinstance(up, str) else up
        vector = np.array(values, float).reshape(3) + 0.0
    except (ValueError, TypeError):
        vector = np.zeros(3)
    if not 0 < np.linalg.norm(vector) < np.inf:
        raise InputError(f"{up!r} is not a direction. Give an axis such as +z or -y, or three numbers.")
    return np.asarray(vector / np.linalg.norm(vector))
