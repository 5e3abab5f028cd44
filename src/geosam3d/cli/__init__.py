"""Arguments in, results out. Results go to stdout; progress and errors go to stderr."""

import atexit
import gc
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from geosam3d.cli import batch, evaluate, export, frames, info, inventory, reconstruct, segment, serve
from geosam3d.core.errors import GeoSamError

app = typer.Typer(
    help="Click or name an object in a phone video and get it in 3D.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    reconstruct.demo,
    reconstruct.reconstruct,
    serve.app,
    frames.frames,
    segment.segment,
    batch.batch,
    export.export,
    export.scale,
    inventory.inventory,
    info.info,
    evaluate.evaluate,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("geosam3d"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print it and exit.")
    ] = False,
) -> None:
    pass


def _print_any_name() -> None:
    """Windows encodes redirected output in its old code page, which lacks most of the world's letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def main() -> None:
    _print_any_name()
    # Numba and SciPy make very many objects that live to the end, and scanning them is a fifth of a short command.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="geosam3d")
    except GeoSamError as error:
        sys.exit(f"Error: {error}")
