"""Attempts as tasks on a Ray cluster.

The batch is refused, with the machine's name, unless every machine that has a job's CPUs has the same release of
geosam3d and the output folder at the same path. One such machine must be up at the start. A job reserves 4 CPUs unless
told, or all of the largest machine's if that has fewer, and a GPU only with `device="cuda"`.

The batch sets RAY_USAGE_STATS_ENABLED=0 for itself, but the cluster's reporting is settled when its head starts. Even
with --disable-usage-stats, the head of Ray 2.61 asks the cloud metadata addresses where it runs. `tests/ray_head.py`
starts one that does not, and that listens on loopback only.
"""

import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import geosam3d as gs
from geosam3d.batch.attempts import LocalAttempt
from geosam3d.batch.task import Outcome, Task
from geosam3d.jobs.worker import POLL_SECONDS

USUAL_CPUS = 4  # for each job
CONNECT_SECONDS, ANSWER_SECONDS, STOP_SECONDS = 10, 120, 15
_ADVICE = "Check that it is up (`ray status`), and run the batch on one of its machines."


class Cluster:
    def __init__(self, ray: Any, cpus: int | None, witness: Path) -> None:
        self._ray, self._needs = ray, (version("geosam3d"), str(witness))
        sizes = {node["NodeID"]: node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]}
        largest = int(max(sizes.values(), default=0))
        self.cpus = cpus or max(1, min(USUAL_CPUS, largest))
        if self.cpus > largest:
            raise gs.GeoSamError(
                f"A job reserves {self.cpus} CPUs, and the cluster's largest machine has {largest}. Ask for fewer, or "
                "add a machine."
            )
        self._check_machines([node for node in ray.nodes() if sizes.get(node["NodeID"], 0) >= self.cpus])
        self._remote = ray.remote(num_cpus=self.cpus, max_retries=0)(_attempt_here)  # the batch counts the retries
        self._stopped: list[Any] = []

    def start(self, task: Task) -> "RayAttempt":
        gpus = int(task.tools.device == "cuda")
        if gpus and not self._ray.cluster_resources().get("GPU"):
            raise gs.GeoSamError("The cluster has no GPU. Add one, or choose the device cpu.")
        call = self._remote.options(num_gpus=gpus).remote(task.model_dump_json(), *self._needs)
        return RayAttempt(self._ray, call, task, self._stopped)

    def wait_until_stopped(self) -> None:
        if self._stopped:
            self._ray.wait(self._stopped, num_returns=len(self._stopped), timeout=STOP_SECONDS)

    def _check_machines(self, nodes: list[dict[str, Any]]) -> None:
        on_node = import_module("ray.util.scheduling_strategies").NodeAffinitySchedulingStrategy
        check = self._ray.remote(num_cpus=0)(what_is_lacking)
        asked = [
            check.options(scheduling_strategy=on_node(n["NodeID"], soft=False)).remote(*self._needs) for n in nodes
        ]
        for node, answer in zip(nodes, asked, strict=True):
            try:
                lack = self._ray.get(answer, timeout=ANSWER_SECONDS)
            except self._ray.exceptions.RayError as error:
                lack = f"cannot run geosam3d ({_cause(error)}). Install it on every machine, in the Python of Ray."
            if lack:
                raise gs.GeoSamError(f"The cluster's machine {node['NodeManagerHostname']} {lack}")


class RayAttempt:
    def __init__(self, ray: Any, call: Any, task: Task, stopped: list[Any]) -> None:
        self._ray, self._call, self._task, self._stopped = ray, call, task, stopped

    def poll(self) -> Outcome | None:
        if not self._ray.wait([self._call], timeout=0)[0]:
            return None
        try:
            return Outcome.model_validate_json(self._ray.get(self._call))
        except self._ray.exceptions.RayError as error:
            return self._task.failure(f"Ray lost the job: {_cause(error)}", worth_retrying=True)

    def stop(self) -> None:
        self._ray.cancel(self._call)
        self._stopped.append(self._call)


@contextmanager
def connected(address: str, cpus: int | None, output: Path) -> Iterator[Cluster]:
    """A connection that the caller has made already is used, and left open."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")  # its twenty take minutes, where the port is not Ray's
    if address != "auto" and _reachable_host(address) in ("localhost", "127.0.0.1", "::1"):
        # Otherwise Ray looks for this machine's outward address, and uses that in place of the one given.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    try:
        ray = import_module("ray")
    except ImportError as error:
        raise gs.GeoSamError('Ray is not installed. Add it with: pip install "geosam3d[ray]"') from error
    was_connected, witness = ray.is_initialized(), output / f".shared-{uuid.uuid4().hex}"
    try:
        if not was_connected:
            ray.init(address, log_to_driver=False, logging_level="error")
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise gs.GeoSamError(f"Cannot join the Ray cluster at {address}: {_cause(error)}. {_ADVICE}") from error
    try:
        for old in output.glob(f".shared-{'?' * 32}"):
            old.unlink()
        witness.touch()
        cluster = Cluster(ray, cpus, witness)
        try:
            yield cluster
        finally:
            cluster.wait_until_stopped()
    finally:
        with suppress(OSError):
            witness.unlink()
        if not was_connected:
            ray.shutdown()


def what_is_lacking(release: str, witness: str) -> str | None:
    """Why this machine cannot take jobs from a batch that runs `release`, and has just written `witness`."""
    if version("geosam3d") != release:
        return f"has geosam3d {version('geosam3d')}, and the batch has {release}. Install the same on both."
    with suppress(OSError):
        if Path(witness) in Path(witness).parent.iterdir():  # listing makes a network file system look again
            return None
    return f"does not see {Path(witness).parent}. Mount the output and the captures at the same paths on every machine."


def _attempt_here(task_json: str, release: str, witness: str) -> str:
    task = Task.model_validate_json(task_json)
    if lack := what_is_lacking(release, witness):  # the machine may have joined since the check
        return task.failure(f"The machine {socket.gethostname()} {lack}", worth_retrying=True).model_dump_json()
    attempt = LocalAttempt(task)
    try:
        while (outcome := attempt.poll()) is None:
            time.sleep(POLL_SECONDS)
        return outcome.model_dump_json()
    finally:
        attempt.stop()


def _reachable_host(address: str) -> str:
    """Ray itself would keep trying for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not parts.hostname or not parts.port or parts.path:
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
    except ValueError:
        raise gs.GeoSamError(f"{address!r} is not a cluster's address. Give HOST:PORT of its head, or auto.") from None
    except OSError as error:
        raise gs.GeoSamError(f"No Ray cluster answers at {address} ({error}). {_ADVICE}") from error
    return parts.hostname


def _cause(error: Exception) -> str:
    """Ray wraps a task's error in a traceback, and follows its own with pages of advice."""
    inner = getattr(error, "cause", None) or error
    lines = str(inner).strip().splitlines() or [type(inner).__name__]
    return lines[-1 if "Traceback" in str(inner) else 0].rstrip(".")
