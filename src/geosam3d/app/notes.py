"""What only the app keeps about a scene, in the scene's app.json."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from geosam3d.app.schema import Color, Level
from geosam3d.toolkit import replacing

FILE = "app.json"


class Style(BaseModel):
    color: Color
    level: Level = "object"


class Notes(BaseModel):
    title: str | None = None
    objects: dict[str, Style] = {}  # in the order of the list

    @classmethod
    def read(cls, scene: Path) -> Self:
        """Notes that are missing or damaged count as empty, as they hold nothing that cannot be chosen again."""
        path = scene / FILE
        try:
            return cls() if path.is_symlink() else cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            return cls()

    def write(self, scene: Path) -> None:
        with replacing(scene / FILE) as draft:
            draft.write_text(self.model_dump_json(indent=1), encoding="utf-8")
