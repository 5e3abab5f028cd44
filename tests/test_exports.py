"""Exports of the demo scene, judged by its ground truth and by readers that others wrote."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import geosam3d as gs
from geosam3d.assets.alignment import Alignment
from geosam3d.assets.close_ups import Focus, rendered_close_ups
from geosam3d.assets.coverage import DepthView, coverage_of
from geosam3d.assets.loss import Goal
from geosam3d.assets.refit import SLENDERNESS
from geosam3d.assets.subject import Subject
from geosam3d.core.errors import ModelError
from geosam3d.core.gaussians import COLUMNS
from geosam3d.export.bodies import Body, settled
from geosam3d.export.kinds import KINDS
from geosam3d.export.meshes import closed_mesh
from geosam3d.export.placement import Placement
from geosam3d.geometry.bounds import bounding_sphere, oriented_box
from geosam3d.geometry.similarity import standing_on
from geosam3d.recon.capture import Capture
from geosam3d.render import rasterize
from geosam3d.synthetic import demo
from geosam3d.synthetic.demo import TABLE_TOP
from tests.demo_room import CAN_FOOT, CAN_HEIGHT, CAN_WIDTH, MUG_HEIGHT, ODD_NAME, iou, notices


def to_scene(points, record):
    return trimesh.transform_points(points, np.array(record["to_scene"]))


def welded(path):
    """Readers split the vertices on a texture's seams."""
    mesh = trimesh.load(path, force="mesh")
    return trimesh.Trimesh(mesh.vertices, mesh.faces)


def test_the_refit_takes_off_the_halo_and_keeps_the_object(room):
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


def test_the_refit_is_more_like_frames_that_it_never_read_and_is_kept(room, monkeypatch):
    scene, read, pictures = gs.Scene.open(room.scene.folder), [], Capture.pictures
    monkeypatch.setattr(Capture, "pictures", lambda self, frames, *rest: pictures(self, record(frames), *rest))

    def record(frames):
        read.extend(frames)
        return frames

    can = scene.export.extract("can")
    assert len(read) > 20 and not any(frame % 8 == 7 for frame in read)
    read.clear()
    assert np.array_equal(gs.Scene.open(scene.folder).export.extract("can").sh, can.sh) and not read
    errors = np.zeros(2)
    for frame in (15, 31):
        labels, photo = demo.render(room.cameras[frame]).labels, scene.picture(frame).astype(float)
        inside = ndimage.binary_erosion(labels == demo.OBJECT_IDS["can"], iterations=2)
        errors += [((scene.render(frame, each) - photo)[inside] ** 2).sum() for each in (None, can)]
    assert 10 * np.log10(errors[0] / errors[1]) > 2
    lengths = np.sort(can.scales)
    assert (lengths[:, 2] / lengths[:, 1]).max() < SLENDERNESS + 0.01


def test_the_refit_adds_a_missed_part_unless_it_was_taken_away(room, monkeypatch):
    monkeypatch.setattr("geosam3d.assets.refit.STEPS", (60, 60))
    can, camera = room.true["can"], room.scene.camera(26)
    middle = room.cameras[26].project(np.add(CAN_FOOT, (0, 0, 0.4 * CAN_HEIGHT)))[0]
    gap = np.abs(room.in_metres(room.scene.gaussians.means)[:, 2] - TABLE_TOP - CAN_HEIGHT / 2) < 0.04
    edited, (x, y) = can.edited(can.mask & ~gap), middle.astype(int)
    missed = replace(edited, prompts=(gs.Click(26, x, y),))
    alphas = [rasterize(room.export.extract(each), camera).alpha[y, x] for each in (edited, missed)]
    assert alphas[0] < 0.3 and alphas[1] > 0.8


def test_alignment_finds_a_wrong_pose_and_leaves_the_object_in_place(room):
    focus = Focus(room.scene.gaussians, room.true["can"].mask, "cpu")
    goals = [Goal(each, [], 1) for each in rendered_close_ups(focus, [*map(room.scene.camera, range(4, 44, 4))])]
    true, nudge = [goal.camera.project(focus.points)[0] for goal in goals], np.eye(4)
    nudge[0, 3] = 0.025 * focus.radius
    goals[3].camera = replace(goals[3].camera, cam_from_world=nudge @ goals[3].camera.cam_from_world)

    def worst_error():
        return np.abs(np.array([goal.camera.project(focus.points)[0] for goal in goals]) - true).mean((1, 2)).max()

    before, alignment = worst_error(), Alignment(goals, focus.centre, focus.radius)
    for _ in range(2):
        alignment.improve(focus.alone, "cpu")
    assert worst_error() < 0.35 * before


