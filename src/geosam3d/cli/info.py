"""The command that says what a scene holds. It loads no kernel, unless an object's coverage is not known yet."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import geosam3d as gs
from geosam3d.cli.options import Device, Json, SceneFolder
from geosam3d.cli.progress import progress_bars
from geosam3d.core.arguments import as_path
from geosam3d.core.arrays import Array
from geosam3d.core.errors import PromptError
from geosam3d.core.names import printable
from geosam3d.core.progress import print_notices

if TYPE_CHECKING:
    from geosam3d.recon.capture import Capture

_COVERAGE_VERSION = 1  # of what is kept in the scene's cache


def info(folder: SceneFolder, as_json: Json = False, device: Device = "cpu") -> None:
    """Show a scene's objects, its quality report and the seconds that each stage took."""
    with progress_bars():
        description = describe(folder, device, as_json)
    print(description)


def describe(folder: Path, device: str = "cpu", as_json: bool = False) -> str:
    from geosam3d.io.store import SceneStore
    from geosam3d.recon.capture import Capture

    capture = Capture(SceneStore(as_path(folder).absolute(), print_notices), "cpu")
    scene = cache(lambda: gs.Scene.open(folder, device=device))
    objects = {name: capture.own(name) for name in capture.store.object_names()}
    coverages = {name: _coverage(capture, selection, scene) for name, selection in objects.items()}
    return (_as_json if as_json else _as_text)(capture, objects, coverages)


def figures_of(selection: gs.Selection) -> dict[str, object]:
    return {"gaussians": int(selection.mask.sum()), "confidence": selection.confidence, "doubt": selection.doubt}


def _coverage(capture: "Capture", selection: gs.Selection, scene: Callable[[], "gs.Scene"]) -> dict[str, Any]:
    """Its `share`, `side` and `sentence`, or nothing."""

    def measure() -> dict[str, Array]:
        with suppress(PromptError):  # an empty object has no surface
            if coverage := scene().export.observed(selection):
                fields = asdict(coverage) | {"sentence": str(coverage)}
                return {name: np.array(value) for name, value in fields.items() if value is not None}
        return {}

    def read(arrays: dict[str, Array]) -> dict[str, Any]:
        return {name: float(value) if name == "share" else printable(str(value)) for name, value in arrays.items()}

    if capture.store.manifest.footage is None:
        return {}
    key = _COVERAGE_VERSION, capture.store.manifest.up, hashlib.sha256(np.packbits(selection.mask).data).hexdigest()
    return capture.store.cache.get("coverage", key, measure, read)


def _as_json(capture: "Capture", objects: dict[str, gs.Selection], coverages: dict[str, dict[str, Any]]) -> str:
    manifest = capture.store.manifest
    shown = {"source", "preset", "hold_out", "seconds", "mask_model", "operator"}
    records = [
        {"name": name, "category": selection.category_as(name)}
        | figures_of(selection)
        | {"observed": coverages[name].get("share"), "side_to_film": coverages[name].get("side")}
        for name, selection in objects.items()
    ]
    report = manifest.report and asdict(manifest.report)
    contents = {"gaussians": len(capture.gaussians), "report": report, "objects": records}
    return json.dumps(manifest.model_dump(mode="json", include=shown) | contents, indent=1)


def _as_text(capture: "Capture", objects: dict[str, gs.Selection], coverages: dict[str, dict[str, Any]]) -> str:
    from geosam3d.io.scale import read_scale

    manifest = capture.store.manifest
    rows = [
        ("Scene", f"{capture.store.folder}, from {manifest.source}"),
        ("Gaussians", f"{len(capture.gaussians):,}"),
    ]
    if report := manifest.report:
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
    choices = {"Mask model": manifest.mask_model, "Operator": manifest.operator}
    rows += [(role, choice.title) for role, choice in choices.items() if choice]
    first, scale = capture.keyframes[0], read_scale(capture.store)
    size = f"frame {first} is {capture.camera(first).width} x {capture.camera(first).height} pixels"
    rows += [
        ("Frame numbers", f"0 to {capture.poses.frames_total - 1}; {size}"),
        ("Scale", f"one scene unit is {scale:.6g} metres" if scale else "arbitrary"),
        ("Seconds", ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in manifest.seconds.items())),
    ]
    lines = [
        f"{name} ({each.mask.sum():,}), category {each.category_as(name)}. {coverages[name].get('sentence', '')}"
        for name, each in objects.items()
    ]
    rows += zip_longest(["Objects"], lines or ["none saved"], fillvalue="")
    return "\n".join(f"{key:<14}{value}".rstrip() for key, value in rows)
