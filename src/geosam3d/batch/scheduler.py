"""The loop that hands out jobs, retries them and sums them up."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import geosam3d as gs
from geosam3d.batch.attempts import Attempt, LocalAttempt
from geosam3d.batch.cluster import connected
from geosam3d.batch.ledger import settled_result
from geosam3d.batch.manifest import SHEETS, read_manifest
from geosam3d.batch.merged import Merge, read_merge, update_merged
from geosam3d.batch.misspelt import mark_misspelt_rows
from geosam3d.batch.task import CSV_FILE, JSON_FILE, JobResult, Summary, Task, Tools
from geosam3d.core.names import printable
from geosam3d.core.threads import CORES
from geosam3d.jobs.worker import POLL_SECONDS
from geosam3d.toolkit import as_path

MARKER = ".geosam3d-batch"  # says that the summaries beside it are a batch's
Listener = Callable[[gs.Progress | gs.Notice], None]


def run_batch(
    manifest: str | Path,
    output: str | Path | None = None,
    *,
    preset: str | None = None,
    exports: Sequence[str] | None = None,
    merge: Merge = (),
    jobs: int | None = None,
    cpus: int | None = None,
    ray: str | None = None,
    retries: int = 2,
    minutes: float = 120,
    device: str = "auto",
    operator: str | None = None,
    mask_model: str | Path | None = None,
    sam: str | Path | None = None,
    siglip: str | Path | None = None,
    depth_prior: str | Path | None = None,
    listener: Listener = lambda event: None,
) -> Summary:
    """Run a manifest's jobs, but for what is done already. A job that fails is in the summary, and raises nothing.

    `preset` and `exports` replace the manifest's defaults. `jobs` run at once, each on `cpus` cores, on this machine
    or on the cluster at the address `ray`. An attempt may take `minutes`, and is repeated up to `retries` times.
    `merge` lists kinds of training set, and each is written once, from all the jobs.
    """
    if retries < 0 or not 0 < minutes < float("inf") or any(each is not None and each < 1 for each in (jobs, cpus)):
        raise gs.GeoSamError("Jobs, CPUs and minutes must be above zero, and retries zero or more. Correct them.")
    manifest = as_path(manifest, "The manifest")
    listed = read_manifest(manifest, preset=preset, exports=exports)
    merged = read_merge(merge, listed)
    folder = as_path(output or manifest.with_name(f"{manifest.stem}-results")).absolute()
    named = {"operator": operator, "mask_model": mask_model, "sam": sam, "siglip": siglip, "depth_prior": depth_prior}
    tools = Tools(
        device="cpu" if ray is not None and device == "auto" else device,  # a task has only the GPU that it reserves
        **{key: _portable(key, value) for key, value in named.items()},
    )
    here, import_path = Path.cwd(), [str(Path(each).absolute()) for each in sys.path]
    tasks = [
        Task(job=job, tools=tools, output=folder, minutes=minutes, working_folder=here, import_path=import_path)
        for job in listed
    ]
    _check_apart(tasks)
    if manifest.suffix.lower() in SHEETS:  # elsewhere, a capture's objects stand under one source
        mark_misspelt_rows(tasks, str(manifest.absolute().parent))
    if tools.has_mask_folder and len({job.listed_sources for job in listed if not job.mask_folder}) > 1:
        raise gs.GeoSamError(f"The masks in {mask_model} can outline only one capture. Give each its `mask_folder`.")
    plugins = tools.load()

    with _claimed(folder), ExitStack() as stack:
        start: Callable[[Task], Attempt] = LocalAttempt
        if ray is not None:
            cluster = stack.enter_context(connected(ray, cpus, folder))
            start, jobs, cpus = cluster.start, jobs or len(tasks), cluster.cpus
        summary = Summary(output=folder, jobs=[_earlier_result(task, plugins) for task in tasks])
        waiting = [
            (task, result) for task, result in zip(tasks, summary.jobs, strict=True) if result.status != "skipped"
        ]
        jobs = jobs or 1
        for task in tasks:
            task.cpus = cpus or max(1, CORES // max(1, min(jobs, len(waiting))))
        try:
            _work_through(deque(waiting), start, jobs, retries, listener)
            if merged:
                summary.merged = update_merged(merged, [*zip(tasks, summary.jobs, strict=True)], folder, listener)
        finally:
            try:
                summary.write()
            except gs.GeoSamError as error:  # Excel locks the file that it shows
                listener(gs.Notice(f"The summary's files are out of date. {error}"))
    return summary


def _work_through(
    waiting: deque[tuple[Task, JobResult]],
    start: Callable[[Task], Attempt],
    at_once: int,
    retries: int,
    say: Listener,
) -> None:
    running: dict[Attempt, tuple[Task, JobResult]] = {}
    total = len(waiting)
    try:
        while waiting or running:
            say(gs.Progress(gs.Stage.JOBS, total - len(waiting) - len(running), total))
            while waiting and len(running) < at_once:
                entry = waiting.popleft()
                running[start(entry[0])] = entry
            time.sleep(POLL_SECONDS)
            for attempt in list(running):
                if (outcome := attempt.poll()) is None:
                    continue
                task, result = running.pop(attempt)
                _add_attempt(result, outcome.result)
                again = outcome.worth_retrying and result.attempts <= retries
                verdict = "failed, and will be tried again" if again else result.status
                say(gs.Notice(printable(" ".join([f"{result.job}: {verdict}.", *result.problems]))))
                if again:
                    result.status = "unfinished"
                    waiting.append((task, result))
        if total:
            say(gs.Progress(gs.Stage.JOBS, total, total))
    finally:
        for attempt in running:
            attempt.stop()


def _add_attempt(result: JobResult, latest: JobResult) -> None:
    result.attempts += 1
    result.seconds = round(result.seconds + latest.seconds, 1)
    result.redone += latest.redone
    result.notes = list(dict.fromkeys(result.notes + latest.notes))
    result.objects, result.outputs, result.errors = latest.objects, latest.outputs, latest.errors
    result.status = "done" if latest.status == "skipped" and result.attempts > 1 else latest.status


def _earlier_result(task: Task, plugins: dict[str, Any]) -> JobResult:
    earlier = settled_result(task, plugins)
    return earlier.model_copy(update={"status": "skipped", "redone": []}) if earlier else task.blank_result()


def _portable(option: str, value: str | Path | None) -> str | None:
    """As a process on another machine can use it."""
    if value is not None and (not isinstance(value, str | Path) or str(value).startswith("__main__:")):
        raise gs.GeoSamError(f"Jobs run in other processes, so put the {option} in a module, and give 'module:Class'.")
    is_folder = value and option != "operator" and Path(value).is_dir()
    return str(Path(value).absolute() if is_folder else value) if value else None


def _check_apart(tasks: list[Task]) -> None:
    """Exports that landed among a capture's photos would become part of it."""
    for task in tasks:
        for given in filter(None, (*task.job.sources, task.job.images, task.job.mask_folder)):
            if task.folder.resolve().is_relative_to(given.resolve()):
                raise gs.GeoSamError(f"The results would be written inside {given}. Choose another output folder.")
        for source in [] if task.source_is_scene else task.job.sources:
            if source.resolve().is_relative_to(task.scene_folder.resolve()):
                raise gs.GeoSamError(f"{source} lies where its scene would go. Choose another output folder.")


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """One batch at a time, in a folder whose summaries are not someone else's."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        for name in (JSON_FILE, CSV_FILE):
            if (folder / name).exists() and not (folder / MARKER).exists():
                raise gs.GeoSamError(f"No batch wrote {folder / name}. Move it, or choose another output folder.")
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
        (folder / MARKER).touch()
    except Timeout:
        raise gs.GeoSamError(f"Another batch is running in {folder}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise gs.GeoSamError(f"Cannot write in {folder}: {error.strerror}. Choose another output folder.") from error
    try:
        yield
    finally:
        lock.release()
