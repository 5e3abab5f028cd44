"""Frames with their masks and cameras, judged by the demo's ground truth and by readers that others wrote."""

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

import geosam3d as gs
from geosam3d.export import splits
from geosam3d.export.annotations import polygon, run_lengths
from geosam3d.export.frame_masks import Outline, Shot, Tracer
from geosam3d.export.pinhole import as_pinhole
from geosam3d.render import rasterize
from geosam3d.render.edges import snap
from geosam3d.render.shares import shares
from tests.demo_room import CAN_FOOT, CAN_HEIGHT, ODD_NAME, iou, notices

HAND = 224, 172, 140


def test_an_outline_is_the_same_alone_and_among_others(room):
    shot = Shot(26, room.scene.picture(26), room.scene.camera(26))
    masks = {name: each.mask for name, each in room.true.items()}
    together = Tracer(room.scene.gaussians, masks, "cpu").outlines(shot)
    assert len(together) > 5
    for each in together:
        (alone,) = Tracer(room.scene.gaussians, {each.name: masks[each.name]}, "cpu").outlines(shot)
        assert iou(alone.mask(640, 480), each.mask(640, 480)) > 0.999


def test_pycolmap_reads_the_cameras(measured, tmp_path):
    folder = measured.export.write("colmap", None, tmp_path / "model", stride=13)
    point = measured.export.box("can", metres=False).center
    script = """if True:
        import json, sys, numpy, pycolmap
        model, point = pycolmap.Reconstruction(sys.argv[1]), numpy.array(json.loads(sys.argv[2]))
        pixels = {image.name: image.project_point(point).tolist() for image in model.images.values()}
        lenses = [[each.model.name, *each.params[2:]] for each in model.cameras.values()]
        print(json.dumps([pixels, model.num_points3D(), lenses]))"""
    in_metres = json.dumps([measured.export.metres_per_unit * each for each in point])
    command = [sys.executable, "-c", script, folder / "sparse" / "0", in_metres]
    pixels, points, lenses = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=120).stdout)
    assert lenses == [["PINHOLE", 320, 240]] and {each.suffix for each in folder.glob("sparse/0/*")} == {".bin"}
    assert points > 1000 and sorted(pixels) == sorted(each.name for each in (folder / "images").iterdir())
    for frame in (0, 13, 26, 39):
        expected = measured.scene.camera(frame).project(np.array(point))[0]
        np.testing.assert_allclose(pixels[f"{frame:06}.jpg"], expected, atol=1e-3)


def test_a_distorted_frame_becomes_a_centred_pinhole_with_no_gaps():
    camera = gs.Camera(160, 120, 140, 141, 86, 55, distortion=(0.15, -0.05))
    slopes = camera.rays()[..., :2]
    shot = as_pinhole(Shot(0, np.float32(np.dstack([slopes, slopes[..., 0]])), camera))
    assert (shot.camera.cx, shot.camera.cy, shot.camera.distortion) == (80, 60, (0, 0)) and shot.camera.fx < 170
    np.testing.assert_allclose(shot.picture[..., :2], shot.camera.rays()[..., :2], atol=0.6 / 140)


@pytest.fixture(scope="module")
def layouts(room, tmp_path_factory):
    """Frames 0 and 26 in each layout, with two instances of one class."""
    folder = tmp_path_factory.mktemp("layouts")
    objects = {
        "chair": room.true["chair"],
        f"{ODD_NAME} 1": room.true["mug"],
        f"{ODD_NAME.upper()}-2": room.true["can"],
    }
    for kind in ("masks", "coco", "yolo"):
        room.export.write(kind, objects, folder / kind, stride=26)
    return folder


def index_of(folder):
    return json.loads((folder / "frames.json").read_bytes())


