import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import spsolve
from scipy.spatial import cKDTree

from benchmarks.propagate import SHAPES, geodesic_error, surface
from geosam3d.core.errors import InputError
from geosam3d.propagate import Bandwidths, Graph, HeatGeodesicKernel, graph_laplacian, knn_graph
from geosam3d.propagate.diffusion import diffuse
from geosam3d.propagate.fronts import arrival_times


def sheet(count=3000, seed=0):
    return surface("sheet", count, seed=seed)[0]


def seed_at(points, *position):
    return 1.0 * (np.arange(len(points)) == np.linalg.norm(points - position, axis=1).argmin())


def kernel_on(points, **options):
    return HeatGeodesicKernel(knn_graph(points, **options))


def node_matrix(topology, values):
    return sparse.csr_array((values, topology.targets.astype(int), topology.indptr.astype(int)))


def test_edges_are_the_nearest_neighbours_both_ways():
    points = np.random.default_rng(0).normal(size=(500, 3)) + 1e7
    graph = knn_graph(points, k=7)
    nearest = cKDTree(points).query(points, 8)[1][:, 1:]
    chosen = {(i, j) for i, row in enumerate(nearest) for j in row}
    assert sorted(zip(*graph.edges(), strict=True)) == sorted(chosen | {(j, i) for i, j in chosen})
    np.testing.assert_array_equal(graph.neighbours([0, 6]), nearest[:, [0, 6]])
    np.testing.assert_allclose(graph.lengths, np.linalg.norm(np.subtract(*points[graph.edges()]), axis=1), 1e-5)


def test_laplacian_measures_the_weighted_energy():
    points, values = sheet(300), np.random.default_rng(1).normal(size=300)
    graph = knn_graph(points, colors=points)
    laplacian = graph_laplacian(graph)
    assert sparse.issparse(laplacian)
    assert abs(laplacian - laplacian.T).max() == 0
    energy = (graph.weights * np.subtract(*values[graph.edges()]) ** 2).sum() / 2
    assert values @ laplacian @ values == pytest.approx(energy)
    from_tensors = graph_laplacian(knn_graph(torch.tensor(points), colors=points))
    np.testing.assert_allclose(from_tensors.to_dense(), laplacian.toarray(), atol=1e-4)


def test_weights_follow_local_density_and_each_bandwidth():
    points = np.concatenate([sheet(500), 16 * sheet(500) + 4])
    graph = knn_graph(points)
    degrees = graph_laplacian(graph).diagonal()
    np.testing.assert_allclose(degrees[:500], degrees[500:], 2e-2)
    colors, features = np.random.default_rng(0).random((2, 1000, 3))
    weighed = graph.reweighted(colors=colors, features=features, bandwidths=Bandwidths(color=0.5, feature=2))
    color_gaps, feature_gaps = ((np.subtract(*cue[graph.edges()]) ** 2).sum(1) for cue in (colors, features))
    np.testing.assert_allclose(weighed.weights, graph.weights * np.exp(-2 * color_gaps - feature_gaps / 8), 1e-4)
    np.testing.assert_array_equal(weighed.reweighted().weights, graph.weights)


def test_stored_graph_answers_alike_and_a_damaged_one_is_refused(tmp_path):
    points = sheet(500)
    graph, seeds = knn_graph(points, colors=points), seed_at(points, 0, 0, 0)
    np.savez(tmp_path / "graph.npz", **graph.to_arrays())
    with np.load(tmp_path / "graph.npz") as arrays:
        loaded = Graph.from_arrays(arrays)
    np.testing.assert_array_equal(HeatGeodesicKernel(loaded).geodesic(seeds), HeatGeodesicKernel(graph).geodesic(seeds))
    for damaged in ({}, graph.to_arrays() | {"targets": graph.topology.targets + 1}):
        with pytest.raises(InputError, match="stored graph"):
            Graph.from_arrays(damaged)