def test_a_scene_whose_mask_model_is_gone_is_still_refitted(room, monkeypatch, tmp_path):
    def refuse(*_):
        raise ModelError("The weights are gone.")

    monkeypatch.setattr("geosam3d.objects.outliner.Outliner.model", property(refuse))
    monkeypatch.setattr("geosam3d.assets.refit.STEPS", (40, 40))
    events, heard = [], []
    export = gs.Scene.open(room.scene.folder, listener=events.append).export
    mug = gs.read_splat(export.write("ply", "mug", tmp_path / "mug.ply", listener=heard.append))
    shares = [each.done / each.total for each in heard if getattr(each, "stage", None) == gs.Stage.FITTING]
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)
    assert len(mug) > room.true["mug"].mask.sum() and "mask model cannot be loaded" in events[0].message


def test_the_observed_share_falls_with_the_views_and_names_the_side_to_film(room, imported):
    can, up = room.export.extract("can", trim=False), room.scene.up
    centre, radius = bounding_sphere(can)
    aslant = np.add(up, (1.5, 0, 0))

    def from_around(*degrees):
        eyes = centre + 5 * radius * Rotation.from_rotvec(np.outer(np.radians(degrees), up)).apply(aslant)
        views = [DepthView.of(can, gs.Camera.looking_at(eye, centre, up), "cpu") for eye in eyes]
        return coverage_of(can, dict(enumerate(views)), up)

    one, all_round = from_around(0), from_around(0, 90, 180, 270)
    assert 0.35 < one.share < 0.65 and one.side == "the back, as frame 0 shows it"
    assert all_round.share > 0.95 and all_round.side is None
    assert room.export.observed("can").share > one.share
    assert imported[0].export.observed("can") is None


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
    scene, original, mask = imported
    means = gs.read_splat(scene.export.write(None, "can", tmp_path / name, upright=True, up=up)).means
    back = to_scene(means, json.loads((tmp_path / f"{name}.transform.json").read_bytes()))
    np.testing.assert_allclose(np.delete(back - original.means[mask], 3, axis=0), 0, atol=1e-3)
    low, high = np.nanquantile(means * np.sign(axis) * room.metres / 10, [0.02, 0.98], axis=0)
    np.testing.assert_allclose([low[abs(axis)], high[abs(axis)]], [0, CAN_HEIGHT], atol=0.02)
    np.testing.assert_allclose(np.delete(low + high, abs(axis)), 0, atol=0.03)


def test_an_imported_scene_gives_meshes_pictures_and_masks(imported, room, tmp_path):
    export = imported[0].export
    mesh = welded(export.write("obj", "can", tmp_path / "can.obj", faces=2000))
    assert mesh.is_volume
    np.testing.assert_allclose(mesh.extents * room.metres / 10, [CAN_WIDTH, CAN_WIDTH, CAN_HEIGHT], atol=0.03)
    assert export.preview("can", 64)[:, -64:].std() > 20
    assert len(export.without("can")) > (~imported[2]).sum() / 2
    assert any(outlines for _, outlines in export.masks("can", stride=12))


@pytest.mark.parametrize("suffix", [".ply", ".spz", ".splat", ".glb", ".sog", ".compressed.ply"])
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
    assert mesh.is_volume and mesh.body_count == 1 and len(mesh.faces) <= 20_000
    true = np.concatenate([room.cameras[f].unproject(view.depth)[room.mask(name, f)] for f, view in room.views.items()])
    vertices = room.in_metres(mesh.vertices)
    assert np.median(KDTree(vertices).query(true[::5])[0]) < 0.01
    assert np.median(KDTree(true).query(vertices[::5])[0]) < 0.025
    red, green, _ = mesh.visual.vertex_colors[:, :3].mean(0)
    assert (red > green) == (name == "can")