def test_the_three_layouts_hold_the_true_masks(room, layouts):
    from pycocotools.coco import COCO

    data = yaml.safe_load((layouts / "yolo/data.yaml").read_bytes())
    assert data == {"train": "images/train", "val": "images/val", "names": {0: ODD_NAME, 1: "chair"}}
    first, record = index_of(layouts / "masks")["frames"]
    assert {first["split"], record["split"]} == {"train", "val"}
    coco = COCO(layouts / f"coco/annotations/instances_{record['split']}.json")
    (image,) = coco.imgs.values()
    photo = np.asarray(Image.open(layouts / "coco/images" / record["split"] / image["file_name"]), float)
    assert np.abs(photo - room.scene.picture(26)).mean() < 3
    classes, instances = (np.asarray(Image.open(layouts / "masks" / record[key])) for key in ("mask", "instances"))
    rows = (layouts / "yolo" / index_of(layouts / "yolo")["frames"][1]["labels"]).read_text().splitlines()
    assert len(rows) == 3
    for annotation, row in zip(coco.imgToAnns[image["id"]], map(str.split, rows), strict=True):
        mask, instance = coco.annToMask(annotation) > 0, annotation["instance_id"]
        assert iou(mask, room.mask(("chair", "mug", "can")[instance - 1], 26)) > 0.87
        assert iou(mask, instances == instance) > 0.99
        assert (classes[instances == instance] == annotation["category_id"]).all()
        assert annotation["bbox"] == list(cv2.boundingRect(mask.astype(np.uint8))) and annotation["area"] == mask.sum()
        corners = (np.array(row[1:], float).reshape(-1, 2) * mask.shape[::-1]).astype(np.int32)
        name = coco.cats[annotation["category_id"]]["name"]
        assert data["names"][int(row[0])] == name == ("chair" if instance == 1 else ODD_NAME)
        assert iou(mask, cv2.fillPoly(np.zeros(mask.shape, np.uint8), [corners], 1) > 0) > 0.96


@pytest.mark.skipif(not shutil.which("datum"), reason="needs Datumaro's datum on PATH")
@pytest.mark.parametrize(("kind", "name"), [("coco", "coco_instances"), ("yolo", "yolo")])
def test_datumaro_imports_every_label(layouts, tmp_path, kind, name):
    command = [shutil.which("datum"), "convert", "-if", name, "-i", layouts / kind, "-f", "datumaro", "-o", tmp_path]
    subprocess.run(command, check=True, timeout=300)
    for record in index_of(layouts / kind)["frames"]:
        read = json.loads((tmp_path / "annotations" / f"{record['split']}.json").read_bytes())
        labels, (item,) = [each["name"] for each in read["categories"]["label"]["labels"]], read["items"]
        boxes, masks = ([each for each in item["annotations"] if each["type"] == key] for key in ("bbox", "mask"))
        found = {(labels[each["label_id"]], *np.rint(each["bbox"]).tolist()) for each in boxes}
        written = [(each["category"], *each["box"]) for each in record["objects"]]
        assert found == {(name, x0, y0, x1 - x0, y1 - y0) for name, x0, y0, x1, y1 in written} != set()
        ids = {each["instance_id"] for each in record["objects"]} if kind == "coco" else set()
        assert {each["attributes"]["instance_id"] for each in masks} == ids


def test_bop_models_fall_on_their_masks_and_depths_in_millimetres(measured, tmp_path):
    folder = measured.export.write("bop", "can", tmp_path / "bop", stride=26, trim=False)
    model, sizes = (
        trimesh.load(folder / "models/obj_000001.ply"),
        json.loads((folder / "models/models_info.json").read_bytes()),
    )
    assert sizes["1"]["size_z"] == pytest.approx(1000 * CAN_HEIGHT, rel=0.1)
    np.testing.assert_allclose(model.bounds.sum(0), 0, atol=0.01)
    scene = folder / index_of(folder)["frames"][1]["split"] / "000000"
    camera, (pose,), (figures,) = (
        json.loads((scene / f"scene_{name}.json").read_bytes())["26"] for name in ("camera", "gt", "gt_info")
    )
    points = model.vertices @ np.reshape(pose["cam_R_m2c"], (3, 3)).T + pose["cam_t_m2c"]
    pixels = (points / points[:, 2:] @ np.reshape(camera["cam_K"], (3, 3)).T)[:, :2]
    projected = cv2.fillConvexPoly(np.zeros((480, 640), np.uint8), cv2.convexHull(np.int32(np.rint(pixels))), 1) > 0
    whole, visible = (np.asarray(Image.open(scene / key / "000026_000000.png")) > 0 for key in ("mask", "mask_visib"))
    assert iou(projected, whole) > 0.88 and iou(visible, measured.mask("can", 26)) > 0.87 and whole[visible].all()
    assert figures["visib_fract"] == visible.sum() / whole.sum() > 0.85
    depth = np.asarray(Image.open(scene / "depth/000026.png")) * camera["depth_scale"]
    error = np.abs(depth / 1000 * measured.metres / measured.export.metres_per_unit - measured.views[26].depth)
    assert np.median(error[visible]) < 0.01 and np.median(error) < 0.03
    true_depth = 1000 * measured.cameras[26].project(CAN_FOOT + np.array([0, 0, CAN_HEIGHT / 2]))[1]
    assert pose["cam_t_m2c"][2] == pytest.approx(true_depth, rel=0.08)


