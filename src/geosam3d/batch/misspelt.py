"""Rows of a spreadsheet that a misspelt source may have parted from their capture.

Such a row becomes a job of its own, and its capture would go on as if the object had left the manifest.
"""

import os
from difflib import SequenceMatcher

from geosam3d.batch.ledger import Ledger
from geosam3d.batch.task import Task

ALIKE = 0.8  # the share of their letters that two paths have in common, from which one may be a slip for the other


def mark_misspelt_rows(tasks: list[Task], manifest_folder: str) -> None:
    """Fill in each order's `misspelt`, from the sources that are not there and never were."""
    present = [task for task in tasks if os.path.exists(task.job.source)]  # noqa: PTH110 (pathlib may raise)
    folders = {task.folder for task in present}
    missing = [task for task in tasks if task.folder not in folders and not _has_run(task)]
    saved = [Ledger.read(task).objects for task in present] if missing else []
    for lost in missing:
        typed = str(lost.job.source).removeprefix(manifest_folder)
        likeness = [
            SequenceMatcher(None, typed, str(task.job.source).removeprefix(manifest_folder)).ratio() for task in present
        ]
        nearest = max([ALIKE, *likeness])
        for task, objects, alike in zip(present, saved, likeness, strict=True):
            for name in lost.job.objects:
                if name not in task.job.objects and (name in objects or alike == nearest):
                    task.misspelt[name] = lost.job.source


def misspelling(task: Task, name: str) -> str:
    return (
        f"The row of {name!r} has the source {task.misspelt[name]}, which does not exist and may be a slip for "
        f"{task.job.source.name}. Correct that row, or remove it."
    )


def _has_run(task: Task) -> bool:
    result = Ledger.read(task).result
    return result is not None and result.source == str(task.job.source)