def test_mesh_files_stand_on_the_origin_in_metres(measured, tmp_path):
    for kind, name, up in (("obj", "a.obj", 2), ("mesh", "a.glb", 1), ("hull", "hull.obj", 2)):
        said = notices(measured.export.write, kind, "can", tmp_path / name, faces=3000)
        assert said == f"Part of 'can' is missing or a guess: {measured.export.observed('can')}"
        mesh = welded(tmp_path / name)
        low, high = mesh.bounds
        assert mesh.is_volume
        assert low[up] == pytest.approx(0, abs=1e-6) and high[up] == pytest.approx(CAN_HEIGHT, abs=0.012)
        np.testing.assert_allclose(np.delete(high, up), CAN_WIDTH / 2, atol=0.012)
        assert mesh.area_faces[mesh.face_normals[:, up] < -0.999].sum() > 0.5 * np.pi * 0.06**2
    assert mesh.is_convex and len(mesh.vertices) <= 255
    glb, line = trimesh.load(tmp_path / "a.glb").metadata, (tmp_path / "a.obj").read_text().splitlines()[1]
    assert glb["units"] == "metres"
    surface, camera = measured.export.mesh("can", faces=3000), measured.scene.camera(26)
    for name, record in (("a.glb", glb), ("a.obj", {"to_scene": json.loads(line.removeprefix("# to_scene: "))})):
        mesh = trimesh.load(tmp_path / name, force="mesh")
        mesh.vertices = to_scene(mesh.vertices, record)
        assert KDTree(surface.vertices / measured.export.metres_per_unit).query(mesh.vertices)[0].max() < 1e-4
        points, rays = mesh.triangles_center, camera.position - mesh.triangles_center
        facing = (rays * mesh.face_normals).sum(1) > 0.6 * np.linalg.norm(rays, axis=1)
        colours = mesh.visual.material.to_color(mesh.visual.uv[mesh.faces[facing]].mean(1))[:, :3]
        x, y = camera.project(points[facing])[0].astype(int).T
        assert np.abs(colours.astype(int) - measured.scene.picture(26)[y, x]).mean() < 20


def test_a_texture_can_be_laid_out_without_xatlas(room, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "xatlas", None)
    mesh = trimesh.load(room.export.write("mesh", "can", tmp_path / "can.glb", faces=200), force="mesh")
    red, green, _, _ = mesh.visual.to_color().vertex_colors.mean(0)
    assert len(mesh.vertices) == 3 * len(mesh.faces) and red > green + 20


def test_a_thing_sunk_into_its_table_is_still_one_piece_of_its_height(room):
    book, up = room.true["book"].mask, room.scene.up
    sunk = replace(room.scene.gaussians, means=room.scene.gaussians.means - np.outer(book, 0.02 / room.metres * up))
    subject = Subject(sunk, book, [*map(room.scene.camera, room.scene.keyframes)], standing_on(up), None, "cpu", 12)
    mesh = closed_mesh(subject)
    assert mesh.is_volume and mesh.body_count == 1
    assert room.metres * np.ptp(mesh.vertices @ up) > 0.04


def test_an_obj_comes_with_its_material_and_takes_it_away_again(room, tmp_path):
    path = room.export.write("obj", ["can", "mug"], tmp_path / "a b.obj", faces=500)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a b.obj", "a b.obj.mtl", "a b.obj.texture.jpg"]
    mesh = trimesh.load(path, force="mesh")
    rows = np.array([line.split()[1:] for line in path.read_text().splitlines() if line[:2] == "v "], float)
    own = 255 * rows[KDTree(rows[:, :3]).query(mesh.vertices)[1], 3:]
    assert np.abs(mesh.visual.to_color().vertex_colors[:, :3] - own).mean() < 10
    path.unlink()
    with pytest.raises(gs.GeoSamError, match="mtl already exists"):
        room.export.write("obj", "can", path)
    room.export.write("obj", "can", path, texture=False, faces=500, overwrite=True)
    assert [*tmp_path.iterdir()] == [path] and trimesh.load(path).visual.kind == "vertex"


