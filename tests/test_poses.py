import sys
from dataclasses import replace
from importlib.resources import files

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError
from geosam3d.core.progress import Notice
from geosam3d.geometry.up import upright
from geosam3d.io.footage import open_footage
from geosam3d.recon.poses import Poses, estimate_poses, locate
from geosam3d.recon.sfm import frame_choice, scan
from geosam3d.recon.sfm.block_solver import BlockSolver
from geosam3d.recon.sfm.bundle import FOCAL, K1, K2, Bundle
from geosam3d.recon.sfm.gray_frames import GrayFrame
from geosam3d.recon.sfm.loops import expected_pairs, is_torn, pairs_along_path
from geosam3d.recon.sfm.match_features import Features, Matches
from geosam3d.recon.sfm.patches import cut_patches, find_patches
from geosam3d.recon.sfm.tracks import Tracks
from geosam3d.synthetic.capture import write_video
from geosam3d.synthetic.demo import cameras

TRUTH = cameras()


@pytest.fixture(scope="module")
def clip():
    return open_footage(str(files("geosam3d") / "demo" / "clip.mp4"))


@pytest.fixture(scope="module")
def frames(clip):
    return [pixels for _, pixels in clip.read(range(len(clip)))]


@pytest.fixture(scope="module")
def poses(clip):
    return estimate_poses(clip, keyframes=20, hold_out=8)


def against_truth(found, truth):
    """The worst position error in centimetres, and the rotation between the two worlds."""
    a, b = (np.array([camera.position for camera in side]) for side in (found, truth))
    a, b = a - a.mean(0), b - b.mean(0)
    rotation = Rotation.align_vectors(b, a)[0].as_matrix()
    scale = np.linalg.norm(b) / np.linalg.norm(a)
    return 100 * np.linalg.norm(scale * a @ rotation.T - b, axis=1).max(), rotation


def refilmed(image, camera):
    """What `camera` sees from where the image was taken. Its pose is relative to the image's camera."""
    pixels, _ = replace(TRUTH[0], cam_from_world=np.eye(4)).project(camera.rays() @ camera.rotation)
    return cv2.remap(image, (pixels - 0.5).astype(np.float32), None, cv2.INTER_CUBIC)


def video(folder, images):
    write_video(folder / "clip.mp4", images)
    return open_footage(folder / "clip.mp4")


def test_every_frame_gets_its_true_camera(poses):
    assert list(poses.cameras) == list(range(48))
    assert against_truth(poses.cameras.values(), TRUTH)[0] < 0.3
    assert poses.cameras[0].fx == pytest.approx(TRUTH[0].fx, rel=0.005)
    assert poses.cameras[0].distortion == (0, 0)
    assert poses.reprojection_error < 0.5
    assert "pycolmap" not in sys.modules


def test_the_world_stands_on_its_floor_at_unit_depth(poses):
    assert against_truth(poses.cameras.values(), TRUTH)[1][2, 2] > np.cos(np.radians(0.5))
    depths = [poses.cameras[frame].project(poses.points[rows])[1] for frame, rows in poses.seen.items()]
    assert np.median(np.concatenate(depths)) == pytest.approx(1)
    assert (np.abs(poses.points[:, 2]) < 0.01).mean() > 0.15
    assert (poses.points[:, 2] < -0.03).mean() < 0.02


def test_keyframes_cover_the_path_and_are_never_held_out(poses):
    assert len(poses.keyframes) == 20
    assert list(poses.seen) == poses.keyframes
    assert all(frame % 8 != 7 for frame in poses.keyframes)
    assert np.diff([0, *poses.keyframes, 47]).max() <= 5


def test_poses_survive_saving(poses, tmp_path):
    poses.save(tmp_path / "poses.npz")
    loaded = Poses.load(tmp_path / "poses.npz")
    np.testing.assert_equal(vars(loaded) | {"cameras": 0}, vars(poses) | {"cameras": 0})
    np.testing.assert_equal(*({f: vars(camera) for f, camera in side.cameras.items()} for side in (loaded, poses)))