def test_bop_refuses_to_mix_units(measured, imported, tmp_path):
    with pytest.raises(gs.GeoSamError, match="mix units"):
        measured.export.write("bop", "can", tmp_path / "bop", merge=[imported[0]])


@pytest.mark.parametrize("seed", range(3))
def test_run_lengths_and_polygons_keep_pieces_holes_and_borders(seed):
    from pycocotools import mask as rle

    inside = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(90, 120)), 5) > -0.01
    inside[0, 0] = inside[-1, -1] = seed > 0
    outline = Outline("thing", (0, 0, 120, 90), inside, False)
    assert np.array_equal(rle.decode(rle.frPyObjects(run_lengths(outline, 120, 90), 90, 120)), inside)
    filled = cv2.fillPoly(np.zeros((90, 120), np.uint8), [polygon(outline).astype(np.int32)], 1)
    assert iou(filled > 0, inside) > 0.95


def test_scenes_merge_by_category_and_split_by_clip(room, imported, tmp_path):
    twin = gs.Scene.open(shutil.copytree(room.scene.folder, tmp_path / "twin"))
    twin.rename("mug", "MUG 2")
    room.export.write("coco", ["can", "mug"], tmp_path / "set", stride=24, merge=[imported[0], twin])
    train, val = (
        json.loads((tmp_path / f"set/annotations/instances_{key}.json").read_bytes()) for key in ("train", "val")
    )
    assert [each["clip"] for each in train["images"]] == ["clip.mp4"] * 4
    assert {each["clip"] for each in val["images"]} == {"in.ply"}
    assert train["categories"] == val["categories"] and [each["name"] for each in val["categories"]] == ["can", "mug"]
    ids = {each["instance_id"]: each["category_id"] for each in train["annotations"]}
    assert sorted(ids) == [1, 2, 4, 5] and (ids[1], ids[2], {ids[4], ids[5]}) == (1, 2, {1, 2})
    with pytest.raises(gs.GeoSamError, match="'cat'"):
        room.export.write("coco", ["can", "cat"], tmp_path / "other", merge=[twin])
    room.export.write("yolo", "mug", tmp_path / "mugs", stride=48, merge=[twin])
    assert [each["name"] for each in index_of(tmp_path / "mugs")["instances"]] == ["mug", "MUG 2"]
    twin.save("mug 3", "chair")
    said = notices(twin.export.write, "yolo", "MUG 2", tmp_path / "one", stride=48)
    assert "'mug 3' of clip.mp4 is of one of the classes" in said and "nothing to validate on" in said
    assert "val" not in yaml.safe_load((tmp_path / "one/data.yaml").read_bytes())


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ([{0}] * 10, {8, 9}),
        ([{0}, {0}, {0, 1}], {1}),
        ([{0, 1}, {0, 2}], {1}),
        ([{0}, {0}, set()], {1}),
        ([{0}, {1}], set()),
        ([{0}], set()),
    ],
)
def test_the_clips_that_validate_take_as_few_classes_from_training_as_can_be(classes, expected):
    assert splits.validation_clips(classes) == expected


def test_a_second_lap_does_not_train_on_the_viewpoints_that_validate():
    turns = np.linspace(0, 4 * np.pi, 200, endpoint=False)
    eyes = np.column_stack([np.cos(turns), np.sin(turns), turns / 1000])
    places = splits.viewpoints([gs.Camera.looking_at(eye, np.zeros(3), np.eye(3)[2]) for eye in eyes], 1)
    rare = np.cos(turns) > 0.98
    block, gap = splits.validation_block(places, np.column_stack([np.ones(200, bool), rare]))
    train = ~(block | gap)
    assert (block.sum(), train.sum()) == (40, 140) and train[rare].any()
    assert np.degrees(np.arccos(np.cos(turns[train, None] - turns[block]).max())) > 15


def test_blurred_repeated_and_covered_frames_are_left_out_and_counted(room, tmp_path, monkeypatch):
    scene = gs.Scene.open(room.scene.folder)
    photos = dict(scene.pictures(range(48)))
    photos[6] = cv2.blur(photos[6], (15, 1))
    photos[18], scene._capture.poses.cameras[18] = photos[12], scene.camera(12)
    rows, columns = np.nonzero(scene.render_mask("chair", 30))
    photos[30] = cv2.circle(photos[30].copy(), (int(columns.mean()), int(rows.mean())), 60, HAND, -1)
    monkeypatch.setattr(scene._capture, "pictures", lambda frames, *_: ((each, photos[each]) for each in frames))
    said = notices(scene.export.write, "yolo", "chair", tmp_path / "set", stride=6)
    index = index_of(tmp_path / "set")
    assert index["left_out"] == {"blurred": 1, "duplicate": 1, "covered": 1, "gap": 1}
    assert not {6, 18, 30} & {each["frame"] for each in index["frames"]} and "1 with an object behind" in said
    assert len([*tmp_path.glob("set/images/*/*")]) == len([*tmp_path.glob("set/labels/*/*")]) == 4
    scene.export.write("yolo", "chair", tmp_path / "all", stride=6, all_frames=True)
    assert [index_of(tmp_path / "all")["left_out"][key] for key in ("blurred", "duplicate", "covered")] == [0, 0, 1]


