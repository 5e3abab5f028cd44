"""One reconstruction, from its upload to its place in the library."""

import os
import re
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import geosam3d as gs
from geosam3d.app import worker
from geosam3d.app.activity import Activity
from geosam3d.app.errors import Refusal
from geosam3d.app.library import Library, new_id
from geosam3d.app.notes import Notes
from geosam3d.app.pictures import Frames
from geosam3d.app.schema import EarlyObject, JobRequest, JobState, Preview
from geosam3d.app.settings import Settings
from geosam3d.app.timeline import Timeline
from geosam3d.app.uploads import Uploads
from geosam3d.app.wording import for_the_page
from geosam3d.jobs.worker import POLL_SECONDS, Worker
from geosam3d.toolkit.sources import open_source

MAX_EARLY_OBJECTS = 30
_CRASHED = "The reconstruction stopped, perhaps for lack of memory. Try the draft quality, or less footage."

Placer = Callable[[Path, EarlyObject], None]  # makes an object in the scene at a path


class Build:
    """Works in a scratch folder. The library gets the scene only when it is whole."""

    def __init__(self, request: JobRequest, library: Library, scratch: Path, settings: Settings, place: Placer) -> None:
        self.uploads = None if request.files == "demo" else Uploads(request.files, scratch, settings.limits)
        self._given_title = request.title
        self.title = request.title or (self.uploads.title if self.uploads else "Demo room")
        self.id, self.library = new_id(self.title), library
        self.folder = self.uploads.folder.parent if self.uploads else scratch / self.id
        self._spec = worker.BuildSpec(
            source=self.uploads.source if self.uploads else gs.DEMO_CLIP,
            scene=self.folder / "scene",
            previews=self.folder,
            preset=request.preset,
            device=settings.device,
            sam=settings.sam,
        )
        self.folder.mkdir(exist_ok=True)
        self.state: JobState = "uploading"
        self.timeline = Timeline(fitted=True)
        self.activity = Activity()
        self.frames: Frames | None = None
        self.early: dict[str, EarlyObject] = {}
        self.preview: Preview | None = None
        self.error: str | None = None
        self._place = place
        self._process: Worker | None = None
        self._lock = threading.Lock()

    @property
    def is_pending(self) -> bool:
        return self.state not in ("done", "failed")

    @property
    def notices(self) -> list[str]:
        left_out = self.uploads.left_out if self.uploads else None
        return [*filter(None, [left_out]), *map(self._plain, self.activity.notices)]

    def read_source(self) -> None:
        """Learn what the files are, from the reader that the reconstruction uses. What is wrong is left to that."""
        with suppress(gs.GeoSamError, OSError):
            source = open_source(self._spec.source)
            self.timeline = Timeline(fitted=source.splat is None)
            if self.uploads:
                self.uploads.note_use(source)
                self.title = self._given_title or self.uploads.title
            if source.footage:
                self.frames = Frames(source.footage.read, len(source.footage), source.footage.is_video)

    def queue(self) -> None:
        with self._lock:
            if self.state == "reading":
                self.state = "queued"

    def mark(self, early: EarlyObject) -> None:
        """Keep an object for when the scene is ready. One that comes a moment late is made at once."""
        with self._lock:
            others = {key: each for key, each in self.early.items() if key != early.id}
            if len(others) >= MAX_EARLY_OBJECTS:
                raise Refusal(429, f"You can mark {MAX_EARLY_OBJECTS} objects now. Add more once the scene is ready.")
            if self.state == "done":
                self._place(self.library.folder(self.id), early)
            self.early = self.early | {early.id: early} if early.click else others

    def run(self) -> None:
        try:
            with self._lock:
                if self.state != "queued":
                    return
                process = self._process = Worker(worker.__name__, self._spec)
                self.state = "running"
                self.timeline.start()
            status = self._follow(process)
            with self._lock:
                if self.state == "running" and status == 0:
                    self._publish()
        except (OSError, gs.GeoSamError) as error:
            self.error = self.error or f"The scene could not be saved: {error}"
        finally:
            self.stop(self.error or _CRASHED)

    def stop(self, reason: str) -> None:
        """End it, if it has not ended, and delete its files."""
        with self._lock:
            if self.is_pending:
                self.state, self.error = "failed", reason
            if self._process:
                self._process.stop()
            self.frames = None
        shutil.rmtree(self.folder, ignore_errors=True)

    def _follow(self, process: Worker) -> int:
        while True:
            reports, status = process.poll()
            for report in reports:
                self._note(worker.Report.model_validate_json(report))
            if status is not None:
                return status
            time.sleep(POLL_SECONDS)

    def _note(self, report: worker.Report) -> None:
        if report.event:
            self.activity(report.event)
        if isinstance(report.event, gs.Progress):
            self.timeline.advance(report.event)
        if report.error:
            self.error = self.error or self._plain(report.error)
        self.preview = report.preview or self.preview

    def _plain(self, message: str) -> str:
        job, slash = re.escape(str(self.folder)), re.escape(os.sep)
        inside = rf"{job}{slash}(upload{slash}|geosam3d-\w+{slash}\d+{slash})?"  # or an unpacked ZIP
        return for_the_page(re.sub(inside, "", re.sub(rf"{job}{slash}upload(?!{slash})", "the upload", message)))

    def _publish(self) -> None:
        Notes.update(self._spec.scene, title=self.title)
        self.library.root.mkdir(parents=True, exist_ok=True)
        folder = self._spec.scene.rename(self.library.root / self.id)
        try:
            for done, early in enumerate(self.early.values()):
                self.activity(gs.Progress("Making your objects 3D", done, len(self.early)))
                try:
                    self._place(folder, early)
                except gs.GeoSamError as error:
                    self.activity(gs.Notice(f"“{early.name}” could not be made 3D. {error}"))
            Notes.update(folder, notices=self.notices)
        finally:
            self.timeline.finish()
            self.state = "done"
