"""Where a scene is built. Nothing that was in the folder is touched until the new scene is whole."""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from geosam3d.core.errors import CaptureError, SceneError
from geosam3d.io.atomic import replacing
from geosam3d.io.manifest import Manifest
from geosam3d.io.store import CACHE, FOOTAGE, LOCK, MANIFEST, OBJECTS, SceneStore, digest

BUILDING = ".building"
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", LOCK}


class Workshop:
    """Finished stages, each a file named after its inputs, so that a run that was cut off resumes."""

    def __init__(self, scene: Path) -> None:
        self._scene, self.folder = scene, scene / BUILDING
        self.seconds: dict[str, float] = {}

    def stage(self, name: str, inputs: object, suffix: str, make: Callable[[Path], object]) -> Path:
        """The file that `make` writes, unless an earlier run has written it for the same `inputs`."""
        path = self.folder / f"{name}-{digest(inputs)}{suffix}"
        timing = path.with_suffix(".json")
        if not path.exists():
            start = time.perf_counter()
            with replacing(path) as draft:
                make(draft)
                timing.write_text(json.dumps(round(time.perf_counter() - start, 2)))
        self.seconds[name] = json.loads(timing.read_bytes())
        return path

    def publish(self, manifest: Manifest, files: dict[str, Path], footage: Path) -> None:
        """Put the new scene in place of whatever scene was there. The manifest goes last, and makes it one."""
        (self._scene / MANIFEST).unlink(missing_ok=True)
        for name in (OBJECTS, CACHE, FOOTAGE):
            if (self._scene / name).exists():
                shutil.rmtree(self._scene / name)
        footage.rename(self._scene / FOOTAGE)
        for name, path in files.items():
            path.replace(self._scene / name)
        manifest.write(self._scene / MANIFEST)
        shutil.rmtree(self.folder)


def is_built(scene: Path, recipe: str, overwrite: bool) -> bool:
    """Whether `scene` already holds what `recipe` makes. Raises if building there would lose anything unasked."""
    if (scene / MANIFEST).is_file():
        if overwrite and b'"geosam3d-scene"' in (scene / MANIFEST).read_bytes():
            return False
        if SceneStore(scene).manifest.recipe != recipe:
            raise SceneError(
                f"{scene} holds a scene made from other footage or settings. Choose another folder, or ask to "
                "overwrite it, which also deletes its objects."
            )
        return True
    occupied = scene.is_file() or (scene.is_dir() and any(item.name not in _CLUTTER for item in scene.iterdir()))
    if occupied and not (scene / BUILDING).is_dir():
        raise SceneError(f"{scene} already holds something that is not a scene. Choose a new or empty folder.")
    return False


@contextmanager
def open_workshop(scene: Path) -> Iterator[Workshop]:
    """One process at a time. Footage that is refused leaves nothing behind."""
    workshop, existed = Workshop(scene), scene.exists()
    try:
        workshop.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(scene / LOCK, timeout=0):
            yield workshop
    except Timeout:
        raise SceneError(f"Another process is working in {scene}. Wait for it, or choose another folder.") from None
    except CaptureError:
        shutil.rmtree(workshop.folder)
        if not existed:
            with suppress(OSError):
                (scene / LOCK).unlink(missing_ok=True)
                scene.rmdir()
        raise
    except OSError as error:
        raise SceneError(f"Cannot write in {scene}: {error.strerror}. Check the path and the free space.") from error
