"""The commands that say what a scene holds."""

import json
from contextlib import suppress
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import geosam3d as gs
from geosam3d.cli.options import Device, Json, MaskModel, Operator, Overwrite, Remember, Sam, SceneFolder, Siglip
from geosam3d.cli.progress import progress_bars
from geosam3d.core.errors import InputError, PromptError
from geosam3d.core.names import check_category
from geosam3d.core.progress import print_notices
from geosam3d.io.atomic import check_free

if TYPE_CHECKING:
    from geosam3d.assets.coverage import Coverage


def info(folder: SceneFolder, as_json: Json = False, device: Device = "cpu") -> None:
    """Show a scene's objects, its quality report and the seconds that each stage took."""
    scene = gs.Scene.open(folder, device=device, listener=print_notices)
    if not as_json:
        print(describe(scene))
        return
    shown = {"source", "preset", "hold_out", "seconds", "mask_model", "operator"}
    summary = scene.store.manifest.model_dump(mode="json", include=shown)
    objects = [_object_record(scene, name) for name in scene.objects]
    summary |= {"gaussians": len(scene.gaussians), "report": scene.report and asdict(scene.report), "objects": objects}
    print(json.dumps(summary, indent=1))


def describe(scene: "gs.Scene") -> str:
    rows = [
        ("Scene", f"{scene.folder}, from {scene.store.manifest.source}"),
        ("Gaussians", f"{len(scene.gaussians):,}"),
    ]
    if report := scene.report:
        on_demand = report.frames_total - report.frames_tried
        posed = f"{report.frames_posed} of {report.frames_tried}, {report.keyframes} of them fitted"
        rows += [
            ("Frames posed", posed + (f"; {on_demand} more are posed on demand" if on_demand else "")),
            ("Parallax", f"{report.parallax_degrees:.1f} degrees"),
            ("Blur", f"{report.blur:.2f} (0.5 is sharp, 1 has no detail)"),
            ("Fit", f"{report.fit_psnr:.1f} dB; points reproject to {report.reprojection_error:.2f} px"),
            ("Coverage", f"{report.coverage:.0%} of the depth is confirmed by other views"),
            ("Motion", f"seen in {report.moving:.0%} of the fitted frames"),
            *(("Warning", warning) for warning in report.warnings),
        ]
    else:
        rows.append(("Fit", "none: the splat was imported"))
    choices = {"Mask model": scene.store.manifest.mask_model, "Operator": scene.store.manifest.operator}
    rows += [(role, choice.title) for role, choice in choices.items() if choice]
    first, scale = scene.keyframes[0], scene.export.metres_per_unit
    size = f"frame {first} is {scene.camera(first).width} x {scene.camera(first).height} pixels"
    rows += [
        ("Frame numbers", f"0 to {scene.frame_count - 1}; {size}"),
        ("Scale", f"one scene unit is {scale:.6g} metres" if scale else "arbitrary"),
        ("Seconds", ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in scene.seconds.items())),
    ]
    objects = [_described_object(scene, name) for name in scene.objects] or ["none saved"]
    rows += zip_longest(["Objects"], objects, fillvalue="")
    return "\n".join(f"{key:<14}{value}" for key, value in rows)


def _object_record(scene: "gs.Scene", name: str) -> dict[str, object]:
    selection = scene.load(name)
    observed = _observed(scene, selection)
    seen = {"observed": observed and observed.share, "side_to_film": observed and observed.side}
    return {"name": name, "category": selection.category_as(name)} | _figures(selection) | seen


def _described_object(scene: "gs.Scene", name: str) -> str:
    selection = scene.load(name)
    about = f"{name} ({selection.mask.sum():,}), category {selection.category_as(name)}."
    return f"{about} {_observed(scene, selection) or ''}".rstrip()


def _observed(scene: "gs.Scene", selection: gs.Selection) -> "Coverage | None":
    with suppress(PromptError):  # an empty object has no surface
        return scene.export.observed(selection)
    return None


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
            | _figures(item.selection)
            for number, item in items.items()
        ]
        print(json.dumps(records, indent=1))
        return
    print(f"{'':>3}  {'Gaussians':>9}  {'size':<18}  confidence{'' if text is None else '  match'}")
    for number, item in items.items():
        size, selection = " x ".join(f"{side:.2f}" for side in item.size), item.selection
        figures = f"{selection.confidence:<10.2f}" + ("" if item.match is None else f"  {item.match:<5.2f}")
        print(f"{number:>3}  {selection.mask.sum():>9,}  {size:<18}  {figures}  {item.label or ''}")


def _figures(selection: gs.Selection) -> dict[str, object]:
    return {"gaussians": int(selection.mask.sum()), "confidence": selection.confidence, "doubt": selection.doubt}
