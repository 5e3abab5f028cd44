import numpy as np
import pytest

from geosam3d.core.camera import Camera
from geosam3d.core.gaussians import Gaussians
from geosam3d.recon.fit.density import REACH
from geosam3d.recon.fit.loss import Target
from geosam3d.recon.keyframes import Keyframe
from geosam3d.render import rasterize
from geosam3d.render.rasterize import BLUR

OFFSETS = [(0, 0), (0, 1), (1, 0), (1, 1)]


@pytest.fixture(params=[(64, 48), (61, 45)])
def target(request):
    width, height = request.param
    camera = Camera(width, height, 60, 62, 30.3, 25.1, cam_from_world=np.eye(4))
    image = np.random.default_rng(1).integers(256, size=(height, width, 3), dtype=np.uint8)
    return Target(Keyframe(0, camera, image, np.empty(0)), None, width * height)


@pytest.fixture
def gaussians():
    rng, count = np.random.default_rng(0), 300
    means = rng.uniform((-0.9, -0.7, 2), (0.9, 0.7, 3), (count, 3))
    shapes = rng.uniform(-3.3, -2, (count, 3)), rng.normal(size=(count, 4))
    return Gaussians(means, *shapes, rng.normal(size=count), rng.normal(size=(count, 1, 3)))


def test_a_sample_shows_exactly_its_pixels_of_the_whole_picture(target, gaussians):
    whole = rasterize(gaussians, target.camera).planes
    for left, top in OFFSETS:
        sample = target.sampled(2, left, top)
        planes = rasterize(gaussians, sample.camera, blur=BLUR / 4).planes
        np.testing.assert_allclose(planes, whole[:, top::2, left::2], atol=0.01)


def test_the_samples_mean_gradient_is_that_of_the_whole_picture(target, gaussians):
    def gradient(part):
        found = part.gradients(rasterize(gaussians, part.camera, blur=BLUR / part.stride**2), depth_weight=0)
        dense = np.zeros((len(gaussians), found.packed.shape[1]))
        dense[found.rows] = found.packed
        return dense

    whole = gradient(target)
    mean = np.mean([gradient(target.sampled(2, *offset)) for offset in OFFSETS], axis=0)
    assert (np.linalg.norm(mean - whole, axis=0) <= 0.02 * np.linalg.norm(whole, axis=0)).all()


def test_a_short_reach_leaves_out_only_a_faint_skirt(target, gaussians):
    whole, short = (rasterize(gaussians, target.camera, reach=reach).alpha for reach in (np.inf, REACH))
    assert (short <= whole + 1e-3).all()
    assert 0 < (whole - short).mean() < 0.01
