"""Each operator against a plain statement of its method, and the search that tunes them."""

import itertools
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

import geosam3d as gs
from geosam3d.evaluate.search import climb
from geosam3d.propagate import Cloud
from geosam3d.propagate.operators import OPERATORS, prepared, reads_features, resolve_operator
from geosam3d.propagate.operators.cut import minimum_cut
from geosam3d.propagate.operators.shared import IGNORED, weighed


def plain(points, features=None):
    return Cloud(points, np.zeros((len(points), 3)), np.ones((len(points), 1)) if features is None else features)


@pytest.fixture(scope="module")
def sheet():
    """A square, with a few seeds for its left and a few against its right."""
    points = np.random.default_rng(0).random((400, 3)) * (1, 1, 0)
    seeded = np.arange(400) < 60
    return plain(points), 1.0 * (seeded & (points[:, 0] < 0.3)), 1.0 * (seeded & (points[:, 0] > 0.6))


def dense(graph, values):
    return sparse.coo_array((values, tuple(graph.edges())), (len(graph),) * 2).toarray().astype(float)


@pytest.mark.parametrize("name", OPERATORS)
def test_every_operator_finds_a_patch_from_noisy_seeds_at_any_scale(name):
    random = np.random.default_rng(1)
    points = random.random((3000, 3)) * (1, 1, 0.01)
    inside = np.hypot(*(points[:, :2] - 0.5).T) < 0.25
    features = np.column_stack([inside, ~inside]) + random.normal(0, 0.02, (3000, 2))
    seen, said = random.random(3000) < 0.9, inside ^ (random.random(3000) < 0.005)
    positive, negative = np.float32(seen & said), np.float32(seen & ~said)
    labels = prepared(OPERATORS[name], plain(points, features))(positive, negative) > 0.5
    assert (labels & inside).sum() / (labels | inside).sum() > 0.8
    assert (
        (prepared(OPERATORS[name], plain(64 * points, features))(positive / 512, negative / 512) > 0.5) == labels
    ).mean() > 0.995


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("count", [1, 2, 30])
def test_tiny_clouds_and_one_sided_evidence_give_labels(name, count):
    propagate = prepared(OPERATORS[name], plain(np.random.default_rng(0).random((count, 3)), np.eye(count)))
    first, none = np.float32(np.arange(count) == 0), np.zeros(count, np.float32)
    assert (propagate(1 + none, none) > 0.5).sum() == (1 if name == "whole-heat" else count)  # each is an object
    assert propagate(first, none)[0] > 0.5
    assert not propagate(none, first).any()
    assert propagate(first, 100 + none).max() < 0.5


def test_votes_go_nowhere(sheet):
    positive, negative = np.zeros((2, 400), np.float32)
    positive[:3], negative[1:4] = (1e-9, 3, 1), (1, 3, 2)
    labels = prepared(OPERATORS["votes"], sheet[0])(positive, negative)
    assert labels[:3].tolist() == [1, 0.75, 0.25] and not labels[3:].any()


@pytest.mark.parametrize("name", OPERATORS)
def test_features_are_learned_for_just_the_operators_that_read_them(name, sheet):
    cloud, positive, negative = sheet
    upper = cloud.points[:, 1] > 0.5
    positive, negative = positive * upper, negative * ~upper
    with_features = replace(cloud, features=1.0 * np.column_stack([upper, ~upper]))
    without, learned = (prepared(OPERATORS[name], each)(positive, negative) for each in (cloud, with_features))
    assert reads_features(OPERATORS[name]) == (without != learned).any()


def test_euclidean_takes_the_nearest_seed(sheet):
    cloud, positive, negative = sheet
    gaps = np.linalg.norm(cloud.points[:, None] - cloud.points, axis=2)
    labels = replace(OPERATORS["euclidean"], voters=1, reach=100).prepare(cloud)(positive, negative)
    assert (labels == (gaps[:, positive > 0].min(1) < gaps[:, negative > 0].min(1))).all()


def test_shortest_path_is_dijkstras(sheet):
    cloud, positive, negative = sheet
    operator = replace(OPERATORS["shortest-path"], reach=100)
    graph = cloud.graph(operator.k)
    paths = dijkstra(dense(graph, graph.lengths))
    expected = paths[:, positive > 0].min(1) < paths[:, negative > 0].min(1)
    assert (operator.prepare(cloud)(positive, negative) == expected).all()


