import ast
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from geosam3d.geometry import neighbours


@pytest.fixture(params=["this platform", "macOS"])
def tree_class(request, monkeypatch):
    if request.param == "macOS":
        monkeypatch.setattr(sys, "platform", "darwin")
        monkeypatch.setitem(sys.modules, "pykdtree.kdtree", None)  # importing it now fails
    return runpy.run_path(neighbours.__file__)["KDTree"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbours_match_brute_force(tree_class, dtype):
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(300, 6)).astype(dtype)[:, ::2], rng.normal(size=(40, 3))
    true, tree = cdist(queries, points), tree_class(points)
    distances, indices = tree.query(queries, k=5)
    assert (distances.dtype, indices.dtype) == (dtype, np.intp)
    np.testing.assert_array_equal(indices, true.argsort(1)[:, :5])
    np.testing.assert_allclose(distances, np.sort(true)[:, :5], atol=1e-5)
    np.testing.assert_array_equal(tree.query(queries)[1], true.argmin(1))
    assert tree.query(queries[:0], k=5)[1].shape == (0, 5)


def test_a_missing_neighbour_is_infinitely_far(tree_class):
    tree, origin = tree_class(np.array([[1, 0], [3, 0]], np.float32)), np.zeros((1, 2))
    assert np.array(tree.query(origin, k=3)).tolist() == [[[1, 3, np.inf]], [[0, 1, 2]]]
    assert np.array(tree.query(origin, k=2, distance_upper_bound=2)).tolist() == [[[1, np.inf]], [[0, 2]]]


def test_only_the_wrapper_imports_pykdtree():
    wrapper = Path(neighbours.__file__)
    importers = {
        file
        for file in wrapper.parents[1].rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom) and "pykdtree" in ast.unparse(node)
    }
    assert importers == {wrapper}
