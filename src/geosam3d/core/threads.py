"""How many threads to use, and how they wait.

OpenMP and BLAS read their settings once, as they load, so the package imports this before anything else.
"""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

# A container's share of time and the period that it is of, in the second version of cgroups and in the first.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Within the process's affinity and its container's quota."""
    limits = [os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    elif sys.platform == "win32":
        import psutil

        limits.append(len(psutil.Process().cpu_affinity()))
    for files in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no cgroup, or a quota of "max"
            quota, period = (int(word) for file in files for word in (cgroup / file).read_text().split())
            limits += [math.ceil(quota / period)] if quota > 0 else []
    return min(limits)


CORES = usable_cores()

# Threads that spin while they wait take cores from our pool, and make small torch steps ten times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # 2 ** 18 cycles, where they would hold a core for 0.1 s
if (os.cpu_count() or 1) > CORES:  # otherwise the libraries choose better: torch leaves out hyperthreads
    os.environ.setdefault("OMP_NUM_THREADS", str(CORES))  # OpenBLAS and MKL follow it too