@pytest.mark.parametrize("is_video", [True, False], ids=["flow", "descriptors"])
def test_a_frame_is_located_on_demand(clip, poses, monkeypatch, is_video):
    monkeypatch.setattr(clip, "is_video", is_video)
    others = replace(poses, cameras={frame: poses.cameras[frame] for frame in poses.keyframes})
    points = poses.points[poses.seen[poses.keyframes[10]]]
    shift = locate(clip, others, 23).project(points)[0] - poses.cameras[23].project(points)[0]
    assert np.median(np.linalg.norm(shift, axis=1)) < 0.2


def test_distortion_pause_blur_exposure_and_a_moving_thing(frames, tmp_path, monkeypatch):
    monkeypatch.setattr(frame_choice, "MIN_VIEWS", 20)  # so that most frames are posed against the map
    lens = Camera(480, 360, 440, 440, 240, 180, distortion=(-0.12, 0.0))
    order = [*range(12), *[12] * 15, *range(13, 32)]
    images = []
    for index, frame in enumerate(order):
        image = cv2.convertScaleAbs(refilmed(frames[frame], lens), alpha=0.85 + 0.15 * np.sin(index / 4))
        image[40:110, 8 * index : 8 * index + 70] = frames[0][200:270, 300:370]
        images.append(cv2.blur(image, (9, 1)) if index in (5, 33) else image)
    found = estimate_poses(video(tmp_path, images), keyframes=16)
    assert found.frames_posed == len(order)
    assert against_truth(found.cameras.values(), [TRUTH[frame] for frame in order])[0] < 1
    edge = np.array([440.0, 180.0])
    assert found.cameras[0].rays(edge)[0] == pytest.approx(lens.rays(edge)[0], rel=0.01)
    assert found.cameras[0].distortion[0] < -0.08
    assert not {5, 33} & set(found.keyframes)
    assert sum(order[frame] == 12 for frame in found.keyframes) <= 1


def test_shuffled_photos_of_mixed_sizes_with_a_stranger_among_them(frames, tmp_path):
    order = np.random.default_rng(0).permutation(range(0, 36, 3)).tolist()
    for index, frame in enumerate(order):
        Image.fromarray(frames[frame]).resize((400, 300) if index % 2 else (360, 270)).save(tmp_path / f"{index}.png")
    noise = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)
    Image.fromarray(noise).resize((400, 300)).save(tmp_path / "12.png")
    events, footage = [], open_footage(tmp_path)
    found = estimate_poses(footage, listener=events.append)
    assert found.keyframes == list(found.cameras) == list(range(12))
    assert against_truth(found.cameras.values(), [TRUTH[frame] for frame in order])[0] < 1
    assert (found.cameras[0].width, found.cameras[1].width, found.pieces_dropped) == (360, 400, 1)
    [notice] = [event for event in events if isinstance(event, Notice)]
    assert "1 of 13 frames" in notice.message
    with pytest.raises(CaptureError, match="Frame 12 has no camera"):
        locate(footage, found, 12)


