"""All that a process needs to run one job, on any machine."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import geosam3d as gs
from geosam3d.batch.results import JobResult, Outcome
from geosam3d.batch.schema import SCENE, Job
from geosam3d.toolkit import SCENE_FILE, USE_DEFAULT, printable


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


class Order(BaseModel):
    job: Job
    tools: Tools
    output: Path
    minutes: float  # for one attempt
    cpus: int = 1
    working_folder: Path  # with `import_path`, where the caller's plug-ins and weights are found
    import_path: list[str]
    misspelt: dict[str, Path] = {}  # objects that may be this job's, with the missing source that their row gives

    @property
    def folder(self) -> Path:
        return self.output / self.job.folder_name

    @property
    def source_is_scene(self) -> bool:
        return os.path.isfile(self.job.source / SCENE_FILE)  # noqa: PTH113 (pathlib raises without access)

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
        return JobResult(job=self.job.job, source=str(self.job.source), folder=self.job.folder_name)

    def failure(self, message: str, *, worth_retrying: bool) -> Outcome:
        result = self.blank_result()
        result.status, result.errors = "failed", [printable(message)]
        return Outcome(result=result, worth_retrying=worth_retrying)
