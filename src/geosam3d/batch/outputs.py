"""A job's exports. Files that the batch did not write, or that were changed since, are never replaced."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import geosam3d as gs
from geosam3d.batch.ledger import ExportRecord, Ledger, contents, fingerprint
from geosam3d.batch.order import Order
from geosam3d.batch.schema import Export
from geosam3d.toolkit import digest

_DRAFTS = ".drafts"
_UNITLESS = ("labels", "preview", "turntable", "overlay", "masks", "coco", "yolo")


def update_output(
    export: Export,
    path: str,
    objects: dict[str, gs.Selection],
    scene: "gs.Scene",
    order: Order,
    ledger: Ledger,
    listener: Callable[[Any], None],
) -> bool:
    """Whether it had to be written."""
    options = export.model_dump(exclude={"kind", "path"})
    scale = None if export.kind in _UNITLESS else scene.export.metres_per_unit
    subjects = [(name, fingerprint(each)) for name, each in objects.items()]
    key = digest(export.kind, options, scale, subjects or scene.gaussians.means.tobytes())
    target, record = order.folder / path, ledger.exports.setdefault(path, ExportRecord())
    if record.key == key and all((target / name).is_file() for name in record.written[-1]):
        return False

    _check_is_ours(target, record)
    drafts = order.folder / _DRAFTS
    shutil.rmtree(drafts, ignore_errors=True)
    try:
        draft = scene.export.write(export.kind, objects, drafts / "new" / target.name, listener=listener, **options)
        _check_is_ours(target, record)
        record.key, record.written = "", [*record.written, contents(draft)]
        ledger.write(order)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            target.rename(drafts / "old")
        draft.rename(target)
    finally:
        shutil.rmtree(drafts, ignore_errors=True)
    record.key, record.written = key, record.written[-1:]
    ledger.write(order)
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
