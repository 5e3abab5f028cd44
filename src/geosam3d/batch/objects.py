"""A job's objects. One that was saved or corrected by hand is never replaced."""

from dataclasses import replace

import numpy as np

import geosam3d as gs
from geosam3d.batch.ledger import Ledger, ObjectRecord, contents, saved_key
from geosam3d.batch.task import JobResult, Task
from geosam3d.core.names import as_category, digest
from geosam3d.toolkit.notation import split_picture


def update_object(name: str, scene: "gs.Scene", task: Task, ledger: Ledger, result: JobResult) -> gs.Selection:
    """A new category in the manifest goes onto the object as it is, be it the batch's or corrected by hand."""
    spec, record = task.job.objects[name], ledger.objects.setdefault(name, ObjectRecord())
    selection = _update_mask(name, scene, task, ledger, result)
    if record.category != spec.category:
        category = spec.category or (as_category(spec.text[0]) if spec.text else None)
        if category != selection.category:
            is_ours, selection = ledger.wrote(name, selection), replace(selection, category=category)
            record.written += [saved_key(selection)] if is_ours else []
            ledger.write(task.folder)
            scene.save(name, selection, overwrite=True)
            record.written = record.written[-1:]
            result.redone.append(f"object {name}")
        record.category = spec.category
        ledger.write(task.folder)
    return selection


def _update_mask(name: str, scene: "gs.Scene", task: Task, ledger: Ledger, result: JobResult) -> gs.Selection:
    spec, record = task.job.objects[name], ledger.objects[name]
    frames = [split_picture(each)[0] for each in spec.mask], [split_picture(each)[0] for each in spec.scribble]
    key = digest(spec.model_dump(exclude={"mask", "scribble", "category"}), frames, spec.text and task.tools.siglip)
    pictures = [*map(contents, spec.pictures)]
    saved = scene.load(name) if name in scene.objects else None
    by_hand = saved is not None and not ledger.wrote(name, saved)
    # Pictures may be moved, or tidied away, without the loss of their object.
    same_pictures = record.pictures == digest(pictures) if all(pictures) else record.paths == spec.pictures
    same_prompts = record.prompts == key and same_pictures
    if saved is not None and same_prompts and (by_hand or record.segmenter == scene.segmenter_key):
        return saved

    selection = scene.segment(*spec.parsed(), level=spec.level)
    if not selection.mask.any():
        raise gs.GeoSamError("The prompts select nothing. Point at the middle of the object, in a clear frame.")
    if saved is not None and by_hand:
        if not np.array_equal(saved.mask, selection.mask):
            raise gs.GeoSamError(
                f"The scene has another {name!r}, saved by hand. Rename or delete it there, or rename this one."
            )
        selection = saved
    else:
        selection = replace(selection, category=spec.category or selection.category)
        record.prompts, record.written = "", [*record.written, saved_key(selection)]
        ledger.write(task.folder)
        is_ours = name in scene.objects and ledger.wrote(name, scene.load(name))  # segmenting may have taken long
        scene.save(name, selection, overwrite=is_ours)
        record.written = record.written[-1:]
        result.redone.append(f"object {name}")
    record.prompts, record.pictures, record.segmenter = key, digest(pictures), scene.segmenter_key
    record.paths = spec.pictures
    ledger.write(task.folder)
    return selection


def drop_objects_but(kept: set[str], scene: "gs.Scene", task: Task, ledger: Ledger, result: JobResult) -> None:
    """Delete the batch's other objects, which `export --all` would otherwise put into a training set."""
    for name in ledger.objects.keys() - kept:
        if name in scene.objects and not ledger.wrote(name, scene.load(name)):
            continue
        if name in scene.objects:
            scene.delete(name)
            result.notes.append(f"{name!r} is no longer in the manifest, so it was deleted from the scene.")
        del ledger.objects[name]
        ledger.write(task.folder)
