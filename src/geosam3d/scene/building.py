"""From footage to a scene that is ready to click."""

import time
from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.core.progress import Listener, Notice, silent
from geosam3d.io.footage import open_footage
from geosam3d.io.store import MANIFEST, digest
from geosam3d.io.workshop import is_built, open_workshop
from geosam3d.models import DepthAnything, Sam2, resolve_device
from geosam3d.recon.pipeline import build_scene
from geosam3d.recon.presets import preset_named
from geosam3d.render.device import render_device
from geosam3d.scene.catalogue import model_key
from geosam3d.scene.scene import Scene


def reconstruct(
    source: str | Path,
    scene: str | Path,
    *,
    preset: str = "default",
    hold_out: int = 0,
    overwrite: bool = False,
    device: str = "auto",
    sam: str | Path | None = None,
    depth_prior: str | Path | None = None,
    listener: Listener = silent,
) -> Scene:
    """Build the folder `scene` from a video or a folder of photos. A run that was cut off resumes.

    With `hold_out=n`, frames n-1, 2n-1, ... get cameras but feed nothing else. `overwrite` replaces an existing
    scene and its objects, once the new one is whole. `sam` and `depth_prior` are hub names or folders.
    """
    folder, footage, device = Path(scene), open_footage(source), resolve_device(device)
    preset_named(preset)
    if hold_out < 0 or hold_out == 1:
        raise InputError(f"hold_out={hold_out} leaves nothing to fit. Give 0 for none, or 2 or more.")
    recipe = digest(footage.fingerprint(), preset, hold_out, depth_prior and model_key(depth_prior))
    if not is_built(folder, recipe, overwrite):
        Sam2(sam or Sam2.DEFAULT, device)  # missing weights fail now, not after a minute's work
        prior = DepthAnything(depth_prior, device) if depth_prior else None
        with open_workshop(folder) as workshop:
            build_scene(
                footage,
                workshop,
                recipe=recipe,
                preset=preset,
                hold_out=hold_out,
                depth_prior=prior,
                device=render_device(device, silent),
                listener=listener,
            )
    opened = Scene.open(folder, device=device, sam=sam, listener=listener)
    start = time.perf_counter()
    opened.prepare()
    if "objects" not in opened.seconds:
        seconds = opened.seconds | {"objects": round(time.perf_counter() - start, 2)}
        opened.store.manifest = opened.store.manifest.model_copy(update={"seconds": seconds})
        opened.store.manifest.write(folder / MANIFEST)
    for warning in opened.report.warnings:
        listener(Notice(warning))
    return opened
