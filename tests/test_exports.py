"""Exports of the demo scene, judged by its ground truth and by readers that others wrote."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
import trimesh
import yaml
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import geosam3d as gs
from geosam3d.core.gaussians import COLUMNS
from geosam3d.export.annotations import polygon, run_lengths
from geosam3d.export.frame_masks import Outline, Shot, Tracer
from geosam3d.export.kinds import KINDS
from geosam3d.export.placement import Placement
from geosam3d.geometry.bounds import oriented_box
from geosam3d.geometry.similarity import moved
from geosam3d.render import rasterize
from geosam3d.render.edges import snap
from geosam3d.synthetic import demo as demo_scene
from geosam3d.synthetic.demo import TABLE_TOP

CAN_HEIGHT, CAN_WIDTH, CAN_FOOT = 0.171, 0.128, np.array([0.53, 0.14, TABLE_TOP])
MUG_HEIGHT = 0.13
ODD_NAME = '../a "mug": {x} <b>'


class Room:
    """One copy of the scene, with objects selected by their true labels, so that no network is judged here."""

    def __init__(self, folder):
        self.scene, self.cameras = gs.Scene.open(folder), demo_scene.cameras()
        self.export = self.scene.export
        found = np.array([self.scene.camera(frame).position for frame in self.scene.keyframes])
        true = np.array([self.cameras[frame].position for frame in self.scene.keyframes])
        self._turn = Rotation.align_vectors(true - true.mean(0), found - found.mean(0))[0]
        self.metres = np.linalg.norm(true - true.mean(0)) / np.linalg.norm(found - found.mean(0))
        self._shift = true.mean(0) - self.metres * self._turn.apply(found.mean(0))
        self.views = {frame: demo_scene.render(self.cameras[frame]) for frame in (2, 14, 26, 36, 46)}
        votes = sum(
            rasterize(self.scene.gaussians, self.scene.camera(frame)).lift(view.labels[..., None] == np.arange(9))
            for frame, view in self.views.items()
        )
        seen = np.flatnonzero(votes.sum(1) > 0.05)
        labels = votes.argmax(1)[seen][KDTree(self.scene.gaussians.means[seen]).query(self.scene.gaussians.means)[1]]
        self.true = {name: self.selection(labels == at) for name, at in demo_scene.OBJECT_IDS.items()}
        for name in ("can", "chair", "mug"):
            self.scene.save(name, self.true[name])

    def selection(self, mask):
        return gs.Selection(mask.astype(np.float32), self.scene.store.manifest.gaussians_key)

    def in_metres(self, points):
        return self.metres * self._turn.apply(np.array(points)) + self._shift

    def mask(self, name, frame):
        return self.views[frame].labels == demo_scene.OBJECT_IDS[name]


@pytest.fixture(scope="module")
def room(demo_scene_folder, tmp_path_factory):
    return Room(shutil.copytree(demo_scene_folder, tmp_path_factory.mktemp("exports") / "scene"))


@pytest.fixture
def measured(room):
    room.export.set_height("can", CAN_HEIGHT)
    yield room
    (room.scene.folder / "scale.json").unlink()


@pytest.fixture(scope="module")
def imported(room, tmp_path_factory):
    """The table and its things as someone else's splat: tilted, ten times as large, with a NaN row and an extra."""
    folder, matrix = tmp_path_factory.mktemp("imported"), np.eye(4)
    matrix[:3] = np.column_stack([10 * Rotation.from_euler("xz", (100, 30), degrees=True).as_matrix(), (5, -3, 8)])
    rows = np.flatnonzero(np.linalg.norm(room.in_metres(room.scene.gaussians.means) - (0.33, 0, 0.5), axis=1) < 0.55)
    splat, mask = moved(room.scene.gaussians[rows], matrix), room.true["can"].mask[rows]
    splat.means[np.flatnonzero(mask)[3]] = np.nan
    gs.write_splat(folder / "in.ply", replace(splat, extras=np.arange(len(rows), dtype="f4").view([("tag", "f4")])))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gs.Scene, "prepare", lambda self: None)  # it would run SAM for a minute, and nothing is clicked
        scene = gs.reconstruct(folder / "in.ply", folder / "scene", up=matrix[:3, 2].tolist())
    scene.save("can", gs.Selection(mask.astype(np.float32), scene.store.manifest.gaussians_key))
    return scene, gs.read_splat(folder / "in.ply"), mask


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def notices(write, *args, **options):
    events = []
    write(*args, listener=events.append, **options)
    return " ".join(event.message for event in events if isinstance(event, gs.Notice))


