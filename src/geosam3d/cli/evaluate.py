"""The command that runs the study."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from geosam3d.cli.options import Device, MaskModel, Sam, Siglip
from geosam3d.cli.progress import progress_bars

COLUMNS = ("iou", "blended_iou", "ap", "leakage", "variance", "ms")


def evaluate(
    data: Annotated[
        list[str] | None,
        Argument(help="Labelled captures, folders of them, topology or generated. Default: the last two."),
    ] = None,
    output: Annotated[Path, Option("--output", "-o", help="The folder for the results. A run resumes there.")] = Path(
        "geosam3d-evaluation"
    ),
    quick: Annotated[bool, Option("--quick", help="Two shapes, one draft room, no text, less scaling.")] = False,
    study: Annotated[
        list[str] | None,
        Option(help="operators, prompts, sensitivity, features, product, text or scaling. Default: all of them."),
    ] = None,
    operator: Annotated[
        list[str] | None, Option(metavar="NAME|module:Class", help="One to compare. Default: all, the built-in ones.")
    ] = None,
    tune_on: Annotated[
        list[str] | None, Option(metavar="DATA", help="Other scenes, to tune every operator on.")
    ] = None,
    seed: Annotated[int, Option(help="Picks the generated scenes and the prompts.")] = 0,
    preset: Annotated[Literal["draft", "default", "high"] | None, Option(help="Of the reconstructions.")] = None,
    device: Device = "auto",
    sam: Sam = None,
    siglip: Siglip = None,
    mask_model: MaskModel = None,
) -> None:
    """Compare operators against ground truth, and write JSON, CSV and an HTML report. Options can be repeated."""
    from rich.console import Console
    from rich.table import Table

    from geosam3d.evaluate import evaluate as run
    from geosam3d.evaluate.pipeline import REPORT
    from geosam3d.evaluate.report.page import HEADINGS, cell
    from geosam3d.evaluate.summary import grouped

    with progress_bars() as listener:
        results = run(
            data or (),
            output,
            quick=quick,
            studies=study or (),
            operators=operator or (),
            tune_on=tune_on or (),
            seed=seed,
            preset=preset,
            device=device,
            sam=sam,
            siglip=siglip,
            mask_model=mask_model,
            listener=listener,
        )
    console = Console(markup=False, highlight=False)
    for (dataset, evidence), rows in grouped(results["tables"]["operators"], "dataset", "evidence").items():
        table = Table(f"{dataset}, {evidence}", *(HEADINGS.get(key, key) for key in COLUMNS), box=None, pad_edge=False)
        for row in rows:
            table.add_row(row["operator"], *(cell(row.get(key)) for key in COLUMNS))
        console.print(table, "")
    print(output / REPORT)
    if results["failed"]:
        print(f"Error: these scenes failed, and are in no mean: {', '.join(results['failed'])}", file=sys.stderr)
        raise Exit(1)
