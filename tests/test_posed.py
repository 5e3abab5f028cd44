import json
import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from sources import ELSEWHERE, quick, write_colmap, write_transforms  # noqa: F401

import geosam3d as gs
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError, InputError
from geosam3d.core.progress import Notice, Progress, silent
from geosam3d.io.footage import open_footage
from geosam3d.io.posed.colmap import MODELS, read_colmap
from geosam3d.io.posed.transforms import read_transforms
from geosam3d.io.source import open_source
from geosam3d.recon.sfm.given_poses import adopt_poses
from geosam3d.synthetic import demo as demo_scene

pytestmark = pytest.mark.usefixtures("quick")
# COLMAP itself writes a two-camera rig with each lens model, and says where the points fall.
REFEREE = """
import json, pathlib, sys
import numpy as np, pycolmap
for name in sys.argv[1:]:
    lens = pycolmap.Camera.create_from_model_id(1, getattr(pycolmap.CameraModelId, name), 300.0, 320, 240)
    values, extra = lens.params.copy(), lens.extra_params_idxs()
    values[lens.focal_length_idxs()[-1]] += 9
    values[extra] = [0.7] if name == "FOV" else [-0.08, 0.02, 0.004, -0.003, 0.01, 0.02, -0.004, 0.005][: len(extra)]
    options = pycolmap.SyntheticDatasetOptions(
        num_rigs=1, num_cameras_per_rig=2, num_frames_per_rig=2, num_points3D=30, camera_width=320, camera_height=240,
        camera_model_id=lens.model, camera_params=values,
    )
    model = pycolmap.synthesize_dataset(options)
    for kind in ("text", "binary"):
        pathlib.Path(name, kind).mkdir(parents=True)
        getattr(model, "write_" + kind)(f"{name}/{kind}")
    rays = np.random.default_rng(0).uniform(-0.36, 0.36, (40, 2))
    images = {}
    for image in model.images.values():
        seen = sorted(model.point3D(p.point3D_id).xyz.tolist() for p in image.points2D if p.has_point3D())
        images[image.name] = image.cam_from_world().matrix().tolist(), seen
    pixels = model.camera(1).img_from_cam(np.insert(rays, 2, 1, 1))
    pathlib.Path(name, "truth.json").write_text(json.dumps([images, rays.tolist(), pixels.tolist()]))
"""
NAMES = [name for name, _ in MODELS.values()]
STILLS = [Camera.looking_at(np.array([x, -2.0, 1]), np.zeros(3), np.eye(3)[2], 96, 64) for x in (-1, 0, 1)]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colmap")
    subprocess.run([sys.executable, "-c", REFEREE, *NAMES, "DIVISION"], cwd=folder, check=True)
    return folder


def blanks(folder, names, size=(96, 64)):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("RGB", size).save(folder / name)


