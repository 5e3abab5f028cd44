"""Real processes, here and on a Ray cluster that the tests start on loopback."""

import ipaddress
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

import geosam3d as gs
from geosam3d.batch import run_batch
from geosam3d.batch.cluster import what_is_lacking
from geosam3d.batch.scheduler import CORES
from geosam3d.toolkit.processes import kill_tree

COMMAND = [sys.executable, "-m", "geosam3d", "batch", "m.json", "-o", "out"]
CHAIR = {"source": "scene", "objects": {"chair": {"click": "26:195,235"}}}
CHAIR["exports"] = {"path": "{name}.ply", "trim": False}
posix = pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl+C to one process")


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def job_under(root):
    """The process of the one job that runs below a process which the test started."""
    for child in psutil.Process(root.pid).children(recursive=True):
        with suppress(psutil.Error):
            if "geosam3d.batch.worker" in child.cmdline():
                return child
    return None


@contextmanager
def started(command, folder, env=None):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, env=env, encoding="utf-8", start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_tree(process.pid)


@contextmanager
def held_mid_job(folder, captures, command=COMMAND, env=None):
    """Yields a batch whose job has segmented the chair and waits to save it, and the lock that it waits for."""
    (folder / "m.json").write_text(json.dumps(captures))
    ledger = folder / "out" / "scene" / ".batch.json"
    with FileLock(folder / "scene" / ".lock") as lock, started(command, folder, env) as batch:
        wait_for(lambda: ledger.exists() or batch.poll() is not None)
        assert batch.poll() is None, batch.communicate()
        yield batch, lock


def results(folder):
    return [(job["status"], job["attempts"]) for job in json.loads((folder / "out/summary.json").read_bytes())["jobs"]]


def test_a_killed_job_is_retried_and_a_bad_clip_fails_alone(scene, tmp_path):
    (tmp_path / "[red]bad.mp4").write_text("not a video")
    with held_mid_job(tmp_path, [CHAIR, "[red]bad.mp4"]) as (batch, lock):
        with pytest.raises(gs.GeoSamError, match="Another batch is running"):
            run_batch(tmp_path / "m.json", tmp_path / "out")
        job_under(batch).kill()
        lock.release()
        out, err = batch.communicate()
    assert (batch.returncode, results(tmp_path)) == (1, [("done", 2), ("failed", 1)])
    assert len(gs.read_splat(tmp_path / "out/scene/chair.ply")) == scene.load("chair").mask.sum()
    assert out.splitlines()[1].split()[:5] == ["scene", "done", "1/1", "1", "2"]
    assert "[red]bad.mp4" in out and "1 done, 1 failed" in out and "Traceback" not in err


@posix
def test_ctrl_c_leaves_nothing_running_and_a_script_resumes(scene, tmp_path):
    with held_mid_job(tmp_path, [CHAIR]) as (batch, _):
        job = job_under(batch)
        os.killpg(batch.pid, signal.SIGINT)
        _, err = batch.communicate()
    assert (batch.returncode, results(tmp_path)) == (130, [("unfinished", 0)])
    assert is_gone(job) and "Traceback" not in err

    script = "from geosam3d.batch import run_batch\nopen('runs', 'a').write('x')\nprint(run_batch('m.json', 'out').ok)"
    (tmp_path / "script.py").write_text(script)
    with started([sys.executable, "script.py"], tmp_path) as batch:
        assert batch.communicate()[0] == "True\n"
    assert ((tmp_path / "runs").read_text(), scene.objects) == ("x", ["chair"])


