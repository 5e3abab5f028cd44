"""scene.json: what a scene is, and how it was made.

Unknown fields are ignored. `tests/data/scene-v1` is a small scene that every release must open.
"""

import json
import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from geosam3d.core.errors import SceneError
from geosam3d.core.names import printable
from geosam3d.core.report import QualityReport
from geosam3d.io.atomic import write_text

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20


Text = Annotated[str, BeforeValidator(printable)]


class Choice(BaseModel):
    """A mask model or an operator other than the default. It holds no path, and nothing that could be imported."""

    model_config = ConfigDict(frozen=True)

    kind: Text  # "built-in", "hub", "masks", "weights" or "plug-in"
    name: Text  # the operator's or the hub's name, a digest of the masks, nothing, or the class's name

    @property
    def title(self) -> str:
        folders = {"masks": "a folder of masks", "weights": "a folder of SAM weights"}
        return f"the plug-in {self.name}" if self.kind == "plug-in" else folders.get(self.kind, self.name)


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: Literal["geosam3d-scene"] = "geosam3d-scene"
    version: int = FORMAT_VERSION
    source: Text  # the name of the file or folder, without its path
    recipe: str  # a digest of the source's content and the settings
    preset: Text
    hold_out: int = Field(ge=0, lt=1 << 31)
    footage: str | None = Field(pattern=r"^footage/\w[\w.]*$")  # the stored frames; None where they are renderings
    gaussians_key: str  # a digest of the Gaussians, which every object repeats
    report: QualityReport | None  # None for a splat that was imported and not fitted
    seconds: dict[Text, float]  # by stage
    up: tuple[float, float, float] = (0, 0, 1)  # of unit length, in the scene's coordinates
    scale: float = Field(default=1, gt=0)  # the median depth of the views, in scene units
    mask_model: Choice | None = None
    operator: Choice | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        warnings = self.report.warnings if self.report else ()
        if abs(math.hypot(*self.up) - 1) > 1e-3 or not all(map(str.isprintable, warnings)):
            raise ValueError("up is not of unit length, or a warning holds control codes")
        return self

    @staticmethod
    def is_one(path: Path) -> bool:
        """Whether `path` is a manifest, perhaps a damaged one, and not another program's file of that name."""
        return b'"geosam3d-scene"' in _head(path)

    @classmethod
    def read(cls, path: Path) -> Self:
        record = json.loads(_head(path))
        if record["format"] == "geosam3d-scene" and record["version"] > FORMAT_VERSION:
            raise SceneError(
                f"{path.parent} has format version {record['version']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade geosam3d."
            )
        return cls.model_validate(record)

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=1))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES)
