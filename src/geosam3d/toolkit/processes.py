"""Worker processes that leave nothing running."""

import signal
import threading
import time
from contextlib import suppress

import psutil


def kill_tree(process_id: int) -> None:
    """End a process and those that it started."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(process_id)
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def lower_priority() -> None:
    """Let what a user is waiting for go before this process."""
    process = psutil.Process()
    process.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or max(process.nice(), 10))


def live_only_with(owner_id: int) -> None:
    """End this process once its owner is gone. Ctrl+C is left to the owner."""

    def watch(owner: psutil.Process) -> None:
        with suppress(psutil.NoSuchProcess):
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        kill_tree(psutil.Process().pid)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, args=[psutil.Process(owner_id)], daemon=True).start()
