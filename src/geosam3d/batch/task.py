"""All that a process needs to run one job on any machine, and what became of it."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

import geosam3d as gs
from geosam3d.batch.schema import SCENE, Job
from geosam3d.core.names import MANIFEST, printable
from geosam3d.core.plugins import USE_DEFAULT
from geosam3d.toolkit import replacing
from geosam3d.toolkit.spreadsheets import write_csv

JSON_FILE, CSV_FILE = "summary.json", "summary.csv"


class ObjectResult(BaseModel):
    name: str
    category: str | None = None
    gaussians: int | None = None
    confidence: float | None = None
    doubtful: bool = False
    note: str | None = None  # why the confidence is low, or that it was changed by hand
    error: str | None = None


class JobResult(BaseModel):
    job: str
    source: str
    folder: str  # in the output folder
    status: Literal["done", "skipped", "failed", "unfinished"] = "unfinished"
    attempts: int = 0
    seconds: float = 0
    objects: list[ObjectResult] = []
    outputs: list[str] = []  # the exports that are up to date, in the job's folder
    redone: list[str] = []  # "scene", "object NAME" and "export PATH", for what this run made
    errors: list[str] = []  # apart from those of single objects
    notes: list[str] = []

    @property
    def problems(self) -> list[str]:
        return [*(f"{each.name}: {each.error}" for each in self.objects if each.error), *self.errors]


class Outcome(BaseModel):
    """Of one attempt."""

    result: JobResult
    worth_retrying: bool = False


class MergedResult(BaseModel):
    jobs: list[str] = []  # the folders of those in the sets, in the order of their clips' numbers
    outputs: list[str] = []  # what is up to date, in the folder "merged"
    redone: list[str] = []
    errors: list[str] = []
    notes: list[str] = []


class Summary(BaseModel):
    output: Path
    jobs: list[JobResult]
    merged: MergedResult | None = None

    @property
    def doubtful(self) -> list[tuple[JobResult, ObjectResult]]:
        """The objects to look at, the least sure first."""
        found = [(job, each) for job in self.jobs for each in job.objects if each.doubtful]
        return sorted(found, key=lambda pair: pair[1].confidence or 0)

    @property
    def ok(self) -> bool:
        return all(job.status in ("done", "skipped") for job in self.jobs) and not (self.merged and self.merged.errors)

    @property
    def tally(self) -> str:
        return ", ".join(f"{count} {status}" for status, count in Counter(job.status for job in self.jobs).items())

    def write(self) -> None:
        with replacing(self.output / JSON_FILE) as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")
        of_job = ("job", "source", "folder", "status", "attempts", "seconds")
        rows: list[list[object]] = [[*of_job, "object", "gaussians", "confidence", "note", "error", "category"]]
        rest = [
            (job, each) for job in self.jobs for each in job.objects or [ObjectResult(name="")] if not each.doubtful
        ]
        for job, each in self.doubtful + rest:
            notes = " ".join(filter(None, [each.note, *job.notes]))
            errors = " ".join(filter(None, [each.error, *job.errors]))
            figures = each.name, each.gaussians, each.confidence, notes, errors, each.category
            rows.append([*(getattr(job, key) for key in of_job), *figures])
        write_csv(self.output / CSV_FILE, rows)


class Tools(BaseModel):
    """What only the command line may choose, because it names code or weights."""

    device: str
    operator: str | None
    mask_model: str | None
    sam: str | None
    siglip: str | None
    depth_prior: str | None

    @property
    def has_mask_folder(self) -> bool:
        return bool(self.mask_model and Path(self.mask_model).is_dir())

    def load(self) -> dict[str, Any]:
        """The plug-ins themselves. A wrong name fails here, and not in every job."""
        is_class = self.mask_model not in (None, "", USE_DEFAULT) and not self.has_mask_folder
        if not (self.operator or is_class):
            return {}
        from geosam3d.toolkit.plugins import check_methods, given_operator, load_plugin

        if is_class and ":" not in str(self.mask_model):
            raise gs.GeoSamError(f"There is no folder of masks at {self.mask_model}. Give one, or module:Class.")
        mask_model = load_plugin(str(self.mask_model)) if is_class else self.mask_model
        if is_class:
            check_methods(mask_model, "mask model", "encode", "decode")
        return {"operator": self.operator and given_operator(self.operator), "mask_model": mask_model}


class Task(BaseModel):
    job: Job
    tools: Tools
    output: Path
    minutes: float  # for one attempt
    cpus: int = 1
    working_folder: Path  # with `import_path`, where the caller's plug-ins and weights are found
    import_path: list[str]
    misspelt: dict[str, str] = {}  # objects that may be this job's, with the missing source that their row gives

    @property
    def folder(self) -> Path:
        return self.output / self.job.folder_name

    @property
    def source_is_scene(self) -> bool:
        is_scene = os.path.isfile(self.job.source / MANIFEST)  # noqa: PTH113 (pathlib raises without access)
        return is_scene and len(self.job.sources) == 1

    @property
    def scene_folder(self) -> Path:
        return self.job.source if self.source_is_scene else self.folder / SCENE

    def models(self, **more: Any) -> dict[str, Any]:
        """The keywords that both `gs.reconstruct` and `gs.Scene.open` take."""
        chosen = self.tools.model_dump(include={"device", "sam", "operator", "mask_model"}) | more
        if folder := self.job.mask_folder:
            if not folder.is_dir():  # anything else would be taken for the name of a plug-in
                raise gs.GeoSamError(f"There is no folder of masks at {folder}. Correct `mask_folder`.")
            chosen["mask_model"] = folder
        if not self.source_is_scene:  # the batch's own scenes follow this run's settings, not the last run's
            chosen |= {role: chosen[role] or USE_DEFAULT for role in ("mask_model", "operator")}
        return chosen

    def open_scene(self, **more: Any) -> "gs.Scene":
        return gs.Scene.open(self.scene_folder, siglip=self.tools.siglip, **self.models(**more))

    def blank_result(self) -> JobResult:
        return JobResult(job=self.job.job, source=self.job.listed_sources, folder=self.job.folder_name)

    def failure(self, message: str, *, worth_retrying: bool) -> Outcome:
        result = self.blank_result()
        result.status, result.errors = "failed", [printable(message)]
        return Outcome(result=result, worth_retrying=worth_retrying)
