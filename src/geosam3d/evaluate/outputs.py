"""The results as files."""

from collections.abc import Sequence
from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.evaluate.bench import Row
from geosam3d.evaluate.report.page import render_page
from geosam3d.export.targets import write_json
from geosam3d.io.atomic import replacing
from geosam3d.toolkit.spreadsheets import write_csv

MARK = ".geosam3d-evaluation"
REPORT = "report.html"


def claim_folder(folder: Path) -> None:
    """An evaluation rewrites its own files at every run, so it never moves in with someone else's."""
    try:
        if (folder / MARK).exists():
            return
        if folder.exists() and (not folder.is_dir() or any(each.name != ".DS_Store" for each in folder.iterdir())):
            raise InputError(f"{folder} holds something other than an evaluation. Choose a new or empty folder.")
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from error
    write_json(folder / MARK, "geosam3d evaluate rewrites the results in this folder, and resumes from work/.")


def write_results(folder: Path, results: Row, pictures: dict[str, dict[str, list[Row]]]) -> None:
    write_json(folder / "results.json", results)
    _write_rows(folder / "trials.csv", results["trials"])
    summary = results["tables"] | {name: results[name] for name in ("aim", "gains", "scaling")}
    _write_rows(folder / "summary.csv", [{"table": name} | row for name, rows in summary.items() for row in rows])
    with replacing(folder / REPORT) as draft:
        draft.write_text(render_page(results, pictures), encoding="utf-8")


def _write_rows(path: Path, rows: Sequence[Row]) -> None:
    columns = list({key: None for row in rows for key in row})
    write_csv(path, [columns, *([row.get(key) for key in columns] for row in rows)])
