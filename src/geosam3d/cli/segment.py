"""The command that selects an object."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import geosam3d as gs
from geosam3d.cli.options import Device, MaskModel, Operator, Overwrite, Preset, Remember, Sam, Siglip
from geosam3d.cli.progress import progress_bars
from geosam3d.core.errors import InputError, PromptError
from geosam3d.core.prompts import Prompt
from geosam3d.toolkit.notation import parse_box, parse_click, parse_mask, parse_scribble

_FRAMES = "Find F:X,Y with: geosam3d frames SCENE"


def segment(
    source: Annotated[Path, Argument(metavar="SCENE", help="A scene, or anything that `reconstruct` takes.")],
    name: Annotated[str, Option(help="The name to save the object under.")],
    category: Annotated[
        str | None, Option(help="Its class in training sets. Default: the --text, or the name without a last number.")
    ] = None,
    click: Annotated[list[str] | None, Option(metavar="F:X,Y", help=f"A pixel on the object. {_FRAMES}")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="F:X,Y", help="A pixel that is not on it.")] = None,
    box: Annotated[list[str] | None, Option(metavar="F:X0,Y0,X1,Y1", help="A box round it.")] = None,
    mask: Annotated[list[str] | None, Option(metavar="F:PICTURE", help="A picture that is white on it.")] = None,
    scribble: Annotated[list[str] | None, Option(metavar="F:PICTURE", help="A picture of strokes on it.")] = None,
    text: Annotated[list[str] | None, Option(metavar="WORDS", help="Its name, in English.")] = None,
    level: Annotated[Literal["part", "object", "group"], Option(help="How much a click means.")] = "object",
    grow: Annotated[int, Option(help="Rings of Gaussians to add, or if negative to take off.")] = 0,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The scene folder for footage. Default: its name plus -scene.")
    ] = None,
    preset: Preset = "default",
    overwrite: Overwrite = False,
    device: Device = "auto",
    sam: Sam = None,
    siglip: Siglip = None,
    mask_model: MaskModel = None,
    operator: Operator = None,
    remember: Remember = False,
) -> None:
    """Select an object, save it in the scene, and draw it from several sides. Prompts can be repeated and mixed."""
    from geosam3d.core.names import MANIFEST, check_category, check_name
    from geosam3d.export.preview import write_pictures
    from geosam3d.segment.checks import check_prompts

    prompts: list[Prompt] = [parse_click(each, True) for each in click or []]
    prompts += [parse_click(each, False) for each in exclude or []]
    for parse, typed in ((parse_box, box), (parse_mask, mask), (parse_scribble, scribble), (gs.Text, text)):
        prompts += [parse(each) for each in typed or []]
    if not prompts:
        raise PromptError(f"There is no prompt. Add --click F:X,Y, --box F:X0,Y0,X1,Y1 or --text WORDS. {_FRAMES}")
    check_name(name)
    if category is not None:
        check_category(category)
    if output and (source / MANIFEST).exists() and output.resolve() != source.resolve():
        raise InputError(
            f"{source} is a scene already, and the object is saved there, so nothing would be written to {output}. "
            "Leave out -o. To get the object as a file, then run: geosam3d export SCENE NAME -o FILE"
        )
    models: dict[str, Any] = {"device": device, "sam": sam, "mask_model": mask_model, "operator": operator}
    with progress_bars() as listener:
        if not (source / MANIFEST).exists():
            from geosam3d.io.source import open_source

            if footage := open_source(source).footage:
                check_prompts(tuple(prompts), footage.size)  # a slip should not cost a reconstruction
            folder = output or Path(f"{source.resolve().stem}-scene")
            gs.reconstruct(source, folder, preset=preset, listener=listener, **models)
            source = folder
        scene = gs.Scene.open(source, siglip=siglip, remember=remember, listener=listener, **models)
        scene.store.check_unused(name, overwrite)
        selection = scene.segment(*prompts, level=level)
        if grow:
            selection = scene.grow(selection, grow) if grow > 0 else scene.shrink(selection, -grow)
        with ThreadPoolExecutor(1) as pool:
            preview = pool.submit(copy_context().run, partial(scene.export.preview, selection, trim=False))
            notes = [selection.doubt] if selection.doubt else []
            notes += _other_levels(scene, prompts, selection) if level == "object" and not grow else []
            notes += _other_matches(scene, text or [])
    picture = preview.result()
    scene.save(name, selection, category=category, overwrite=overwrite)
    write_pictures(scene.store.preview_path(name), [picture])
    print(f"{name}: {selection.mask.sum():,} Gaussians, confidence {selection.confidence:.2f}, saved in {source}")
    print(f"Preview: {scene.store.preview_path(name)}")
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)


def _other_levels(scene: "gs.Scene", prompts: list[Prompt], whole: gs.Selection) -> list[str]:
    notes = ["--level part may give a part of it."] if scene.segmenter.may_have_part(tuple(prompts)) else []
    if ((group := scene.segment(*prompts, level="group").mask) != whole.mask).any():
        notes.append(f"--level group gives {group.sum():,} Gaussians.")
    return notes


def _other_matches(scene: "gs.Scene", texts: list[str]) -> list[str]:
    notes = []
    for words in texts:
        if (matches := len(scene.segmenter.match(words).candidates)) > 1:
            notes.append(f"{matches} objects match {words!r}. List them with: geosam3d inventory SCENE --text WORDS")
    return notes
