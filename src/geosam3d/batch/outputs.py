"""A job's exports. Files that the batch did not write, or that were changed since, are never replaced."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import geosam3d as gs
from geosam3d.batch.ledger import ExportRecord, Ledger, contents
from geosam3d.batch.schema import Export
from geosam3d.batch.task import Task
from geosam3d.core.names import digest
from geosam3d.export.kinds import Trait

_DRAFTS = ".drafts"


def update_output(
    export: Export,
    path: str,
    objects: dict[str, gs.Selection],
    scene: "gs.Scene",
    task: Task,
    ledger: Ledger,
    listener: Callable[[Any], None],
) -> bool:
    """Whether it had to be written."""
    options = export.model_dump(exclude={"kind", "path"})
    scale = scene.export.metres_per_unit if Trait.SPATIAL in gs.EXPORT_KINDS[export.kind].traits else None
    subjects = [(name, each.key) for name, each in objects.items()]
    key = digest(export.kind, options, scale, subjects or scene.gaussians.means.tobytes())
    target, record = task.folder / path, ledger.exports.setdefault(path, ExportRecord())
    if record.key == key and all((target / name).is_file() for name in record.written[-1]):
        return False

    _check_is_ours(target, record)
    drafts = task.folder / _DRAFTS
    shutil.rmtree(drafts, ignore_errors=True)
    try:
        draft = scene.export.write(export.kind, objects, drafts / "new" / target.name, listener=listener, **options)
        _check_is_ours(target, record)
        record.key, record.written = "", [*record.written, contents(draft)]
        ledger.write(task)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            target.rename(drafts / "old")
        draft.rename(target)
    finally:
        shutil.rmtree(drafts, ignore_errors=True)
    record.key, record.written = key, record.written[-1:]
    ledger.write(task)
    return True


def _check_is_ours(target: Path, record: ExportRecord) -> None:
    written = {item for version in record.written for item in version.items()}
    foreign = [name for name, _ in contents(target).items() - written]
    for each in target.rglob("*"):
        name = each.relative_to(target).as_posix()
        if each.is_symlink() or (each.is_dir() and not any(file.startswith(f"{name}/") for file, _ in written)):
            foreign.append(name)
    if foreign or target.is_symlink():
        raise gs.GeoSamError(
            f"{target / min(foreign, default='.')} is not as the batch wrote it, so it is not replaced. Move it away."
        )