def test_subgraph_keeps_the_edges_among_its_points():
    graph, chosen = knn_graph(sheet(300)), np.random.default_rng(0).permutation(300)[:60]
    whole, part = graph_laplacian(graph).toarray(), graph_laplacian(graph.subgraph(chosen)).toarray()
    np.testing.assert_array_equal(np.triu(part, 1), np.triu(whole[np.ix_(chosen, chosen)], 1))


@pytest.mark.parametrize("spread", [0, 1, 6])
def test_fronts_match_dijkstra_however_costs_vary(spread):
    topology = knn_graph(sheet(), k=6).topology
    costs = np.random.default_rng(0).lognormal(0, spread, len(topology.targets)).astype(np.float32)
    costs[::50] = 0
    costs = np.minimum(costs, costs[topology.reverse])
    starts, wide = np.full((2, len(topology)), np.inf), np.r_[2000:2300, 2303:2900]
    starts[0, 5], starts[0, 1500], starts[1, wide] = 0, 3, 0
    paths = dijkstra(node_matrix(topology, costs), indices=[5, 1500])
    from_wide = dijkstra(node_matrix(topology, costs), indices=wide, min_only=True)
    expected = np.stack([np.minimum(paths[0], paths[1] + 3), from_wide])
    np.testing.assert_allclose(arrival_times(topology, costs, starts, np.inf)[0], expected)
    pruned = arrival_times(topology, costs, starts, 2.0)[0]
    np.testing.assert_allclose(np.subtract(*pruned).clip(-2, 2), np.subtract(*expected).clip(-2, 2), atol=1e-9)


@pytest.mark.parametrize(("time", "is_noise"), [(0.05, True), (5, True), (5, False)])
def test_diffusion_matches_a_direct_solve(time, is_noise):
    graph, random = knn_graph(sheet(12_000), k=6), np.random.default_rng(0)
    weights = node_matrix(graph.topology, graph.weights.astype(float))
    mass = 0.1 + random.random(len(graph))
    heat = mass * (random.random(len(graph)) if is_noise else np.arange(len(graph)) < 5000)
    expected = spsolve((sparse.diags_array(mass + time * weights.sum(axis=1)) - time * weights).tocsc(), heat)
    found = diffuse(graph.topology, weights.data, time, mass, heat, heat / mass, 1e-6)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_geodesic_is_true_distance(shape, uneven):
    assert geodesic_error(shape, 10_000, uneven) < 0.03


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("shape", ["sheet", "ring"])
def test_two_seeds_split_at_the_midpoint(shape, uneven):
    points = surface(shape, 20_000, uneven)[0]
    positive, negative = seed_at(points, 0.1, 0.5, 0), seed_at(points, 0.9, 0.5, 0)
    lead = np.linalg.norm(points - negative @ points, axis=1) - np.linalg.norm(points - positive @ points, axis=1)
    labels = kernel_on(points).propagate_label(positive, negative)
    assert labels[lead > 0.04].min() > 0.5 > labels[lead < -0.04].max()
    assert labels[lead > 0.3].min() > 0.99
    assert labels[lead < -0.3].max() < 0.01


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_one_seed_covers_its_own_sheet_at_any_scale(scale):
    points = np.concatenate([sheet(), sheet(seed=1) + np.array([0, 0, 0.12])])
    seeds, kernel = seed_at(points, 0.3, 0.3, 0), kernel_on(points * scale)
    labels, distances = kernel.propagate_label(seeds * scale**8), kernel.geodesic(seeds)
    np.testing.assert_allclose(labels, kernel_on(points).propagate_label(seeds), atol=1e-3)
    assert labels[seeds > 0] == 1
    assert labels[:3000].min() > 0.5
    assert (np.diff(labels[np.argsort(distances)]) <= 1e-6).all()
    assert not labels[3000:].any()
    assert np.isinf(distances[3000:]).all()
    assert not kernel.propagate_label(seeds, seed_at(points, 1, 1, 0))[3000:].any()


