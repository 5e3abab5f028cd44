"""A job's exports. Files that the batch did not write, or that were changed since, are never replaced."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import geosam3d as gs
from geosam3d.batch.ledger import ExportRecord, Ledger, contents, with_companions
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
    key = export_key(export, [scene], [*objects.items()])
    write = partial(scene.export.write, export.kind, objects, listener=listener, **export.options)
    return update_files(task.folder, path, key, ledger, write)


def export_key(export: Export, scenes: list["gs.Scene"], objects: list[tuple[str, gs.Selection]]) -> str:
    """Follows all that decides what the export holds."""
    traits = gs.EXPORT_KINDS[export.kind].traits
    sources = [
        (
            scene.segmenter_key if Trait.INVENTORY in traits else scene.store.manifest.gaussians_key,
            scene.export.metres_per_unit if Trait.SPATIAL in traits else None,
            scene.up.tolist(),
        )
        for scene in scenes
    ]
    subjects = [(name, each.key, each.category_as(name)) for name, each in objects]
    return digest(export.kind, export.options, sources, subjects)


def update_files(folder: Path, path: str, key: str, ledger: Ledger, write: Callable[[Path], Path]) -> bool:
    """Have `write` make a file or a folder, unless the one at `path` is whole and has this key. Whether it had to."""
    records = {folder / part: ledger.exports.setdefault(part, ExportRecord()) for part in with_companions(path)}
    if all(_is_up_to_date(target, record, key) for target, record in records.items()):
        return False

    def check_are_ours() -> None:
        for target, record in records.items():
            _check_is_ours(target, record)

    check_are_ours()
    drafts = folder / _DRAFTS
    shutil.rmtree(drafts, ignore_errors=True)
    try:
        new = write(drafts / "new" / Path(path).name).parent
        check_are_ours()
        for target, record in records.items():
            record.key, record.written = "", [*record.written, contents(new / target.name)]
        ledger.write(folder)
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        for target in records:
            if target.exists():
                target.rename(drafts / f"old-{target.name}")
            if (new / target.name).exists():
                (new / target.name).rename(target)
    finally:
        shutil.rmtree(drafts, ignore_errors=True)
    for record in records.values():
        record.key, record.written = key, record.written[-1:]
    ledger.write(folder)
    return True


def _is_up_to_date(target: Path, record: ExportRecord, key: str) -> bool:
    return record.key == key and all((target / name).is_file() for name in record.written[-1])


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
