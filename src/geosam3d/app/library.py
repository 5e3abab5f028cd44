"""One user's scenes: folders in the library, and links to those opened from elsewhere."""

import hashlib
import os
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path

from geosam3d.app.errors import Refusal
from geosam3d.app.notes import Notes
from geosam3d.app.schema import SceneCard
from geosam3d.core.names import hyphenated
from geosam3d.toolkit.sources import is_scene

LINK, EXPORTS = ".link", ".exports"


@dataclass(frozen=True)
class Library:
    root: Path

    def __contains__(self, scene: str) -> bool:
        return scene in self._folders()

    def cards(self) -> list[SceneCard]:
        """The latest first."""
        cards = [
            SceneCard(id=scene, title=title_of(folder), modified=folder.stat().st_mtime, linked=self._is_link(scene))
            for scene, folder in self._folders().items()
        ]
        return sorted(cards, key=lambda card: -card.modified)

    def folder(self, scene: str) -> Path:
        """An id is looked up among those that exist, and never joined to a path."""
        if (folder := self._folders().get(scene)) is None:
            raise Refusal(404, "This scene is not here: it was removed or moved, or it expired. Choose another.")
        return folder

    def exports(self, scene: str) -> Path:
        """The folder of a scene's exports. It is the library's, even if the scene lies elsewhere."""
        self.folder(scene)
        return self.root / EXPORTS / scene

    def link(self, folder: Path) -> str:
        """Add a scene where it lies. Returns its id."""
        folder = folder.resolve()
        if folder.parent == self.root.resolve():
            return folder.name
        scene = f"{_slug(folder.name)}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}"
        self.root.mkdir(parents=True, exist_ok=True)
        (self.root / f"{scene}{LINK}").write_bytes(os.fsencode(folder))
        return scene

    def remove(self, scene: str) -> None:
        """Delete a scene of the library's own, or forget a linked one."""
        folder = self.folder(scene)
        if self._is_link(scene):
            (self.root / f"{scene}{LINK}").unlink()
        else:
            shutil.rmtree(folder)

    def _is_link(self, scene: str) -> bool:
        return (self.root / f"{scene}{LINK}").exists()

    def _folders(self) -> dict[str, Path]:
        own = {path.name: path for path in self.root.glob("[!.]*") if not path.is_symlink()}
        linked = {path.stem: Path(os.fsdecode(path.read_bytes())) for path in self.root.glob(f"*{LINK}")}
        return {scene: folder for scene, folder in (own | linked).items() if is_scene(folder)}


def new_id(title: str) -> str:
    return f"{_slug(title)}-{secrets.token_hex(4)}"


def title_of(folder: Path) -> str:
    return Notes.read(folder).title or folder.name


def _slug(title: str) -> str:
    return hyphenated(title, ascii_only=True)[:30].strip("-") or "scene"
