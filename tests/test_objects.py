"""From stored masks to the hierarchy, on made-up masks: no network and no renderer runs here."""

from itertools import combinations

import numpy as np
import pytest

from geosam3d.models import ImageEmbedding
from geosam3d.objects.index import INSIDE, LEFT_OUT, OUTSIDE, ROOT, ObjectIndex, build_index, nest, touching
from geosam3d.objects.masks import LiftedMask, MaskTable, Probe, common_sizes, votes
from geosam3d.objects.outlines import outline
from geosam3d.objects.prompter import pack_embedding, unpack_embedding
from geosam3d.objects.scores import Decision, Scores
from geosam3d.objects.survey import Survey, survey_of
from geosam3d.objects.tracks import find_tracks, main_piece
from geosam3d.objects.visibility import Visibility
from geosam3d.propagate import knn_graph
from tools.score_examples import Example
from tools.score_fitting import fit

NODES, VIEWS = 60, 5  # in each ball; of all of them


class Balls:
    """Balls on a grid. Each view shows most of each, and a click reads as its half or, twice, as the ball."""

    def __init__(self, count, seed=0):
        self.random = np.random.default_rng(seed)
        directions = self.random.normal(size=(count, NODES, 3))
        centres = 4.0 * np.column_stack([*np.divmod(np.arange(count), 20), np.zeros(count)])
        self.points = (centres[:, None] + directions / np.linalg.norm(directions, axis=2, keepdims=True)).reshape(-1, 3)
        self.owners, self.upper = np.arange(count).repeat(NODES), self.points[:, 2] > 0
        self.views = [self._view() for _ in range(VIEWS)]

    def _view(self):
        rows = np.flatnonzero(self.random.random(len(self.points)) < 0.8).astype(np.int32)
        places = ((self.points[rows, :2] + 2) / 90).astype(np.float32)
        return Visibility(rows, self.random.uniform(1, 4, len(rows)).astype(np.float32), places)

    def mask(self, view, members, score=0.9):
        rows = self.views[view].rows
        return LiftedMask(view, rows[members[rows]], score)

    def survey(self, also=None):
        """`also` are nodes that every mask of ball 0 takes in."""
        probes = []
        for view in range(VIEWS):
            for ball in range(self.owners.max() + 1):
                whole = (self.owners == ball) | (also if also is not None and ball == 0 else False)
                node = self.random.choice(self.mask(view, self.owners == ball).rows)
                half = (self.owners == ball) & (self.upper == self.upper[node])
                probes.append(Probe(node, (self.mask(view, whole), self.mask(view, half, 0.6), self.mask(view, whole))))
        return survey_of(self.points, self.views, probes)

    def index(self, survey):
        neighbours = knn_graph(self.points, 8).neighbours(list(range(8)))
        return build_index(survey, find_tracks(survey.table), neighbours, Scores.fitted(), self.prompter)

    def prompter(self, view):
        balls = self

        class Prompter:
            def box(self, boxes):
                middles = 90 * (boxes[:, :2] + boxes[:, 2:]) / 2 - 2
                nearest = [np.linalg.norm(balls.points[:, :2] - middle, axis=1).argmin() for middle in middles]
                return [balls.mask(view, balls.owners == balls.owners[node]) for node in nearest]

        return Prompter()


@pytest.mark.parametrize("seed", range(3))
def test_the_table_and_the_votes_agree_with_plain_sums(seed):
    balls = Balls(6, seed)
    count, random = len(balls.points), balls.random
    masks = [
        balls.mask(view, random.random(count) < 0.4, random.uniform(0.3, 1)) for view in random.integers(0, VIEWS, 12)
    ]
    table, rows = MaskTable(balls.points, balls.views, masks[:8]).extended(masks[8:]), np.arange(0, count, 3)
    weights, members = np.zeros((2, len(masks), count))
    for at, mask in enumerate(masks):
        weights[at, balls.views[mask.view].rows], members[at, mask.rows] = balls.views[mask.view].weights, 1
    roots = np.sqrt(weights)
    np.testing.assert_allclose(table.shared(rows), (roots * members)[:, rows].sum(1), rtol=1e-5)
    lead = (roots * (2 * members - 1)).sum(0)
    decided = np.abs(lead) > 1e-4  # two masks of one view can tie
    np.testing.assert_array_equal(np.isin(range(count), table.majority(np.arange(12)))[decided], lead[decided] > 0)
    outside = votes(count, balls.views, masks)[1]
    np.testing.assert_allclose(outside, [mask.quality for mask in masks] @ (weights * (1 - members)), atol=1e-4)
    common = common_sizes([mask.rows for mask in masks], table.pixels)
    np.testing.assert_allclose(common, (members * table.pixels) @ members.T, rtol=1e-4)


def test_a_mask_that_several_clicks_find_is_kept_once():
    survey = Balls(3).survey()
    assert len(survey.masks) == 2 * 3 * VIEWS
    np.testing.assert_array_equal(survey.clicks.masks[:, 0], survey.clicks.masks[:, 2])


def test_every_thing_is_an_object_however_many_there_are_and_its_halves_are_its_parts():
    balls = Balls(260)
    index = balls.index(balls.survey())
    owners = [set(balls.owners[index.rows[track]]) for track in index.objects]
    assert sorted(map(tuple, owners)) == [(ball,) for ball in range(260)]
    assert min(len(index.rows[track]) for track in index.objects) > 0.9 * NODES
    assert (index.parents[index.objects] == ROOT).all()
    parts = np.setdiff1d(index.nested, index.objects)
    assert len(parts) > 260
    for part in parts:
        assert np.isin(index.rows[part], index.rows[index.parents[part]]).all()