def test_the_whole_splat_gets_the_inventorys_labels(room, tmp_path):
    export = gs.Scene.open(room.scene.folder, siglip=tmp_path).export  # which holds no weights: naming is slow
    assert "only numbered" in notices(export.write, "labelled", {ODD_NAME: room.true["can"]}, tmp_path / "all.ply")
    splat = gs.read_splat(tmp_path / "all.ply")
    table, labels = json.loads((tmp_path / "all.ply.names.json").read_bytes()), splat.extras["label"]
    assert splat.sh.tobytes() == room.scene.gaussians.sh.tobytes()
    assert [each["gaussians"] for each in table] == np.bincount(labels, minlength=len(table)).tolist()
    assert table[1]["name"] == ODD_NAME and iou(labels == 1, room.true["can"].mask) > 0.9
    assert max(iou(labels == each["label"], room.true["chair"].mask) for each in table[2:]) > 0.7
    assert len({each["name"] for each in table}) == len(table)


def simulated(model, steps):
    import mujoco

    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, steps)
    return data


@pytest.mark.parametrize(("kind", "file"), [("mjcf", "model.xml"), ("urdf", "model.urdf")])
def test_bodies_keep_their_places_and_rest(measured, tmp_path, kind, file):
    import mujoco

    objects = {"chair": "chair", "can": "can"} if kind == "mjcf" else {"can": "can", ODD_NAME: "mug"}
    options = {"mass": {"can": 0.4}, "density": 300, "faces": 1500, "texture": False}
    folder = measured.export.write(kind, objects, tmp_path / "out", **options)
    model = mujoco.MjModel.from_xml_path(str(folder / file))
    bodies = {each["name"]: each for each in json.loads((folder / "transform.json").read_bytes())["objects"]}
    described = bodies.pop("can"), *bodies.values()
    can, other = (model.body(each["body"]) for each in described)
    assert can.mass[0] == pytest.approx(0.4)
    assert can.inertia.min() == pytest.approx(0.4 * (CAN_WIDTH / 2) ** 2 / 2, rel=0.35)
    assert other.mass[0] == pytest.approx(300 * welded(folder / f"{other.name}.obj").volume, rel=1e-3)
    feet = measured.in_metres([to_scene(np.zeros((1, 3)), each)[0] for each in described])
    np.testing.assert_allclose(feet[0], CAN_FOOT, atol=0.02)
    assert np.linalg.norm(can.pos - other.pos) == pytest.approx(np.linalg.norm(feet[0] - feet[1]), rel=0.07)
    assert can.pos[2] == pytest.approx(TABLE_TOP if kind == "mjcf" else 0, abs=0.04)
    data = simulated(model, 750)
    moves = (data.qpos - model.qpos0).reshape(-1, 7)
    assert len(moves) == len(objects) and np.abs(moves[:, :3]).max() < 0.005 and np.abs(moves[:, 3:]).max() < 0.02
    assert np.abs(data.qvel.reshape(-1, 6)[:, :3]).max() < 0.02


def test_a_ball_stays_inside_the_mug(measured, tmp_path):
    import mujoco

    assert "Mass is a guess" in notices(measured.export.write, "mjcf", "mug", tmp_path / "mug", faces=3000)
    vertices = welded(tmp_path / "mug/mug.obj").vertices
    rim = vertices[vertices[:, 2] > 0.9 * MUG_HEIGHT, :2]
    middle = (rim.min(0) + rim.max(0)) / 2
    spec = mujoco.MjSpec.from_file(str(tmp_path / "mug/model.xml"))
    ball = spec.worldbody.add_body(pos=[*middle, MUG_HEIGHT + 0.02])
    ball.add_freejoint()
    ball.add_geom(size=[0.006, 0, 0])
    *place, height = simulated(spec.compile(), 1500).qpos[7:10]
    assert np.linalg.norm(place - middle) < 0.055 and 0.08 < height < MUG_HEIGHT - 0.005  # on the coffee


def test_a_body_settles_onto_the_one_under_it_or_gets_a_prop():
    def crate(x, z):
        hull = trimesh.creation.box(bounds=[(-0.5, -0.5, 0), (0.5, 0.5, 1)])
        return Body("crate", [hull], 1, np.zeros(3), np.eye(3), np.array([x, 0.1 * z, z]), False)

    bodies = settled([crate(0.2, 0.98), crate(0, 0.01), crate(3, 1), crate(0.95, 0.02)], 0.05)
    assert [body.position[2] for body in bodies] == pytest.approx([1, 0, 1, 0])
    assert [body.propped for body in bodies] == [False, False, True, False]


