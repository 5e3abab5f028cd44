"""How many threads to use, and how they wait.

OpenMP and BLAS read their settings once, as they load, so the package imports this before anything else.
"""

import os

from loky import cpu_count

CORES: int = cpu_count()  # within the process's affinity and its container's quota

# Threads that spin while they wait make small torch steps over ten times slower on a busy machine.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
if (os.cpu_count() or 1) > CORES:  # otherwise the libraries choose better: torch leaves out hyperthreads
    os.environ.setdefault("OMP_NUM_THREADS", str(CORES))  # OpenBLAS and MKL follow it too
