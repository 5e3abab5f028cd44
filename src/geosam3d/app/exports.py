"""Exports, run one at a time. Each is kept in the library with its record, so that its link lasts."""

import pickle
import secrets
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

import geosam3d as gs
from geosam3d.app import export_worker
from geosam3d.app.activity import Activity
from geosam3d.app.errors import Refusal
from geosam3d.app.history import STALE
from geosam3d.app.library import title_of
from geosam3d.app.schema import ExportInfo, ExportRequest
from geosam3d.app.settings import Settings
from geosam3d.app.wording import for_the_page
from geosam3d.app.worker import Report
from geosam3d.app.workspace import Workspace
from geosam3d.export.kinds import Trait
from geosam3d.jobs.worker import POLL_SECONDS, Worker
from geosam3d.toolkit import replacing

IDLE_SECONDS = 120  # after which the worker gives its memory back
_RECORD = ".export.json"  # no export's name starts with a dot
_CRASHED = "The export stopped, perhaps for lack of memory. Try fewer objects or frames."
_INTERRUPTED = "The app was stopped during this export. Start it again."


@dataclass
class _Export:
    info: ExportInfo
    spec: export_worker.ExportSpec
    home: Path  # its folder in the library
    charge: Callable[[float], None]  # is told the seconds that it took
    activity: Activity = field(default_factory=Activity)
    is_running: bool = False
    is_cancelled: bool = False