@pytest.mark.parametrize("kind", ["text", "binary"])
@pytest.mark.parametrize("model", NAMES)
def test_colmap_models_read_as_colmap_means_them(models, model, kind):
    images, rays, pixels = json.loads((models / model / "truth.json").read_text())
    listed = read_colmap(models / model / kind, None)
    assert {shot.name for shot in listed.shots} == set(images)
    for shot in listed.shots:
        pose, seen = images[shot.name]
        np.testing.assert_allclose(shot.cam_from_world[:3], pose, atol=1e-9)
        np.testing.assert_allclose(sorted(listed.points[shot.seen].tolist()), seen)
        lens = shot.lens
        found = lens.distortion.apply(np.array(rays)) * (lens.fx, lens.fy) + (lens.cx, lens.cy)
        np.testing.assert_allclose(found, pixels, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "orientation", "shrink"),
    [*((name, 1, 1) for name in NAMES), ("OPENCV", 6, 1), ("THIN_PRISM_FISHEYE", 8, 1), ("OPENCV", 3, 2)],
)
def test_frames_line_up_with_their_cameras_whatever_the_lens(models, tmp_path, model, orientation, shrink):
    images, rays, pixels = json.loads((models / model / "truth.json").read_text())
    shutil.copytree(models / model / "binary", tmp_path / "sparse" / "0")
    name, farthest = min(images), np.argsort(np.abs(rays).sum(1))[-1]
    y, x = (np.indices((240 // shrink, 320 // shrink)) + 0.5) * shrink
    spot = 255 * np.exp(-((x - pixels[farthest][0]) ** 2 + (y - pixels[farthest][1]) ** 2) / 18)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    (tmp_path / "images").mkdir()
    Image.fromarray(spot.astype(np.uint8)).save(tmp_path / "images" / name, "PNG", exif=exif)
    point = np.linalg.solve(np.vstack([images[name][0], (0, 0, 0, 1)]), (*rays[farthest], 1, 1))[:3]
    source = open_source(tmp_path)
    for footage in (source.footage, open_footage(source.footage.store(tmp_path / "copy"))):
        [(_, shown)] = footage.read([0], gray=True)
        moments = cv2.moments(np.maximum(shown, 10) - 10)
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
        np.testing.assert_allclose(centre, source.given.cameras[0].project(point)[0], atol=0.15)
    assert bool(source.footage.places) == (model not in NAMES[:4])


def test_an_unknown_lens_model_is_refused_with_the_remedy(models):
    for kind in ("text", "binary"):
        with pytest.raises(InputError, match="image_undistorter"):
            open_source(models / "DIVISION" / kind)


def test_the_largest_sub_model_is_used_and_frames_count_every_photo(tmp_path):
    names = ["a 2.png", "a 10.png", "写真.png"]
    blanks(tmp_path / "images", [*names, "a 3.png"])
    write_colmap(tmp_path / "sparse" / "0", STILLS[:2], names[:2])
    write_colmap(tmp_path / "sparse" / "1", STILLS[::-1], names[::-1])
    for path in (tmp_path, tmp_path / "sparse", tmp_path / "sparse" / "1" / "cameras.txt"):
        given = open_source(path).given
        assert (list(given.cameras), given.frames_total) == ([0, 2, 3], 4)
        for camera, expected in zip(given.cameras.values(), STILLS, strict=True):
            np.testing.assert_allclose(camera.cam_from_world, expected.cam_from_world, atol=1e-12)


@pytest.mark.parametrize("listed", ["images/{}.png", "./images/{}", "C:\\data\\images\\{}.png", "/old/place/{}.png"])
def test_transforms_find_their_photos_and_say_which_are_missing(tmp_path, listed):
    blanks(tmp_path / "images", ["0.png", "2.png"], (48, 32))
    write_transforms(tmp_path / "transforms.json", STILLS, [listed.format(frame) for frame in range(3)])
    given = open_source(tmp_path).given
    assert "1 listed photos were not found" in given.notes[0]
    for camera, expected in zip(given.cameras.values(), STILLS[::2], strict=True):
        np.testing.assert_allclose(camera.cam_from_world, expected.cam_from_world, atol=1e-12)
        np.testing.assert_allclose(camera.matrix, expected.resized(48, 32).matrix)


def test_transforms_take_a_field_of_view_and_values_by_frame(tmp_path):
    blanks(tmp_path / "train", ["r_0.png", "r_1.png"])
    pose = np.diag([2.0, 2, 2, 1]).tolist()
    frames = [{"file_path": f"./train/r_{frame}", "transform_matrix": pose} for frame in range(2)]
    frames[1] |= {"fl_x": 70, "k1": 0.05}
    (tmp_path / "transforms_train.json").write_text(json.dumps({"camera_angle_x": np.pi / 2, "frames": frames}))
    first, second = open_source(tmp_path).given.cameras.values()
    np.testing.assert_allclose(first.matrix, [[48, 0, 48], [0, 48, 32], [0, 0, 1]])
    np.testing.assert_allclose(first.rotation, np.diag([1, -1, -1]))
    assert (second.fy, second.distortion) == (70, (0.05, 0))


@pytest.mark.parametrize("model", ["opencv", "OpenCV_Fisheye"])
def test_a_camera_model_may_be_in_any_case(tmp_path, model):
    blanks(tmp_path, ["a.png"])
    cameras = [gs.Camera(96, 64, 80, 80, 48, 32)]
    lenses = [
        read_transforms(write_transforms(tmp_path / "t.json", cameras, ["a.png"], camera_model=name, k1=0.1), None)
        .shots[0]
        .lens
        for name in (model, model.upper())
    ]
    assert lenses[0] == lenses[1] and lenses[0].distortion.fisheye == ("Fisheye" in model)
    write_colmap(tmp_path / "sparse", cameras, ["a.png"])
    (tmp_path / "sparse" / "cameras.txt").write_text(f"7 {model} 96 64 80 80 48 32 0.1 0 0 0")
    assert read_colmap(tmp_path, tmp_path).shots[0].lens.distortion.fisheye == ("Fisheye" in model)


@pytest.mark.parametrize("white", [1, 255])
def test_listed_masks_follow_their_photos_at_any_scale_and_may_not_be_missing(tmp_path, white):
    names = ["a.png", "b.png", "c.png"]
    blanks(tmp_path / "images", names)
    path = write_transforms(tmp_path / "transforms.json", [Camera(96, 64, 90, 90, 48, 32)] * 3, names)
    unmasked, record = open_source(path).fingerprint(), json.loads(path.read_text())
    record["frames"][1]["mask_path"] = "masks/b.png"
    path.write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"masks/b\.png"):
        open_source(path)
    (tmp_path / "masks").mkdir()
    Image.fromarray(np.tile(np.uint8(white) * (np.arange(48) >= 10), (32, 1))).save(tmp_path / "masks" / "b.png")
    source = open_source(path)
    assert source.footage.mask(0) is None and source.fingerprint() != unmasked
    np.testing.assert_array_equal(source.footage.mask(1), np.tile(np.arange(96) >= 20, (64, 1)))
    Image.new("L", (64, 64)).save(tmp_path / "masks" / "b.png")
    with pytest.raises(InputError, match="another shape"):
        open_source(path).footage.mask(1)


def test_a_list_cannot_name_photos_outside_its_folder(tmp_path):
    blanks(tmp_path / "private", ["a.png"])
    (tmp_path / "set").mkdir()
    names = ["../private/a.png", str(tmp_path / "private" / "a.png"), "images/../../private/a.png"]
    path = write_transforms(tmp_path / "set" / "transforms.json", STILLS, names)
    with pytest.raises(InputError, match="None of the photos"):
        open_source(path)
    assert len(open_source(path, images=tmp_path / "private").footage) == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"frames": []}, "no cameras"),
        ({"fl_x": -5}, "not positive"),
        ({"fl_x": "wide"}, "fl_x"),
        ({"w": 64, "h": 96}, "cropped, turned"),
        ({"camera_model": "EQUIRECTANGULAR"}, "panoramic"),
        ({"frames": [{"file_path": "0.png", "transform_matrix": np.diag([1, 1, -1, 1]).tolist()}]}, "mirrored"),
        ({"frames": 10_001 * [{"file_path": "0.png", "transform_matrix": []}]}, "10000"),
    ],
)
def test_unusable_transforms_are_refused_with_the_cause(tmp_path, change, cause):
    blanks(tmp_path, ["0.png"])
    write_transforms(tmp_path / "transforms.json", STILLS[:1], ["0.png"], **change)
    with pytest.raises(InputError, match=cause):
        open_source(tmp_path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["text", "binary", "json"])
