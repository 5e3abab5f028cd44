"""One attempt at a job, in a process of its own. A Ray task makes its attempt with this too."""

import os
import time
from typing import Protocol

from geosam3d.batch.schema import LOG
from geosam3d.batch.task import Outcome, Task
from geosam3d.jobs.worker import Worker

_THREAD_VARIABLES = (
    *("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS"),
)


class Attempt(Protocol):
    def poll(self) -> Outcome | None:
        """None while it waits or runs."""

    def stop(self) -> None:
        """End whatever is left of it."""


class LocalAttempt:
    def __init__(self, task: Task) -> None:
        self._task, self._start = task, time.monotonic()
        self._worker: Worker | None = None
        self._reports: list[bytes] = []
        env = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(task.cpus)) | {"PYTHONIOENCODING": "utf-8:replace"}
        try:
            task.folder.mkdir(exist_ok=True)
            start_in = task.working_folder if task.working_folder.is_dir() else None
            self._worker = Worker(f"{__package__}.worker", task, env=env, start_in=start_in, log=task.folder / LOG)
        except OSError as error:
            self._refusal = f"The job cannot start ({error}). Check that path, its permissions and the free space."

    def poll(self) -> Outcome | None:
        task, seconds = self._task, time.monotonic() - self._start
        if self._worker is None:
            return task.failure(self._refusal, worth_retrying=False)
        reports, code = self._worker.poll()
        self._reports += reports
        if code is not None and self._reports:
            outcome = Outcome.model_validate_json(self._reports[-1])
        elif code is not None:
            message = f"Its process died with code {code}, perhaps for lack of memory. Run fewer jobs at once."
            outcome = task.failure(f"{message} The job's log may say more.", worth_retrying=True)
        elif seconds > 60 * task.minutes:
            message = f"It was stopped at the time limit of {task.minutes:g} minutes. Raise that, or use less footage."
            outcome = task.failure(message, worth_retrying=True)
        else:
            return None
        self.stop()
        outcome.result.seconds = seconds
        return outcome

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
