"""GPUs that fail, played by stand-ins: the real paths need hardware that the checks lack."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from geosam3d.core import gpu
from geosam3d.features import train_features
from geosam3d.models import DepthAnything, Runtime, resolve_device
from geosam3d.models.runtime import on_torch
from geosam3d.propagate import knn_graph
from geosam3d.render import cuda, rasterize
from geosam3d.render.blend import CpuBlender
from geosam3d.render.device import render_device
from tests.test_feature_head import tiled_scene
from tests.test_render import random_scene
from tests.tiny_depth_model import write_tiny_depth_model

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine on which CUDA fails")


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    monkeypatch.setattr(gpu, "_failures", {})
    cuda.gsplat_problem.cache_clear()
    yield
    cuda.gsplat_problem.cache_clear()


def notes(caplog):
    return [record.getMessage() for record in caplog.records if record.name == "geosam3d"]


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_a_card_that_is_found_but_cannot_compute_leaves_the_cpu_and_one_note(monkeypatch, caplog, name):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr("geosam3d.models.device._has_nvidia_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [resolve_device(name), resolve_device(name)] == ["cpu", "cpu"]
    [note] = notes(caplog)
    assert "CPU takes over" in note and "\n" not in note


def test_a_network_goes_on_with_the_cpu(caplog):
    program = Runtime("cuda", exact=True).load(lambda ops, x: [ops.relu(x)], {})
    for _ in range(2):
        assert program.map([], [np.array([[-1, 2]], np.float32)])[0][0].tolist() == [[0, 2]]
    assert len(notes(caplog)) == 1


def test_the_depth_prior_goes_on_with_the_cpu(tmp_path, caplog):
    prior, rgb = DepthAnything(write_tiny_depth_model(tmp_path), "cpu"), np.full((20, 30, 3), 90, np.uint8)
    expected, prior.device = prior.predict(rgb), "cuda"
    np.testing.assert_array_equal(prior.predict(rgb), expected)
    assert len(notes(caplog)) == 1


def test_feature_training_goes_on_with_the_cpu(caplog):
    gaussians, _, masks = tiled_scene(600, 2, 3)
    graph = knn_graph(gaussians.means, 12)
    found, expected = (train_features(gaussians, graph, masks, steps=2, device=name) for name in ("cuda", "cpu"))
    np.testing.assert_allclose(found.features, expected.features, atol=1e-4)
    assert len(notes(caplog)) == 1


def test_a_card_that_fills_up_between_two_passes_costs_no_gradient(monkeypatch, caplog):
    class Filling(CpuBlender):
        def backward(self, *arguments):
            raise torch.OutOfMemoryError("CUDA out of memory.\nAdvice follows.")

    monkeypatch.setattr(cuda, "CudaBlender", Filling)
    gaussians, camera, _ = random_scene(0)
    views = [rasterize(gaussians, camera, device=name) for name in ("cuda", "cuda", "cpu")]
    gradients = [view.backward(np.ones_like(view.planes)).on_screen for view in views]
    np.testing.assert_array_equal(gradients[:2], [gradients[2]] * 2)
    assert notes(caplog) == ["Note: The GPU failed (OutOfMemoryError: CUDA out of memory.), so the CPU takes over."]


class Blank(CpuBlender):
    def forward(self, values):
        return 0 * super().forward(values)


@pytest.mark.parametrize(
    ("version", "backend", "blender", "cause"),
    [
        ("1.5.2+pt26", "_C = 1", CpuBlender, None),
        ("1.5.1", "_C = 1", CpuBlender, "older than 1.5.2"),
        ("1.5.3", "_C = None", CpuBlender, "no nvcc"),
        ("1.5.3", "raise RuntimeError('Error building extension')", CpuBlender, "Error building extension"),
        ("1.5.3", "_C = 1", Blank, "wrongly"),
        (None, None, CpuBlender, "No module named 'gsplat'"),
    ],
)
def test_gsplat_is_used_only_if_it_works_and_never_prints(monkeypatch, capsys, version, backend, blender, cause):
    def import_module(name):
        if version is None:
            raise ModuleNotFoundError("No module named 'gsplat'")
        module = SimpleNamespace(__version__=version)
        exec("" if name == "gsplat" else f"print('gsplat: Setting up CUDA'); {backend}", vars(module))
        return module

    monkeypatch.setattr(cuda, "import_module", import_module)
    monkeypatch.setattr(cuda, "CudaBlender", blender)
    events = []
    assert render_device("cuda", events.append) == ("cpu" if cause else "cuda")
    assert [cause in event.message for event in events] == ([True] if cause else [])
    assert not capsys.readouterr().out


@pytest.mark.parametrize(("device", "together"), [("cuda", True), ("mps", False)])
def test_only_one_thread_at_a_time_uses_apples_gpu(device, together):
    both = threading.Barrier(2)

    def meet(_):
        try:
            both.wait(60 if together else 0.2)
        except threading.BrokenBarrierError:
            return False
        return True

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(gpu.run_on, [device] * 2, [meet] * 2)) == [together] * 2


def test_attention_on_apples_gpu_gets_contiguous_inputs(monkeypatch):
    monkeypatch.setattr(on_torch.functional, "scaled_dot_product_attention", lambda *inputs: inputs)
    strided = torch.ones(1, 4, 2, 8).transpose(1, 2)
    assert all(each.is_contiguous() for each in on_torch.TorchOps({}, "mps", torch.float32).attention(*[strided] * 3))