def test_fuzzed_camera_files_are_read_or_refused(models, tmp_path, kind):
    names = list(json.loads((models / "OPENCV" / "truth.json").read_text())[0])
    blanks(tmp_path / "images", names, (32, 24))
    if kind == "json":
        files = [write_transforms(tmp_path / "transforms.json", [STILLS[0].resized(32, 24)], names[:1], p1=0.01)]
    else:
        folder = shutil.copytree(models / "OPENCV" / kind, tmp_path / "sparse")
        files = [next(folder.glob(f"{stem}.*")) for stem in ("cameras", "images", "points3D")]
    rng, refused = np.random.default_rng(0), 0
    for trial in range(150):
        file = files[trial % len(files)]
        whole = file.read_bytes()
        at, noise = rng.integers(min(len(whole), 600)), (rng.bytes(3), b"\xff" * 8, b"9e99", b"-", b" ")[trial % 5]
        file.write_bytes(whole[:at] + (noise + whole[at + len(noise) :] if trial % 7 else b""))
        try:
            given = open_source(tmp_path).given
            assert all(np.isfinite(camera.cam_from_world).all() for camera in given.cameras.values())
        except InputError:
            refused += 1
        file.write_bytes(whole)
    assert 20 < refused < 150


@pytest.fixture(scope="module")
def posed(tmp_path_factory):
    """Every third frame of the demo clip, with its true camera in far-off coordinates."""
    folder, frames = tmp_path_factory.mktemp("posed"), range(0, 48, 3)
    (folder / "images").mkdir()
    for frame, pixels in open_footage(gs.DEMO_CLIP).read(frames, 400 * 300):
        Image.fromarray(pixels).save(folder / "images" / f"{frame}.jpg", quality=95)
    cameras = [ELSEWHERE.camera(camera) for camera in demo_scene.cameras()[::3]]
    return folder, cameras, [f"{frame}.jpg" for frame in frames]


