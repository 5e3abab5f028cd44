"""The command that runs a manifest of captures."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from geosam3d.cli.options import Device, MaskModel, Operator, Sam, Siglip
from geosam3d.cli.progress import progress_bars

if TYPE_CHECKING:
    from geosam3d.batch import Summary

INTERRUPTED = 130  # as shells report Ctrl+C


def batch(
    manifest: Annotated[Path, Argument(help="The captures, their prompts and the exports: CSV, YAML or JSON.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The results' folder. Default: the manifest's name plus -results.")
    ] = None,
    export: Annotated[
        list[str] | None, Option(metavar="KIND[=PATH]", help="An export for captures that list none; repeat for more.")
    ] = None,
    merge: Annotated[
        list[str] | None,
        Option(metavar="KIND[=NAME]", help="End with one training set of all the jobs, and a sheet to review it by."),
    ] = None,
    preset: Annotated[Literal["draft", "default", "high"] | None, Option(help="For captures that give none.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Jobs at once. Default: 1, or on Ray all that fit.")] = None,
    cpus: Annotated[int | None, Option(min=1, help="Cores for each job. Default: its share, or on Ray 4.")] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Ray cluster at HOST:PORT, or auto.")] = None,
    retries: Annotated[int, Option(min=0, help="Further attempts after a crash or an unexpected error.")] = 2,
    minutes: Annotated[float, Option(help="The time limit of one attempt.")] = 120,
    check: Annotated[bool, Option("--check", help="Check the manifest, list its jobs, and run nothing.")] = False,
    device: Device = "auto",
    operator: Operator = None,
    mask_model: MaskModel = None,
    sam: Sam = None,
    siglip: Siglip = None,
    depth_prior: Annotated[str | None, Option(help="Depth Anything V2 weights: a hub name or a folder.")] = None,
) -> None:
    """Reconstruct, segment and export many captures. Run it again, and it does only what is left or has changed."""
    from geosam3d.batch import read_manifest, run_batch
    from geosam3d.batch.merged import read_merge

    if check:
        listed = read_manifest(manifest, preset=preset, exports=export or None)
        sets = [f"merged {each.kind}: {each.path}" for each in read_merge(merge or (), listed)]
        print(*(job.described() for job in listed), *sets, sep="\n")
        return
    try:
        with progress_bars() as listener:
            summary = run_batch(
                manifest,
                output,
                preset=preset,
                exports=export or None,
                merge=merge or (),
                jobs=jobs,
                cpus=cpus,
                ray=ray,
                retries=retries,
                minutes=minutes,
                device=device,
                operator=operator,
                mask_model=mask_model,
                sam=sam,
                siglip=siglip,
                depth_prior=depth_prior,
                listener=listener,
            )
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to go on.", file=sys.stderr)
        raise Exit(INTERRUPTED) from None
    _print_summary(summary)
    raise Exit(0 if summary.ok else 1)


def _print_summary(summary: "Summary") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from geosam3d.batch.merged import FOLDER, REVIEW

    for job, each in summary.doubtful:
        print(f"Doubtful in {job.folder}: {each.name}, confidence {each.confidence:.2f}")
    numbers = (Column(title, justify="right") for title in ("objects", "exports", "attempts", "seconds"))
    table = Table(Column("job", overflow="fold"), "status", *numbers, box=None, pad_edge=False)
    for job in summary.jobs:
        objects = f"{sum(not each.error for each in job.objects)}/{len(job.objects)}" if job.objects else "0"
        table.add_row(job.folder, job.status, objects, str(len(job.outputs)), str(job.attempts), f"{job.seconds:.0f}")
    Console(markup=False, highlight=False, emoji=False).print(table)
    noted: dict[str, list[str]] = {}
    for job in summary.jobs:
        for note in (*job.notes, *(f"{each.name}: {each.note}" for each in job.objects if each.note)):
            noted.setdefault(note, []).append(job.folder)
    for note, folders in noted.items():
        print(f"Note for {', '.join(folders) if len(folders) < 4 else f'{len(folders)} jobs'}: {note}")
    for job in summary.jobs:
        for problem in job.problems:
            print(f"Error in {job.folder}: {problem}")
    if merged := summary.merged:
        for kind, lines in (("Note for", merged.notes), ("Error in", merged.errors)):
            for line in lines:
                print(f"{kind} the merged set: {line}")
        for path in merged.outputs:
            print(f"{'To review' if path == REVIEW else 'Merged set'}: {summary.output / FOLDER / path}")
    print(f"{summary.tally}. The results are in {summary.output}")
