"""Dense depth, fitting and the quality report, against the demo room's exact geometry."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import geosam3d as gs
from geosam3d.core.errors import CaptureError
from geosam3d.geometry.planes import find_planes
from geosam3d.models import DepthAnything
from geosam3d.recon.fit.exposure import GRID, Exposure, gain_grid
from geosam3d.recon.fit.seeds import seed_gaussians
from geosam3d.recon.fit.train import fit_gaussians
from geosam3d.recon.keyframes import Keyframe, frames_between, load_keyframes
from geosam3d.recon.poses import Poses
from geosam3d.recon.presets import PRESETS
from geosam3d.recon.quality import check_coverage, judge
from geosam3d.recon.stereo.depth import CONFIRMED, MEASURED, estimate_depth
from geosam3d.recon.stereo.mono_prior import align_prior
from geosam3d.recon.stereo.walls import find_walls
from geosam3d.render import rasterize
from geosam3d.render.motion import moving_patches
from geosam3d.synthetic import demo as demo_scene
from tests.tiny_depth_model import write_tiny_depth_model

PIXELS = 160 * 120


def psnr(a, b):
    return -10 * np.log10(np.mean((a / 255 - b / 255) ** 2))


@pytest.fixture(scope="module")
def room():
    """Small views through a distorting lens, their true depths, and sparse points."""
    cameras = [replace(camera, distortion=(-0.08, 0.0)) for camera in demo_scene.cameras(48, 320, 240)[12:36:2]]
    images, depths, _ = zip(*map(demo_scene.render, cameras), strict=True)
    points = np.concatenate([c.unproject(d)[::24, ::24].reshape(-1, 3) for c, d in zip(cameras, depths, strict=True)])
    views = [Keyframe(at, c, images[at], np.flatnonzero(c.sees(points))) for at, c in enumerate(cameras)]
    return views, depths, points


def depth_errors(maps, truths):
    return np.abs(
        [each.depth / cv2.resize(true, each.depth.shape[::-1]) - 1 for each, true in zip(maps, truths, strict=True)]
    )


def test_stereo_finds_the_true_depth_and_knows_where(room):
    views, truths, points = room
    maps = estimate_depth(views, points, PIXELS)
    errors, trust = depth_errors(maps, truths), np.array([each.trust for each in maps])
    assert (trust >= CONFIRMED).mean() > 0.75
    assert np.median(errors) < 0.005
    assert (errors[trust == MEASURED] > 0.05).mean() < (errors[trust < CONFIRMED] > 0.05).mean() / 2


def test_the_fit_ignores_what_moves_and_learns_each_exposure(room):
    views, truths, points = room
    gains, spoilt = np.linspace(0.75, 1, len(views)), []
    for view, gain in zip(views, gains, strict=True):
        image = (view.image * gain).astype(np.uint8)
        cv2.circle(image, (40 + view.frame * 97 % 240, 60 + view.frame * 53 % 120), 22, (255, 0, 255), -1)
        spoilt.append(replace(view, image=image))
    maps = estimate_depth(spoilt, points, PIXELS)
    fit = fit_gaussians(seed_gaussians(spoilt, maps, 0, "cpu"), spoilt, maps, steps=180, budget=12_000)
    np.testing.assert_allclose(fit.gains.mean(1) / fit.gains.mean(), gains / gains.mean(), atol=0.03)
    assert (fit.moving > 0.01).mean() > 0.8
    shown = rasterize(fit.gaussians, views[6].camera)
    assert psnr(shown.color * 255 * fit.gains[6] / gains[6], views[6].image) > 23
    assert not (shown.color[..., [0, 2]].min(-1) - shown.color[..., 1] > 0.4).any()
    assert np.median(np.abs(shown.depth / truths[6] - 1)) < 0.01


def test_held_out_frames_are_rendered_well(scene):
    assert scene.report.frames_posed == scene.frame_count == 48
    assert not set(scene.keyframes) & {7, 15, 23}
    assert np.mean([psnr(scene.render(frame), scene.picture(frame)) for frame in (7, 23, 39)]) > 25
    assert scene.report.coverage > 0.8
    assert not scene.report.warnings


@pytest.mark.parametrize("seed", range(3))
def test_planes_and_plain_walls_are_found(seed):
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 2 * np.pi)
    out, along = np.array([np.cos(angle), np.sin(angle), 0]), np.array([-np.sin(angle), np.cos(angle), 0])
    floor = rng.uniform(-3, 3, (4000, 1)) * out + rng.uniform(-3, 3, (4000, 1)) * along
    foot = 3 * out + rng.uniform(-3, 3, (400, 1)) * along
    points = np.concatenate([floor, foot]) + rng.normal(0, 0.004, (4400, 3))
    (plane,) = find_planes(points, np.tile([0, 0, 1], (4400, 1)), np.full(4400, 0.02), 1)
    np.testing.assert_allclose(np.abs(plane), [0, 0, 1, 0], atol=0.01)
    np.testing.assert_allclose(find_walls(points, np.array([[0.0, 0, 1]]), 4)[0], [*-out, 3], atol=0.04)


def test_a_prior_is_aligned_despite_outliers_and_dropped_if_it_does_not_fit():
    rng = np.random.default_rng(0)
    true = rng.uniform(0.2, 2, (40, 50))
    measured = true * np.where(rng.random(true.shape) < 0.15, 3, 1) * (rng.random(true.shape) < 0.5)
    np.testing.assert_allclose(align_prior(7 * true - 3, measured), true, rtol=0.02)
    assert align_prior(rng.random(true.shape), measured) is None
    assert align_prior(true, np.zeros_like(true)) is None


def test_a_depth_prior_fills_what_stereo_cannot(room, tmp_path):
    views, truths, points = room
    views, truths = views[:6], truths[:6]

    class Oracle:
        depths = iter(truths)

        def predict(self, rgb):
            return 5 / next(self.depths) + 1

    def wrong(prior):
        return (depth_errors(estimate_depth(views, points, PIXELS, prior), truths) > 0.05).mean()

    write_tiny_depth_model(tmp_path)
    plain = wrong(None)
    assert wrong(Oracle()) < plain
    assert wrong(DepthAnything(tmp_path)) < plain + 0.02  # random weights do no harm


def test_exposure_is_that_of_the_nearest_views():
    shown = np.full((60, 60, 3), 0.4, np.float32)
    grid = gain_grid(shown, shown * np.linspace(0.8, 1.2, 60, dtype=np.float32)[:, None], np.ones((60, 60), np.float32))
    near, far = (gs.Camera.looking_at(np.array([x, -1, 0]), np.zeros(3), np.array([0, 0, 1.0]), 60, 60) for x in (0, 2))
    exposure = Exposure(np.array([0, 10]), np.array([[1.0] * 3, [2.0] * 3]), np.array([grid, np.ones((*GRID, 3))]))
    cameras = {0: near, 10: far}
    np.testing.assert_allclose(exposure.at(0, near, cameras)[30, [0, -1], 0], [0.84, 1.16], atol=0.02)
    np.testing.assert_allclose(exposure.at(3, far, cameras), 2, atol=0.01)
    same_place = {0: near, 10: near}  # then time decides
    np.testing.assert_allclose(exposure.at(10, near, same_place), 2, atol=0.01)
    assert exposure.at(2, near, same_place).mean() < 2**0.5 < exposure.at(8, near, same_place).mean()


def test_poor_captures_are_warned_of_or_refused(scene):
    poses = scene._capture.poses
    warnings = judge(replace(poses, blur=0.9, parallax_degrees=2.0), coverage=0.3, psnr=20, moving=0.5).warnings
    for cause in ("blurred", "moved little", "guessed", "fits the frames poorly", "Something moved"):
        assert any(cause in warning for warning in warnings)
    with pytest.raises(CaptureError, match="Film again"):
        judge(poses, coverage=0.9, psnr=11, moving=0)
    with pytest.raises(CaptureError, match="Film again"):
        check_coverage(0.02)


def test_only_an_outlined_thing_is_motion(scene):
    view, photo = rasterize(scene.gaussians, scene.camera(26)), scene.picture(26)
    disc = cv2.circle(np.zeros(photo.shape[:2], np.float32), (420, 380), 40, 1, -1)
    soft = cv2.GaussianBlur(disc, (0, 0), 25)[..., None]
    still = {
        "as filmed": photo,
        "darker": photo * 0.6,
        "blurred": cv2.blur(photo, (11, 3)),
        "gloss": photo + 220 * soft,
        "shadow": photo * (1 - soft),
        "highlight": cv2.circle(photo.copy(), (420, 380), 20, (255, 255, 255), -1),
    }
    assert [
        name for name, each in still.items() if moving_patches(view, each.clip(0, 255).astype(np.uint8)).any()
    ] == []
    ball = moving_patches(view, np.where(disc[..., None] > 0, np.uint8([20, 60, 200]), photo)) > 0
    assert (ball & (disc > 0)).sum() > 0.8 * (ball | (disc > 0)).sum()


def test_masked_pixels_feed_nothing(room):
    views, _, points = room
    usable = np.ones((240, 320), bool)
    usable[170:, 40:280] = False

    def fitted(colour):
        footage = SimpleNamespace(
            read=lambda frames, _: (
                (at, np.where(usable[..., None], views[at].image, np.uint8(colour))) for at in frames
            )
        )
        cameras, seen = ({view.frame: getattr(view, name) for view in views[:5]} for name in ("camera", "seen"))
        poses = Poses(cameras, list(seen), points, seen, 5, 5, usable=dict.fromkeys(seen, usable))
        masked = load_keyframes(footage, poses, 320 * 240)
        maps = estimate_depth(masked, points, PIXELS)
        assert not any(each.trust[90:, 25:135].any() for each in maps)
        return fit_gaussians(seed_gaussians(masked, maps, 0, "cpu"), masked, maps, steps=24, budget=6000)

    fit = fitted((255, 0, 255))
    np.testing.assert_array_equal(fit.gaussians.sh, fitted((0, 255, 0)).gaussians.sh)
    assert fit.psnr.mean() > 20 and (fit.gaussians.colors.max(1) < 0.03).mean() < 0.01


def test_further_frames_fill_the_gaps_and_are_never_held_out(room):
    cameras = dict(enumerate(demo_scene.cameras()))
    keyframes = [*range(0, 20, 2), 46]
    poses = Poses(cameras, keyframes, room[2], dict.fromkeys(keyframes, np.empty(0, int)), 48, 48)
    assert all(18 < frame < 46 for frame in frames_between(poses, 8, 4))
    assert sorted(frames_between(poses, 8, 99)) == [at for at in range(48) if at % 8 != 7 and at not in keyframes]
    own_masks = {frame: np.eye(8, k=frame % 3, dtype=bool) for frame in keyframes}
    assert frames_between(replace(poses, usable=own_masks), 8, 4) == []


def test_a_long_walk_is_measured_in_stretches_and_gets_more_work(room):
    views, truths, points = room
    maps = estimate_depth(views, points, PIXELS // 2, stretch=4)
    assert all(each.camera.cam_from_world is view.camera.cam_from_world for each, view in zip(maps, views, strict=True))
    assert np.median(depth_errors(maps, truths)) < 0.008
    preset = PRESETS["default"]
    assert preset.grown_to(20) == preset
    assert preset.grown_to(3 * preset.keyframes).gaussians == 3 * preset.gaussians


def test_other_gaussians_are_drawn_as_the_frame_would_show_them(scene):
    whole, again = scene.render(26), scene.render(26, scene.gaussians)
    gaps = 1 - rasterize(scene.gaussians, scene.camera(26)).alpha  # which show grey, and not the colours round them
    assert np.median(gaps) < 0.05 and (np.abs(whole.astype(int) - again).max(-1) <= 1 + 255 * gaps).all()
    assert np.abs(scene.render(26, scene.gaussians[:0]) - 127.5).max() < 1
