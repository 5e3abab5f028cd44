"""Footage in which not all is the scene: bars, captions, a bonnet, a turntable's backdrop, transparency."""

import cv2
import numpy as np
import pytest
from PIL import Image
from sources import quick, write_transforms  # noqa: F401
from test_poses import TRUTH, against_truth

import geosam3d as gs
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.progress import silent
from geosam3d.io.footage import open_footage
from geosam3d.io.source import open_source
from geosam3d.recon.poses import Poses, estimate_poses
from geosam3d.recon.sfm.bars import find_windows
from geosam3d.recon.sfm.given_poses import adopt_poses
from geosam3d.recon.sfm.gray_frames import GrayFrame
from geosam3d.recon.sfm.overlays import Overlay, confirmed, find_overlays, stencils_of
from geosam3d.recon.sfm.turntable import Backdrop
from geosam3d.synthetic import demo
from geosam3d.synthetic.capture import write_video

UP = np.eye(3)[2]


@pytest.fixture(scope="module")
def frames():
    return [pixels for _, pixels in open_footage(gs.DEMO_CLIP).read(range(48), 320 * 240)]


@pytest.fixture(scope="module")
def turning():
    """The demo's table, on an exact arc: the cameras, the pictures, and where the table and its things are."""
    middle, angles = np.array([0.33, 0, 0.47]), np.radians(np.arange(-105, 15, 6))
    eyes = middle + np.column_stack([0.85 * np.cos(angles), 0.85 * np.sin(angles), np.full(len(angles), 0.85)])
    cameras = [Camera.looking_at(eye, middle, UP, 300, 240) for eye in eyes]
    views = list(map(demo.render, cameras))
    return cameras, [view.rgb for view in views], [np.isin(view.labels, range(2, 7)) for view in views]


def grays(images):
    return {frame: GrayFrame(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)) for frame, image in enumerate(images)}


def text(words, place):
    return cv2.putText(np.zeros((240, 320), np.uint8), words, place, cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2) > 127


def painted(image, where, level=255):
    return np.where(where[..., None], np.uint8(level), image)


def test_clips_and_photos_with_bars_and_a_caption_make_one_scene(frames, tmp_path, monkeypatch, quick):  # noqa: F811
    caption = text("@a.handle", (12, 30))
    shown = [np.pad(painted(image, caption, 0), [(0, 0), (130, 70), (0, 0)]) for image in frames[:20]]
    sources = [tmp_path / name for name in ("b.mp4", "a.mp4", "photo.png", "stranger.png")]
    write_video(sources[0], shown[:10])
    write_video(sources[1], shown[10:])
    Image.fromarray(np.pad(frames[20], [(0, 0), (130, 70), (0, 0)])).save(sources[2])
    Image.fromarray(np.pad(255 - frames[40][::-1], [(0, 0), (130, 70), (0, 0)])).save(sources[3])
    gs.reconstruct(sources, tmp_path / "scene", preset="quick")
    scene, poses = gs.Scene.open(tmp_path / "scene"), Poses.load(tmp_path / "scene" / "cameras.npz")
    assert scene.frame_count == 22 and against_truth(map(scene.camera, range(21)), TRUTH[:21])[0] < 1.5
    assert scene.camera(12).width == 520 and scene.camera(12).cx == pytest.approx(290, abs=2)
    usable = poses.usable[scene.keyframes[0]]
    assert not (usable[:, :130].any() or usable[:, 450:].any() or usable[:, 130:450][caption].any())
    assert usable[60:, 135:445].all() and not poses.cut_out
    render = scene.render(12)
    assert not render[:, :128].any() and render[:, 130:450][caption].mean() > 100
    assert cv2.PSNR(render[60:, 130:450], frames[12][60:]) > 19

    with pytest.raises(CaptureError, match="Frame 21 has no camera"):
        scene.camera(21)
    monkeypatch.setattr("geosam3d.recon.poses.FrameLocator", None)  # so it is not tried again
    with pytest.raises(CaptureError, match="Frame 21 has no camera"):
        gs.Scene.open(tmp_path / "scene").camera(21)

    scene.save("all", scene.select(gs.Box3D((0, 0, 0), (9, 9, 9))))
    for up in ("-y", None):  # a correction stays
        again = gs.reconstruct(sources, tmp_path / "scene", preset="quick", up=up)
        assert again.up.tolist() == [0, -1, 0] and again.load("all").mask.any() and again.seconds == scene.seconds


def test_a_scene_posed_on_anamorphic_frames_as_they_are_coded_still_opens(scene, monkeypatch):
    expected = scene.picture(3)
    monkeypatch.setattr("geosam3d.io.video._pixel_shape", lambda stream: 4 / 3)
    assert scene.store.footage().size(0) != (640, 480)
    np.testing.assert_array_equal(gs.Scene.open(scene.folder).picture(3), expected)


