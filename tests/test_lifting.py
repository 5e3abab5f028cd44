"""From a mask to seeds, and how features pool them."""

from dataclasses import replace

import numpy as np
import pytest
from test_metrics import gaussians_at

import geosam3d as gs
from geosam3d.geometry.nodes import Nodes
from geosam3d.objects.visibility import Visibility
from geosam3d.propagate import Cloud
from geosam3d.propagate.operators import FeatureHeat
from geosam3d.propagate.operators.heat import WholeHeat


def test_what_only_shows_through_a_surface_is_not_seen():
    grid = np.argwhere(np.ones((21, 21, 1))) / 20 - (0.5, 0.5, 0)
    veil = np.add(grid[grid[:, 0] < 0], (0, 0, 1)) * (0.5, 0.5, 1)
    scene = gaussians_at(np.concatenate([veil, np.add(grid, (0, 0, 2))]), size=0.02)
    scene.opacity_logits[: len(veil)] = 0
    camera = gs.Camera(200, 200, 300, 300, 100, 100)
    behind, beside = (len(veil) + np.flatnonzero(side) for side in ((grid[:, 0] < -0.1), (grid[:, 0] > 0.1)))
    assert gs.render.lift(scene, camera, np.ones((200, 200, 1), np.float32))[behind].min() > 0.1
    seen = Visibility.of(Nodes.of(scene), camera).rows
    assert not np.isin(behind, seen).any() and np.isin([*range(len(veil)), *beside], seen).all()


def test_what_a_caption_covers_is_not_seen():
    scene = gaussians_at(np.argwhere(np.ones((21, 21, 1))) / 20 + (-0.5, -0.5, 2), size=0.02)
    usable = np.broadcast_to(np.arange(50)[:, None] < 25, (50, 50))
    heights = scene.means[
        Visibility.of(Nodes.of(scene), gs.Camera(200, 200, 300, 300, 100, 100), usable=usable).rows, 1
    ]
    assert heights.min() == -0.5 and -0.06 < heights.max() < 0.06


@pytest.fixture(scope="module")
def lid_over_floor():
    """A lid whose features differ from the floor's. It hides the floor's middle."""
    random = np.random.default_rng(0)
    points = np.concatenate(
        [random.uniform(-1, 1, (6000, 3)) * (1, 1, 0), random.uniform(-0.5, 0.5, (1500, 3)) * (1, 1, 0) + (0, 0, 0.5)]
    )
    lid = points[:, 2] > 0
    features = np.column_stack([lid, ~lid]) + random.normal(0, 0.01, (len(lid), 2))
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    return Cloud(points, 0 * points, features), lid, ~lid & (np.abs(points).max(1) < 0.5)


def test_pooling_keeps_stray_seeds_from_claiming_the_hidden_floor(lid_over_floor):
    cloud, lid, hidden = lid_over_floor
    rim = hidden & (np.abs(cloud.points).max(1) > 0.44)
    seeds, middle = (1.0 * (lid | rim), 1.0 * (~lid & ~hidden)), hidden & (np.abs(cloud.points).max(1) < 0.35)
    assert (FeatureHeat(fill=0).prepare(cloud)(*seeds)[middle] > 0.5).mean() > 0.9
    labels = FeatureHeat().prepare(cloud)(*seeds) > 0.5
    assert labels[lid].all() and not labels[middle].any()


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_pooling_leaves_a_part_or_an_unknown_thing_as_it_was_outlined(lid_over_floor, share):
    cloud, lid, _ = lid_over_floor
    for surface in (lid, ~lid):
        part = surface & (cloud.points[:, 0] < np.quantile(cloud.points[surface, 0], share))
        labels = FeatureHeat().prepare(cloud)(1.0 * part, 1.0 * ~part) > 0.5
        assert (labels != part).sum() < 0.1 * min(part.sum(), (surface & ~part).sum())
        # Smoothing may move the border by about a point's spacing, and no more.
        assert np.abs(cloud.points[labels != part, 0] - cloud.points[part, 0].max()).max(initial=0) < 0.06


def test_whole_heat_completes_a_part_and_drops_what_came_with_it(lid_over_floor):
    cloud, lid, hidden = lid_over_floor
    corner = (cloud.points[:, :2] > 0.1).all(1)
    outlined = corner & (lid | (hidden & (cloud.points[:, 0] > 0.4)))
    seeds = 1.0 * outlined, 1.0 * (~outlined & ~hidden)
    assert (FeatureHeat().prepare(cloud)(*seeds)[lid] > 0.5).mean() < 0.3
    np.testing.assert_array_equal(WholeHeat().prepare(cloud)(*seeds) > 0.5, lid)
    without_features = replace(cloud, features=np.ones((len(lid), 1)))
    assert (WholeHeat().prepare(without_features)(*seeds)[lid] > 0.5).mean() < 0.3