def test_contrast_stops_a_label():
    points = sheet()
    left = points[:, 0] < 0.7
    kernel = kernel_on(points, features=np.eye(2)[1 * left])
    positive, negative = seed_at(points, 0, 0, 0), seed_at(points, 0.75, 0.5, 0)
    np.testing.assert_array_equal(kernel.propagate_label(positive, negative) > 0.5, left)
    np.testing.assert_array_equal(kernel.propagate_label(positive) > 0.5, left)
    graph = knn_graph(points)
    cut = replace(graph, weights=graph.weights * np.equal(*left[graph.edges()]))
    np.testing.assert_array_equal(np.isfinite(HeatGeodesicKernel(cut).geodesic(positive)), left)


def test_dense_evidence_is_kept_denoised_and_extended():
    points, random = sheet(20_000), np.random.default_rng(2)
    x, y, _ = points.T
    inside = x < 0.5
    faint = (random.random(len(x)) < 0.2) | (y > 0.8)
    confidence = np.where(faint, 1e-3, 1) * random.lognormal(0, 0.5, len(x)) * (y < 0.9)
    seeds = np.where(faint, random.random(len(x)) < 0.5, inside)
    kernel, positive, negative = kernel_on(points), confidence * seeds, confidence * ~seeds
    labels = kernel.propagate_label(positive, negative)
    settled = ~faint | (abs(x - 0.5) > 0.03)
    assert ((labels > 0.5) == inside)[settled].mean() > 0.999
    np.testing.assert_allclose(kernel.propagate_label(1e9 * positive, 1e9 * negative), labels, atol=0.02)
    trusting = kernel.propagate_label(positive, negative, confident=1e-4)
    assert ((trusting > 0.5) == seeds)[y < 0.9].mean() > 0.99
    with ThreadPoolExecutor(3) as pool:
        for again in pool.map(kernel.propagate_label, [positive] * 3, [negative] * 3):
            np.testing.assert_array_equal(again, labels)


