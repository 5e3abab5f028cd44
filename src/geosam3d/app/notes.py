"""What only the app keeps about a scene, in the scene's app.json."""

import threading
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from geosam3d.app.schema import Color, Level
from geosam3d.toolkit import replacing

FILE = "app.json"
_updating = threading.Lock()


class Style(BaseModel):
    color: Color
    level: Level = "object"
    id: str | None = None


class Notes(BaseModel):
    title: str | None = None
    objects: dict[str, Style] = {}  # in the order of the list
    guesses_names: bool = False  # for the inventory
    notices: list[str] = []  # from when the scene was made

    @classmethod
    def read(cls, scene: Path) -> Self:
        """Notes that are missing or damaged count as empty, as they hold nothing that cannot be chosen again."""
        path = scene / FILE
        try:
            return cls() if path.is_symlink() else cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            return cls()

    @classmethod
    def update(cls, scene: Path, **fields: object) -> None:
        """Change some fields, and keep the rest."""
        with _updating, replacing(scene / FILE) as draft:
            draft.write_text(cls.read(scene).model_copy(update=fields).model_dump_json(indent=1), encoding="utf-8")
