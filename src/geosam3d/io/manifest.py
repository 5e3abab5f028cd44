"""scene.json: what a scene is, and how it was made."""

import json
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from geosam3d.core.errors import SceneError
from geosam3d.core.report import QualityReport
from geosam3d.io.atomic import replacing

FORMAT_VERSION = 1


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal["geosam3d-scene"] = "geosam3d-scene"
    version: int = FORMAT_VERSION
    source: str  # the name of the file or folder, without its path
    recipe: str  # a digest of the source's content and the settings
    preset: str
    hold_out: int
    footage: str  # the stored copy of the frames, relative to the scene
    gaussians_key: str  # a digest of the Gaussians, which every object repeats
    report: QualityReport
    seconds: dict[str, float]  # by stage

    @classmethod
    def read(cls, path: Path) -> Self:
        record = json.loads(path.read_bytes())
        if record["format"] == "geosam3d-scene" and record["version"] > FORMAT_VERSION:
            raise SceneError(
                f"{path.parent} has format version {record['version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade geosam3d."
            )
        return cls.model_validate(record)

    def write(self, path: Path) -> None:
        with replacing(path) as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")
