"""A job's scene: reused while its source is the same, and never replaced at the cost of a user's work."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import geosam3d as gs
from geosam3d.batch.ledger import Ledger, files, source_state
from geosam3d.batch.task import JobResult, Task
from geosam3d.core.errors import SceneError
from geosam3d.core.names import MANIFEST

_NEXT = ".next-scene"  # where a scene is built, so that the old one stands until then


def update_scene(task: Task, ledger: Ledger, result: JobResult, listener: Callable[[Any], None]) -> None:
    job, folder, state = task.job, task.scene_folder, source_state(task)
    exists = (folder / MANIFEST).is_file()
    if task.source_is_scene or (exists and state and state == ledger.source):
        return

    def reconstruct(place: Path, overwrite: bool) -> None:
        settings = job.model_dump(include={"preset", "hold_out", "cameras", "images", "up"}) | task.models()
        prior = task.tools.depth_prior
        gs.reconstruct(job.sources, place, overwrite=overwrite, depth_prior=prior, listener=listener, **settings)

    try:
        if exists:
            reconstruct(folder, False)  # returns at once if only the source's date or place has changed
    except SceneError:
        exists = False
    if not exists:
        reconstruct(task.folder / _NEXT, True)
        if folder.exists():
            _retire(folder, ledger, result)
        ledger.objects, ledger.source, ledger.scene_files = {}, "", list(files(task.folder / _NEXT))
        ledger.write(task.folder)
        (task.folder / _NEXT).rename(folder)
        result.redone.append("scene")
    ledger.source = state
    ledger.write(task.folder)


def _retire(folder: Path, ledger: Ledger, result: JobResult) -> None:
    places = (folder.with_name(f"{folder.name}-before-{number}") for number in count(1))
    old = folder.rename(next(place for place in places if not place.exists()))  # now nobody can save into it
    with suppress(gs.GeoSamError):
        scene = gs.Scene.open(old, device="cpu")
        added = {name for name in files(old) if not name.startswith(("objects/", "cache/", "footage/masks-"))} - {
            *ledger.scene_files
        }
        is_all_read = len(scene.objects) == len([*old.glob("objects/**/[!.]*.npz")])
        if (
            is_all_read
            and not added
            and not old.is_symlink()
            and all(ledger.wrote(name, scene.load(name)) for name in scene.objects)
        ):
            shutil.rmtree(old, ignore_errors=True)
            return
    result.notes.append(
        f"The scene was rebuilt. The old one holds work that is not the batch's, and is now {old.name}."
    )