def test_a_long_clip_is_sampled_and_the_rest_is_left_to_locate(frames, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_FRAMES", 8)
    monkeypatch.setattr(scan, "MAX_TRACKED", 12)
    footage = video(tmp_path, [cv2.pyrDown(image) for image in frames[:23]])
    found = estimate_poses(footage)
    assert (found.frames_total, found.frames_tried, found.frames_posed, found.pieces_dropped) == (23, 12, 12, 0)
    assert against_truth([locate(footage, found, frame) for frame in range(23)], TRUTH[:23])[0] < 1


def test_a_zoom_is_not_taken_for_a_step_forward(frames, tmp_path):
    focals = np.interp(range(20), (8, 13), (300, 380))
    images = [refilmed(image, Camera(384, 288, f, f, 192, 144)) for image, f in zip(frames, focals, strict=False)]
    found = estimate_poses(video(tmp_path, images))
    np.testing.assert_allclose([camera.fx for camera in found.cameras.values()], focals, rtol=0.02)
    assert against_truth(found.cameras.values(), TRUTH[:20])[0] < 2


def test_the_far_side_of_a_symmetric_thing_closes_no_loop_and_a_fold_is_noticed():
    half = np.random.default_rng(0).uniform(-0.1, 0.1, (100, 3))
    points = np.concatenate([half, half * (-1, -1, 1)])
    angles = np.radians([*range(0, 360, 15), 365])
    path = [Camera.looking_at(np.array([np.cos(a), np.sin(a), 0.5]), np.zeros(3), np.eye(3)[2]) for a in angles]
    pixels = [camera.project(points)[0] for camera in path]
    flow = Tracks.of(np.tile(np.arange(200), 25), np.repeat(np.arange(25), 200), np.concatenate(pixels))
    lenses, sizes = np.array([[path[0].fx, 0, 0, 320, 240, 1]]), np.array([[640, 480]])
    poses = np.array([camera.cam_from_world[:3] for camera in path])
    bundle = Bundle(poses, lenses, np.zeros(25, int), sizes, flow, np.ones(5000), points)
    same = np.stack([np.arange(200)] * 2, 1)
    rows = {(0, 1): same, (0, 24): same, (0, 12): (same + np.array([0, 100])) % 200}
    matches = Matches({view: Features(at, np.empty(0)) for view, at in enumerate(pixels)}, rows)
    assert pairs_along_path(matches, flow.shared(25)) == [(0, 1)]
    assert expected_pairs(matches, bundle) == [(0, 1), (0, 24)]
    assert not is_torn(bundle, flow)
    assert is_torn(replace(bundle, poses=poses[np.arange(25) - 12 * (np.arange(25) > 17)]), flow)


def test_a_pan_is_refused(frames, tmp_path):
    def turned(degrees):
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("y", degrees, degrees=True).as_matrix()
        return refilmed(frames[20], Camera(320, 240, 500, 500, 160, 120, pose, (-0.1, 0.0)))

    with pytest.raises(CaptureError, match=r"turned on the spot.*walk"):
        estimate_poses(video(tmp_path, map(turned, np.linspace(-13, 13, 20))))


def test_still_blank_short_and_unrelated_footage_is_refused(frames, tmp_path):
    rng = np.random.default_rng(0)
    grain = rng.integers(0, 4, (10, 240, 320, 3), np.uint8)
    unrelated = [cv2.resize(image, (320, 240)) for image in rng.integers(0, 256, (6, 30, 40, 3), np.uint8)]
    cases = {
        "did not move": cv2.pyrDown(frames[0]) // 2 + grain,
        "blank": np.full_like(grain, 20),
        "Too few views": frames[:2],
        "too small": grain[:, :16, :16],
        "overlap too little": unrelated,
    }
    for cause, images in cases.items():
        with pytest.raises(CaptureError, match=cause):
            estimate_poses(video(tmp_path, images))


def test_adjustment_recovers_the_lens_despite_outliers():
    rng = np.random.default_rng(0)
    truth = [replace(camera, distortion=(-0.1, 0.03)) for camera in TRUTH[::6]]
    points = rng.uniform(-0.4, 0.4, (200, 3)) + np.array([0, 0, 0.4])
    pixels = np.concatenate([camera.project(points)[0] for camera in truth])
    pixels[::23] += 30
    tracks = Tracks.of(np.tile(np.arange(200), 8), np.repeat(np.arange(8), 200), pixels)
    poses = np.array([camera.cam_from_world[:3] for camera in truth])
    poses[:, :, 3] += rng.normal(0, 0.01, (8, 3))
    lenses, sizes = np.array([[530.0, 0, 0, 320, 240, 1]]), np.array([[640, 480]])
    start = Bundle(poses, lenses, np.zeros(8, int), sizes, tracks, np.ones(1600), points)
    found = start.adjusted((FOCAL, K1, K2), 30)
    assert np.median(found.errors) < 0.02
    np.testing.assert_allclose(found.lenses[0, :2], (truth[0].fx, -0.1), rtol=0.02)


def test_patches_are_found_to_a_tenth_of_a_pixel_and_not_in_another_picture(frames):
    image = cv2.cvtColor(frames[10], cv2.COLOR_RGB2GRAY)
    corners = cv2.goodFeaturesToTrack(image, 100, 0.01, 10)[:, 0].astype(float) + 0.5
    patches = cut_patches(GrayFrame(image), TRUTH[0], TRUTH[0].unproject(np.ones(100), corners), corners)
    warp = np.array([[1.0, 0.003, 0.6], [0, 1, -1.25]])
    moved = cv2.convertScaleAbs(cv2.warpAffine(image, warp, (640, 480)), alpha=0.7, beta=20)
    rows, pixels = find_patches(patches, GrayFrame(moved), TRUTH[0], 4.0)
    assert len(rows) > 70
    assert np.median(np.linalg.norm(pixels - corners[rows] @ warp[:, :2].T - warp[:, 2], axis=1)) < 0.1
    assert len(find_patches(patches, GrayFrame(image[::-1].copy()), TRUTH[0], 4.0)[0]) < 5


@pytest.mark.parametrize("lenses", [0, 1, 40])
def test_the_band_solver_agrees_with_a_dense_one(lenses):
    rng, count = np.random.default_rng(0), 40 + lenses
    order, matrix = rng.permutation(40), np.zeros((6 * count, 6 * count))
    for start in range(38):
        views = order[start : start + 3]
        blocks = np.unique([*views, *(40 + views % lenses if lenses else ())])
        rows, slopes = (6 * blocks[:, None] + np.arange(6)).ravel(), rng.normal(size=(40, 6 * len(blocks)))
        matrix[np.ix_(rows, rows)] += slopes.T @ slopes
    blocks = matrix.reshape(count, 6, count, 6).swapaxes(1, 2)
    linked, target, movable = blocks.any((2, 3)), rng.normal(size=6 * count), rng.random(6 * count) < 0.9
    expected, damped = np.zeros(6 * count), matrix + 0.1 * np.diag(np.diagonal(matrix))
    expected[movable] = np.linalg.solve(damped[np.ix_(movable, movable)], target[movable])
    found = BlockSolver(linked).solve(blocks[np.triu(linked)], target, movable, 0.1)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-10)


