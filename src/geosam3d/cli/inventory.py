"""The command that lists a scene's objects, with no prompt."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import geosam3d as gs
from geosam3d.cli.info import figures_of
from geosam3d.cli.options import Device, Json, MaskModel, Operator, Overwrite, Remember, Sam, SceneFolder, Siglip
from geosam3d.cli.progress import progress_bars
from geosam3d.core.errors import InputError
from geosam3d.core.names import check_category
from geosam3d.io.atomic import check_free


def inventory(
    folder: SceneFolder,
    output: Annotated[Path | None, Option("--output", "-o", help="A picture of the numbered thumbnails.")] = None,
    names: Annotated[bool, Option("--names", help="Add a model's guess at a name, where one fits.")] = False,
    text: Annotated[
        str | None, Option(metavar="WORDS", help="List only what these words name, with each match.")
    ] = None,
    save: Annotated[str | None, Option(metavar="STEM", help="Save them as STEM-1, STEM-2, ...")] = None,
    category: Annotated[
        str | None, Option(help="The saved objects' class in training sets. Default: the --text, or the STEM.")
    ] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
    device: Device = "auto",
    sam: Sam = None,
    siglip: Siglip = None,
    mask_model: MaskModel = None,
    operator: Operator = None,
    remember: Remember = False,
) -> None:
    """List every object in a scene, with no prompt. Sizes are length, width and height in scene units."""
    from geosam3d.export.preview import check_suffix, contact_sheet, write_pictures

    if category is not None:
        check_category(category)
        if save is None:
            raise InputError("A category belongs to saved objects. Add --save STEM, or leave out --category.")
    if output:
        check_suffix(output)
        check_free(output, overwrite)
    with progress_bars() as listener:
        scene = gs.Scene.open(
            folder,
            device=device,
            sam=sam,
            siglip=siglip,
            mask_model=mask_model,
            operator=operator,
            remember=remember,
            listener=listener,
        )
        items = dict(enumerate(scene.inventory(names=names, text=text), 1))
    if save is not None:
        for number in items:
            scene.store.check_unused(f"{save}-{number}", overwrite)
        for number, item in items.items():
            scene.save(f"{save}-{number}", item.selection, category=category, overwrite=overwrite)
    if output:
        write_pictures(
            output, [contact_sheet({f"{n} {item.label or ''}": item.thumbnail for n, item in items.items()})]
        )
    if as_json:
        records = [
            {"number": number, "label": item.label, "center": item.center.tolist(), "size": item.size.tolist()}
            | ({} if text is None else {"match": item.match})
            | figures_of(item.selection)
            for number, item in items.items()
        ]
        print(json.dumps(records, indent=1))
        return
    print(f"{'':>3}  {'Gaussians':>9}  {'size':<18}  confidence{'' if text is None else '  match'}")
    for number, item in items.items():
        size, selection = " x ".join(f"{side:.2f}" for side in item.size), item.selection
        figures = f"{selection.confidence:<10.2f}" + ("" if item.match is None else f"  {item.match:<5.2f}")
        print(f"{number:>3}  {selection.mask.sum():>9,}  {size:<18}  {figures}  {item.label or ''}")