def test_trimming_takes_off_the_halo_and_keeps_the_object(room):
    def spill_and_gaps(gaussians):
        totals = np.zeros(2)
        for frame in (14, 26, 36):
            alpha, true = rasterize(gaussians, room.scene.camera(frame)).alpha, room.mask("mug", frame)
            outside, inside = ~ndimage.binary_dilation(true, iterations=2), ndimage.binary_erosion(true, iterations=2)
            totals += alpha[outside].sum() / true.sum(), 1 - alpha[inside].mean()
        return totals / 3

    (raw_spill, _), (spill, gaps) = (spill_and_gaps(room.export.extract("mug", trim=each)) for each in (False, None))
    assert spill < min(0.03, raw_spill / 2)
    assert gaps < 0.03


def test_overlapping_objects_share_their_gaussians_in_one_file(room, tmp_path):
    room.export.write("ply", {"mug": "mug", "the same": "mug"}, tmp_path / "twice.ply")
    assert len(gs.read_splat(tmp_path / "twice.ply")) == len(room.export.extract("mug"))
    both = room.true["mug"] | room.true["can"]
    path = room.export.write("points", {"both": both, "can": "can"}, tmp_path / "points.ply", trim=False)
    points = trimesh.load(path, process=False).vertices
    assert len(np.unique(points, axis=0)) == len(points) > room.true["can"].mask.sum()


def test_turntable_keeps_the_object_in_frame(room):
    for picture in room.export.turntable("chair", 12, 120):
        shown = np.abs(picture.astype(int) - picture[0, 0]).max(-1) > 30
        assert shown.mean() > 0.08
        assert shown.sum() == shown[1:-1, 1:-1].sum()


def test_the_quick_preview_shows_the_object_from_four_sides(room):
    preview = room.export.preview("chair", 90, trim=False).astype(int)
    sides = np.split(preview[:, 120:], 4, axis=1)
    assert all((side[..., 1] > 1.5 * side[..., 0]).mean() > 0.05 for side in sides)  # the chair is teal
    assert np.abs(sides[0] - sides[3]).mean() > 5


def test_an_outline_is_the_same_alone_and_among_others(room):
    shot = Shot(26, room.scene.picture(26), room.scene.camera(26))
    masks = {name: each.mask for name, each in room.true.items()}
    together = Tracer(room.scene.gaussians, masks, "cpu").outlines(shot)
    assert len(together) > 5
    for each in together:
        (alone,) = Tracer(room.scene.gaussians, {each.name: masks[each.name]}, "cpu").outlines(shot)
        assert iou(alone.mask(640, 480), each.mask(640, 480)) > 0.999


def test_a_placed_splat_looks_the_same_through_the_placed_camera(room):
    can, camera = room.export.extract("can", trim=False), room.scene.camera(26)
    can = replace(can, sh=np.random.default_rng(0).normal(0, 0.2, (len(can), 16, 3)))
    placement = Placement(np.array([1.0, 2, 3]), Rotation.from_rotvec([1, -2, 0.5]).as_matrix(), 7.0)
    after = rasterize(placement.gaussians(can), placement.camera(camera)).color
    np.testing.assert_allclose(after, rasterize(can, camera).color, atol=0.02)


def test_an_imported_object_keeps_every_value(imported, tmp_path):
    scene, original, mask = imported
    assert "arbitrary" in notices(scene.export.write, "ply", "can", tmp_path / "can.ply")
    scene.export.write("without", "can", tmp_path / "rest.ply", patch=False)
    for name, rows in (("can.ply", mask), ("rest.ply", ~mask)):
        written = gs.read_splat(tmp_path / name)
        for column in (*COLUMNS, "extras"):
            assert getattr(written, column).tobytes() == getattr(original[rows], column).tobytes()
    with np.load(scene.export.write(None, None, tmp_path / "labels.npz")) as file:
        assert np.array_equal(file["names"][file["labels"]] == "can", mask)