class ExportQueue:
    """A `shelf` is the folder of one scene's exports."""

    def __init__(self, scratch: Path, settings: Settings) -> None:
        self._scratch, self._settings = scratch, settings
        self._pending: dict[Path, _Export] = {}  # by home
        self._runner = ThreadPoolExecutor(1)
        self._process: Worker | None = None  # only the runner touches it
        self._last_used = 0.0
        self._lock = threading.RLock()

    def create(
        self, shelf: Path, workspace: Workspace, request: ExportRequest, charge: Callable[[float], None]
    ) -> ExportInfo:
        settings, entries, scene = self._settings, workspace.entries, workspace.scene
        self._check(request, scene.frame_count)
        if not set(request.names) <= entries.keys():
            raise Refusal(409, STALE)
        info = ExportInfo(id=secrets.token_hex(8), kind=request.kind, names=request.names, started=time.time())
        spec = export_worker.ExportSpec(
            scene=scene.folder,
            request=request,
            stem=request.names[0] if len(request.names) == 1 else title_of(scene.folder),
            folder=self._scratch / f"export-{info.id}",
            device=settings.device,
            sam=settings.sam,
            siglip=settings.siglip,
        )
        export = _Export(info, spec, shelf / info.id, charge)
        with self._lock:
            self._make_room(shelf)
            spec.folder.mkdir()
            objects = {name: entries[name].selection for name in request.names}
            (spec.folder / export_worker.OBJECTS).write_bytes(pickle.dumps(objects))
            _record(export, state="failed", error=_INTERRUPTED)  # which is what it is, if it is found with no job
            self._pending[export.home] = export
            self._runner.submit(self._run, export)
        return info

    def on(self, shelf: Path) -> list[ExportInfo]:
        """The latest first."""
        found = []
        with self._lock:
            for home in shelf.glob("*"):
                if export := self._pending.get(home):
                    state = "running" if export.is_running else "queued"
                    found.append(export.info.model_copy(update={"state": state, "task": export.activity.task}))
                else:
                    with suppress(OSError, ValidationError):
                        found.append(ExportInfo.model_validate_json((home / _RECORD).read_bytes()))
        return sorted(found, key=lambda info: -info.started)

    def file(self, shelf: Path, export_id: str) -> Path:
        """An id is looked up among those that exist, and never joined to a path."""
        for home in shelf.glob("*"):
            if home.name == export_id and (file := next(home.glob("[!.]*"), None)):
                return file
        raise Refusal(404, "This export is not here: it is unfinished, or was removed. Export it again.")

    def remove(self, shelf: Path, export_id: str) -> None:
        """Cancel an export, or delete its file."""
        for home in shelf.glob("*"):
            if home.name == export_id:
                self.remove_under(home)

    def remove_under(self, folder: Path) -> None:
        with self._lock:
            for home in [home for home in self._pending if home.is_relative_to(folder)]:
                self._pending.pop(home).is_cancelled = True
            shutil.rmtree(folder, ignore_errors=True)

    def sweep(self) -> None:
        if self._process and not self._pending and time.monotonic() - self._last_used > IDLE_SECONDS:
            self._runner.submit(self._stop_process)

    def close(self) -> None:
        with self._lock:
            for export in self._pending.values():
                export.is_cancelled = True
        self._runner.submit(self._stop_process)
        self._runner.shutdown()

    def _check(self, request: ExportRequest, frames: int) -> None:
        if (kind := gs.EXPORT_KINDS.get(request.kind)) is None:
            raise Refusal(404, f"There is no export {request.kind!r}. Reload the page, and choose from its list.")
        if kind.needs_objects(request.upright) and not request.names:
            raise Refusal(400, "This export needs an object. Tick one or more.")
        most = self._settings.limits.export_frames
        if most and Trait.PER_FRAME in kind.traits and request.stride < (least := -(-frames // most)):
            raise Refusal(413, f"That is too many frames for this server. Take one in {least}, or fewer.")

    def _make_room(self, shelf: Path) -> None:
        limits = self._settings.limits
        if sum(home.is_relative_to(shelf.parent) for home in self._pending) >= limits.exports_at_once:
            raise Refusal(429, f"You have {limits.exports_at_once} exports under way. Wait for one, or cancel it.")
        if limits.kept_exports is not None:
            for old in self.on(shelf)[limits.kept_exports - 1 :]:
                if old.state in ("done", "failed"):
                    self.remove(shelf, old.id)

    def _run(self, export: _Export) -> None:
        start, export.is_running = time.monotonic(), True
        try:
            outcome = None if export.is_cancelled else self._follow(export)
            export.charge(time.monotonic() - start)
            with self._lock:
                if outcome and not export.is_cancelled:
                    self._finish(export, outcome)
        except (OSError, gs.GeoSamError) as error:
            with self._lock, suppress(gs.GeoSamError):
                if not export.is_cancelled:
                    _record(export, state="failed", error=f"The export could not be saved: {error}")
        finally:
            self._last_used = time.monotonic()
            with self._lock:
                self._pending.pop(export.home, None)
            shutil.rmtree(export.spec.folder, ignore_errors=True)

    def _follow(self, export: _Export) -> Report:
        """The worker's last word on it."""
        if self._process and self._process.poll()[1] is None:
            self._process.send(export.spec)
        else:
            self._stop_process()
            self._process = Worker(export_worker.__name__, export.spec)
        minutes, start, status = self._settings.limits.run_minutes, time.monotonic(), None
        while status is None and not export.is_cancelled:
            if minutes is not None and time.monotonic() - start > 60 * minutes:
                self._stop_process()
                return Report(error=f"It ran past this server's limit of {minutes:g} minutes. Try fewer frames.")
            time.sleep(POLL_SECONDS)
            reports, status = self._process.poll()
            for report in map(Report.model_validate_json, reports):
                if report.event is None:
                    if report.error:  # it may be on its way out
                        self._stop_process()
                    return report
                export.activity(report.event)
        self._stop_process()
        return Report(error=_CRASHED)

    def _finish(self, export: _Export, outcome: Report) -> None:
        def plain(message: str) -> str:
            return for_the_page(message, export.spec.folder / "parts", export.spec.scene.parent)

        if outcome.made is None:
            return _record(export, state="failed", error=plain(outcome.error or _CRASHED))
        file = outcome.made.rename(export.home / outcome.made.name)
        notices = list(map(plain, export.activity.notices))
        return _record(export, state="done", file=file.name, bytes=file.stat().st_size, notices=notices)

    def _stop_process(self) -> None:
        if self._process:
            self._process.stop()
            self._process = None


def _record(export: _Export, **outcome: object) -> None:
    with replacing(export.home / _RECORD) as draft:
        draft.write_text(export.info.model_copy(update=outcome).model_dump_json(), encoding="utf-8")
