"""Reconstructions, run one at a time from a bounded queue."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from geosam3d.app.build import Build, Placer
from geosam3d.app.errors import Refusal
from geosam3d.app.library import Library, title_of
from geosam3d.app.schema import JobInfo, JobRequest
from geosam3d.app.settings import Settings
from geosam3d.app.uploads import CUT_OFF

SILENT_UPLOAD_SECONDS = 120


class BuildQueue:
    def __init__(self, scratch: Path, settings: Settings, place: Placer) -> None:
        self._scratch, self._settings, self._place = scratch, settings, place
        self._jobs: dict[str, Build] = {}
        self._reader, self._runner = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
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
            job = Build(request, library, self._scratch, self._settings, self._place)
            for failed in [other for other in self.of(library) if other.state == "failed"][:-2]:
                self.discard(failed)
            self._jobs[job.id] = job
            self.queue_if_ready(job)
            return job

    def queue_if_ready(self, job: Build) -> None:
        with self._lock:
            if job.state == "uploading" and (job.uploads is None or job.uploads.complete):
                job.state = "reading"
                self._jobs[job.id] = self._jobs.pop(job.id)  # the table's order is the queue's
                self._reader.submit(self._read_and_queue, job)

    def discard(self, job: Build) -> None:
        job.stop("It was cancelled.")
        with self._lock:
            self._jobs.pop(job.id, None)

    def describe(self, job: Build) -> JobInfo:
        waiting = [other for other in list(self._jobs.values()) if other.state in ("queued", "running")]
        return JobInfo(
            id=job.id,
            title=job.title,
            state=job.state,
            wanted=job.uploads.missing if job.uploads else [],
            ahead=waiting.index(job) if job in waiting else 0,
            steps=job.timeline.steps,
            task=job.activity.task if job.state == "running" else None,
            share=job.timeline.share,
            seconds=job.timeline.seconds,
            seconds_left=job.timeline.seconds_left,
            preview=job.preview,
            frames=len(frames) if (frames := job.frames) else 0,
            early=list(job.early.values()),
            notices=job.notices,
            error=job.error,
        )

    def follow(self, library: Library, job_id: str) -> JobInfo:
        """The library knows that a scene is ready, even if this server did not make it."""
        if job_id not in self._jobs and job_id in library:
            return JobInfo(id=job_id, title=title_of(library.folder(job_id)), state="done", share=1)
        return self.describe(self.get(library, job_id))

    def sweep(self) -> None:
        """Free the places of uploads that went silent, and of runs that are over their time."""
        minutes = self._settings.limits.run_minutes
        for job in list(self._jobs.values()):
            silence = time.monotonic() - job.uploads.last_heard if job.uploads else 0
            if job.state == "uploading" and silence > SILENT_UPLOAD_SECONDS:
                job.stop(CUT_OFF)
            elif job.state == "running" and minutes is not None and job.timeline.seconds > 60 * minutes:
                job.stop(f"It ran past this server's limit of {minutes:g} minutes. Try the draft quality.")

    def close(self) -> None:
        for job in reversed(list(self._jobs.values())):
            self.discard(job)
        self._reader.shutdown()
        self._runner.shutdown()

    def _read_and_queue(self, job: Build) -> None:
        try:
            job.read_source()
        finally:
            job.queue()
            self._runner.submit(job.run)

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