@pytest.mark.parametrize(("kind", "name"), [("obj", "can"), ("hull", "can")])
def test_meshes_settle_in_mujoco(measured, tmp_path, kind, name):
    import mujoco

    mesh = measured.export.write(kind, name, tmp_path / "thing.obj", faces=1000).read_bytes()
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
    assert np.array_equal(kept.means, export.extract("can", metres=False).means)


def test_data_in_memory_is_in_the_files_units_and_still_fits_the_scene(measured, tmp_path):
    scene, export, scale = measured.scene, measured.export, measured.export.metres_per_unit
    can, filed = export.extract("can"), gs.read_splat(export.write("ply", "can", tmp_path / "can.ply"))
    np.testing.assert_allclose(can.means, filed.means, atol=1e-6)
    np.testing.assert_allclose(can.scales, filed.scales, rtol=1e-5)
    rest = export.without("can", patch=False)
    np.testing.assert_allclose(rest.means, scale * export.without("can", patch=False, metres=False).means, atol=1e-6)

    plain = export.extract("can", metres=False)
    assert abs(scale - 1) > 0.3
    for metric in (can, gs.Gaussians.concatenate([can[:10], can[10:]])):
        assert np.abs(scene.render(26, metric).astype(int) - scene.render(26, plain)).mean() < 0.01
    assert iou(scene.render_depth(26, can) > 0, measured.mask("can", 26)) > 0.85

    box, plain_box = export.box("can"), export.box("can", metres=False)
    assert box.size[2] == pytest.approx(CAN_HEIGHT)
    assert iou(scene.select(box).mask, scene.select(plain_box).mask) > 0.99
    _, (shot, _) = export.masks("can", stride=26)
    pixel = scene.camera(26).project(np.array(plain_box.center))[0]
    np.testing.assert_allclose(shot.camera.project(np.array(box.center))[0], pixel, atol=1e-3)


def test_depth_is_the_true_depth_in_scene_units(room):
    depth, true = room.scene.render_depth(26), room.views[26].depth
    assert depth.dtype == np.float32 and (depth > 0).mean() > 0.95
    assert np.median(np.abs(room.metres * depth / true - 1)) < 0.02
    assert not room.scene.render_depth(26, room.scene.gaussians[:0]).any()


def test_a_cleared_scale_puts_exports_back_in_scene_units(scene):
    some = scene.select(gs.Lasso(26, [(150, 150), (300, 150), (300, 300)]))
    scene.export.set_distance((0, 0, 0), (1, 0, 0), 2)
    assert np.array_equal(scene.export.extract(some, trim=False).means, 2 * scene.gaussians.means[some.mask])
    scene.export.clear_scale()
    assert np.array_equal(scene.export.extract(some, trim=False).means, scene.gaussians.means[some.mask])


def test_the_connected_piece_is_the_largest_or_the_one_pointed_at(room):
    scene, chair, can = room.scene, room.true["chair"], room.true["can"]
    assert iou(scene.connected(chair | can).mask, chair.mask) > 0.95
    y, x = np.argwhere(room.mask("can", 26)).mean(0)
    for at in (gs.Click(26, x, y), np.median(scene.gaussians.means[can.mask], axis=0)):
        assert iou(scene.connected(chair | can, at).mask, can.mask) > 0.95
    assert not scene.connected(can - can).mask.any()
    one = room.selection(np.arange(len(can.mask)) == 7)
    assert np.array_equal(scene.connected(one, (0, 0, 0)).mask, one.mask)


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


@pytest.mark.parametrize("kind", [each for each in KINDS.values() if each.key != "labelled"], ids=lambda kind: kind.key)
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
        ("labelled", None, "a.compressed.ply", {}),
        ("obj", "can", "a.obj", {"faces": 3}),
        ("mjcf", "can", "a", {"mass": np.nan}),
        ("mjcf", "can", "a", {"mass": {"cat": 1}}),
        ("mjcf", "can", "a", {"mass": 1, "density": 1}),
        ("urdf", ["can", "mug"], "a", {"mass": 1}),
        ("urdf", "can", "a", {"density": "water"}),
        ("urdf", "can", "a", {"up": "y"}),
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