def test_something_passing_in_front_is_cut_out_and_exposure_is_not(room):
    tracer = Tracer(room.scene.gaussians, {name: room.true[name].mask for name in ("chair", "can")}, "cpu")
    picture = room.scene.picture(26)
    hand = cv2.circle(picture.copy(), (150, 235), 45, HAND, -1)
    for shown, expected in ((picture, set()), (cv2.convertScaleAbs(picture, alpha=0.6), set()), (hand, {"chair"})):
        outlines = tracer.outlines(Shot(26, shown, room.scene.camera(26)))
        assert len(outlines) == 2 and {each.name for each in outlines if each.covered} == expected
    under = (hand != picture).any(-1) & room.mask("chair", 26)
    assert outlines[0].mask(640, 480)[under].mean() < 0.05


def test_an_object_that_never_looks_as_it_was_fitted_is_not_taken_for_hidden(room):
    def lit(frame):
        rows, columns = np.nonzero(room.scene.render_mask("mug", frame))
        middle = int(np.median(columns)), int(np.median(rows))
        picture = cv2.circle(room.scene.picture(frame).copy(), middle, 16, (255, 40, 0), -1)
        return Shot(frame, picture, room.scene.camera(frame))

    shots, masks = [lit(frame) for frame in (20, 26, 32)], {"mug": room.true["mug"].mask}
    assert Tracer(room.scene.gaussians, masks, "cpu").trace(shots[1]).hidden > 0.2
    (outline,) = Tracer(room.scene.gaussians, masks, "cpu", lambda: shots).outlines(shots[1])
    assert iou(outline.mask(640, 480), room.mask("mug", 26)) > 0.87


def test_a_few_stray_gaussians_do_not_stretch_a_box(room):
    mug, ball = room.true["mug"], room.true["ball"].mask
    strays = np.zeros_like(ball)
    nearest = np.argsort(np.where(ball, room.scene.camera(26).project(room.scene.gaussians.means)[1], np.inf))
    strays[nearest[:20]] = True
    assert room.scene.render_mask(room.selection(strays), 26).sum() > 30
    (_, (clean,)), (_, (stray,)) = (
        [*room.export.masks(each, stride=26)][1] for each in (mug, mug | room.selection(strays))
    )
    assert stray.box == clean.box


def test_masks_follow_the_photo_where_its_pose_has_slipped(room):
    camera, mug = room.scene.camera(26), room.true["mug"]
    slipped = replace(camera, cx=camera.cx + 6, cy=camera.cy - 4)
    (outline,) = Tracer(room.scene.gaussians, {"mug": mug.mask}, "cpu").outlines(
        Shot(26, room.scene.picture(26), slipped)
    )
    assert iou(room.scene.render_mask(mug, slipped), room.mask("mug", 26)) < 0.75
    assert iou(outline.mask(640, 480), room.mask("mug", 26)) > 0.87


def test_shares_are_what_blending_the_whole_scene_gives(room):
    view = rasterize(room.scene.gaussians, room.scene.camera(26).within(200 * 150))
    members = np.column_stack([each.mask for each in room.true.values()])
    np.testing.assert_allclose(np.dstack([*shares(view, members.T)]), view.blend(members), atol=1e-4)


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


def test_bars_and_captions_are_neither_labelled_nor_taken_for_motion(room):
    picture, chair = room.scene.picture(26), room.mask("chair", 26)
    usable = np.ones(chair.shape, bool)
    usable[int(np.nonzero(chair)[0].mean()) :] = False
    tracer = Tracer(room.scene.gaussians, {"chair": room.true["chair"].mask}, "cpu", usable=lambda _: usable[::2, ::2])
    trace = tracer.trace(Shot(26, picture * usable[..., None], room.scene.camera(26)))
    assert trace.hidden == 0 and iou(trace.outlines[0].mask(640, 480), chair & usable) > 0.9
