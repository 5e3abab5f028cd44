import numpy as np
import pytest
import torch

from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.features import GaussianFeatureHead, train_features
from geosam3d.features.calibration import fit_kernel
from geosam3d.features.optimiser import TorchAdam
from geosam3d.features.steps import boundary_loss, contrastive_loss, smoothness_loss
from geosam3d.features.supervision import usable_views
from geosam3d.propagate import Bandwidths, HeatGeodesicKernel, knn_graph


def tiled_scene(count, tiles, views, noise=0.05):
    """Touching tiles that look alike. Each view sees a part, numbers its masks anew, and mislabels some Gaussians."""
    random = np.random.default_rng(0)
    means = random.random((count, 3)) * (1, 1, 0)
    objects = (means[:, :2] * tiles).astype(int) @ (tiles, 1)
    sizes, quats, sh = np.full((count, 3), -4), random.normal(size=(count, 4)), random.normal(0, 0.2, (count, 1, 3))
    never_seen = random.random(count) < 0.1
    masks = []
    for _ in range(views):
        along = means[:, :2] @ random.normal(size=2)
        indices = np.flatnonzero((along < np.quantile(along, 0.7)) & (random.random(count) < 0.7) & ~never_seen)
        labels = random.permutation(tiles**2)[objects[indices]] - 1
        labels = np.where(random.random(len(indices)) < noise, random.permutation(labels), labels)
        masks.append((indices, labels, random.lognormal(size=len(indices))))
    return Gaussians(means, sizes, quats, np.zeros(count), sh), objects, masks


def test_head_gives_unit_features_whatever_the_order():
    torch.manual_seed(0)
    head, attributes, shuffle = GaussianFeatureHead(), torch.randn(5000, 11), torch.randperm(5000)
    features = head(attributes)
    assert features.shape == (5000, 16)
    torch.testing.assert_close(features.norm(dim=1), torch.ones(5000))
    with torch.no_grad():
        alike = torch.isclose(head(attributes[shuffle]), features[shuffle], atol=1e-4).all(1)
    assert alike.float().mean() > 0.998  # rounding may swap two equally near neighbours
    assert GaussianFeatureHead(3, out_dim=5)(np.zeros((1, 3))).shape == (1, 5)


def test_a_feature_depends_on_its_neighbourhood_alone():
    torch.manual_seed(0)
    attributes = torch.randn(20, 6, requires_grad=True)
    neighbours = (torch.arange(20)[:, None] + torch.tensor([1, 5])) % 20
    GaussianFeatureHead(6)(attributes, neighbours)[3, 0].backward()
    assert attributes.grad.any(1).nonzero().flatten().tolist() == [3, 4, 8]


@pytest.mark.parametrize(
    "inputs", [(torch.ones(5, 7),), (torch.ones(6),), (torch.full((5, 6), np.nan),), (torch.ones(2, 6), [[1], [2]])]
)
def test_head_refuses_bad_input(inputs):
    with pytest.raises(InputError):
        GaussianFeatureHead(6)(*inputs)


def test_each_term_prefers_what_it_should():
    alike, apart = torch.eye(2)[[0, 0], None], torch.eye(2)[:, None]
    assert boundary_loss(alike) > boundary_loss(apart) == 0
    assert smoothness_loss(apart, torch.ones(1)) > smoothness_loss(alike, torch.ones(1)) == 0
    paired = torch.eye(2)[None, [0, 0, 1, 1]]
    assert contrastive_loss(paired, torch.tensor([[0, 0, 1, 1]])) < 0.1
    assert contrastive_loss(paired, torch.tensor([[0, 1, 0, 1]])) > 1
    assert contrastive_loss(paired, torch.tensor([[-1, 0, -1, 1]])) == 0


def test_adam_finds_a_minimum():
    position = torch.zeros(2, requires_grad=True)
    optimiser = TorchAdam([position], 0.2, 200)
    for _ in range(200):
        optimiser.descend(((position - torch.tensor([1, -2])) * torch.tensor([100, 0.01])).square().sum())
    assert position.tolist() == pytest.approx([1, -2], abs=0.01)


def test_trained_features_let_one_click_select_a_tile():
    gaussians, objects, masks = tiled_scene(6000, 3, 10)
    graph, events = knn_graph(gaussians.means), []
    trained = train_features(gaussians, graph, masks, steps=120, listener=events.append)
    features = trained.features
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, 1e-5)
    centres = np.stack([features[objects == tile].mean(0) for tile in range(9)])
    assert ((features @ centres.T).argmax(1) == objects).mean() > 0.97
    assert events[-1].done == events[-1].total
    graph = graph.reweighted(colors=gaussians.colors, features=features, bandwidths=trained.bandwidths)
    clicks = np.zeros((9, len(gaussians)))
    for tile in range(9):  # near a corner, so that position alone would split the tiles elsewhere
        clicks[tile, np.linalg.norm(3 * gaussians.means[:, :2] - divmod(tile, 3) - 0.2, axis=1).argmin()] = 1
    selected = HeatGeodesicKernel(graph, trained.heat_time).propagate_label(clicks[4], clicks.sum(0) - clicks[4]) > 0.5
    assert (selected & (objects == 4)).sum() / (selected | (objects == 4)).sum() > 0.85


def test_fitting_narrows_the_bandwidth_of_the_cue_that_tells():
    gaussians, objects, masks = tiled_scene(3000, 2, 4, noise=0)
    graph, random = knn_graph(gaussians.means), np.random.default_rng(0)
    views = usable_views(masks, graph.neighbours([0, 3]))
    telling, blank = 0.2 * np.eye(4)[objects], np.zeros((3000, 1))
    by_color, by_feature = (fit_kernel(graph, *cues, views, random)[0] for cues in ((telling, blank), (blank, telling)))
    assert by_color.color < 0.8 * Bandwidths().color
    assert by_feature.feature < 0.9 * Bandwidths().feature
    assert (by_feature.color, by_color.feature) == pytest.approx((Bandwidths().color, Bandwidths().feature))


def test_training_repeats_and_leaves_the_global_generator_alone():
    gaussians, _, masks = tiled_scene(300, 2, 3)
    graph, state = knn_graph(gaussians.means), torch.get_rng_state()
    first, other = (train_features(gaussians, graph, masks, steps=3, seed=seed) for seed in (0, 1))
    with torch.inference_mode():
        second = train_features(gaussians, graph, masks, steps=3)
    np.testing.assert_array_equal(first.features, second.features)
    assert (first.bandwidths, first.heat_time) == (second.bandwidths, second.heat_time)
    assert not np.allclose(first.features, other.features)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("count", [1, 50])
def test_training_with_few_masks_or_none(count):
    gaussians = tiled_scene(50, 1, 0)[0][:count]
    graph, everything, ones = knn_graph(gaussians.means), np.arange(count), np.ones(count, int)
    useless = [(everything[:0], ones[:0], ones[:0]), (everything, -ones, ones), (everything, ones, 0 * ones)]
    assert np.isfinite(train_features(gaussians, graph, [*useless, (everything, ones, ones)], steps=2).features).all()
    for masks in (useless, [(everything + 1, ones, ones)], [(everything, ones[1:], ones)]):
        with pytest.raises(InputError):
            train_features(gaussians, graph, masks, steps=2)
