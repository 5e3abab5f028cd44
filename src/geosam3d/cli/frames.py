"""The command that shows where to click."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import geosam3d as gs
from geosam3d.cli.options import Device, Overwrite
from geosam3d.core.errors import InputError
from geosam3d.core.names import MANIFEST
from geosam3d.core.progress import print_notices
from geosam3d.io.atomic import check_free

MOST = 100  # frames on a sheet


def frames(
    source: Annotated[list[Path], Argument(help="A scene, or the footage that `reconstruct` takes.")],
    output: Annotated[Path, Option("--output", "-o", help="The picture to write.")] = Path("frames.png"),
    frame: Annotated[
        list[int] | None, Option(metavar="F", help="Show this frame. Repeat it for more; one alone is drawn large.")
    ] = None,
    count: Annotated[int, Option(min=1, max=MOST, help="How many to show, evenly spread, without --frame.")] = 12,
    overwrite: Overwrite = False,
    device: Device = "cpu",
) -> None:
    """Draw numbered frames under a pixel grid, to read off prompts such as --click 12:310,240."""
    from geosam3d.export.frame_sheet import frame_sheet
    from geosam3d.export.preview import check_suffix, write_pictures
    from geosam3d.geometry.samples import evenly, some_of
    from geosam3d.io.source import open_source

    check_suffix(output)
    check_free(output, overwrite)
    chosen = set(frame or ())
    if len(chosen) > MOST:
        raise InputError(f"A sheet has no room for {len(chosen)} frames. Choose up to {MOST}.")
    if len(source) == 1 and (source[0] / MANIFEST).exists():
        scene = gs.Scene.open(source[0], device=device, listener=print_notices)
        scene.store.check_not_own(output)
        keyframes = scene.keyframes  # they are sharp, and sure to have a camera
        chosen = chosen or set(some_of(keyframes, count))
        pictures = scene.pictures(chosen)
    elif footage := open_source(source).footage:
        chosen = chosen or set(evenly(len(footage), count))
        pictures = footage.read(chosen)
    else:
        raise InputError(
            f"{source[0]} has no frames until it is a scene. First run: geosam3d reconstruct SOURCE -o SCENE"
        )
    write_pictures(output, [frame_sheet(pictures, len(chosen))])
    print(output)
