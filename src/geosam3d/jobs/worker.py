"""Work in a process of its own, which can be killed, and which ends with its owner."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from pydantic import BaseModel

from geosam3d.toolkit.processes import kill_tree, live_only_with

POLL_SECONDS = 0.1
_SPEC, _REPORTS = "spec.json", "reports.jsonl"


class Worker:
    """`python -m module`, not multiprocessing, whose spawning would run the user's script again."""

    def __init__(
        self,
        module: str,
        spec: BaseModel,
        *,
        env: Mapping[str, str] | None = None,
        start_in: Path | None = None,
        log: Path | None = None,
    ) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="geosam3d-job-", ignore_cleanup_errors=True)
        self._helpers: set[psutil.Process] = set()  # which a crash would orphan
        self._reports, self._heard = Path(self._scratch.name, _REPORTS), 0
        self._reports.touch()
        self.send(spec)
        command = [sys.executable, "-P", "-u", "-m", module, str(os.getpid()), self._scratch.name]
        with ExitStack() as stack:
            output = stack.enter_context(log.open("ab")) if log else None
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=env, cwd=start_in
            )

    def send(self, spec: BaseModel) -> None:
        """Hand it a piece of work, once it has taken the last. It asks for later ones with `next_spec`."""
        draft = Path(self._scratch.name, f"draft-{_SPEC}")
        draft.write_text(spec.model_dump_json(), encoding="utf-8")
        draft.replace(draft.with_name(_SPEC))

    def poll(self) -> tuple[list[bytes], int | None]:
        """The reports since the last call, as JSON, and the exit status once it has ended."""
        if (status := self._process.poll()) is None:
            with suppress(psutil.Error):
                self._helpers.update(psutil.Process(self._process.pid).children(recursive=True))
        with suppress(FileNotFoundError), self._reports.open("rb") as file:  # gone once it was stopped
            file.seek(self._heard)
            *reports, unfinished = file.read().split(b"\n")
            self._heard = file.tell() - len(unfinished)
            return reports, status
        return [], status

    def stop(self) -> None:
        """End whatever is left of it."""
        if self._process.poll() is None:
            kill_tree(self._process.pid)
            self._process.wait()
        for helper in list(self._helpers):
            with suppress(psutil.Error):
                helper.kill()
        self._scratch.cleanup()


def start_work() -> tuple[bytes, Callable[[BaseModel], None]]:
    """In the worker: its spec as JSON, and how to send a report."""
    owner, scratch = sys.argv[1:]
    live_only_with(int(owner))
    lock = threading.Lock()

    def report(message: BaseModel) -> None:
        with lock, Path(scratch, _REPORTS).open("ab") as file:
            file.write(message.model_dump_json().encode() + b"\n")

    return next_spec(), report


def next_spec() -> bytes:
    """In the worker: wait for a piece of work."""
    path = Path(sys.argv[2], _SPEC)
    while not path.exists():
        time.sleep(POLL_SECONDS)
    spec = path.read_bytes()
    path.unlink()
    return spec