def test_posed_photos_are_fitted_in_their_own_coordinates(posed, tmp_path):
    (folder, cameras, names), events = posed, []
    files = [name if at != 9 else "gone.jpg" for at, name in enumerate(names)]
    path = write_transforms(tmp_path / "poses.json", cameras, files)
    settings = {"images": folder / "images", "preset": "quick", "hold_out": 8}

    def interrupt(event):
        if isinstance(event, Progress) and event.stage.startswith("Fitting"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gs.reconstruct(path, tmp_path / "scene", listener=interrupt, **settings)
    scene = gs.reconstruct(path, tmp_path / "scene", listener=events.append, **settings)
    assert {event.stage.split()[0] for event in events if isinstance(event, Progress)} == {"Fitting"}  # it resumed
    assert any(isinstance(event, Notice) and "gone.jpg" in event.message for event in events)
    np.testing.assert_allclose(scene.camera(7).cam_from_world, cameras[7].cam_from_world, atol=1e-9)
    assert 7 not in scene.keyframes
    assert cv2.PSNR(scene.render(7), scene.picture(7)) > 19
    assert scene.up @ ELSEWHERE.rotation[:, 2] > 0.999
    heights = ELSEWHERE.inverse.points(scene.gaussians.means)[:, 2]
    assert abs(np.quantile(heights, 0.1)) < 0.03  # the floor, in metres
    assert np.linalg.norm(scene.camera(9).position - cameras[9].position) < 0.02 * ELSEWHERE.scale


def test_given_points_are_used_as_they_are(posed, tmp_path):
    folder, cameras, names = posed
    points = ELSEWHERE.points(np.random.default_rng(0).uniform((-1, -1, 0), (1, 1, 0.5), (300, 3)))
    write_colmap(tmp_path / "sparse", cameras, names, points)
    source = open_source(tmp_path, images=folder / "images")
    poses = adopt_poses(source.footage, source.given, keyframes=6, hold_out=2, listener=silent)
    assert len(poses.keyframes) == 6
    assert not any(frame % 2 for frame in poses.keyframes)
    assert np.linalg.norm(poses.points[:, None] - points, axis=2).min(1).max() < 1e-9
    assert all(cameras[frame].sees(poses.points[rows]).all() for frame, rows in poses.seen.items())


def test_poses_in_another_convention_are_refused_and_leave_nothing(posed, tmp_path):
    folder, cameras, names = posed
    flipped = [replace(each, cam_from_world=np.diag([1, -1, -1, 1]) @ each.cam_from_world) for each in cameras[:4]]
    path = write_transforms(tmp_path / "poses.json", flipped, names[:4])
    with pytest.raises(CaptureError, match="axis convention"):
        gs.reconstruct(path, tmp_path / "scene", images=folder / "images", preset="quick")
    assert not (tmp_path / "scene").exists()
