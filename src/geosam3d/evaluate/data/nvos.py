"""A scene of NVOS: LLFF's undistorted photos, scribbles in one of them, and the true mask in another.

It needs the labels' masks/, reference_image/ and scribbles/. Beside them or up to two levels above, directly or in one
more folder, it needs NeX's SCENE_undistort/ with images/ and dense/sparse/: the masks do not fit the original photos.
The positive and negative scribbles are one prompt. The two tasks in `horns` share a reconstruction.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.core.prompts import Scribble
from geosam3d.evaluate.data.files import listed
from geosam3d.evaluate.data.labelled import Labelled, Thing
from geosam3d.evaluate.data.posed import PosedViews, outlines_of, read_views, stage_views

DATASET = "nvos"
STROKES = {"pos_*.png": True, "neg_*.png": False}


def tasks_by_scene(labels: Path) -> dict[str, list[str]]:
    """The tasks horns_center and horns_left are two objects in the scene horns."""
    scenes: dict[str, list[str]] = {}
    for task in listed(labels / "masks", "*/"):
        scenes.setdefault(task.name.partition("_")[0], []).append(task.name)
    return scenes


def load_nvos(labels: Path, scene: str, tasks: Sequence[str], work: Path) -> Labelled:
    """Each of `tasks` is one object in `scene`, and has a folder in masks/, reference_image/ and scribbles/."""
    photos = _photos_of(labels, scene)
    views = read_views(photos / "dense" / "sparse", photos / "images")  # sparse/0 is for the distorted photos
    masks, references, marked = {}, {}, []
    for thing, task in enumerate(tasks, 1):
        mask = _only(labels / "masks" / task, "*_mask.png")
        masks[_view(views, mask), thing] = mask
        marked.append(_only(labels / "reference_image" / task, "*.[jJpP][pPnN][gG]"))
        references[thing] = _view(views, marked[-1])
    targets = {view for view, _ in masks}
    if both := targets & set(references.values()):
        raise InputError(f"{min(both)} is both scribbled on and scored in {labels}. Use another view for one of them.")
    strokes = {
        task: {_only(labels / "scribbles" / task, pattern): positive for pattern, positive in STROKES.items()}
        for task in tasks
    }
    stage, things = stage_views(scene, views, targets, work), []
    for thing, task in enumerate(tasks, 1):
        view = references[thing]
        scribbles = [Scribble(stage.frames[view], views.coverage(f, view) > 0, on) for f, on in strokes[task].items()]
        things.append(Thing(thing, task.replace("_", " "), {"scribble": tuple(scribbles)}))
    return Labelled(
        name=scene,
        dataset=DATASET,
        source=stage.source,
        things=things,
        outline=outlines_of(masks, views, stage.frames),
        prompt_frames=[],
        scored_frames=sorted(stage.frames[view] for view in targets),
        truth_files=[*masks.values(), *marked, *(file for task in tasks for file in strokes[task])],
        hold_out=stage.hold_out,
    )


def _photos_of(labels: Path, scene: str) -> Path:
    """They are a download of their own, so they are looked for around the labels."""
    name, labels = f"{scene}_undistort", labels.resolve()
    for base in (labels, *labels.parents[:2]):
        for folder in (base, *listed(base, "*/")):
            if os.path.lexists(folder / name):  # which is false, and no error, inside a folder that is closed to us
                return folder / name
    raise InputError(f"There is no {name} folder near {labels}. Put it there from NeX's undistorted LLFF photos.")


def _only(folder: Path, pattern: str) -> Path:
    files = listed(folder, pattern)
    if len(files) != 1:
        raise InputError(f"{folder} needs one file like {pattern}, and has {len(files)}. Unpack NVOS's labels again.")
    return files[0]


def _view(views: PosedViews, file: Path) -> str:
    view = file.stem.removesuffix("_mask")
    if view not in views.places:
        raise InputError(f"{file} is for a photo that {views.photos.path} does not list. Use the same scene's photos.")
    return view
