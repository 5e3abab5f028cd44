"""Frames with their masks and cameras, judged by the demo's ground truth and by readers that others wrote."""

import json
import shutil
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest
import yaml
from PIL import Image
from scipy import ndimage

import geosam3d as gs
from geosam3d.export.annotations import polygon, run_lengths
from geosam3d.export.frame_masks import Outline, Shot, Tracer
from geosam3d.render.edges import snap
from tests.demo_room import ODD_NAME, iou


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
