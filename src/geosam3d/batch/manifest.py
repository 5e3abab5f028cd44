"""From a manifest file to jobs. All that it says is checked here; the files that it names are left to the jobs.

It is UTF-8 text. Paths are relative to it, and may keep the quotes of Windows' "Copy as path". A capture's key replaces
the default's whole value. Two jobs may not share a folder, whatever the case of their letters. YAML's anchors and merge
keys work.
"""

import json
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

import geosam3d as gs
from geosam3d.batch.schema import Export, Job, JobSettings, Prompts, given
from geosam3d.batch.sheet import RawJob, read_sheet
from geosam3d.batch.yaml_text import read_yaml, without_repeats
from geosam3d.core.arguments import unquoted
from geosam3d.core.names import printable
from geosam3d.toolkit import as_path

MOST_PROBLEMS = 30  # that are listed
SHEETS = (".csv", ".tsv")
_SECTIONS = ("captures", "defaults")
S = TypeVar("S", bound=JobSettings)


def read_manifest(
    manifest: str | Path, *, preset: str | None = None, exports: Sequence[str] | None = None
) -> list[Job]:
    """Raises an error that lists the mistakes. `preset` and `exports` take the place of the manifest's defaults."""
    path, overrides = as_path(manifest, "The manifest"), {"preset": preset, "exports": exports}
    folder = path.absolute().parent
    problems: list[str] = []
    jobs: dict[str, tuple[Job, str]] = {}
    try:
        text = _text(path)
        defaults, drafts = (
            ({}, read_sheet(text, folder, problems)) if path.suffix.lower() in SHEETS else _tree(text, path)
        )
    except gs.GeoSamError as error:
        raise gs.GeoSamError(f"The manifest {path} cannot be used: {error}") from error
    shared = [
        _checked(JobSettings, RawJob(place, entry), {}, folder, problems)
        for place, entry in (("defaults", defaults), ("the options", overrides))
    ]
    defaults = given(defaults) | given(overrides) if all(shared) else {}
    for draft in drafts:
        if job := _checked(Job, draft, defaults, folder, problems):
            other, place = jobs.setdefault(
                unicodedata.normalize("NFKC", job.folder_name).casefold(), (job, draft.place)
            )
            if other is not job:
                problems.append(f"{draft.place}: {place} has the folder {job.folder_name!r} too. Name one with `job`.")
    if not drafts and not problems:
        problems.append("It lists no capture. Add one.")
    if problems:
        more = [f"and {len(problems) - MOST_PROBLEMS} more"] if len(problems) > MOST_PROBLEMS else []
        lines = map(printable, problems[:MOST_PROBLEMS] + more)
        raise gs.GeoSamError("\n  ".join([f"The manifest {path} has mistakes, so nothing was run:", *lines]))
    return [job for job, _ in jobs.values()]


def _text(path: Path) -> str:
    if path.suffix.lower() not in (*SHEETS, ".json", ".yaml", ".yml"):
        raise gs.GeoSamError("Its name does not end in .csv, .tsv, .json or .yaml. Save it as one of those.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise gs.GeoSamError(f"{error.strerror}. Check the path and its permissions.") from error
    except UnicodeError as error:
        raise gs.GeoSamError("It is not UTF-8 text. Save it as UTF-8; in Excel, choose CSV UTF-8.") from error


def _tree(text: str, path: Path) -> tuple[Any, list[RawJob]]:
    try:
        is_json = path.suffix.lower() == ".json"
        tree = json.loads(text, object_pairs_hook=without_repeats) if is_json else read_yaml(text, _SECTIONS)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        hint = "" if is_json else ", and put quotes round values with {name} or commas in them"
        if "escape" in str(error):
            hint = ", and write each backslash in a path as /"
        raise gs.GeoSamError(f"{error}\nCorrect that{hint}.") from error
    tree = {"captures": tree} if isinstance(tree, list) else tree
    if not isinstance(tree, dict) or not isinstance(tree.get("captures"), list) or set(tree) - {*_SECTIONS}:
        raise gs.GeoSamError("It must hold a list called `captures`, and beside it only `defaults`.")
    drafts = []
    for number, entry in enumerate(tree["captures"], 1):
        entry = {"source": entry} if isinstance(entry, str) else entry
        source = f" ({entry['source']})" if isinstance(entry, dict) and "source" in entry else ""
        drafts.append(RawJob(f"capture {number}{source}", entry))
    return tree.get("defaults") or {}, drafts


def _checked(kind: type[S], draft: RawJob, defaults: dict[str, Any], folder: Path, problems: list[str]) -> S | None:
    try:
        if not isinstance(draft.entry, dict):
            raise ValueError("It must be a mapping of keys to values.")
        entry = defaults | given(draft.entry)
        if kind is Job:
            source = entry.get("source", "")
            entry.setdefault("job", _default_name(str(source[0] if source and isinstance(source, list) else source)))
        return kind.model_validate(entry, context=folder)
    except ValidationError as error:
        problems += [_described(each, draft, kind) for each in error.errors()]
    except ValueError as error:
        problems.append(f"{draft.place}: {error}")
    return None


def _default_name(source: str) -> str:
    """The whole path, since cameras number their files alike. It stays the same when other captures are added."""
    path = str(PurePosixPath(unquoted(source).strip().replace("\\", "/")))
    return re.sub(r"(?<=[^/])\.\d?[A-Za-z]\w{0,4}$", "", path)[-200:]  # the suffix, but not the end of 2026.03.14


def _described(error: Any, draft: RawJob, kind: type[JobSettings]) -> str:
    keys = tuple(key for key in error["loc"] if isinstance(key, str) and key != "[key]")
    place = draft.places.get(keys[:2]) or draft.places.get(keys[:1]) or draft.place
    if error["type"] == "extra_forbidden":
        known = (kind if len(keys) == 1 else Prompts if keys[0] == "objects" else Export).typed_keys()
        message = f"There is no such key. Choose from {', '.join(known)}."
    elif error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    elif error["type"] in ("model_type", "dict_type"):
        message = "It must be a mapping of keys to values."
    else:
        message = "It is missing." if error["type"] == "missing" else f"{error['msg']}, not {error['input']!r}."
    return f"{', '.join([place, *(key for key in keys if key != 'objects' or len(keys) == 1)])}: {message}"
