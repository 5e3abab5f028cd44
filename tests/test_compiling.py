"""The first run's compiling."""

import runpy
import subprocess
import sys

import psutil
import pytest
from numba import types

from geosam3d.core.lanes import exp2
from geosam3d.core.parallel import kernel, parallel_map
from geosam3d.core.progress import Progress, Stage, reporting_waits, wait_listener
from geosam3d.scene import precompile

KERNELS = """
import numpy as np
from geosam3d.core.parallel import kernel

@kernel
def ramp(count, steps):
    return np.arange(count) * steps[0][0] + steps[1]
"""


def test_compiling_is_reported_from_any_thread_and_only_once():
    double = kernel(eval("lambda number: 2 * number"))  # it has no file, and so no cache
    heard = []
    with reporting_waits(heard.append):
        assert parallel_map(double, range(4)) == [0, 2, 4, 6]
        assert parallel_map(lambda _: wait_listener(), range(50)) == [heard.append] * 50
    double(0.5)
    assert heard == [Progress(Stage.COMPILING, 0, 1), Progress(Stage.COMPILING, 1, 1)]


def test_a_helper_refuses_a_call_from_python():
    with pytest.raises(TypeError, match="kernels only"):
        exp2(1.0)


def test_the_list_names_todays_kernels(demo_scene_folder):
    listed = list(precompile.listed_kernels())
    for each, signature in listed:
        each.compile(signature)
    lines = [precompile.line_for(*each) for each in listed]
    assert lines == precompile.KERNEL_LIST.read_text().splitlines(), "Run: python -m tools.list_kernels"


def test_a_kernel_that_was_compiled_ahead_is_loaded_without_the_compiler(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(KERNELS)
    ramp = runpy.run_path(str(tmp_path / "mine.py"), run_name="mine")["ramp"]
    signature = types.int64, types.Tuple([types.float64[::1], types.int64])
    (tmp_path / "list").write_text(precompile.line_for(ramp, signature))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(precompile, "KERNEL_LIST", tmp_path / "list")
    [(ramp, listed)] = precompile.listed_kernels()
    assert not ramp.is_compiled(listed)
    ramp.compile_unless_taken(listed)
    code = "import sys, mine; print(mine.ramp(3, (mine.np.ones(1), 5)), 'numba.np.linalg' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[5. 6. 7.] False\n", done.stderr


@pytest.mark.parametrize("is_first_run", [True, False])
def test_compilers_start_on_a_first_run_only_and_end_with_it(monkeypatch, is_first_run):
    monkeypatch.setattr(precompile.Kernel, "is_compiled", lambda *_: not is_first_run)
    before = set(psutil.Process().children())
    with precompile.compiling_ahead():
        started = set(psutil.Process().children()) - before
    assert bool(started) == is_first_run and not any(each.is_running() for each in started)