@pytest.mark.parametrize(("name", "up", "axis"), [("a.ply", None, -1), ("a.spz", None, 1), ("a.ply", "z", 2)])
def test_an_imported_object_can_stand_on_the_origin(imported, room, tmp_path, name, up, axis):
    means = gs.read_splat(imported[0].export.write(None, "can", tmp_path / name, upright=True, up=up)).means
    low, high = np.nanquantile(means * np.sign(axis) * room.metres / 10, [0.02, 0.98], axis=0)
    np.testing.assert_allclose([low[abs(axis)], high[abs(axis)]], [0, CAN_HEIGHT], atol=0.02)
    np.testing.assert_allclose(np.delete(low + high, abs(axis)), 0, atol=0.03)


def test_an_imported_scene_gives_meshes_pictures_and_masks(imported, room, tmp_path):
    export = imported[0].export
    mesh = trimesh.load(export.write("obj", "can", tmp_path / "can.obj"))
    assert mesh.is_volume
    np.testing.assert_allclose(mesh.extents * room.metres / 10, [CAN_WIDTH, CAN_WIDTH, CAN_HEIGHT], atol=0.03)
    assert export.preview("can", 64)[:, -64:].std() > 20
    assert len(export.without("can")) > (~imported[2]).sum() / 2
    assert any(outlines for _, outlines in export.masks("can", stride=12))


@pytest.mark.parametrize("suffix", [".ply", ".spz", ".splat", ".glb"])
def test_splat_transform_reads_the_object(room, tmp_path, suffix):
    if not (referee := shutil.which("splat-transform")):
        pytest.skip("needs @playcanvas/splat-transform 3 on PATH")
    path = room.export.write(None, "can", tmp_path / f"can{suffix}")
    subprocess.run([referee, "-g", "cpu", path, tmp_path / "back.ply"], check=True, timeout=120)
    theirs, ours = gs.read_splat(tmp_path / "back.ply"), room.export.extract("can")
    assert len(theirs) == len(ours)
    camera = room.scene.camera(26)
    expected = rasterize(ours, camera)
    difference = np.abs(rasterize(theirs, camera).color - expected.color)[expected.alpha > 0.5]
    assert difference.mean() < (0.05 if suffix == ".splat" else 0.015)


def test_removing_the_can_patches_the_table(room):
    def from_above(gaussians):
        box = room.export.box("can")
        foot = np.array(box.center) - room.scene.up * box.size[2] / 2
        camera = gs.Camera.looking_at(foot + room.scene.up * 3 * box.size[2], foot, np.ones(3), 64, 64, 9)
        view = rasterize(gaussians, camera)
        on_table = (view.alpha > 0.9) & (
            np.abs(room.in_metres(camera.unproject(view.depth).reshape(-1, 3))[:, 2] - TABLE_TOP) < 0.015
        ).reshape(64, 64)
        return on_table.mean(), view.color.mean((0, 1))

    assert from_above(room.export.without("can", patch=False))[0] < 0.5
    share, colour = from_above(room.export.without("can"))
    assert share > 0.95
    wood = np.median(room.scene.render(room.scene.camera(26))[room.mask("table", 26)], axis=0) / 255
    assert np.abs(colour - wood).max() < 0.12
    assert not notices(room.export.without, "can")


def test_a_hole_with_no_plane_is_reported_and_nothing_floats(room):
    heights = room.in_metres(room.scene.gaussians.means)[:, 2]
    leaves = room.selection(room.true["plant"].mask & (heights > 0.6))
    assert "hole remains" in notices(room.export.without, leaves)
    rest = room.export.without({name: room.true[name] for name in ("table", "can")})
    near = np.linalg.norm(room.in_metres(rest.means) - CAN_FOOT, axis=1) < 0.05
    assert near.sum() < 20
    for name in ("mug", "book"):  # they stood on the table, and were not asked to go
        means = room.scene.gaussians.means[room.true[name].mask]
        assert (KDTree(rest.means).query(means)[0] == 0).mean() > 0.97