def test_the_stages_come_back_as_they_were_stored():
    balls = Balls(4)
    survey = balls.survey()
    index = balls.index(survey)
    stored = Survey.from_arrays(survey.to_arrays(), balls.points)
    again = ObjectIndex.from_arrays(index.to_arrays(survey), stored)
    assert again.objects.tolist() == index.objects.tolist() == balls.index(stored).objects.tolist()
    outlines = [[mask for masks in each.outlines.values() for mask in masks] for each in (index, again)]
    for ours, theirs in [*zip(survey.masks, stored.masks, strict=True), *zip(*outlines, strict=True)]:
        assert (ours.view, ours.quality, ours.rows.tolist()) == (theirs.view, theirs.quality, theirs.rows.tolist())


@pytest.mark.parametrize("name", ["shown_rows", "mask_views", "click_nodes", "click_masks"])
@pytest.mark.parametrize("damage", [lambda values: values + 10**6, lambda values: values[:-1]])
def test_stored_masks_that_do_not_fit_are_refused(name, damage):
    balls = Balls(2)
    arrays = balls.survey().to_arrays()
    with pytest.raises(ValueError, match=r"size|range|zip"):
        Survey.from_arrays(arrays | {name: damage(arrays[name])}, balls.points)


def test_things_far_apart_are_never_one_object_even_if_every_mask_joins_them():
    balls = Balls(10)
    index = balls.index(balls.survey(also=(balls.owners == 9) & balls.upper))
    assert all(len(set(balls.owners[rows])) == 1 for rows in index.rows)
    assert {balls.owners[index.rows[track][0]] for track in index.objects} >= {0, 9}


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_a_small_gap_does_not_part_a_thing(scale):
    random = np.random.default_rng(0)
    pole = random.random((900, 3)) * (0.02, 0.02, 1)
    points = scale * np.concatenate([pole[np.abs(pole[:, 2] - 0.5) > 0.05], random.random((100, 3)) * 0.2 + 3])
    kept = main_piece(np.arange(len(points)), points, np.ones(len(points)))
    np.testing.assert_array_equal(kept, np.arange(len(points) - 100))


def test_a_thing_that_one_view_found_is_outlined_in_the_others():
    balls = Balls(3)
    table = MaskTable(balls.points, balls.views, [])
    [masks] = outline(table, [[balls.mask(2, balls.owners == 1)]], balls.prompter)
    assert [mask.view for mask in masks] == list(range(VIEWS))
    assert all(set(balls.owners[mask.rows]) == {1} for mask in masks)


@pytest.mark.parametrize("seed", range(5))
def test_the_hierarchy_is_a_tree_in_which_no_two_tracks_straddle(seed):
    random = np.random.default_rng(seed)
    spans = [np.arange(start, start + length) for start, length in random.integers(1, 200, (80, 2))]
    merit, common = random.random(80), common_sizes(spans, np.ones(400, np.float32))
    parents = nest(common, merit)
    kept = np.flatnonzero(parents != LEFT_OUT)
    assert merit.argmax() in kept and (parents[kept] >= 0).any()
    for first, second in combinations(kept, 2):
        assert not OUTSIDE < common[first, second] / min(len(spans[first]), len(spans[second])) < INSIDE
    for child in kept[parents[kept] != ROOT]:
        assert parents[child] in kept and len(spans[parents[child]]) > len(spans[child])


def test_things_that_touch_make_a_group():
    points = np.column_stack([np.r_[0:20, 30:40], np.zeros((30, 2))])
    groups = touching([np.arange(10), np.arange(10, 20), np.arange(20, 30)], knn_graph(points, 2).neighbours([0, 1]))
    assert groups[0] == groups[1] != groups[2]


def test_a_stored_embedding_is_within_half_a_step_of_each_channel():
    values = (np.random.default_rng(0).normal(size=(500, 4)) * (1e-3, 1, 100, 0)).astype(np.float32)
    stored = unpack_embedding(pack_embedding(ImageEmbedding((values,), 640, 480)))
    assert (stored.width, stored.height) == (640, 480)
    assert (np.abs(stored.features[0] - values) <= np.ptp(values, axis=0) / 500).all()


def test_fitting_finds_the_cue_that_tells_good_options_and_calibrates_confidence():
    random = np.random.default_rng(0)
    choices = []
    for _ in range(200):
        ious = random.random(6)
        choices.append(Example("", Decision.CLICK, {"telling": -ious, "noise": random.random(6)}, ious))
    weights = fit(choices, ["telling", "noise"])
    assert weights["telling"] < -5 * abs(weights["noise"])
    signs = random.normal(size=(4000, 1))
    good = random.random(signs.shape) < 1 / (1 + np.exp(-1 - 2 * signs))
    answers = [
        Example("", Decision.CONFIDENCE, {"bias": np.ones(1), "sign": x}, 1.0 * y)
        for x, y in zip(signs, good, strict=True)
    ]
    assert fit(answers, ["bias", "sign"]) == pytest.approx({"bias": 1, "sign": 2}, abs=0.25)
