"""The command that writes objects out."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import geosam3d as gs
from geosam3d.cli.options import Overwrite, SceneFolder
from geosam3d.io.atomic import check_free


def export(
    folder: SceneFolder,
    name: Annotated[str, Argument(help="A saved object.")],
    output: Annotated[Path, Option("--output", "-o", help="A splat (.ply) or a turntable (.gif, .webp).")],
    trim: Annotated[bool, Option(help="Shorten or drop the Gaussians that stick out of a splat.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Write a saved object on its own."""
    from geosam3d.export.preview import ANIMATIONS, write_pictures

    scene = gs.Scene.open(folder)
    selection = scene.load(name)
    check_free(output, overwrite)
    scene.store.check_not_own(output)
    if output.suffix.lower() in ANIMATIONS:
        write_pictures(output, scene.export.turntable(selection))
    else:
        gs.write_splat(output, scene.export.extract(selection, trim=trim))
    print(output)
