"""A manifest as a spreadsheet saves it, with a row for each object.

Commas, semicolons or tabs may part the cells, and titles above the header are skipped. A line break parts the prompts
in a cell as a semicolon does, but a `text` cell is always one prompt. An unknown column is refused, since a misspelt
`exclude` would otherwise give wrong labels.
"""

import csv
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import geosam3d as gs
from geosam3d.batch.schema import Job, Prompts, standard_key
from geosam3d.core.arguments import unquoted

_COLUMNS = ["object", *Prompts.model_fields, *(key for key in Job.typed_keys() if key != "objects")]
_COMMENTS = ("note", "notes", "comment", "comments", "remark", "remarks")
_PATHS = ("cameras", "images", "mask_folder")
_LISTS = ("click", "exclude", "box", "mask", "scribble", "exports")

_PARTING = r"[;\r\n]"


@dataclass
class RawJob:
    """A capture before it is checked, and where the manifest says it."""

    place: str
    entry: Any
    places: dict[tuple[str, ...], str] = field(default_factory=dict)  # of the parts that stand elsewhere


def read_sheet(text: str, folder: Path, problems: list[str]) -> list[RawJob]:
    drafts: dict[str, RawJob] = {}
    for number, cells in _rows(text, problems):
        place, name = f"row {number}", cells.pop("object", None)
        prompts = {key: cells.pop(key) for key in Prompts.model_fields if key in cells}
        if "source" not in cells:
            problems.append(f"{place}: It has no source. Repeat the source in each of its rows.")
            continue
        sources = _sources(cells["source"], folder)
        cells["source"] = sources[0] if len(sources) == 1 else sources
        draft = drafts.setdefault("\n".join(sources), RawJob(place, {}))
        for key, value in cells.items():
            earlier = draft.places.setdefault((key,), place)
            if draft.entry.setdefault(key, value) != value:
                problems.append(f"{place}, {key}: It differs from {earlier}, which has the same source. Give it once.")
        if name and (earlier := draft.places.setdefault(("objects", name), place)) != place:
            problems.append(f"{place}: {earlier} has the object {name!r} too. Rename one, or join their prompts by ;.")
        elif name:
            draft.entry.setdefault("objects", {})[name] = prompts
        elif prompts:
            problems.append(f"{place}: It has prompts but no object. Give the object a name.")
    return list(drafts.values())


def _sources(cell: str, folder: Path) -> list[str]:
    """Several are parted as prompts are, unless a file has that whole name."""
    is_one = os.path.exists(folder / unquoted(cell).replace("\\", "/"))  # noqa: PTH110 (pathlib may raise)
    return [unquoted(each.strip()) for each in ([cell] if is_one else re.split(_PARTING, cell)) if each.strip()]


def _rows(text: str, problems: list[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The filled cells of each row below the header, by column."""
    delimiter, header_row, header = _header(text)
    for column in filter(lambda key: key and not _is_comment(key), dict.fromkeys(header)):
        if column not in _COLUMNS:
            raise gs.GeoSamError(
                f"row {header_row}: There is no column {column!r}. Choose from {', '.join(_COLUMNS)}, or start its "
                "name with # to have it ignored."
            )
        if header.count(column) > 1 and column not in (*_LISTS, "text"):
            raise gs.GeoSamError(f"row {header_row}: There are two columns for {column!r}. Keep one.")
    for number, row in _numbered(text, delimiter):
        if number <= header_row or list(map(standard_key, row)) == header:
            continue
        cells: dict[str, Any] = {}
        for at, cell in enumerate(map(str.strip, row)):
            key = header[at] if at < len(header) else ""
            if cell and not key:
                problems.append(f"row {number}: {cell!r} is in no column. Put quotes round a cell that holds commas.")
                break
            if cell and key in (*_LISTS, "text"):
                parts = re.split(_PARTING, cell) if key in _LISTS else [cell]
                cells.setdefault(key, []).extend(filter(str.strip, parts))
            elif cell and not _is_comment(key):
                cells[key] = unquoted(cell) if key in _PATHS else cell
        else:
            if cells:
                yield number, cells


def _header(text: str) -> tuple[str, int, list[str]]:
    """The first row that names the source and another column. Titles may stand above it."""
    for delimiter in ",;\t":
        for number, row in _numbered(text, delimiter, strict=False):
            header = list(map(standard_key, row))
            if "source" in header and (len(set(header) & set(_COLUMNS)) > 1 or number == 1):
                return delimiter, number, header
    raise gs.GeoSamError("No row names the columns. Start with a row such as: source,object,click")


def _numbered(text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    number = 0
    try:
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
        for number, row in enumerate(rows, 1):
            yield number, row
    except csv.Error as error:
        raise gs.GeoSamError(f"row {number + 1}: It cannot be read ({error}). Check its quotes.") from error


def _is_comment(column: str) -> bool:
    return column.startswith("#") or column in _COMMENTS
