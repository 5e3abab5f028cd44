"""Reconstructions, run one at a time from a bounded queue."""

import os
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import geosam3d as gs
from geosam3d.app import worker
from geosam3d.app.errors import Refusal
from geosam3d.app.library import Library, new_id
from geosam3d.app.notes import Notes
from geosam3d.app.schema import JobInfo, JobRequest, Preview, Step
from geosam3d.app.settings import Settings
from geosam3d.app.uploads import SUFFIXES, Uploads
from geosam3d.jobs.worker import POLL_SECONDS, Worker

# Rough shares of a run. Only the time left depends on them, and it is scaled by the pace so far.
_FITTING = {gs.Stage.TRACKING: 4, gs.Stage.MAPPING: 4, gs.Stage.DEPTH: 12, gs.Stage.FITTING: 40}
_IMPORTING = {gs.Stage.IMPORTING: 5}
_INDEXING = {gs.Stage.OBJECTS: 40}
_MIN_SHARE_TO_GUESS = 0.1
SILENT_UPLOAD_SECONDS = 120
_CRASHED = "The reconstruction stopped, perhaps for lack of memory. Try the draft quality, or less footage."


class Timeline:
    def __init__(self, fitted: bool) -> None:
        self._costs = (_FITTING if fitted else _IMPORTING) | _INDEXING
        self._shares: dict[str, float] = dict.fromkeys(self._costs, 0.0)
        self._start: float | None = None
        self._end: float | None = None

    def start(self) -> None:
        self._start = time.monotonic()

    def advance(self, progress: gs.Progress) -> None:
        if progress.stage in self._shares:
            names = list(self._shares)
            self._shares.update(dict.fromkeys(names[: names.index(progress.stage)], 1.0))
            self._shares[progress.stage] = max(self._shares[progress.stage], progress.done / max(progress.total, 1))

    def finish(self) -> None:
        self._shares, self._end = dict.fromkeys(self._shares, 1.0), time.monotonic()

    @property
    def steps(self) -> list[Step]:
        return [Step(name=name, share=share) for name, share in self._shares.items()]

    @property
    def share(self) -> float:
        return sum(cost * self._shares[name] for name, cost in self._costs.items()) / sum(self._costs.values())

    @property
    def seconds(self) -> float:
        return 0.0 if self._start is None else (self._end or time.monotonic()) - self._start

    @property
    def seconds_left(self) -> float | None:
        return self.seconds * (1 / self.share - 1) if self.share >= _MIN_SHARE_TO_GUESS else None


class Build:
    """Works in a scratch folder. The library gets the scene only when it is whole."""

    def __init__(self, request: JobRequest, library: Library, scratch: Path, settings: Settings) -> None:
        self.id, self.title, self.library = new_id(request.title), request.title, library
        self.folder = scratch / self.id
        files = request.files
        self.uploads = None if files == "demo" else Uploads(self.folder / "upload", files, settings.limits)
        self._spec = worker.BuildSpec(
            source=self.uploads.source if self.uploads else gs.DEMO_CLIP,
            scene=self.folder / "scene",
            previews=self.folder,
            preset=request.preset,
            device=settings.device,
            sam=settings.sam,
        )
        self.folder.mkdir()
        self.state: Literal["uploading", "queued", "running", "done", "failed"] = "uploading"
        self.timeline = Timeline(fitted=self._spec.source.suffix.lower() not in SUFFIXES["splat"])
        self.preview: Preview | None = None
        self.notices: list[str] = []
        self.error: str | None = None
        self._process: Worker | None = None
        self._lock = threading.Lock()

    @property
    def is_pending(self) -> bool:
        return self.state not in ("done", "failed")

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
            shutil.rmtree(self.folder, ignore_errors=True)

    def stop(self, reason: str) -> None:
        with self._lock:
            if self.is_pending:
                self.state, self.error = "failed", reason
            if self._process:
                self._process.stop()

    def _follow(self, process: Worker) -> int:
        while True:
            reports, status = process.poll()
            for report in reports:
                self._note(worker.Report.model_validate_json(report))
            if status is not None:
                return status
            time.sleep(POLL_SECONDS)

    def _note(self, report: worker.Report) -> None:
        if report.progress:
            self.timeline.advance(report.progress)
        if report.notice:
            self.notices.append(self._without_paths(report.notice))
        if report.error:
            self.error = self.error or self._without_paths(report.error)
        self.preview = report.preview or self.preview

    def _without_paths(self, message: str) -> str:
        job, slash = re.escape(str(self.folder)), re.escape(os.sep)
        return re.sub(rf"{job}{slash}(upload{slash}|geosam3d-\w+{slash}\d+{slash})?", "", message)  # or an unpacked ZIP

    def _publish(self) -> None:
        Notes(title=self.title).write(self._spec.scene)
        self.library.root.mkdir(parents=True, exist_ok=True)
        self._spec.scene.rename(self.library.root / self.id)
        self.timeline.finish()
        self.state = "done"


