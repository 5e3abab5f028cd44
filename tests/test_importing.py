import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from PIL import Image
from scipy.spatial.transform import Rotation
from sources import BALL, ELSEWHERE, ball, box, quick, room, write_colmap  # noqa: F401

import geosam3d as gs
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError, InputError
from geosam3d.core.gaussians import COLUMNS, Gaussians
from geosam3d.geometry.similarity import Similarity
from geosam3d.render import rasterize
from geosam3d.render.picture import to_picture

pytestmark = pytest.mark.usefixtures("quick")
UP = np.eye(3)[2]
WALK = [
    ELSEWHERE.camera(Camera.looking_at(np.array([x, -1.7, 1.5]), np.array([0, 0, 0.3]), UP, 160, 120))
    for x in np.linspace(-1.5, 1.5, 5)
]


def moved(gaussians, to):
    return to.gaussians(gaussians)


def imported(folder, gaussians, **settings):
    gs.write_splat(folder / "splat.ply", gaussians)
    return gs.reconstruct(folder / "splat.ply", folder / "scene", preset="quick", **settings)


def positions(scene):
    return np.array([scene.camera(frame).position for frame in range(scene.frame_count)])


def test_moved_gaussians_look_the_same_through_the_moved_camera():
    gaussians, rng = ball(np.zeros(3), 1, (0.5, 0.5, 0.5), 200), np.random.default_rng(0)
    gaussians = replace(gaussians, sh=rng.normal(0, 0.2, (200, 16, 3)), log_scales=rng.normal(-2.5, 0.6, (200, 3)))
    camera = Camera.looking_at(np.array([1, -3, 1.0]), np.zeros(3), UP, 64, 48)
    there = rasterize(moved(gaussians, ELSEWHERE), ELSEWHERE.camera(camera))
    np.testing.assert_allclose(there.color, rasterize(gaussians, camera).color, atol=2e-3)


def test_a_closed_room_is_seen_from_inside_and_can_be_clicked(tmp_path):
    gaussians = replace(moved(room(), ELSEWHERE), antialiased=True)
    gaussians.means[[1000, 5000]] = np.nan
    scene = imported(tmp_path, gaussians)
    for name in COLUMNS:
        np.testing.assert_array_equal(getattr(scene.gaussians, name), getattr(gaussians, name))
    assert scene.gaussians.antialiased
    assert scene.report is None
    assert scene.up @ ELSEWHERE.rotation[:, 2] > 0.999
    assert (np.abs(ELSEWHERE.inverse.points(positions(scene)) - (0, 0, 1.3)) < (2.5, 2, 1.3)).all()

    centre = ELSEWHERE.points(BALL)
    for frame in range(scene.frame_count):
        (x, y), picture = scene.camera(frame).project(centre)[0], scene.picture(frame)
        if scene.camera(frame).sees(centre) and picture[int(y), int(x), 1] < 40:
            break
    mask = scene.segment(gs.Click(frame, x, y)).mask
    assert mask[:900].mean() > 0.85
    assert mask[900:].sum() < 90


@pytest.mark.parametrize("size", [1e-1, 1e3])
def test_an_object_fills_its_views_under_a_far_sky_with_more_gaussians(tmp_path, size):
    thing = ball(np.array([3.0, 0, 0]), 1, (0.9, 0.1, 0.1), 1500)
    splat = Gaussians.concatenate([thing, ball(np.array([0, 0, 9.0]), 60, (0.2, 0.4, 0.9), 4000)])
    scene = imported(tmp_path, moved(splat, Similarity(np.eye(3), np.zeros(3), size)))
    np.testing.assert_allclose(scene.up, (0, -1, 0), atol=1e-9)  # a PLY's habit, for want of a floor
    assert np.abs(positions(scene).mean(0) / size - (3, 0, 0)).max() < 1.5
    for _, picture in scene.pictures(range(0, scene.frame_count, 5), 80 * 60):
        red = picture[..., 0] - 80.0 > picture[..., 2]
        assert 0.3 < red.mean() < 0.7
        assert not (red[[0, -1]].any() or red[:, [0, -1]].any())


def test_furniture_is_stood_on_its_legs_unless_up_is_given(tmp_path):
    legs = [box((x, y, 0), (x + 0.06, y + 0.06, 0.7), (0.4, 0.3, 0.2), 0.02) for x in (0, 0.94) for y in (0, 0.54)]
    table = Gaussians.concatenate([*legs, box((0, 0, 0.7), (1, 0.6, 0.75), (0.6, 0.4, 0.2), 0.02)])
    table = moved(table, Similarity(Rotation.from_euler("y", 90, degrees=True).as_matrix(), np.zeros(3), 1))
    np.testing.assert_allclose(imported(tmp_path, table).up, (1, 0, 0), atol=1e-9)
    with pytest.raises(gs.GeoSamError, match="other footage or settings"):
        imported(tmp_path, table, up="-z")
    scene = imported(tmp_path, table, up="-z", overwrite=True)
    np.testing.assert_allclose(scene.up, (0, 0, -1), atol=1e-9)
    assert scene.camera(0).rotation[1] @ scene.up < -0.9


def photographed(folder, gaussians):
    (folder / "images").mkdir(parents=True)
    for frame, camera in enumerate(WALK):
        picture = to_picture(rasterize(gaussians, camera), gain=0.8)
        Image.fromarray(picture).save(folder / "images" / f"{frame}.png")
    return [f"{frame}.png" for frame in range(len(WALK))]