@pytest.mark.parametrize("name", ["can", "chair"])
def test_meshes_are_closed_and_lie_on_the_true_surface(room, name):
    mesh = room.export.mesh(name)
    assert mesh.is_volume
    true = np.concatenate([room.cameras[f].unproject(view.depth)[room.mask(name, f)] for f, view in room.views.items()])
    vertices = room.in_metres(mesh.vertices)
    assert np.median(KDTree(vertices).query(true[::5])[0]) < 0.01
    assert np.median(KDTree(true).query(vertices[::5])[0]) < 0.025
    red, green, _ = mesh.visual.vertex_colors[:, :3].mean(0)
    assert (red > green) == (name == "can")


def test_mesh_files_stand_on_the_origin_in_metres(measured, tmp_path):
    for kind, name, up in (("obj", "a.obj", 2), ("mesh", "a.glb", 1), ("hull", "hull.obj", 2)):
        assert not notices(measured.export.write, kind, "can", tmp_path / name)
        mesh = trimesh.load(tmp_path / name, force="mesh")
        low, high = mesh.bounds
        assert mesh.is_volume
        assert low[up] == pytest.approx(0, abs=1e-6) and high[up] == pytest.approx(CAN_HEIGHT, abs=0.012)
        np.testing.assert_allclose(np.delete(high, up), CAN_WIDTH / 2, atol=0.012)
        assert mesh.area_faces[mesh.face_normals[:, up] < -0.999].sum() > 0.5 * np.pi * 0.06**2
    assert mesh.is_convex and len(mesh.vertices) <= 255
    assert trimesh.load(tmp_path / "a.obj").visual.kind == "vertex"
    assert trimesh.load(tmp_path / "a.glb").metadata["units"] == "metres"


@pytest.mark.parametrize(("kind", "name"), [("obj", "can"), ("obj", "chair"), ("hull", "can")])
def test_meshes_settle_in_mujoco(measured, tmp_path, kind, name):
    import mujoco

    mesh = measured.export.write(kind, name, tmp_path / "thing.obj").read_bytes()
    world = """<mujoco><asset><mesh name="thing" file="thing.obj"/></asset><worldbody><geom type="plane" size="2 2 1"/>
        <body pos="0 0 0.02"><freejoint/><geom type="mesh" mesh="thing"/></body></worldbody></mujoco>"""
    model = mujoco.MjModel.from_xml_string(world, {"thing.obj": mesh})
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 1500)
    assert np.abs(data.qpos[:3]).max() < 0.015
    assert Rotation.from_quat(data.qpos[3:], scalar_first=True).magnitude() < np.radians(3)
    assert np.abs(data.qvel[:3]).max() < 0.02


def test_one_length_puts_boxes_points_and_splats_in_metres(measured, tmp_path):
    export = measured.export
    assert export.metres_per_unit == pytest.approx(measured.metres, rel=0.06)
    boxes = json.loads(export.write(None, ["can", "mug"], tmp_path / "boxes.json").read_bytes())
    can, mug = boxes["objects"]
    assert boxes["units"] == "metres" and mug["size"][2] == pytest.approx(MUG_HEIGHT, abs=0.012)
    apart = np.linalg.norm(np.subtract(can["center"], mug["center"]))
    assert apart == pytest.approx(np.hypot(0.53 - 0.11, 0.14 + 0.18), rel=0.07)
    cloud = trimesh.load(export.write("points", "can", tmp_path / "points.ply"))
    assert cloud.colors[:, 0].mean() > cloud.colors[:, 2].mean() + 20
    for points in (cloud.vertices, gs.read_splat(export.write("ply", "can", tmp_path / "can.ply")).means):
        local = (points - can["center"]) @ np.array(can["rotation"])
        np.testing.assert_allclose(np.quantile(np.abs(local), 0.98, axis=0), np.array(can["size"]) / 2, atol=0.01)
    kept = gs.read_splat(export.write("ply", "can", tmp_path / "kept.ply", metres=False))
    assert np.array_equal(kept.means, export.extract("can").means)


