"""Each measure, on cases worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import geosam3d as gs
from geosam3d.evaluate import buckets, metrics
from geosam3d.evaluate.clicks import draw_prompts
from geosam3d.evaluate.data.labelled import Surface
from geosam3d.evaluate.judges import SurfaceJudge, ViewJudge, alignment
from geosam3d.evaluate.meter import Meter
from geosam3d.evaluate.summary import gains, summarise, verdicts
from geosam3d.propagate import knn_graph


def gaussians_at(points, size=0.01):
    count = len(points)
    turns, black = np.tile([1, 0, 0, 0], (count, 1)), np.zeros((count, 1, 3))
    return gs.Gaussians(np.array(points), np.full((count, 3), np.log(size)), turns, np.full(count, 8), black)


def on_a_line(places):
    return np.array(places, float)[:, None] * (1, 0, 0)


def judge_of(means, points, labels, seen=None):
    seen = np.ones(len(labels), bool) if seen is None else np.array(seen, bool)
    return SurfaceJudge(gaussians_at(means), Surface(points, np.array(labels), seen, {}), np.eye(4))


def test_iou_and_leakage():
    assert metrics.iou(shared=3, selected=4, true=5) == 0.5
    assert metrics.leakage(shared=3, selected=4) == 0.25
    assert (metrics.iou(0, 0, 5), metrics.leakage(0, 0)) == (0, 1)


def test_average_precision():
    ious, confidences = [0.9, 0.3, 0.6, 0.55], [4, 3, 2, 1]
    # Hit, miss, hit, hit: precisions 1, 2/3 and 3/4, the second lifted to 3/4.
    assert metrics.average_precision(ious, confidences, 0.5) == approx((1 + 0.75 + 0.75) / 4)
    assert metrics.average_precision(ious, confidences, 0.25) == 1
    assert metrics.average_precision(ious, confidences[::-1], 0.75) == approx(0.25 / 4)
    # With equal confidences, the order of the rows must not count.
    assert metrics.average_precision([1, 0], [1, 1], 0.5) == metrics.average_precision([0, 1], [1, 1], 0.5) == 0.25


def test_variance_is_within_objects():
    assert metrics.prompt_variance([[0.2, 0.8], [0.5, 0.5], [1.0]]) == approx(0.09 / 2)
    assert metrics.prompt_variance([[1.0]]) is None


def test_boundary_f():
    true, empty = np.zeros((2, 60, 80), bool)
    true[10:20, 10:20] = True  # an outline of 36 pixels
    assert metrics.boundary_f(np.roll(true, 2, 1), true, slack=2) == 1
    # Shifted by 2, the top and bottom rows share 8 pixels each, and nothing else does.
    assert metrics.boundary_f(np.roll(true, 2, 1), true, slack=0) == approx(16 / 36)
    assert metrics.boundary_f(true | np.roll(true, 40, 1), true) == approx(2 / 3)  # precision 1/2, recall 1
    assert (metrics.boundary_f(empty, true), metrics.boundary_f(np.roll(true, 40, 1), true)) == (0, 0)
    left = np.arange(80) < np.full((60, 1), 30)
    assert metrics.boundary_f(left, np.roll(left, 5, 1) | left, slack=1) == 0  # the frame's edge does not count


def test_disconnected_masks_and_crossing_edges():
    graph = knn_graph(on_a_line(1.01 ** np.arange(21)), k=1)  # a chain of 20 edges
    places = np.arange(21)
    assert not metrics.is_disconnected(places < 10, graph)
    assert metrics.is_disconnected(places != 10, graph)
    assert not metrics.is_disconnected(places != 1, graph)  # one stray in 20
    labels = np.repeat([1, 2, -1], [10, 7, 4])
    assert metrics.crossing_share(graph, labels) == approx(1 / 16)
    doubled = replace(graph, weights=1.0 + metrics.crossing_edges(graph, labels)[0])
    assert metrics.crossing_share(doubled, labels, weighted=True) == approx(2 / 17)


def test_true_points_take_the_label_of_the_nearest_gaussian_within_reach():
    points = on_a_line([0, 0.02, 0.1, 0.3, 1, 1.02, 2, 2.01, 3])
    labels, seen = [1, 1, 1, 1, 0, 0, 1, 0, 1], [1, 1, 1, 1, 1, 1, 1, 1, 0]
    judge = judge_of(on_a_line([0.01, 0.1, 1, 2, 3, 5]), points, labels, seen)
    # The point at 0.3 has no Gaussian, those at 2 touch, and the one at 3 is unseen: 4 count, and 3 can be had.
    assert judge.score(1, np.array([1, 1, 0, 1, 1, 1], bool)) == {"iou3d": 0.75, "leakage": 0}
    assert judge.score(1, np.array([1, 0, 1, 0, 0, 0], bool)) == {"iou3d": approx(2 / 6), "leakage": 0.5}
    assert judge.floaters == approx(1 / 6)


def test_a_scene_is_aligned_by_its_cameras():
    eyes = np.random.default_rng(0).normal(size=(5, 3))
    known = np.array([[0, -2, 0, 1], [2, 0, 0, 2], [0, 0, 2, 3], [0, 0, 0, 1]], float)
    found, true = (
        [gs.Camera.looking_at(e, 0 * e, (0, 0, 1)) for e in each]
        for each in (eyes, eyes @ known[:3, :3].T + known[:3, 3])
    )
    surface = Surface(None, None, None, {frame: camera.cam_from_world for frame, camera in enumerate(true)})
    assert alignment(dict(enumerate(found)), surface) == approx(known)
    with pytest.raises(gs.GeoSamError, match="Too few frames"):
        alignment(dict(enumerate(found[:2])), surface)


def test_views_are_pooled_and_unknown_pixels_are_left_out():
    wall, camera = gaussians_at([(0, 0, 1)], size=50), gs.Camera(20, 10, 20, 20, 10, 5)  # it fills the view
    columns = np.tile(np.arange(20), (10, 1))
    judge = ViewJudge(wall, {0: camera, 1: None}, lambda frame, thing: (columns < 5, columns >= 10))
    (row,) = judge.score([1], [np.array([True])])
    # 100 pixels selected, 50 of them right; and 50 more missed in the frame that has no camera.
    assert (row["iou2d"], row["leakage"], row["view_iou"]) == approx((50 / 150, 0.5, 0.25))


def test_means_are_over_objects_and_over_classes():
    results = [(1, "cup", 1.0), (1, "cup", 0.6), (1, "cup", 0.8), (2, "cup", 0.4), (3, "sofa", 0.3)]
    rows = [
        {"scene": "a", "object": at, "name": name, "iou": iou, "confidence": iou, "seconds": at}
        for at, name, iou in results
    ]
    summary = summarise(rows)
    assert (summary["iou"], summary["class_iou"], summary["variance"]) == approx((0.5, 0.45, 0.08 / 3))
    # Of the ten thresholds, three are met by 3 rows, four by 2, and three by 1.
    assert (summary["ap25"], summary["ap50"], summary["ap"], summary["ms"]) == approx((1, 0.6, 0.4, 1000))


def test_the_verdict_can_go_either_way():
    results = {"feature-heat": ((0.8, 0.9), 0.06), "euclidean": ((0, 0), 0.1), "graph-cut": ((0.7, 0.7), 0)}
    rows = [
        {"study": "operators", "dataset": "d", "evidence": "e", "scene": "a", "object": thing, "operator": name}
        | {"iou": iou, "leakage": leaked, "confidence": 1, "seconds": 1}
        for name, (ious, leaked) in results.items()
        for thing in (1, 2)
        for iou in ious
    ]
    found = [(row["claim"], row["margin"], row["verdict"]) for row in verdicts(rows, 0)]
    assert found == [
        ("leakage at most half", approx(-0.01), "not met"),
        ("higher IoU", approx(0.15), "met"),
        ("lower variance", approx(-0.0025), "not met"),
    ]


def test_a_gain_is_the_mean_difference_between_operators_object_by_object():
    ious = {"votes": (0.2, 0.8), "heat": (0.3, 0.9), "feature-heat": (0.5, 0.6)}
    rows = [
        {"study": "operators", "dataset": "d", "evidence": "e", "scene": "a", "object": thing, "operator": name}
        | {"iou": iou, "blended_iou": iou / 2, "confidence": 1, "seconds": 1}
        for name in ious
        for thing, iou in enumerate(ious[name])
    ]
    found = {(row["part"], row["labels"]): (row["gain"], row["low"], row["high"]) for row in gains(rows, 0)}
    assert found == {
        ("heat", "alone"): approx((0.1, 0.1, 0.1)),
        ("heat", "blended"): approx((0.05, 0.05, 0.05)),
        ("features", "alone"): approx((-0.05, -0.3, 0.2)),
        ("features", "blended"): approx((-0.025, -0.15, 0.1)),
    }
    assert {row["part"] for row in gains(rows[2:], 0)} == {"features"}


def test_buckets_name_what_was_done_to_the_reconstruction():
    plate = np.argwhere(np.ones((20, 20, 1))) / 100
    pole = np.array([(0.1, 0.1, z / 100) for z in range(3, 60)])
    places = {1: (0, 0, 0), 2: (1, 0, 0), 3: (2, 0, 0), 4: (3, 0, 0), 5: (3, 0, 0.02)}
    points = np.concatenate([*(plate + place for place in places.values()), pole + places[2]])
    labels = np.append(np.repeat(list(places), len(plate)), [2] * len(pole))
    means = np.concatenate(
        [points[: -len(pole)], np.add(plate[::3], (2, 0, 0.04))]
    )  # no pole, and haze over the third plate
    judge = judge_of(means, points, labels)
    signs = buckets.signs(judge, knn_graph(means, 16), judge.gaussian_labels, places)
    found = [buckets.bucket_of(signs[thing], False) for thing in places]
    assert found == ["clean", "missing thin parts", "noisy depth", "fused", "fused"]
    assert buckets.bucket_of(signs[1], True) == "dynamic"
    assert (buckets.scene_bucket(found), buckets.scene_bucket(found[:3] + ["clean"] * 2)) == ("fused", "clean")


def test_each_policy_clicks_where_it_says():
    whole = np.zeros((120, 160), bool)
    whole[10:51, 20:101] = whole[51:110, 28:33] = True  # a body and a leg
    masks = {0: whole, 1: whole & (np.arange(160) < 60)}
    prompts, series = draw_prompts(masks, lambda frame: np.argwhere(whole)[:, ::-1], np.random.default_rng(0))
    click = {policy: prompt for policy, (prompt,) in prompts.items()}
    assert (click["center"].frame, click["center"].y) == (0, 30)
    assert click["thin"].x == 30 and click["thin"].y > 55
    assert click["occluded"] == gs.Click(1, 57, 30)
    assert click["box"] == gs.Box(0, 20, 10, 101, 110)
    edge = click["boundary"]
    assert not masks[edge.frame][edge.y - 4 : edge.y + 5, edge.x - 4 : edge.x + 5].all()
    assert len(series) == 8 and all(masks[each.frame][each.y, each.x] for each in (*series, edge, click["random"]))
    block = {0: whole & (np.arange(120) < 51)[:, None]}
    assert set(draw_prompts(block, None, np.random.default_rng(0))[0]) == {"center", "boundary", "random", "box"}


def test_the_meter_gives_each_stage_its_own_memory_and_time(monkeypatch):
    now = [0]
    monkeypatch.setattr("geosam3d.evaluate.meter.time", type("Clock", (), {"perf_counter": lambda: now[0]}))
    meter = Meter()
    with meter.running("small"):
        now[0] = 2
        meter.begin("large")
        held, now[0] = np.ones(25_000_000), 7
    small, large = meter.stages.values()
    assert (small["seconds"], large["seconds"]) == (2, 5)
    assert large["peak_mb"] - small["peak_mb"] == approx(held.nbytes / 1e6, rel=0.2)
