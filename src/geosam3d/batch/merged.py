"""One training set from all the jobs that went well.

It holds all the saved objects of the jobs' scenes, also those that were added by hand, and is written again only when
they change. The stride is the smallest of the captures'. It is written on the machine that runs the batch, with all the
scenes' Gaussians in memory.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

import geosam3d as gs
from geosam3d.batch.ledger import Ledger
from geosam3d.batch.outputs import export_key, update_files
from geosam3d.batch.review import Entry, write_review
from geosam3d.batch.schema import NAME, Export, Exports, Job
from geosam3d.batch.task import JobResult, MergedResult, Task
from geosam3d.core.names import digest, printable
from geosam3d.export.kinds import Trait

FOLDER, REVIEW = "merged", "review"  # in the output folder, and in that
Merge = Sequence[str | dict[str, Any]]


def read_merge(merge: Merge, jobs: list[Job]) -> list[Export]:
    """The sets to write, each given as a job's export is."""
    try:
        exports = TypeAdapter(Exports).validate_python(merge)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise gs.GeoSamError(f"Cannot merge the jobs into {merge!r}: {cause}") from None
    kinds = [key for key, kind in gs.EXPORT_KINDS.items() if Trait.MERGES in kind.traits]
    taken = {REVIEW}
    for export in exports:
        if export.kind not in kinds:
            raise gs.GeoSamError(f"Jobs cannot be merged into {export.kind!r}. Choose one of {', '.join(kinds)}.")
        if NAME in export.path or "/" in export.path or export.path.casefold() in taken:
            raise gs.GeoSamError(f"A merged set cannot be called {export.path!r}. Give each a plain name of its own.")
        taken.add(export.path.casefold())
    if exports and any(job.folder_name == FOLDER for job in jobs):
        raise gs.GeoSamError(f"A job has the folder {FOLDER!r}, where merged sets go. Give it another name with `job`.")
    stride = min(job.stride for job in jobs)
    return [export.model_copy(update={"stride": export.stride or stride}) for export in exports]


def update_merged(
    exports: list[Export], jobs: list[tuple[Task, JobResult]], output: Path, listener: Callable[[Any], None]
) -> MergedResult:
    """A job that failed is left out whole, since its missing objects would count as background."""
    folder, result = output / FOLDER, MergedResult()
    if failed := [job.folder for _, job in jobs if job.status == "failed"]:
        result.notes.append(f"It lacks the jobs that failed: {', '.join(failed)}.")

    def listen(event: object) -> None:
        if not isinstance(event, gs.Notice):
            listener(event)
        elif event.message not in result.notes:
            result.notes.append(event.message)

    try:
        entries = _entries([task for task, job in jobs if job.status != "failed"])
    except gs.GeoSamError as error:
        result.errors.append(printable(error))
        return result
    result.jobs = list(dict.fromkeys(each.job for each in entries))
    scenes = list(dict.fromkeys(each.scene for each in entries))
    objects = [(each.name, each.selection) for each in entries]

    def write_set(export: Export, path: Path) -> Path:
        return scenes[0].export.write(export.kind, None, path, merge=scenes[1:], listener=listen, **export.options)

    listed = [(each.job, each.name, each.selection.key, each.selection.category) for each in entries]
    work = [(REVIEW, digest(listed), partial(write_review, entries=entries))]
    work += [(each.path, export_key(each, scenes, objects), partial(write_set, each)) for each in exports]
    ledger = Ledger.read(folder)
    for path, key, write in work:
        try:
            result.redone += [path] if update_files(folder, path, key, ledger, write) else []
            result.outputs.append(path)
        except gs.GeoSamError as error:
            result.errors.append(printable(f"{path}: {error}"))
    return result


def _entries(tasks: list[Task]) -> list[Entry]:
    """All the objects of the jobs' scenes, with those that were added by hand."""
    entries = []
    for folder, task in {task.scene_folder.resolve(): task for task in tasks}.items():
        scene = gs.Scene.open(folder, device=task.tools.device)
        names = scene.export.exportable()
        entries += [Entry(task.job.folder_name, scene, name, scene.store.load_object(name)) for name in names]
    if not entries:
        raise gs.GeoSamError("No job that went well has an object, so there is nothing to merge. Correct the jobs.")
    return entries
