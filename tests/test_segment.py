"""Prompts on the demo scene, with real SAM 2 and SigLIP 2 weights, against the room's true labels."""

import shutil
from functools import cache

import cv2
import numpy as np
import pytest

import geosam3d as gs
from geosam3d.geometry.nodes import Nodes
from geosam3d.objects.names import NAMES
from geosam3d.synthetic import demo as demo_scene

FRAME, HELD_OUT = 26, 31
CHAIR, MUG = gs.Click(FRAME, 195, 235), gs.Click(FRAME, 352, 235)


@cache
def labels(frame):
    return demo_scene.render(demo_scene.cameras()[frame])[2]


def truth(name, frame=FRAME):
    return labels(frame) == demo_scene.OBJECT_IDS[name]


def middle(mask, frame=FRAME, positive=True):
    y, x = np.unravel_index(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3).argmax(), mask.shape)
    return gs.Click(frame, x, y, positive)


def box_round(mask, pad=0):
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return gs.Box(FRAME, x - pad, y - pad, x + width + pad, y + height + pad)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@pytest.fixture(scope="module")
def room(demo_scene_folder, tmp_path_factory):
    return gs.Scene.open(shutil.copytree(demo_scene_folder, tmp_path_factory.mktemp("segment") / "scene"))


def score(room, selection, *names):
    return iou(room.render_mask(selection, HELD_OUT), np.any([truth(name, HELD_OUT) for name in names], axis=0))


@pytest.mark.parametrize("name", ["chair", "table", "mug", "bottle", "ball"])
def test_a_click_a_box_or_a_mask_selects_the_whole_object(room, name):
    coarse = cv2.dilate(truth(name).astype(np.uint8), np.ones((5, 5))) > 0
    for prompt in (middle(truth(name)), box_round(truth(name), pad=3), gs.Mask(FRAME, coarse)):
        selection = room.segment(prompt)
        assert score(room, selection, name) > 0.78, type(prompt)
        assert 0 <= selection.probability.min() <= selection.probability.max() <= 1


def test_a_selection_depends_on_its_prompts_alone(room):
    first = room.segment(CHAIR)
    room.segment(MUG, gs.Click(FRAME, 195, 235, positive=False))
    for again in (room.segment(CHAIR), gs.Scene.open(room.folder).segment(CHAIR)):
        np.testing.assert_array_equal(again.probability, first.probability)


def test_prompts_mix_over_frames_and_cameras(room):
    assert score(room, room.segment(CHAIR, middle(truth("mug", 10), 10)), "chair", "mug") > 0.8
    stroke = np.zeros((480, 640), bool)
    stroke[233:237, 185:215] = True
    assert score(room, room.segment(gs.Scribble(FRAME, stroke)), "chair") > 0.8
    assert score(room, room.segment(gs.Click(room.camera(FRAME).resized(320, 240), 176, 117)), "mug") > 0.78
    absent = gs.Mask(
        gs.Camera.looking_at(np.array([0, 0, 5.0]), np.array([0, 1, 9.0]), room.up), np.zeros((480, 640), bool)
    )
    assert score(room, room.segment(MUG, absent), "mug") > 0.78


def test_a_correction_takes_effect_where_it_is_clicked_and_leaves_the_rest(room):
    chair, off = room.segment(CHAIR), middle(truth("chair") & (np.arange(480) < 160)[:, None], positive=False)
    corrected = room.segment(CHAIR, off)
    shown = room.render_mask(corrected, FRAME)
    assert shown[235, 195]
    assert not shown[off.y, off.x]
    assert not (corrected.mask & ~chair.mask).any()
    assert corrected.mask.sum() > 0.4 * chair.mask.sum()

    beside = gs.Click(FRAME, box_round(truth("ball")).x0 - 5, middle(truth("ball")).y)
    ball = room.segment(middle(truth("ball")))
    wider = room.segment(middle(truth("ball")), beside)
    assert room.render_mask(wider, FRAME)[beside.y, beside.x]
    assert ball.mask.sum() < wider.mask.sum() < 1.5 * ball.mask.sum()