def test_two_clicks_give_the_scale_and_are_not_replaced_unasked(measured, cli):
    pixels = np.array([[290.5, 400.5], [590.5, 430.5]])
    x, y = pixels.astype(int).T
    a, b = measured.cameras[26].unproject(measured.views[26].depth[y, x], pixels)
    arguments = "scale", measured.scene.folder, "--between", "26:290.5,400.5", "26:590.5,430.5", "--metres"
    with pytest.raises(gs.GeoSamError, match="already has a known length"):
        measured.export.set_distance((0, 0, 0), (1, 0, 0), 2)
    assert "metres" in cli(*arguments, np.linalg.norm(a - b), "--overwrite").stdout
    assert measured.export.metres_per_unit == pytest.approx(measured.metres, rel=0.02)
    for second, metres in (((0, 0, 0), 1), ((1, 0, 0), -1), ((1, 0, 0), np.nan), ((1, 0), 1), (gs.Click(26, -4, 0), 1)):
        with pytest.raises(gs.GeoSamError):
            measured.export.set_distance((0, 0, 0), second, metres, overwrite=True)
    (measured.scene.folder / "scale.json").write_text('{"metres_per_unit": 2, "gaussians_key": "an earlier scene"}')
    assert measured.export.metres_per_unit is None


def test_oriented_box_follows_any_up():
    turn = Rotation.from_euler("zx", (35, 70), degrees=True).as_matrix()
    points = np.random.default_rng(0).uniform(-0.5, 0.5, (20_000, 3)) * (3, 1, 2) @ turn.T + (10, 20, 30)
    points[:5], points[5] = 1000, np.nan
    box = oriented_box(points, Rotation.from_euler("x", -70, degrees=True).as_matrix())
    np.testing.assert_allclose([box.center, box.size], [(10, 20, 30), (3, 1, 2)], atol=0.05)
    np.testing.assert_allclose(np.abs(box.rotation.T @ turn), np.eye(3), atol=0.02)


def test_pycolmap_reads_the_cameras(measured, tmp_path):
    folder = measured.export.write("colmap", None, tmp_path / "model", stride=13)
    point = measured.export.box("can").center
    script = """if True:
        import json, sys, numpy, pycolmap
        model, point = pycolmap.Reconstruction(sys.argv[1]), numpy.array(json.loads(sys.argv[2]))
        pixels = {image.name: image.project_point(point).tolist() for image in model.images.values()}
        print(json.dumps([pixels, model.num_points3D()]))"""
    in_metres = json.dumps([measured.export.metres_per_unit * each for each in point])
    command = [sys.executable, "-c", script, folder / "sparse" / "0", in_metres]
    pixels, points = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout)
    assert points > 1000 and sorted(pixels) == sorted(each.name for each in (folder / "images").iterdir())
    for frame in (0, 13, 26, 39):
        expected = measured.scene.camera(frame).project(np.array(point))[0]
        np.testing.assert_allclose(pixels[f"{frame:06}.jpg"], expected, atol=1e-3)