class BuildQueue:
    def __init__(self, scratch: Path, settings: Settings) -> None:
        self._scratch, self._settings = scratch, settings
        self._jobs: dict[str, Build] = {}
        self._runner = ThreadPoolExecutor(1)
        self._lock = threading.RLock()

    def of(self, library: Library) -> list[Build]:
        return [job for job in list(self._jobs.values()) if job.library == library]

    def get(self, library: Library, job_id: str) -> Build:
        if (job := self._jobs.get(job_id)) is None or job.library != library:
            raise Refusal(404, "This reconstruction is gone: it was cancelled, or the app restarted. Start it again.")
        return job

    def create(self, library: Library, request: JobRequest) -> Build:
        with self._lock:
            self._check_room(library, request)
            job = Build(request, library, self._scratch, self._settings)
            for failed in [other for other in self.of(library) if other.state == "failed"][:-2]:
                self.discard(failed)
            self._jobs[job.id] = job
            self.queue_if_ready(job)
            return job

    def queue_if_ready(self, job: Build) -> None:
        with self._lock:
            if job.state == "uploading" and (job.uploads is None or job.uploads.complete):
                job.state = "queued"
                self._jobs[job.id] = self._jobs.pop(job.id)  # the table's order is the queue's
                self._runner.submit(job.run)

    def discard(self, job: Build) -> None:
        with self._lock:
            job.stop("It was cancelled.")
            self._jobs.pop(job.id, None)
        shutil.rmtree(job.folder, ignore_errors=True)

    def describe(self, job: Build) -> JobInfo:
        waiting = [other for other in list(self._jobs.values()) if other.state in ("queued", "running")]
        return JobInfo(
            id=job.id,
            title=job.title,
            state=job.state,
            ahead=waiting.index(job) if job in waiting else 0,
            steps=job.timeline.steps,
            share=job.timeline.share,
            seconds=job.timeline.seconds,
            seconds_left=job.timeline.seconds_left,
            preview=job.preview,
            notices=job.notices,
            error=job.error,
        )

    def sweep(self) -> None:
        """Free the places of uploads that went silent, and of runs that are over their time."""
        minutes = self._settings.limits.run_minutes
        for job in list(self._jobs.values()):
            silence = time.monotonic() - job.uploads.last_heard if job.uploads else 0
            if job.state == "uploading" and silence > SILENT_UPLOAD_SECONDS:
                self.discard(job)
            elif job.state == "running" and minutes is not None and job.timeline.seconds > 60 * minutes:
                job.stop(f"It ran past this server's limit of {minutes:g} minutes. Try the draft quality.")

    def close(self) -> None:
        for job in reversed(list(self._jobs.values())):
            self.discard(job)
        self._runner.shutdown()

    def _check_room(self, library: Library, request: JobRequest) -> None:
        limits = self._settings.limits
        if request.preset not in limits.presets:
            raise Refusal(400, f"This server does not offer that quality. Choose {' or '.join(limits.presets)}.")
        if sum(job.is_pending for job in self.of(library)) >= limits.queue_per_visitor:
            raise Refusal(429, "You have no place left in the queue. Wait for your reconstruction, or cancel it.")
        if sum(job.is_pending for job in self._jobs.values()) >= limits.queue:
            raise Refusal(429, f"The queue is full, with {limits.queue} reconstructions. Try again in a few minutes.")
        if limits.scenes_per_visitor is not None and len(library.cards()) >= limits.scenes_per_visitor:
            raise Refusal(429, f"You can keep {limits.scenes_per_visitor} scenes here. Remove one first.")