def test_jobs_share_the_cores_and_end_with_a_batch_that_is_killed(scene, tmp_path):
    with held_mid_job(tmp_path, [CHAIR, "missing.mp4"], [*COMMAND, "--jobs", "2"]) as (batch, _):
        wait_for(lambda: "no file or folder" in (tmp_path / "out/missing/batch.log").read_text())
        jobs = psutil.Process(batch.pid).children()
        assert job_under(batch).environ()["NUMBA_NUM_THREADS"] == str(max(1, CORES // 2))
        batch.kill()
        wait_for(lambda: all(map(is_gone, jobs)))
    assert scene.objects == []


def test_a_stuck_job_is_stopped_at_its_limit(scene, tmp_path):
    (tmp_path / "m.json").write_text(json.dumps([CHAIR]))
    before = set(psutil.Process().children())
    with FileLock(scene.folder / ".lock"):
        (job,) = run_batch(tmp_path / "m.json", minutes=0.005, retries=1).jobs
    assert (job.status, job.attempts) == ("failed", 2) and "time limit" in job.problems[0]
    assert set(psutil.Process().children()) <= before


@pytest.fixture(scope="module")
def cluster():
    """Its first process, its address, and the environment of a client."""
    if not find_spec("ray"):
        pytest.skip("needs the ray extra")
    env = os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    script = Path(__file__).with_name("ray_head.py")
    # Not under tmp_path: the paths of Ray's sockets would be too long.
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        started([sys.executable, script, folder], folder, env) as head,
    ):
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:"), head.communicate()
        yield head, address, env


def addresses_of(*roots):
    """Where the processes below `roots` listen, and what they are connected to."""
    found = set()
    for root in map(psutil.Process, (each.pid for each in roots)):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                found |= {end.ip for each in process.net_connections() for end in (each.laddr, each.raddr) if end}
    return {ipaddress.ip_address(each.removeprefix("::ffff:")) for each in found}


def test_on_ray_a_job_finishes_after_its_worker_is_killed(cluster, scene, tmp_path):
    head, address, env = cluster
    command = [*COMMAND, "--ray", address, "--cpus", "1", "--jobs", "1"]
    with held_mid_job(tmp_path, [CHAIR, "missing.mp4"], command, env | {"RAY_USAGE_STATS_ENABLED": "1"}) as (
        batch,
        lock,
    ):
        addresses = addresses_of(head, batch)
        assert addresses and all(each.is_loopback for each in addresses)
        job = job_under(head)
        assert job_under(batch) is None and job.environ()["NUMBA_NUM_THREADS"] == "1"
        psutil.Process(int(job.cmdline()[-2])).kill()  # Ray's worker, which owns the job's process
        wait_for(lambda: is_gone(job))
        lock.release()
        _, err = batch.communicate()
    assert (batch.returncode, results(tmp_path)) == (1, [("done", 2), ("failed", 1)]), err
    assert len(gs.read_splat(tmp_path / "out/scene/chair.ply")) == scene.load("chair").mask.sum()


@posix
def test_on_ray_ctrl_c_ends_the_job(cluster, scene, tmp_path):
    head, address, env = cluster
    with held_mid_job(tmp_path, [CHAIR], [*COMMAND, "--ray", address], env) as (batch, _):
        job = job_under(head)
        assert job.environ()["NUMBA_NUM_THREADS"] == "2"
        os.killpg(batch.pid, signal.SIGINT)
        assert batch.wait() == 130
        assert is_gone(job)


def test_a_job_too_large_for_the_cluster_is_refused(cluster, tmp_path):
    _, address, env = cluster
    (tmp_path / "m.json").write_text('["a.mp4"]')
    with started([*COMMAND, "--ray", address, "--cpus", "3"], tmp_path, env) as batch:
        _, err = batch.communicate()
    assert batch.returncode == 1 and "largest machine has 2" in err and "Traceback" not in err


def test_a_cluster_that_is_not_there_or_lacks_something_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    (tmp_path / "m.json").write_text('["a.mp4"]')
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(gs.GeoSamError, match="No Ray cluster answers"):
            run_batch(tmp_path / "m.json", ray=f"127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(gs.GeoSamError, match="not a cluster's address"):
        run_batch(tmp_path / "m.json", ray="local")
    assert os.environ["RAY_USAGE_STATS_ENABLED"] == "0"
    assert what_is_lacking(version("geosam3d"), str(tmp_path / "m.json")) is None
    assert "does not see" in what_is_lacking(version("geosam3d"), str(tmp_path / "elsewhere" / "m.json"))
    assert "Install the same" in what_is_lacking("0.0.1", str(tmp_path / "m.json"))
