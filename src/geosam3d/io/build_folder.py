"""Where a scene is built. Nothing that was in the folder is touched until the new scene is whole."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import CaptureError, GeoSamError, SceneError
from geosam3d.core.names import MANIFEST, is_clutter
from geosam3d.io.atomic import flush
from geosam3d.io.cache import Arrays, KeyedCache
from geosam3d.io.manifest import Manifest
from geosam3d.io.store import BUILDING, CONTENTS, LOCK, SceneStore, locked

PATIENCE = 3  # seconds: enough for another process to save an object, but not to build a scene
LAST_STAGE = "objects"  # runs in the published scene
_DRAFT, _READY = "draft", "ready"


class BuildFolder:
    """Finished stages, each a file named after its inputs, so that a run that was cut off resumes."""

    def __init__(self, scene: Path) -> None:
        self._scene, self.folder = scene, scene / BUILDING
        self.seconds: dict[str, float] = {}

    def stage(self, name: str, inputs: object, make: Callable[[], Arrays]) -> Arrays:
        """What `make` gives, unless an earlier run has made it for the same `inputs`."""

        def timed() -> Arrays:
            start = time.perf_counter()
            return make() | {"seconds": np.array(round(time.perf_counter() - start, 2))}

        arrays = KeyedCache(self.folder.joinpath).get(name, inputs, timed, dict)
        self.seconds[name] = float(arrays.pop("seconds"))
        return arrays

    def publish(self, write: Callable[[Path], Manifest]) -> None:
        """Have `write` fill an empty folder, and put its files in place of whatever scene was there."""
        draft, ready = self.folder / _DRAFT, self.folder / _READY
        _remove(draft)
        draft.mkdir()
        try:
            write(draft).write(draft / MANIFEST)
            for file in filter(Path.is_file, draft.rglob("*")):
                flush(file)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)  # a full disk gets its space back
            raise
        _remove(ready)
        draft.rename(ready)
        (self._scene / MANIFEST).unlink(missing_ok=True)
        self.finish()

    def finish(self) -> None:
        """Move a whole new scene in, once the old manifest is gone. It can be cut off and run again at any step."""
        ready, cleared = self.folder / _READY, self.folder / _READY / ".cleared"
        if (self._scene / MANIFEST).exists() or not (ready / MANIFEST).is_file() or ready.is_symlink():
            return
        if not cleared.exists():
            for name in CONTENTS:
                _remove(self._scene / name)
            cleared.touch()
        for name in (*CONTENTS, MANIFEST):  # the manifest goes last, and makes it a scene
            if (ready / name).exists():
                (ready / name).rename(self._scene / name)
        shutil.rmtree(self.folder)


def is_built(scene: Path, recipe: str, overwrite: bool) -> bool:
    """Whether `scene` already holds what `recipe` makes. Raises if building there would lose anything unasked."""
    if (scene / MANIFEST).is_file():
        if overwrite and Manifest.is_one(scene / MANIFEST):
            with suppress(SceneError):  # a run that was cut off in its last stage has nothing more to overwrite
                manifest = SceneStore(scene).manifest
                return LAST_STAGE not in manifest.seconds and manifest.recipe == recipe
            return False
        if SceneStore(scene).manifest.recipe != recipe:
            raise SceneError(
                f"{scene} holds a scene made from other footage or settings. Choose another folder, or ask to "
                "overwrite it. Its saved objects carry over if the footage is the same."
            )
        return True
    if (scene / BUILDING / _READY / MANIFEST).is_file():
        return False
    names = {item.name for item in scene.iterdir() if not is_clutter(item.name)} - {LOCK} if scene.is_dir() else set()
    if scene.is_file() or names & set(CONTENTS) or (names and BUILDING not in names):
        raise SceneError(f"{scene} already holds something that is not a scene. Choose a new or empty folder.")
    return False


@contextmanager
def open_build_folder(scene: Path) -> Iterator[BuildFolder]:
    """One process at a time. A source that is refused leaves nothing behind."""
    build_folder, existed = BuildFolder(scene), scene.exists()
    try:
        with locked(scene, PATIENCE):
            if build_folder.folder.is_symlink():
                build_folder.folder.unlink()
            build_folder.finish()
            build_folder.folder.mkdir(exist_ok=True)
            try:
                yield build_folder
            except CaptureError:
                shutil.rmtree(build_folder.folder)
                raise
            finally:
                with suppress(OSError):
                    build_folder.folder.rmdir()  # only if it holds no finished stage
    except GeoSamError:
        with suppress(OSError):
            if not existed and not build_folder.folder.exists() and not (scene / MANIFEST).exists():
                (scene / LOCK).unlink(missing_ok=True)
                scene.rmdir()
        raise


def record_up(scene: Path, up: Array) -> None:
    """Change which way is up in a finished scene. Its Gaussians and objects stay as they are."""
    if list(SceneStore(scene).manifest.up) != up.tolist():
        with locked(scene, PATIENCE):
            SceneStore(scene).manifest.model_copy(update={"up": tuple(up.tolist())}).write(scene / MANIFEST)


def _remove(path: Path) -> None:
    """A link goes, and what it points to stays."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
