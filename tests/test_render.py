from dataclasses import replace

import numpy as np
import pytest
import torch

from geosam3d.core.camera import Camera
from geosam3d.core.gaussians import COLUMNS, Gaussians
from geosam3d.render import lift, rasterize
from geosam3d.render.cuda import gsplat_problem
from tests import reference_renderer

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(bool(gsplat_problem()), reason="needs a GPU and gsplat")),
]


def random_scene(seed, count=40, terms=1, distortion=(0.0, 0.0)):
    rng = np.random.default_rng(seed)
    eye = rng.normal(size=3)
    size = rng.integers(30, 75, 2).tolist()
    camera = Camera.looking_at(3 * eye / np.linalg.norm(eye), np.zeros(3), np.array([0, 0, 1.0]), *size)
    gaussians = Gaussians(
        rng.uniform(-0.7, 0.7, (count, 3)),
        rng.uniform(-4, -1.2, (count, 3)),
        rng.normal(size=(count, 4)),
        rng.normal(0, 2, count),
        rng.normal(0, 0.6, (count, terms, 3)),
    )
    return gaussians, replace(camera, fy=camera.fy * 1.1, cx=camera.cx + 1.3, distortion=distortion), rng


def unpack(gradients, gaussians):
    dense = np.zeros((len(gaussians), gradients.packed.shape[1]))
    dense[gradients.rows] = gradients.packed
    columns = [getattr(gaussians, name) for name in COLUMNS]
    parts = np.split(dense, np.cumsum([column[0].size for column in columns]), axis=1)
    return {name: part.reshape(column.shape) for name, part, column in zip(COLUMNS, parts, columns, strict=False)}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("seed", "terms", "distortion"), [(0, 1, (0, 0)), (1, 4, (0, 0)), (2, 9, (0, 0)), (3, 16, (-0.1, 0.03))]
)
def test_matches_the_reference_forward_and_backward(seed, terms, distortion, device):
    gaussians, camera, rng = random_scene(seed, terms=terms, distortion=distortion)
    tensors = [torch.tensor(getattr(gaussians, name)).double().requires_grad_() for name in COLUMNS]
    expected = reference_renderer.render(*tensors, camera)
    view = rasterize(gaussians, camera, device=device)
    assert expected[4].max() > 0.9
    assert np.abs(view.planes - expected.detach().numpy()).mean() < 2e-5
    np.testing.assert_allclose(view.planes, expected.detach(), atol=0.02)

    weights = rng.normal(size=expected.shape)
    expected.backward(torch.tensor(weights))
    found = unpack(view.backward(weights), gaussians)
    for name, tensor in zip(COLUMNS, tensors, strict=True):
        tolerance = 0.02 if name == "means" and any(distortion) else 0.004
        assert np.linalg.norm(found[name] - tensor.grad.numpy()) < tolerance * tensor.grad.norm(), name


@pytest.mark.parametrize("name", COLUMNS)
def test_gradients_match_finite_differences(name):
    gaussians, camera, rng = random_scene(5, count=12)
    gaussians = replace(gaussians, log_scales=gaussians.log_scales / 2 - 0.5, sh=gaussians.sh / 3)
    weights = rng.uniform(0.5, 1, (5, 1, 1)) * np.linspace(0, 1, camera.width) * np.ones((camera.height, 1))
    gradient = unpack(rasterize(gaussians, camera).backward(weights), gaussians)[name]
    step = 2e-3 * gradient / np.abs(gradient).max()

    def loss(sign):
        moved = replace(gaussians, **{name: getattr(gaussians, name) + sign * step})
        return (rasterize(moved, camera).planes * weights).sum()

    assert (loss(1) - loss(-1)) / 2 == pytest.approx((gradient * step).sum(), rel=0.06)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("channels", [1, 4, 7])
def test_lift_is_the_transpose_of_blend(channels, device):
    gaussians, camera, rng = random_scene(channels, count=300)
    values, pixels = rng.random((300, channels)), rng.random((camera.height, camera.width, channels))
    blended = rasterize(gaussians, camera, device=device).blend(values)
    lifted = lift(gaussians, camera, pixels, device=device)
    np.testing.assert_allclose((blended * pixels).sum((0, 1)), (lifted * values).sum(0), rtol=1e-4)


def test_depth_is_that_of_an_opaque_wall_not_of_what_it_hides():
    means, logits = [[0, 0, 2], [0, 0, 5]], [20, 20]
    walls = Gaussians(means, np.full((2, 3), [5, 5, -9]), [[1, 0, 0, 0]] * 2, logits, np.zeros((2, 1, 3)))
    np.testing.assert_allclose(rasterize(walls, Camera(20, 10, 30, 30, 10, 5)).depth, 2, atol=0.01)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e30, 0.0])
@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.filterwarnings("ignore:overflow")
def test_degenerate_rows_spoil_nothing(name, bad):
    gaussians, camera, _ = random_scene(7)
    column = getattr(gaussians, name).copy()
    column[:3] = bad
    view = rasterize(replace(gaussians, **{name: column}), camera)
    assert np.isfinite(view.planes).all()
    assert 0.5 < view.alpha.max() <= 1


def test_nothing_in_view_renders_blank():
    gaussians, camera, _ = random_scene(8)
    for hidden in (gaussians[:0], replace(gaussians, means=gaussians.means + 3 * camera.position)):
        view = rasterize(hidden, camera)
        assert not view.planes.any()
        assert len(view.backward(np.ones_like(view.planes)).rows) == 0


def test_antialiased_splats_keep_their_weight_however_small():
    dot = Gaussians([[0, 0, 1]], np.log([[0.004] * 3]), [[1, 0, 0, 0]], [2], np.zeros((1, 1, 3)), antialiased=True)
    weight = rasterize(dot, Camera(21, 21, 100, 100, 10.3, 10.6)).alpha.sum()
    assert weight == pytest.approx(dot.opacities[0] * 2 * np.pi * 0.4**2, rel=0.03)
