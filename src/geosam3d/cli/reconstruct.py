"""The commands that make scenes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import geosam3d as gs
from geosam3d.cli.info import describe
from geosam3d.cli.options import Device, MaskModel, Operator, Overwrite, Preset, Sam
from geosam3d.cli.progress import progress_bars
from geosam3d.io.atomic import check_free

DEMO_CLICK = gs.Click(frame=26, x=195, y=235)


def reconstruct(
    source: Annotated[
        list[Path], Argument(help="Videos, photos, or folders or ZIPs of them. Or one posed data set, or one splat.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The scene folder to make.")],
    preset: Preset = "default",
    hold_out: Annotated[int, Option(help="Keep every Nth frame out of the fit, to measure on.")] = 0,
    cameras: Annotated[Path | None, Option(help="A splat's cameras: a COLMAP model or a JSON file.")] = None,
    images: Annotated[Path | None, Option(help="The folder of the posed photos, if not beside the cameras.")] = None,
    up: Annotated[str | None, Option(help="Which way is up in the scene: +z, -y, or X,Y,Z.")] = None,
    depth_prior: Annotated[str | None, Option(help="Depth Anything V2 weights: a hub name or a folder.")] = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    sam: Sam = None,
    mask_model: MaskModel = None,
    operator: Operator = None,
) -> None:
    """Turn footage or a splat into a scene that is ready to click."""
    with progress_bars() as listener:
        scene = gs.reconstruct(
            source,
            output,
            preset=preset,
            hold_out=hold_out,
            overwrite=overwrite,
            cameras=cameras,
            images=images,
            up=up,
            device=device,
            sam=sam,
            mask_model=mask_model,
            operator=operator,
            depth_prior=depth_prior,
            listener=listener,
        )
    print(describe(scene.folder))


def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder for the results.")] = Path("geosam3d-demo"),
    preset: Preset = "default",
    overwrite: Overwrite = False,
    device: Device = "auto",
    sam: Sam = None,
) -> None:
    """Reconstruct the bundled clip, click its chair, and write the chair as a splat and an animation."""
    from geosam3d.export.preview import write_pictures

    splat, picture, animation = results = [output / f"chair{suffix}" for suffix in (".ply", ".png", ".gif")]
    for path in results:
        check_free(path, overwrite)
    with progress_bars() as listener:
        scene = gs.reconstruct(gs.DEMO_CLIP, output / "scene", preset=preset, device=device, sam=sam, listener=listener)
        chair = scene.segment(DEMO_CLICK)
        if overwrite or "chair" not in scene.objects:
            scene.save("chair", chair, overwrite=overwrite)
        gs.write_splat(splat, scene.export.extract(chair))
        write_pictures(picture, [scene.export.preview(chair)])
        write_pictures(animation, scene.export.turntable(chair))
    print(*results, sep="\n")