def test_small_and_degenerate_clouds():
    assert kernel_on(np.zeros((1, 3))).geodesic([1]) == 0
    assert kernel_on(np.zeros((1, 3))).propagate_label([1]) == 1
    assert kernel_on(np.zeros((1, 3))).propagate_label([0], [1]) == 0
    np.testing.assert_allclose(kernel_on([[0, 0], [3, 4], [6, 8]], k=50).geodesic([1, 0, 0]), [0, 5, 10])
    assert (kernel_on(np.ones((5000, 3))).propagate_label(np.arange(5000) == 7) == 1).all()
    points = np.concatenate([sheet(500), sheet(500), np.zeros((40, 3))])
    kernel, seeds = kernel_on(points), seed_at(points, 0.5, 0.5, 0)
    distances = kernel.geodesic(seeds)
    assert np.isfinite(distances).all()
    np.testing.assert_allclose(distances[:500], distances[500:1000], 0.2)
    assert (kernel.propagate_label(seeds, seed_at(points, 0, 0, 0))[1000:] < 0.5).all()
    assert np.isinf(kernel.geodesic(0 * seeds)).all()
    assert not kernel.propagate_label(0 * seeds).any()
    assert not kernel.propagate_label(0 * seeds, seeds).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: knn_graph(np.zeros((0, 3))), "shape"),
        (lambda: knn_graph(np.zeros((3, 50))), "shape"),
        (lambda: knn_graph([[0, 0], [1]]), "rectangular"),
        (lambda: knn_graph("points"), "real numbers"),
        (lambda: knn_graph([[0, np.nan, 0]]), "NaN"),
        (lambda: knn_graph(sheet(9), k=0), "`k`"),
        (lambda: knn_graph(sheet(9), colors=np.zeros((8, 3))), "`colors`"),
        (lambda: knn_graph(sheet(9)).subgraph([1, 1]), "distinct"),
        (lambda: Bandwidths(color=0), "color bandwidth"),
        (lambda: HeatGeodesicKernel(sheet(9)), "knn_graph"),
        (lambda: HeatGeodesicKernel(knn_graph(sheet(9)), heat_time=-1), "heat_time"),
        (lambda: kernel_on(sheet(9)).geodesic([3]), "shape"),
        (lambda: kernel_on(sheet(9)).geodesic(-np.ones(9)), "below zero"),
        (lambda: kernel_on(sheet(9)).propagate_label(np.ones(9), torch.full((9,), np.inf)), "infinity"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_arrays_never_import_torch():
    script = (
        "import sys, numpy as np, geosam3d.features; from geosam3d.propagate import *;"
        "graph = knn_graph(np.eye(3)); graph_laplacian(graph);"
        "HeatGeodesicKernel(graph).propagate_label([1, 0, 0], [0, 1, 0]); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_tensors_agree_with_arrays():
    points = sheet(800)
    positive, negative = seed_at(points, 0, 0, 0), seed_at(points, 1, 1, 0)
    arrays, tensors = kernel_on(points, colors=points), kernel_on(torch.tensor(points).float(), colors=points)
    for query, seeds in (("geodesic", []), ("propagate_label", []), ("propagate_label", [negative])):
        expected = getattr(arrays, query)(positive, *seeds)
        for found in (
            getattr(tensors, query)(positive, *seeds),
            getattr(arrays, query)(torch.tensor(positive > 0), *seeds),
        ):
            assert found.dtype == torch.float32
            np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("query", ["geodesic", "one-sided", "signed"])
def test_gradients_match_finite_differences(query):
    random = np.random.default_rng(3)
    points, colors = sheet(60), random.random((60, 3))
    supports = np.stack([points[:, 0] < 0.3, points[:, 0] > 0.7]) | (random.random((2, 60)) < 0.1)
    edges = len(knn_graph(points, k=6).weights)
    inputs = [points, colors, random.normal(0, 2, (2, 60)), random.normal(0, 0.3, edges), 1.3, 0.8, 0.6]
    inputs = [torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in inputs]
    probe = torch.tensor(random.normal(size=60))

    def loss(points, colors, log_seeds, log_gains, heat_time, position, color):
        graph = knn_graph(points, k=6, colors=colors, bandwidths=Bandwidths(position, color))
        kernel = HeatGeodesicKernel(replace(graph, weights=graph.weights * log_gains.exp()), heat_time)
        positive, negative = log_seeds.exp() * torch.tensor(supports)
        if query == "geodesic":
            return probe @ kernel.geodesic(positive)
        return probe @ kernel.propagate_label(positive, negative if query == "signed" else None)

    for place, gradient in enumerate(torch.autograd.grad(loss(*inputs), inputs)):
        step = 1e-6 * torch.tensor(random.normal(size=gradient.shape))
        ahead, behind = (loss(*inputs[:place], inputs[place] + s, *inputs[place + 1 :]).item() for s in (step, -step))
        assert gradient.abs().max() > 1e-6 or (place == 5 and query != "signed")  # distance ignores that bandwidth
        assert (gradient * step).sum().item() == pytest.approx((ahead - behind) / 2, rel=1e-3, abs=1e-11)


def test_gradients_stay_finite_with_duplicates_and_unreachable_points():
    points = torch.tensor(np.concatenate([sheet(100), np.zeros((30, 3)), sheet(50) + 9]), requires_grad=True)
    positive, negative = (torch.eye(180)[row].requires_grad_() for row in (0, 1))
    kernel = kernel_on(points)
    total = kernel.propagate_label(positive, negative) + kernel.propagate_label(positive)
    (total.sum() + kernel.geodesic(positive)[:100].sum()).backward()
    for values in (points, positive, negative):
        assert values.grad.isfinite().all()
        assert values.grad.any()