@pytest.mark.parametrize("table_edge", [120, 240])
def test_a_plain_backdrop_is_no_bar(turning, tmp_path, table_edge):
    is_above = np.arange(240)[:, None] < table_edge
    shown = zip(*turning[1:], strict=True)
    write_video(tmp_path / "a.mp4", [painted(image, ~mask & is_above, 0) for image, mask in shown])
    assert find_windows(open_footage(tmp_path / "a.mp4")) is None


def test_a_bonnet_a_clock_and_a_passing_subtitle_are_masked_and_little_else(frames):
    bonnet = cv2.ellipse(np.zeros((240, 320), np.uint8), (160, 260), (200, 60), 0, 0, 360, 1, -1) > 0
    subtitle = text("look at this table", (80, 170))
    letters = [text(f"10:04:{at:02}", (200, 25)) | (subtitle & (10 <= at < 26)) for at in range(48)]
    images = grays(painted(painted(image, bonnet, 130), words, 0) for image, words in zip(frames, letters, strict=True))
    stencils = stencils_of(find_overlays(images, [list(images)]), dict.fromkeys(images, (320, 240)))
    for frame, words in enumerate(letters):
        assert not stencils[frame].usable[bonnet | words].any()
        assert stencils[frame].usable[~bonnet].mean() > 0.85
    assert stencils[40].usable[subtitle].all()


def test_nothing_is_fixed_in_an_orbit_with_a_long_pause_and_it_is_no_turntable(frames):
    images = grays([*frames[:12], *[frames[12]] * 60, *frames[13:24]])
    assert find_overlays(images, [list(images)]) == []
    assert Backdrop.find(images) is None


def test_a_skyline_and_the_pivot_of_an_orbit_are_given_back_and_a_caption_is_not(turning):
    regions = np.zeros((3, 240, 300), bool)
    regions[0, 20:40], regions[1, 100:140, 130:170], regions[2, 200:220, 20:120] = True, True, True
    ground = np.random.default_rng(0).uniform((-3, -3, 0), (3, 3, 0), (3000, 3))
    flight = [Camera.looking_at(np.array([x, -3, 1]), np.array([x, 0, 1]), UP, 300, 240) for x in np.linspace(0, 1, 8)]
    for cameras, scenery in ((flight, regions[0]), (turning[0], regions[1])):
        overlay = Overlay(list(range(8)), list(range(8)), scenery | regions[2])
        [kept] = confirmed([overlay], dict(enumerate(cameras)), ground)
        np.testing.assert_array_equal(kept.region, regions[2])


@pytest.mark.parametrize("is_plain", [False, True], ids=["hand-held", "plain backdrop"])
def test_a_turning_thing_is_posed_all_round_and_cut_out(turning, frames, tmp_path, is_plain):
    cameras, images, masks = turning
    backdrop = np.full((260, 320, 3), 235, np.uint8) if is_plain else cv2.resize(frames[0][::-1, :, ::-1], (320, 260))
    shifts = np.rint(10 + 8 * np.sin(np.arange(len(images)) / 3)).astype(int)
    shown = zip(images, masks, shifts, strict=True)
    write_video(tmp_path / "a.mp4", [np.where(m[..., None], i, backdrop[at:, at:][:240, :300]) for i, m, at in shown])
    poses = estimate_poses(open_footage(tmp_path / "a.mp4"), keyframes=8)
    assert poses.frames_posed == len(cameras) and against_truth(poses.cameras.values(), cameras)[0] < 3
    assert poses.cut_out
    for frame in poses.keyframes:
        assert poses.usable[frame][masks[frame]].mean() > 0.85 and poses.usable[frame][~masks[frame]].mean() < 0.05


def test_posed_photos_get_no_points_where_they_are_transparent(turning, tmp_path):
    cameras, images, masks = (each[::3] for each in turning)
    for index, (image, mask) in enumerate(zip(images, masks, strict=True)):
        Image.fromarray(np.dstack([image, np.uint8(255) * mask])).save(tmp_path / f"{index}.png")
    source = open_source(write_transforms(tmp_path / "a.json", cameras, [f"{at}.png" for at in range(len(images))]))
    poses = adopt_poses(source.footage, source.given, keyframes=9, hold_out=0, listener=silent)
    assert poses.cut_out and all((poses.usable[frame] == masks[frame]).all() for frame in poses.keyframes)
    assert (np.linalg.norm(poses.points[:, :2] - (0.33, 0), axis=1) < 0.45).mean() > 0.98