def test_the_part_and_the_group_are_offered(room):
    sizes = room.alternatives(CHAIR)
    assert score(room, sizes["object"], "chair") > 0.78
    assert sizes["part"].mask.sum() < 0.85 * sizes["object"].mask.sum()
    assert room.segmenter.may_have_part((CHAIR,)) and not room.segmenter.may_have_part((box_round(truth("mug")),))
    group = room.segment(MUG, level="group")
    assert room.render_mask(group, FRAME)[truth("table") | truth("mug")].mean() > 0.85


@pytest.mark.parametrize("name", ["bottle", "mug"])
def test_what_the_survey_missed_can_still_be_selected(room, name, monkeypatch):
    lacking = gs.Scene.open(room.folder)
    finder = lacking.segmenter.finder
    on_it = room.segment(middle(truth(name))).mask
    others = [on_it[rows].mean() < 0.3 for rows in finder.index.rows]
    monkeypatch.setattr(finder, "by_node", finder.by_node.multiply(others).tocsr())
    for prompt in (middle(truth(name)), box_round(truth(name))):
        assert score(room, lacking.segment(prompt), name) > 0.75, type(prompt)


def test_a_box_round_one_end_of_a_thing_gives_no_slice_of_it(room):
    whole = box_round(truth("ball"))
    cut = (whole.y0 + whole.y1) / 2  # across its panels: a seam runs down its middle, so its left half is a real part
    half = room.segment(gs.Box(FRAME, whole.x0, whole.y0, whole.x1, cut))
    upper = truth("ball") & (np.arange(480) < cut)[:, None]
    assert iou(room.render_mask(half, FRAME), upper) < 0.75


@pytest.mark.parametrize("names", [("mug", "chair"), ("chair", "mug"), ("bottle", "can"), ("ball", "table")])
def test_a_click_on_another_thing_adds_it_and_a_click_off_takes_it_away_again(room, names):
    first, second = (middle(truth(name)) for name in names)
    both = room.segment(first, second)
    for name in names:
        assert room.render_mask(both, HELD_OUT)[truth(name, HELD_OUT)].mean() > 0.78
    assert score(room, both, *names) > 0.78
    off = middle(truth(names[1], 10), 10, positive=False)
    boxed = room.segment(*(box_round(truth(name)) for name in names), off)
    assert score(room, boxed, names[0]) > 0.78


@pytest.mark.parametrize("seed", range(3))
def test_positive_clicks_end_up_inside_and_negative_ones_outside(room, seed):
    random = np.random.default_rng(seed)
    near = np.argwhere(cv2.dilate(truth("chair").astype(np.uint8), np.ones((25, 25))))
    clicks = [
        CHAIR,
        *(gs.Click(FRAME, x, y, bool(at % 2)) for at, (y, x) in enumerate(random.choice(near, 4).tolist())),
    ]
    shown = room.render_mask(room.segment(*clicks), FRAME)
    assert [shown[click.y, click.x] for click in clicks] == [click.positive for click in clicks]


def test_the_stored_masks_spare_the_encoder(scene, monkeypatch):
    before = scene.segment(MUG)
    for stage in scene.folder.glob("cache/index-*"):
        stage.write_bytes(b"damaged")
    monkeypatch.setattr("geosam3d.models.Sam2.encode", lambda *_: pytest.fail("The encoder ran"))
    np.testing.assert_array_equal(gs.Scene.open(scene.folder).segment(MUG).probability, before.probability)


def test_text_finds_what_is_there_and_refuses_what_is_not(room):
    for words, name in (("chair", "chair"), ("Blue Mug", "mug"), ("wine bottle", "bottle")):
        assert score(room, room.segment(gs.Text(words)), name) > 0.78
    pictures = room.find("picture on the wall")
    assert len(pictures) == 4
    assert not (pictures[0] & pictures[1]).mask.any()
    assert all(0.5 < item.match <= 1 for item in room.inventory(text="chair"))
    for words in ("bicycle", "laptop", "elephant"):
        with pytest.raises(gs.GeoSamError, match=r"not found.*nearest: \w"):
            room.segment(gs.Text(words))