def test_the_three_layouts_hold_the_true_masks(room, tmp_path):
    from pycocotools.coco import COCO

    objects = {"chair": room.true["chair"], ODD_NAME: room.true["mug"]}
    for kind in ("masks", "coco", "yolo"):
        room.export.write(kind, objects, tmp_path / kind, stride=26)
    coco, data = (
        COCO(tmp_path / "coco/annotations/train.json"),
        yaml.safe_load((tmp_path / "yolo/data.yaml").read_bytes()),
    )
    assert data["names"] == {0: ODD_NAME, 1: "chair"} and (tmp_path / "yolo" / data["val"]).is_dir()
    stem, image = "train/00-clip-000026", next(each for each in coco.imgs.values() if each["frame"] == 26)
    photo = np.asarray(Image.open(tmp_path / "coco/images/train" / image["file_name"]), float)
    assert np.abs(photo - room.scene.picture(26)).mean() < 3
    labels = np.asarray(Image.open(tmp_path / f"masks/masks/{stem}.png"))
    rows = [line.split() for line in (tmp_path / f"yolo/labels/{stem}.txt").read_text().splitlines()]
    assert len(rows) == len(coco.imgToAnns[image["id"]]) == 2
    for annotation, row in zip(coco.imgToAnns[image["id"]], rows, strict=True):
        mask, name = coco.annToMask(annotation) > 0, coco.cats[annotation["category_id"]]["name"]
        assert iou(mask, room.mask("chair" if name == "chair" else "mug", 26)) > 0.87
        assert iou(mask, labels == annotation["category_id"]) > 0.99
        assert annotation["bbox"] == list(cv2.boundingRect(mask.astype(np.uint8))) and annotation["area"] == mask.sum()
        corners = (np.array(row[1:], float).reshape(-1, 2) * mask.shape[::-1]).astype(np.int32)
        assert data["names"][int(row[0])] == name
        assert iou(mask, cv2.fillPoly(np.zeros(mask.shape, np.uint8), [corners], 1) > 0) > 0.96


@pytest.mark.parametrize("seed", range(3))
def test_run_lengths_and_polygons_keep_pieces_holes_and_borders(seed):
    from pycocotools import mask as rle

    inside = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(90, 120)), 5) > -0.01
    inside[0, 0] = inside[-1, -1] = seed > 0
    outline = Outline("thing", (0, 0, 120, 90), inside, False)
    assert np.array_equal(rle.decode(rle.frPyObjects(run_lengths(outline, 120, 90), 90, 120)), inside)
    filled = cv2.fillPoly(np.zeros((90, 120), np.uint8), [polygon(outline).astype(np.int32)], 1)
    assert iou(filled > 0, inside) > 0.95


def test_scenes_merge_and_split_by_clip(room, imported, tmp_path):
    twin = gs.Scene.open(shutil.copytree(room.scene.folder, tmp_path / "twin"))
    room.export.write("coco", ["can", "mug"], tmp_path / "set", stride=24, merge=[imported[0], twin])
    train, val = (json.loads((tmp_path / f"set/annotations/{each}.json").read_bytes()) for each in ("train", "val"))
    assert [each["clip"] for each in train["images"]] == ["clip.mp4"] * 4
    assert {each["clip"] for each in val["images"]} == {"in.ply"}
    assert train["categories"] == val["categories"] == [{"id": 1, "name": "can"}, {"id": 2, "name": "mug"}]
    with pytest.raises(gs.GeoSamError, match="'cat'"):
        room.export.write("coco", ["can", "cat"], tmp_path / "other", merge=[twin])


def test_something_passing_in_front_is_flagged_and_exposure_is_not(room):
    tracer = Tracer(room.scene.gaussians, {name: room.true[name].mask for name in ("chair", "can")}, "cpu")
    picture = room.scene.picture(26)
    hand = cv2.circle(picture.copy(), (150, 235), 45, (224, 172, 140), -1)
    for shown, expected in ((picture, set()), (cv2.convertScaleAbs(picture, alpha=0.6), set()), (hand, {"chair"})):
        outlines = tracer.outlines(Shot(26, shown, room.scene.camera(26)))
        assert len(outlines) == 2 and {each.name for each in outlines if each.covered} == expected


def test_outlines_move_onto_the_pictures_edge():
    true = np.tile(np.arange(40) < 20, (20, 1))
    share = ndimage.gaussian_filter(np.roll(true, 1, axis=1) | true, 1.5, output=np.float32)
    picture = np.where(true[..., None], (200, 60, 60), (60, 60, 200)).astype(np.uint8)
    assert not np.array_equal(share > 0.5, true)
    assert np.array_equal(snap(share, picture) > 0.5, true)


def test_the_overlay_tints_the_object_alone(room, tmp_path):
    with av.open(room.export.write(None, "chair", tmp_path / "chair.mp4", stride=13)) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    change, chair = np.abs(frames[2].astype(int) - room.scene.picture(26)).max(-1), room.mask("chair", 26)
    assert len(frames) == 4 and change[chair].mean() > 30 and np.median(change[~chair]) < 6