def test_a_splat_keeps_its_cameras_and_photos_if_they_fit_it(tmp_path):
    gaussians = moved(room(), ELSEWHERE)
    write_colmap(tmp_path / "set" / "sparse" / "0", WALK, photographed(tmp_path / "set", gaussians))
    turned = Similarity(Rotation.from_euler("z", 180, degrees=True).as_matrix(), np.zeros(3), 1)
    with pytest.raises(InputError, match="own coordinates"):
        imported(tmp_path, moved(moved(room(), turned), ELSEWHERE), cameras=tmp_path / "set")
    assert not (tmp_path / "scene").exists()
    scene = imported(tmp_path, gaussians, cameras=tmp_path / "set")
    np.testing.assert_allclose(positions(scene), [camera.position for camera in WALK], atol=1e-9)
    np.testing.assert_array_equal(scene.picture(3), Image.open(tmp_path / "set" / "images" / "3.png"))
    assert scene.up @ ELSEWHERE.rotation[:, 2] > 0.99


def test_a_trainers_folder_gives_its_last_splat_and_its_cameras(tmp_path):
    gaussians = moved(room(), ELSEWHERE)
    for iteration, rows in ((7000, slice(100)), (30000, slice(None))):
        gs.write_splat(tmp_path / "run" / "point_cloud" / f"iteration_{iteration}" / "point_cloud.ply", gaussians[rows])
    listed = [
        {"img_name": str(frame), "position": each.position.tolist(), "rotation": each.rotation.T.tolist()}
        | {"width": 160, "height": 120, "fx": each.fx, "fy": each.fy}
        for frame, each in enumerate(WALK)
    ]
    (tmp_path / "run" / "cameras.json").write_text(json.dumps(listed[::-1]))
    photographed(tmp_path, gaussians)
    for name, images in (("bare", None), ("with-photos", tmp_path / "images")):
        scene = gs.reconstruct(tmp_path / "run", tmp_path / name, images=images, preset="quick")
        assert len(scene.gaussians) == len(gaussians)
        np.testing.assert_allclose(scene.camera(1).cam_from_world, WALK[1].cam_from_world, atol=1e-9)
        assert (scene.picture(1) == scene.render(1)).all() == (images is None)


def test_a_monogs_folder_gives_its_keyframes_under_their_own_numbers(tmp_path):
    run, lens, frames = tmp_path / "run", WALK[0], [0, 5, 12, 30, 31]
    gs.write_splat(run / "point_cloud" / "final" / "point_cloud.ply", moved(room(), ELSEWHERE))
    calibration = {"fx": lens.fx, "fy": lens.fy, "cx": 78.5, "cy": 61.0, "width": 160, "height": 120}
    config = {"Dataset": {"Calibration": calibration | {"distorted": True, "k1": 0.26}}}
    code = f"danger: !!python/object/apply:os.mkdir [{json.dumps(str(tmp_path / 'ran'))}]\n"
    (run / "config.yml").write_text(yaml.dump(config) + code)
    (run / "plot").mkdir()
    poses = [np.linalg.inv(camera.cam_from_world).tolist() for camera in WALK]
    for label, count in (("0012", 3), ("final", 5)):
        record = {"trj_id": frames[:count], "trj_est": poses[:count], "trj_gt": count * [np.eye(4).tolist()]}
        (run / "plot" / f"trj_{label}.json").write_text(json.dumps(record))
    scene = gs.reconstruct(run, tmp_path / "scene", preset="quick")
    assert not (tmp_path / "ran").exists()
    assert scene.keyframes == frames
    np.testing.assert_allclose(scene.camera(30).cam_from_world, WALK[3].cam_from_world, atol=1e-9)
    assert (scene.camera(30).cx, scene.camera(30).distortion, scene.picture(30).shape) == (78.5, (0, 0), (120, 160, 3))
    with pytest.raises(CaptureError, match="such as 12"):
        scene.picture(13)


def test_sources_that_cannot_make_a_scene_are_refused_and_leave_nothing(tmp_path):
    thing = ball(np.zeros(3), 1, (1, 0, 0), 300)
    for gaussians in (thing[:0], thing[[0, 0, 0, 0]], replace(thing, means=thing.means * np.nan)):
        with pytest.raises(InputError, match="visible Gaussians"):
            imported(tmp_path, gaussians)
    with pytest.raises(InputError, match="Scale it up"):
        imported(tmp_path, moved(thing, Similarity(np.eye(3), np.zeros(3), 1e-3)))
    mistakes = {"direction": {"up": "sky"}, "no cameras": {"cameras": tmp_path}, "cameras too": {"images": tmp_path}}
    for cause, settings in mistakes.items():
        with pytest.raises(InputError, match=cause):
            imported(tmp_path, thing, **settings)
    header = "ply\nformat binary_little_endian 1.0\nelement vertex 1\n{}end_header\n"
    columns = "".join(f"property float {axis}\n" for axis in "xyz")
    (tmp_path / "cloud.ply").write_bytes(header.format(columns).encode() + bytes(12))
    with pytest.raises(InputError, match="point cloud"):
        gs.reconstruct(tmp_path / "cloud.ply", tmp_path / "scene")
    assert not (tmp_path / "scene").exists()