def test_the_walker_solves_gradys_system(sheet):
    cloud, positive, negative = sheet
    operator = replace(OPERATORS["random-walker"], grip=1e3, loss=1e-4, lean=1, position=0.75, k=12)
    graph, free = weighed(cloud, 12, 0.75, IGNORED), positive + negative == 0
    weights = dense(graph, graph.weights)
    laplacian = np.diag(weights.sum(1)) - weights
    expected = np.linalg.solve(laplacian[free][:, free], weights[free] @ positive)
    assert np.abs(operator.prepare(cloud)(positive, negative)[free] - expected).max() < 0.03


@pytest.mark.parametrize("seed", range(20))
def test_the_cut_is_the_best_of_all_labellings(seed):
    random = np.random.default_rng(seed)
    links = np.triu(random.integers(0, 9, (9, 9)) * (random.random((9, 9)) < 0.4), 1)
    links, gains, allowed = links + links.T, random.integers(-14, 18, 9), random.random(9) < 0.9

    def worth(inside):
        return gains @ inside - links[inside][:, ~inside].sum()

    best = max(worth(np.array(bits) & allowed) for bits in itertools.product([False, True], repeat=9))
    found = minimum_cut(sparse.csr_array(links), gains, allowed)
    assert worth(found) == best and not (found & ~allowed).any()


def test_paper_heat_is_the_papers_formulas(sheet):
    cloud, positive, negative = sheet
    operator, time, epsilon = replace(OPERATORS["paper-heat"], k=8, heat_time=0.5, epsilon=1e-6, lean=1), 0.5, 1e-6
    graph = cloud.graph(8)
    weights = dense(graph, np.exp(-(graph.lengths**2) / (2 * np.median(graph.lengths) ** 2 + epsilon)))
    heat = np.linalg.solve((1 + epsilon) * np.eye(400) + time * (np.diag(weights.sum(1)) - weights), positive)
    distances = np.sqrt(np.abs(4 * time * np.log(np.maximum(heat / heat.max(), epsilon)))) * (positive == 0)
    expected = np.exp(-(distances**2) / (2 * distances.std() ** 2))
    assert operator.prepare(cloud)(positive, negative) == pytest.approx(expected, abs=1e-3)


def test_features_alone_ignore_place_and_heat_does_not_jump_a_gap():
    upper = np.random.default_rng(0).random((1500, 3)) * (1, 1, 0)
    points, on_top = np.concatenate([upper, upper - (0, 0, 0.15)]), np.arange(3000) < 1500
    positive, negative = 1.0 * (on_top & (points[:, 0] < 0.6)), 1.0 * (~on_top & (points[:, 0] > 0.9))

    def select(name, features=None):
        return prepared(OPERATORS[name], plain(points, features))(positive, negative) > 0.5

    assert (select("heat") == on_top).all()
    assert select("euclidean")[~on_top].mean() > 0.3 or not select("euclidean")[on_top].all()
    alike = points[:, 0] < 0.6
    assert (select("features", 1.0 * np.column_stack([alike, ~alike])) == alike).all()


def test_every_default_is_a_value_of_its_search():
    for name, operator in OPERATORS.items():
        assert all(getattr(operator, setting) in values for setting, values in operator.SEARCH.items()), name


def test_the_search_climbs_in_both_directions():
    @dataclass(frozen=True)
    class Dials:
        up: int = 1
        down: int = 5
        SEARCH: ClassVar = {"up": tuple(range(8)), "down": tuple(range(8))}

    best, record = climb(Dials(), lambda dials: -abs(dials.up - 6) - abs(dials.down - 2))
    assert best == Dials(6, 2) and (record["iou_before"], record["iou"]) == (-8, 0)
    assert climb(sheet, lambda operator: 1)[0] is sheet  # nothing to search


@pytest.mark.parametrize("answer", [np.zeros(3), np.full(400, np.nan), np.full(400, 2)])
def test_a_wrong_answer_is_refused(sheet, answer):
    operator = type("Broken", (), {"prepare": lambda self, cloud: lambda positive, negative: answer})()
    with pytest.raises(gs.GeoSamError, match="Broken must give one label from 0 to 1"):
        prepared(operator, sheet[0])(*sheet[1:])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("heet", "Choose one of votes, euclidean"),
        ("no_such:Thing", "ModuleNotFoundError"),
        ("decimal:Decimal", "no `prepare`"),
    ],
)
def test_a_wrong_name_says_why(name, cause):
    with pytest.raises(gs.GeoSamError, match=cause):
        resolve_operator(name)