def test_the_inventory_holds_the_objects_with_their_sizes(room):
    items = room.inventory(names=True)
    found = {name: max(items, key=lambda item: score(room, item.selection, name)) for name in ("chair", "mug", "ball")}
    for name, item in found.items():
        assert score(room, item.selection, name) > 0.78
        assert item.thumbnail.std() > 10
    assert {item.label for item in items} <= {None, *NAMES}
    assert found["chair"].label in ("chair", "armchair")
    assert found["chair"].size[2] > 3 * found["mug"].size[2]
    assert np.ptp(found["ball"].size) < 0.35 * found["ball"].size.max()


def test_selections_can_be_edited_exactly(room):
    chair, mug, means = room.segment(CHAIR), room.segment(MUG), room.gaussians.means
    np.testing.assert_array_equal(((chair | mug) - mug).mask, chair.mask & ~mug.mask)
    np.testing.assert_array_equal((~chair).mask, ~chair.mask)
    grown, shrunk = room.grow(mug, 2).mask, room.shrink(mug).mask
    assert shrunk.sum() < mug.mask.sum() < grown.sum()
    assert (grown >= mug.mask).all()
    assert (shrunk <= mug.mask).all()
    np.testing.assert_array_equal(
        room.select(gs.Box3D((0, 0, 0), (0.5, 0.5, 0.5))).mask, (np.abs(means) <= 0.25).all(1)
    )
    (x, y), depth = room.camera(FRAME).project(means)[0].T, room.camera(FRAME).project(means)[1]
    triangle = room.select(gs.Lasso(FRAME, [(100, 100), (300, 100), (100, 300)]))
    np.testing.assert_array_equal(triangle.mask, (depth > 0) & (x > 100) & (y > 100) & (x + y < 400))
    distance = room.distance(mug)
    assert np.median(distance[mug.mask]) < distance[chair.mask].min()


def test_a_weak_selection_names_its_cause(room):
    assert room.segment(MUG).doubt is None
    patch = np.zeros((480, 640), bool)
    patch[440:470, 20:60] = True
    weak = room.segment(gs.Mask(FRAME, patch))
    assert weak.confidence < 0.6
    assert "Few views" in weak.doubt


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ([], "No prompt"),
        ([gs.Click(FRAME, 640, 10)], "outside frame 26"),
        ([gs.Click(FRAME, float("nan"), 10)], "outside"),
        ([gs.Click(48, 10, 10)], "no frame 48"),
        ([gs.Click(FRAME, 10, 10, positive=False)], "No prompt"),
        ([gs.Box(FRAME, 50, 50, 20, 20)], "covers nothing"),
        ([gs.Mask(FRAME, np.ones((640, 480), bool))], "does not fit"),
        ([gs.Mask(FRAME, np.zeros((480, 640), bool))], "No prompt"),
        ([gs.Text(" ")], "empty"),
        (["chair"], "not a prompt"),
    ],
)
def test_bad_prompts_are_explained(room, prompts, message):
    with pytest.raises(gs.GeoSamError, match=message):
        room.segment(*prompts)


def test_objects_keep_their_prompts_and_can_be_renamed(scene):
    mug = scene.segment(MUG, gs.Mask(scene.camera(FRAME), truth("mug")))
    scene.save("杯/..", mug)
    scene.rename("杯/..", "mug")
    loaded = gs.Scene.open(scene.folder).load("mug")
    assert scene.objects == ["mug"]
    np.testing.assert_array_equal(scene.segment(*loaded.prompts).probability, mug.probability)


def test_nodes_stand_for_their_neighbours_and_skip_broken_rows(room):
    gaussians = room.gaussians[np.arange(5000)]
    gaussians.means[:10] = np.nan
    nodes = Nodes.of(gaussians, limit=1000)
    assert len(nodes) == 1000
    assert nodes.gather(np.ones((5000, 1))).sum() == 4990
    assert nodes.spread(np.ones(1000)).tolist() == [0] * 10 + [1] * 4990
