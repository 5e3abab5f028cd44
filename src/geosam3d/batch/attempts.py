"""One attempt at a job, in a process of its own. A Ray task makes its attempt with this too."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import psutil
from loky import cpu_count
from pydantic import ValidationError

from geosam3d.batch.order import Order
from geosam3d.batch.results import Outcome
from geosam3d.batch.schema import LOG
from geosam3d.toolkit.processes import kill_tree

POLL_SECONDS = 0.1
_THREAD_VARIABLES = (
    *("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS"),
)


class Attempt(Protocol):
    def poll(self) -> Outcome | None:
        """None while it waits or runs."""

    def stop(self) -> None:
        """End whatever is left of it."""


def core_count() -> int:
    """The cores that this process may use."""
    return int(cpu_count())


class LocalAttempt:
    """`python -m`, not multiprocessing, whose spawning would run the user's script again."""

    def __init__(self, order: Order) -> None:
        self._order, self._start = order, time.monotonic()
        self._scratch = tempfile.TemporaryDirectory(prefix="geosam3d-job-", ignore_cleanup_errors=True)
        self._outcome_file = Path(self._scratch.name, "outcome.json")
        self._process: subprocess.Popen[bytes] | None = None
        self._helpers: set[psutil.Process] = set()  # which a crash would orphan
        self._refusal = ""
        order_file = Path(self._scratch.name, "order.json")
        command = [sys.executable, "-P", "-u", "-m", f"{__package__}.worker", str(os.getpid()), str(self._outcome_file)]
        env = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(order.cpus)) | {"PYTHONIOENCODING": "utf-8:replace"}
        try:
            order_file.write_text(order.model_dump_json(), encoding="utf-8")
            order.folder.mkdir(exist_ok=True)
            start_in = order.working_folder if order.working_folder.is_dir() else None
            with order_file.open("rb") as stdin, (order.folder / LOG).open("ab") as log:
                self._process = subprocess.Popen(command, stdin=stdin, stdout=log, stderr=log, env=env, cwd=start_in)
        except OSError as error:
            self._refusal = f"The job cannot start ({error}). Check that path, its permissions and the free space."

    def poll(self) -> Outcome | None:
        order, seconds = self._order, time.monotonic() - self._start
        if self._process is None:
            outcome = order.failure(self._refusal, worth_retrying=False)
        elif (code := self._process.poll()) is not None:
            try:
                outcome = Outcome.model_validate_json(self._outcome_file.read_bytes())
            except (OSError, ValidationError):
                message = f"Its process died with code {code}, perhaps for lack of memory. Run fewer jobs at once."
                outcome = order.failure(f"{message} The job's log may say more.", worth_retrying=True)
        elif seconds > 60 * order.minutes:
            message = f"It was stopped at the time limit of {order.minutes:g} minutes. Raise that, or use less footage."
            outcome = order.failure(message, worth_retrying=True)
        else:
            with suppress(psutil.Error):
                self._helpers.update(psutil.Process(self._process.pid).children(recursive=True))
            return None
        self.stop()
        outcome.result.seconds = seconds
        return outcome

    def stop(self) -> None:
        if self._process and self._process.poll() is None:
            kill_tree(self._process.pid)
            self._process.wait()
        for helper in self._helpers:
            with suppress(psutil.Error):
                helper.kill()
        self._scratch.cleanup()
