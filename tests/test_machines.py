"""Starting on machines unlike the one that runs the checks."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import geosam3d as gs
from geosam3d import evaluate, features
from geosam3d.core.extras import EXTRAS
from geosam3d.core.threads import usable_cores
from geosam3d.models import DepthAnything, Runtime, device
from geosam3d.propagate.operators import HeatGeodesic

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
OLD_SCENE = Path(__file__).parent / "data" / "scene-v1"
THREAD_VARIABLES = ("OMP_", "NUMBA_", "MKL_", "OPENBLAS_", "GOMP_")


def python(code, *args, cwd=None, **env):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(THREAD_VARIABLES)}
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, cwd=cwd, env=inherited | env)


def command_without(*modules):
    return f"import sys; sys.modules.update(dict.fromkeys({modules})); from geosam3d.cli import main; main()"


@pytest.mark.parametrize(
    ("system", "machine", "left_out"),
    [
        ("linux", "x86_64", set()),
        ("linux", "aarch64", {"pycolmap", "xatlas"}),
        ("darwin", "arm64", {"pykdtree"}),
        ("darwin", "x86_64", {"pykdtree", "pycolmap"}),
        ("win32", "AMD64", set()),
    ],
)
def test_no_platform_is_asked_for_what_it_cannot_have(system, machine, left_out):
    needs = [Requirement(line) for line in PROJECT["dependencies"]]
    platform = {"sys_platform": system, "platform_machine": machine, "python_version": "3.11"}
    asked = {each.name for each in needs if not each.marker or each.marker.evaluate(platform)}
    assert {each.name for each in needs} - asked == left_out


def requirements_of(extra):
    for each in map(Requirement, PROJECT["optional-dependencies"][extra]):
        if each.name == PROJECT["name"]:
            yield from (need for other in each.extras for need in requirements_of(other))
        else:
            yield each.name, each.specifier


def test_the_errors_name_what_the_extras_install_and_a_plain_install_has_none_of_it():
    plain = {Requirement(line).name for line in PROJECT["dependencies"]}
    for extra, named in EXTRAS.items():
        assert dict(requirements_of(extra)) == {each.name: each.specifier for each in map(Requirement, named)}
        assert not plain & dict(requirements_of(extra)).keys()


@pytest.fixture
def plain_install(monkeypatch):
    for name in ("torch", "transformers", "jinja2", "matplotlib"):
        monkeypatch.setitem(sys.modules, name, None)


@pytest.mark.parametrize(
    ("use", "extra"),
    [
        (lambda folder: features.GaussianFeatureHead, "torch"),
        (lambda folder: evaluate.evaluate, "evaluate"),
        (lambda folder: DepthAnything(), "depth"),
        (lambda folder: Runtime("cpu").load(None, None), "torch"),
        (lambda folder: gs.reconstruct(gs.DEMO_CLIP, folder, device="cuda"), "torch"),
        (lambda folder: gs.reconstruct(gs.DEMO_CLIP, folder, operator="feature-heat"), "torch"),
        (lambda folder: gs.reconstruct(gs.DEMO_CLIP, folder, depth_prior=DepthAnything.DEFAULT), "depth"),
    ],
)
def test_a_side_feature_gives_its_command_before_any_work(plain_install, tmp_path, use, extra):
    with pytest.raises(gs.GeoSamError) as caught:
        use(tmp_path / "new")
    packages = " ".join(f'"{each}"' for each in EXTRAS[extra])
    assert f"pip install {packages}" in str(caught.value) and f'pip install ".[{extra}]"' in str(caught.value)
    assert not (tmp_path / "new").exists()


def test_without_torch_a_gpu_is_pointed_out_and_the_cpu_works(plain_install, monkeypatch):
    heard = []
    monkeypatch.setattr(device, "_has_nvidia_driver", lambda: True)
    device.note_idle_gpu(heard.append)
    assert device.resolve_device("auto") == "cpu" and "NVIDIA GPU needs torch" in heard[0].message


def test_without_torch_a_plug_in_runs_and_is_told_of_the_features(demo_scene_folder, plain_install):
    class Mine(HeatGeodesic):
        pass

    heard = []
    scene = gs.Scene.open(demo_scene_folder, operator=Mine(), listener=heard.append)
    assert scene.inventory()
    assert any("Mine gets features that are all alike" in getattr(each, "message", "") for each in heard)


def test_without_pycolmap_a_video_is_refused_with_what_does_work(tmp_path):
    done = python(command_without("pycolmap"), "reconstruct", gs.DEMO_CLIP, "-o", tmp_path / "new")
    assert done.returncode and "needs pycolmap" in done.stderr and "Give a splat" in done.stderr
    assert "Traceback" not in done.stderr and not (tmp_path / "new").exists()


WITHOUT_TORCH = """
import sys
sys.modules["torch"] = sys.modules["pycolmap"] = None
import geosam3d as gs

