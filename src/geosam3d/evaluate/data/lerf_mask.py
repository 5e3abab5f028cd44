"""A scene of LERF-Mask: posed photos, and in its test views a true mask for each name.

It needs images/, images_train/, sparse/ and test_mask/VIEW/NAME.png. The test views are the posed photos outside
images_train/, numbered in name order. Each name is a text prompt, scored in the views that have a mask for it.
"""

from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.core.prompts import Text
from geosam3d.evaluate.data.files import listed
from geosam3d.evaluate.data.labelled import Labelled, Thing
from geosam3d.evaluate.data.posed import outlines_of, read_views, stage_views

DATASET = "lerf-mask"


def load_lerf_mask(folder: Path, work: Path) -> Labelled:
    views = read_views(folder / "sparse", folder / "images")
    training = {photo.stem for photo in listed(folder / "images_train", "*")}
    if not training:
        raise InputError(f"{folder} has no images_train/, which tells the test views apart. Download it too.")
    tests = sorted(views.places.keys() - training)  # in the plain order by which Gaussian Grouping numbers them
    # A training photo that failed to download would pass for a test view, and shift the numbers of the real ones.
    named = [view.startswith("test") for view in tests]
    if any(named) and not all(named):
        raise InputError(f"{folder / 'images_train'} lacks {tests[named.index(False)]}. Copy the folder again.")
    view_of = {str(number): view for number, view in enumerate(tests)}
    files = listed(folder / "test_mask", "*/*.png")
    if not files:
        raise InputError(f"There are no masks in {folder / 'test_mask'}. It needs files like 0/<name>.png.")
    if strays := {file.parent for file in files if file.parent.name not in view_of}:
        raise InputError(
            f"{min(strays)} is not the number of a test view: {len(tests)} posed photos are outside images_train/. "
            "Check that the copy is complete."
        )
    ids = {text: thing for thing, text in enumerate(sorted({file.stem for file in files}), 1)}
    masks = {(view_of[file.parent.name], ids[file.stem]): file for file in files}
    stage = stage_views(folder.name, views, tests, work)
    return Labelled(
        name=folder.name,
        dataset=DATASET,
        source=stage.source,
        things=[Thing(thing, text, {"text": (Text(text),)}) for text, thing in ids.items()],
        outline=outlines_of(masks, views, stage.frames),
        prompt_frames=[],
        scored_frames=sorted({stage.frames[view] for view, _ in masks}),
        truth_files=sorted(files),
        hold_out=stage.hold_out,
    )
