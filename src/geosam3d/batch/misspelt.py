"""Rows of a spreadsheet that a misspelt source may have parted from their capture.

Such a row becomes a job of its own, and its capture would go on as if the object had left the manifest.

So a job that saved that row's object and now lacks it fails too, with nothing changed. And the job whose source is
spelt most like it, if any is close and lacks that object, writes no export that all its objects share.
"""

from difflib import SequenceMatcher

from geosam3d.batch.ledger import Ledger
from geosam3d.batch.task import Task

ALIKE = 0.8  # the share of their letters that two paths have in common, from which one may be a slip for the other


def mark_misspelt_rows(tasks: list[Task], manifest_folder: str) -> None:
    """Fill in each order's `misspelt`, from the sources that are not there and never were."""
    present = [task for task in tasks if task.job.is_found]
    folders = {task.folder for task in present}
    missing = [task for task in tasks if task.folder not in folders and not _has_run(task)]
    saved = [Ledger.read(task.folder).objects for task in present] if missing else []
    for lost in missing:
        typed = lost.job.listed_sources.replace(manifest_folder, "")
        likeness = [
            SequenceMatcher(None, typed, task.job.listed_sources.replace(manifest_folder, "")).ratio()
            for task in present
        ]
        nearest = max([ALIKE, *likeness])
        for task, objects, alike in zip(present, saved, likeness, strict=True):
            for name in lost.job.objects:
                if name not in task.job.objects and (name in objects or alike == nearest):
                    task.misspelt[name] = lost.job.listed_sources


def misspelling(task: Task, name: str) -> str:
    return (
        f"The row of {name!r} has the source {task.misspelt[name]}, which does not exist and may be a slip for "
        f"{task.job.source.name}. Correct that row, or remove it."
    )


def _has_run(task: Task) -> bool:
    result = Ledger.read(task.folder).result
    return result is not None and result.source == task.job.listed_sources
