"""The commands that write objects out, and that set the scale of what is written."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import geosam3d as gs
from geosam3d.cli.options import Device, Overwrite, SceneFolder
from geosam3d.cli.progress import progress_bars
from geosam3d.core.arguments import as_path
from geosam3d.core.errors import InputError
from geosam3d.export.kinds import FACES, KINDS, MIN_FACES, Trait, Up, kind_for
from geosam3d.toolkit.notation import parse_click

NAME = "{name}"
_KINDS_HELP = f"What to write: {', '.join(KINDS)}. Default: by the suffix."


def export(
    folder: SceneFolder,
    output: Annotated[
        list[str],
        Option(
            "--output",
            "-o",
            metavar="[KIND=]PATH",
            help=f"A file or folder; repeat it for more. With {NAME} in the path, each object gets its own.",
        ),
    ],
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...", help="Saved objects.")] = None,
    everything: Annotated[bool, Option("--all", help="All saved objects.")] = False,
    kind: Annotated[str | None, Option("--as", metavar="KIND", help=_KINDS_HELP)] = None,
    trim: Annotated[
        bool | None, Option("--trim/--no-trim", help="Refit it to the frames. Default: unless it was imported.")
    ] = None,
    upright: Annotated[bool, Option("--upright", help="Stand it on the origin, as meshes always are.")] = False,
    up: Annotated[Up | None, Option(help="Stand it upright along this axis, not the format's own.")] = None,
    metres: Annotated[bool, Option("--metres/--scene-units", help="Use the known length, if there is one.")] = True,
    patch: Annotated[bool, Option(help="In the scene without it, patch the hole.")] = True,
    stride: Annotated[int, Option(min=1, help="Take every Nth frame.")] = 1,
    all_frames: Annotated[bool, Option("--all-frames", help="In training data, keep blurred and like frames.")] = False,
    faces: Annotated[int, Option(min=MIN_FACES, help="The most faces in a mesh.")] = FACES,
    texture: Annotated[bool, Option(help="Give meshes a UV texture, and not just vertex colours.")] = True,
    mass: Annotated[float | None, Option(metavar="KG", help="One object's mass, for a simulator.")] = None,
    density: Annotated[float | None, Option(metavar="KG/M3", help="The objects' density, for a simulator.")] = None,
    merge: Annotated[list[Path] | None, Option(metavar="SCENE", help="Another scene for the training data.")] = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
) -> None:
    """Write saved objects as splats, meshes, rigid bodies, pictures, measurements or training data."""
    from geosam3d.core.names import slug
    from geosam3d.export.targets import check_target

    with progress_bars() as listener:
        scene, *others = (gs.Scene.open(each, device=device, listener=listener) for each in (folder, *(merge or [])))
        if names and everything:
            raise InputError("Both names and --all were given. Give one or the other.")
        jobs: list[tuple[str, list[str] | None, Path]] = []
        for typed in output:
            prefix, equals, rest = typed.partition("=")
            named_kind, pattern = (prefix, rest) if equals and prefix in KINDS else (kind, typed)
            pattern = str(as_path(pattern))  # a shell leaves ~ alone in quotes and after KIND=
            key = kind_for(named_kind, Path(pattern)).key
            if not (names or everything) and KINDS[key].needs_objects():
                known = ", ".join(map(repr, scene.objects)) or "none yet"
                raise InputError(f"No object was named (the scene has {known}). Name some, or add --all.")
            each = dict.fromkeys(names or scene.export.exportable()) if NAME in pattern else {}
            jobs += [(key, [name], Path(pattern.replace(NAME, slug(name)))) for name in each]
            chosen = scene.export.exportable() if everything and Trait.INVENTORY in KINDS[key].traits else names
            jobs += [] if each else [(key, chosen or None, Path(pattern))]
        places = [path.resolve() for _, _, path in jobs]
        for (key, _, path), place in zip(jobs, places, strict=True):  # so that a slip leaves nothing half done
            check_target(scene.store, path, KINDS[key].folder, overwrite)
            if sum(place.is_relative_to(other) for other in places) > 1:
                raise InputError(f"Two exports would be written at {path}. Give each a place of its own.")
        said: set[gs.Notice] = set()

        def listen_once(event: gs.Progress | gs.Notice | gs.Snapshot) -> None:
            if not (isinstance(event, gs.Notice) and event in said):
                listener(event)
            said.update([event] if isinstance(event, gs.Notice) else [])

        for key, objects, path in jobs:
            scene.export.write(
                key,
                objects,
                path,
                overwrite=overwrite,
                trim=trim,
                upright=upright,
                up=up,
                metres=metres,
                patch=patch,
                stride=stride,
                all_frames=all_frames,
                faces=faces,
                texture=texture,
                mass=mass,
                density=density,
                merge=others,
                listener=listen_once,
            )
            print(path)


def scale(
    folder: SceneFolder,
    metres: Annotated[float | None, Option(help="The known length.")] = None,
    height_of: Annotated[str | None, Option(metavar="NAME", help="It is this saved object's height.")] = None,
    between: Annotated[
        tuple[str, str] | None, Option(metavar="F:X,Y F:X,Y", help="It is the distance between these two pixels.")
    ] = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
) -> None:
    """Give one known length, which puts every export in metres. With no option, show the scale."""
    with progress_bars() as listener:
        exporter = gs.Scene.open(folder, device=device, listener=listener).export
        if metres is not None and height_of is not None and between is None:
            exporter.set_height(height_of, metres, overwrite=overwrite)
        elif metres is not None and height_of is None and between is not None:
            first, second = (parse_click(each, True) for each in between)
            exporter.set_distance(first, second, metres, overwrite=overwrite)
        elif (metres, height_of, between) != (None, None, None):
            raise InputError("A length needs --metres, and either --height-of NAME or --between F:X,Y F:X,Y.")
    known = exporter.metres_per_unit
    print(f"One scene unit is {known:.6g} metres." if known else "The scale is arbitrary: no length is known.")