scene = gs.Scene.open(sys.argv[1])
ball = scene.load("ball")
found = scene.segment(gs.Mask(0, scene.render_mask(ball, 0))).mask
print((found & ball.mask).sum() / (found | ball.mask).sum())
"""


@pytest.mark.skipif(not find_spec("openvino"), reason="needs OpenVINO")
def test_without_torch_an_object_can_still_be_selected(tmp_path):
    done = python(WITHOUT_TORCH, shutil.copytree(OLD_SCENE, tmp_path / "scene"))
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) > 0.5


def test_info_runs_where_no_kernel_can_be_cached(tmp_path):
    # Files in the place of the folders stop even root.
    left_out = shutil.ignore_patterns("__pycache__", "static")
    package = shutil.copytree(Path(gs.__file__).parent, tmp_path / "geosam3d", ignore=left_out)
    for folder in {file.parent for file in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"), str(tmp_path / "home"))
    scene = shutil.copytree(OLD_SCENE, tmp_path / "scene")
    done = python(command_without(), "info", scene, "--json", cwd=tmp_path, **home)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["objects"]


IN_A_CONTAINER = """
from pathlib import Path

QUOTA, read_text = Path("/sys/fs/cgroup/cpu.max"), Path.read_text
Path.read_text = lambda path, *a, **k: "100000 100000" if path == QUOTA else read_text(path, *a, **k)

from geosam3d.batch.scheduler import CORES
from geosam3d.core.parallel import WORKERS
import torch

print(WORKERS, CORES, torch.get_num_threads())
"""


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() == 1, reason="needs cores for a quota to hold back")
def test_threads_keep_within_a_containers_quota():
    assert python(IN_A_CONTAINER).stdout.split() == ["1", "1", "1"]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 6),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 6),
        ({}, 6),
    ],
)
def test_the_quota_is_read_from_either_version_of_cgroups(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == cores


@pytest.mark.skipif(sys.platform != "linux", reason="reads GNU OpenMP's report")
@pytest.mark.parametrize(("chosen", "spins"), [({}, False), ({"OMP_WAIT_POLICY": "ACTIVE"}, True)])
def test_openmp_sleeps_while_it_waits_unless_the_user_chose_otherwise(chosen, spins):
    report = python("import geosam3d, torch", OMP_DISPLAY_ENV="VERBOSE", **chosen).stderr
    assert "GOMP_SPINCOUNT" in report and ("GOMP_SPINCOUNT = '0'" not in report) == spins


def test_any_name_prints_to_output_that_windows_redirects(tmp_path):
    scene = gs.Scene.open(shutil.copytree(OLD_SCENE, tmp_path / "scene"))
    scene.save("茶杯", scene.load("ball"))
    windows = {"PYTHONIOENCODING": "cp1252"}
    assert "茶杯" in python(command_without(), "info", scene.folder, **windows).stdout
    assert "客厅" in python(command_without(), "info", tmp_path / "客厅", **windows).stderr