def test_keyframes_grow_with_the_area_and_not_with_the_time_and_leave_nothing_out():
    wall = np.random.default_rng(0).uniform((-1, 1, -0.4), (31, 1, 0.4), (3000, 3))

    def along(places):
        path = {
            at: Camera.looking_at(np.array([x, 0, 0]), np.array([x, 1, 0]), np.eye(3)[2]) for at, x in enumerate(places)
        }
        shares = frame_choice.surface_shares(wall, {at: np.flatnonzero(view.sees(wall)) for at, view in path.items()})
        return path, shares, frame_choice.keyframe_count(shares, 10)

    short, half = along(np.linspace(0, 1, 200))[2], along(np.linspace(0, 15, 100))[2]
    assert short == 10 and along(np.tile(np.linspace(0, 15, 100), 2))[2] == half
    path, shares, whole = along(np.linspace(0, 30, 200))
    assert whole == pytest.approx(2 * half, rel=0.1) and half > 30
    blur = {at: 0.8 if 90 <= at < 97 else 0.5 for at in path}  # a blurred stretch still has to be shown
    chosen = frame_choice.choose_keyframes(path, blur, whole, shares)
    assert len(chosen) == whole and (shares[chosen] > 0).sum(0)[(shares > 0).sum(0) > 6].min() >= 2


def test_a_sloping_keyboard_is_not_levelled_where_edges_show_what_is_upright():
    rng, path = np.random.default_rng(0), dict(enumerate(TRUTH[::6]))
    slope = Rotation.from_euler("x", 9, degrees=True)
    feet = rng.uniform(-0.8, 0.8, (60, 3))
    edges = np.concatenate([np.cross(feet - camera.position, (0, 0, 1)) for camera in path.values()])
    edges[::2] = rng.normal(size=edges[::2].shape)
    edges *= 0.05 / np.linalg.norm(edges, axis=1, keepdims=True)
    keys, ramp = (slope.apply(rng.uniform(-1, 1, (2000, 3)) * size) for size in ((0.25, 0.1, 0), (1.2, 1.2, 0)))
    clutter = rng.uniform(-1, 1, (6000, 3)) * (1.2, 1.2, 0.3)
    for points, expected in ((keys, (0, 0, 1)), ([*ramp, *clutter], (0, 0, 1)), (ramp, slope.apply((0, 0, 1)))):
        points = points + np.array([0, 0, 0.5])
        seen = {at: np.flatnonzero(camera.sees(points)) for at, camera in path.items()}
        assert upright(path, points, seen, edges=edges).rotation[2] @ expected > np.cos(np.radians(1))
