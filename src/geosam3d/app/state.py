"""Everything that one running server holds: libraries, open scenes, jobs and scratch space."""

import shutil
import tempfile
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import cache, partial
from pathlib import Path

from filelock import FileLock, Timeout

import geosam3d as gs
from geosam3d.app.activity import Activity
from geosam3d.app.exports import ExportQueue
from geosam3d.app.history import History
from geosam3d.app.jobs import BuildQueue
from geosam3d.app.library import Library
from geosam3d.app.rate_limit import RateLimit
from geosam3d.app.settings import Settings
from geosam3d.app.workspace import Workspace
from geosam3d.core.names import MANIFEST
from geosam3d.core.progress import Listener, silent

OPEN_SCENES = 4
HISTORY_BYTES = 2_000_000_000  # for the undo of all scenes, open or not
SWEEP_SECONDS = 10
_SCRATCH, _VISITORS = ".scratch-", ".visitors"


class ServerState:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        settings.library.mkdir(parents=True, exist_ok=True)
        # Two servers may share a library, so one claims its scratch folder before the other can clear it.
        with FileLock(settings.library / ".lock"):
            _clear_abandoned(settings.library)
            # In the library, so that a finished scene moves into place by a rename.
            self.scratch = Path(tempfile.mkdtemp(prefix=_SCRATCH, dir=settings.library))
            self._claim = FileLock(self.scratch / ".lock", thread_local=False)
            self._claim.acquire()
        self.jobs = BuildQueue(self.scratch, settings, lambda folder, early: self.workspace(folder).place(early))
        self.exports = ExportQueue(self.scratch, settings)
        self._histories: OrderedDict[Path, History] = OrderedDict()  # the last used comes last
        self._open: OrderedDict[tuple[Path, int], tuple[threading.Lock, Callable[[], Workspace]]] = OrderedDict()
        self._last_seen = {folder: time.monotonic() for folder in (settings.library / _VISITORS).glob("*")}
        self._rate_limits: dict[Path, RateLimit] = {}
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._sweeper = threading.Thread(target=self._keep_sweeping, daemon=True)
        self._sweeper.start()

    def library(self, visitor: str | None) -> Library:
        if visitor is None:
            return Library(self.settings.library)
        root = self.settings.library / _VISITORS / visitor
        self._last_seen[root] = time.monotonic()
        return Library(root)

    def turn(self, library: Library, is_unasked: bool = False) -> AbstractAsyncContextManager[None]:
        """Hold this while working for the visitor whose library it is."""
        if (seconds := self.settings.limits.work_seconds) is None:
            return nullcontext()
        return self._rate_limits.setdefault(library.root, RateLimit(seconds)).working(is_unasked)

    def charge(self, library: Library, seconds: float) -> None:
        """Count work that was done for a visitor outside a turn."""
        if limit := self._rate_limits.get(library.root):
            limit.charge(seconds)

    def open_scene(self, folder: Path, listener: Listener = silent) -> "gs.Scene":
        settings = self.settings
        return gs.Scene.open(
            folder, device=settings.device, sam=settings.sam, siglip=settings.siglip, listener=listener
        )

    def workspace(self, folder: Path) -> Workspace:
        """Loaded once, without holding up other scenes, and again if the scene was rebuilt."""
        manifest = folder / MANIFEST
        key = folder, manifest.stat().st_mtime_ns if manifest.exists() else 0
        with self._lock:
            history = self._histories.setdefault(folder, History())
            self._histories.move_to_end(folder)
            unopened = threading.Lock(), cache(partial(self._load, folder, history))
            loading, load = self._open.setdefault(key, unopened)
            self._open.move_to_end(key)
            while len(self._open) > OPEN_SCENES:
                self._open.popitem(last=False)
        with loading:
            return load()

    def remove(self, library: Library, scene: str) -> None:
        self._forget(library.folder(scene))
        self.exports.remove_under(library.exports(scene))
        library.remove(scene)
        for job in self.jobs.of(library):
            if job.id == scene:
                self.jobs.discard(job)

    def sweep(self) -> None:
        """Stop what is overdue, and delete the scenes of visitors who have left."""
        self.jobs.sweep()
        self.exports.sweep()
        self._trim_histories()
        if (minutes := self.settings.limits.keep_minutes) is None:
            return
        for root, seen in list(self._last_seen.items()):
            if time.monotonic() - seen > 60 * minutes:
                for job in self.jobs.of(Library(root)):
                    self.jobs.discard(job)
                self._forget(root)
                self.exports.remove_under(root)
                shutil.rmtree(root, ignore_errors=True)
                del self._last_seen[root]
                self._rate_limits.pop(root, None)

    def close(self) -> None:
        self._closing.set()
        self._sweeper.join()
        self.jobs.close()
        self.exports.close()
        self._claim.release()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _forget(self, folder: Path) -> None:
        with self._lock:
            for key in [key for key in self._open if key[0].is_relative_to(folder)]:
                del self._open[key]
            for scene in [scene for scene in self._histories if scene.is_relative_to(folder)]:
                del self._histories[scene]

    def _load(self, folder: Path, history: History) -> Workspace:
        activity = Activity()
        return Workspace(self.open_scene(folder, activity), history, activity, self.scratch, self.settings.limits)

    def _trim_histories(self) -> None:
        with self._lock:
            closed = [scene for scene in self._histories if all(key[0] != scene for key in self._open)]
            excess = sum(history.nbytes for history in self._histories.values()) - HISTORY_BYTES
            while closed and excess > 0:
                excess -= self._histories.pop(closed.pop(0)).nbytes

    def _keep_sweeping(self) -> None:
        while not self._closing.wait(SWEEP_SECONDS):
            self.sweep()


def _clear_abandoned(library: Path) -> None:
    """Delete the scratch folders of servers that were killed."""
    for folder in library.glob(f"{_SCRATCH}*"):
        with suppress(Timeout):
            with FileLock(folder / ".lock", timeout=0):
                pass
            shutil.rmtree(folder, ignore_errors=True)
