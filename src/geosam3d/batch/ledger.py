"""What the batch wrote for one job, and from what. It changes nothing that is not listed here.

A thing is listed before it is written, so a job can be killed at any point.
"""

from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

import geosam3d as gs
from geosam3d.batch.task import JobResult, Task
from geosam3d.core.names import digest, file_digest, is_clutter
from geosam3d.export.kinds import COMPANIONS
from geosam3d.toolkit import replacing

FILE = ".batch.json"


class ObjectRecord(BaseModel):
    prompts: str = ""  # a key, like the next two; blank until the object is saved
    pictures: str = ""
    segmenter: str = ""
    paths: list[Path] = []  # of the pictures
    written: list[str] = []  # the `saved_key` of each selection that the batch saved
    category: str | None = None  # as the manifest last gave it


class ExportRecord(BaseModel):
    key: str = ""  # blank until the export is in place
    written: list[dict[str, str]] = []  # the `contents` of each version that may be there, the newest last


class Ledger(BaseModel):
    source: str = ""  # the `source_state` that the scene was made from
    scene_files: list[str] = []  # what the scene's folder held when it was made
    objects: dict[str, ObjectRecord] = {}
    exports: dict[str, ExportRecord] = {}
    settled: str = ""  # the `job_state` after the last attempt, if all of it went well
    result: JobResult | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        """With no ledger, everything in the folder counts as the user's."""
        with suppress(OSError, ValidationError):
            return cls.model_validate_json((folder / FILE).read_bytes())
        return cls()

    def write(self, folder: Path) -> None:
        with replacing(folder / FILE) as draft:
            draft.write_text(self.model_dump_json(), encoding="utf-8")

    def wrote(self, name: str, selection: gs.Selection) -> bool:
        return name in self.objects and saved_key(selection) in self.objects[name].written


def saved_key(selection: gs.Selection) -> str:
    return selection.key + (selection.category or "")


def files(path: Path) -> dict[str, Path]:
    """The files below a folder by their relative paths, or a file itself as "."."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    wanted = (each for each in found if each.is_file() and each.name != ".lock" and not is_clutter(each.name))
    return {each.relative_to(path).as_posix(): each for each in wanted}


def with_companions(path: str) -> list[str]:
    """An export's path, and those of the files that may come with it, such as a mesh's texture."""
    return [path + ending for ending in ("", *COMPANIONS)]


def contents(path: Path) -> dict[str, str]:
    """A digest of each file, which unlike a date survives a copy."""
    return {name: file_digest(each) for name, each in files(path).items()}


def source_state(task: Task) -> str:
    """Blank where that cannot be told quickly: given only cameras, the reconstruction looks round them for photos."""
    job = task.job
    try:
        is_model = job.source.suffix.lower() in (".json", ".txt", ".bin") or any(job.source.glob("cameras.[bt]*"))
        if (is_model or job.cameras) and not (job.images or task.source_is_scene):
            return ""
        paths = [] if task.source_is_scene else [*job.sources, job.cameras, job.images]
        return digest(_stamps(filter(None, paths)), job.preset, job.hold_out, job.up, task.tools.depth_prior)
    except OSError:  # the reconstruction will say why
        return ""


def input_state(task: Task, scene: "gs.Scene") -> str:
    """Like `job_state`, for what the job only reads."""
    pictures = [path for prompts in task.job.objects.values() for path in prompts.pictures]
    settings = task.job.model_dump_json(), task.tools.siglip, version("geosam3d")
    return digest(settings, source_state(task), _stamps(pictures), scene.segmenter_key)


def scene_state(task: Task, inputs: str) -> str:
    """Adds the scene's files to the `input_state`."""
    return digest(inputs, _stamps(each for each in sorted(task.scene_folder.iterdir()) if each.name != "cache"))


def job_state(task: Task, scene: str) -> str:
    """Adds the exports to the `scene_state`, and so changes with anything that could call for work.

    It reads only sizes and dates, so hundreds are quick.
    """
    parts = (part for _, path, _ in task.job.outputs() for part in with_companions(path))
    return digest(scene, _stamps(task.folder / part for part in parts))


def settled_result(task: Task, plugins: dict[str, Any]) -> JobResult | None:
    """The last result, if nothing has changed since."""
    ledger = Ledger.read(task.folder)
    with suppress(Exception):  # the job itself will meet the same fault, and report it
        if ledger.settled and source_state(task):
            inputs = input_state(task, task.open_scene(device="cpu", **plugins))
            return ledger.result if ledger.settled == job_state(task, scene_state(task, inputs)) else None
    return None


def _stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    stats = ((str(file), file.stat()) for path in paths for file in files(path).values())
    return [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]