def test_nothing_is_lost_unasked(room, tmp_path):
    write, folder = room.export.write, room.scene.folder
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.ply").write_text("keep")
    write("yolo", "can", tmp_path / "set", stride=48)
    refused = [
        ("ply", tmp_path / "mine" / "notes.ply", False),
        ("yolo", tmp_path / "set", False),
        ("yolo", tmp_path / "mine", True),
        ("yolo", tmp_path / "mine" / "notes.ply", True),
        ("yolo", folder, True),
        ("ply", folder / "gaussians.ply", True),
        ("boxes", folder / "scene.json", True),
        ("labels", folder / "objects" / "new.npz", True),
        ("overlay", folder / "footage" / "video.mp4", True),
    ]
    for kind, path, overwrite in refused:
        with pytest.raises(gs.GeoSamError, match=r"already exists|no export wrote|is a file|scene itself"):
            write(kind, "can", path, overwrite=overwrite)
    assert (tmp_path / "mine" / "notes.ply").read_text() == "keep"

    def interrupt(event):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write("masks", "can", tmp_path / "set", overwrite=True, listener=interrupt)
    assert (tmp_path / "set" / "data.yaml").exists()
    write("masks", "can", tmp_path / "set", stride=48, overwrite=True)
    assert not (tmp_path / "set" / "data.yaml").exists()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["mine", "set"]


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_two_gaussians_give_a_file_or_a_reason(room, tmp_path, kind):
    mask = room.true["can"].mask & (np.cumsum(room.true["can"].mask) < 3)
    try:
        path = room.export.write(kind.key, room.selection(mask), tmp_path / f"out{kind.suffix}", stride=48)
    except gs.GeoSamError as error:
        assert "Too little" in str(error) and not any(tmp_path.iterdir())
    else:
        assert path.is_dir() if kind.folder else path.stat().st_size


def test_bad_requests_are_refused(room, tmp_path):
    nothing = room.selection(np.zeros(len(room.scene.gaussians), bool))
    for kind, objects, name, options in [
        ("stl", "can", "a.stl", {}),
        (None, "can", "a.stl", {}),
        ("obj", "can", "a.ply", {}),
        ("ply", "cat", "a.ply", {}),
        ("ply", [], "a.ply", {}),
        ("ply", nothing, "a.ply", {}),
        ("ply", replace(room.true["can"], scene_key="other"), "a.ply", {}),
        ("obj", {"a\nv 0 0 0": room.true["can"]}, "a.obj", {}),
        ("ply", "can", "a.ply", {"up": "x"}),
        ("ply", "can", "a.ply", {"merge": [room.scene]}),
        ("coco", "can", "a", {"stride": 0}),
    ]:
        with pytest.raises(gs.GeoSamError):
            room.export.write(kind, objects, tmp_path / name, **options)
    assert not any(tmp_path.iterdir())


def test_the_command_writes_several_outputs(room, cli, tmp_path):
    scene = gs.Scene.open(shutil.copytree(room.scene.folder, tmp_path / "scene"))
    scene.save(ODD_NAME, room.true["book"])
    outputs = "-o", "out/{name}.ply", "-o", "points=~/out/all.ply", "-o", "out/boxes.json"
    home = dict.fromkeys(("HOME", "USERPROFILE"), str(tmp_path))
    result = cli("export", scene.folder, "--all", "--no-trim", *outputs, cwd=tmp_path, env=home)
    assert result.returncode == 0 and result.stderr.count("arbitrary") == 1
    names = ["a-mug-x-b.ply", "all.ply", "boxes.json", "can.ply", "chair.ply", "mug.ply"]
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == names
    assert len(gs.read_splat(tmp_path / "out/can.ply")) == room.true["can"].mask.sum()
    result = cli("export", scene.folder, "can", "-o", "new.ply", "-o", "out/can.ply", cwd=tmp_path)
    assert result.returncode and "already exists" in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "new.ply").exists()
    before = scene.objects
    result = cli("inventory", scene.folder, "--save", "thing", "-o", "sheet.pdf", cwd=tmp_path)
    assert "End the name in" in result.stderr and scene.objects == before
