"""Speed, memory and accuracy of `geosam3d.propagate`, beside a plain SciPy kd-tree and conjugate gradients.

python benchmarks/propagate.py speed --points 500000
python benchmarks/propagate.py speed --points 3000000 --no-baseline --memory
python benchmarks/propagate.py accuracy --points 10000 200000
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial import cKDTree

from geosam3d.core.arrays import Array
from geosam3d.propagate import HeatGeodesicKernel, knn_graph

K = 16
SHAPES = ("sheet", "ring", "roll")


def surface(shape: str, count: int, uneven: bool = False, seed: int = 0) -> tuple[Array, Array, float]:
    """Random points, their true distances from point 0, and their mean spacing. Uneven density varies tenfold."""
    u, v = np.random.default_rng(seed).random((2, count))
    if uneven:
        u = np.log1p(9 * u) / np.log(10)
    u[0] = v[0] = 0.4
    if shape == "ring":
        turn = np.abs(u - u[0])
        points = np.stack([np.cos(2 * np.pi * u), np.sin(2 * np.pi * u), 0 * u], 1)
        return points, 2 * np.pi * np.minimum(turn, 1 - turn), 2 * np.pi / count
    if shape == "sheet":
        return np.stack([u, v, 0 * u], 1), np.hypot(u - u[0], v - v[0]), count**-0.5
    angle, height = np.pi * np.sqrt(2.25 + 18 * u), 20 * v
    arc = (angle * np.hypot(1, angle) + np.arcsinh(angle)) / 2
    points = np.stack([angle * np.cos(angle), angle * np.sin(angle), height], 1)
    return points, np.hypot(arc - arc[0], height - height[0]), float(np.sqrt(20 * np.ptp(arc) / count))


def geodesic_error(shape: str, count: int, uneven: bool) -> float:
    """The median relative error beyond ten spacings from the seed."""
    points, truth, spacing = surface(shape, count, uneven)
    distances = HeatGeodesicKernel(knn_graph(points, K)).geodesic(np.arange(count) == 0)
    far = truth > 10 * spacing
    return float(np.median(np.abs(distances[far] / truth[far] - 1)))


def evidence(points: Array) -> dict[str, tuple[Array, Array | None]]:
    """Positive and negative weights for a disc on the unit sheet, from one click up to a noisy lifted mask."""
    random, count = np.random.default_rng(1), len(points)
    inside = np.hypot(points[:, 0] - 0.4, points[:, 1] - 0.4) < 0.2
    seen = (np.sin(20 * points[:, 0]) * np.sin(20 * points[:, 1]) < 0.5) * random.lognormal(0, 1, count)
    noisy = np.abs(inside - 0.3 * random.random(count))
    click, far_click = np.arange(count) == 0, np.arange(count) == points.sum(1).argmax()
    return {
        "one seed": (click, None),
        "two seeds": (click, far_click),
        "wide": (inside, np.hypot(points[:, 0] - 0.4, points[:, 1] - 0.4) > 0.5),
        "halves": (points[:, 0] < 0.2, points[:, 0] > 0.8),
        "dense": (seen * inside, seen * ~inside),
        "dense, all noisy": (seen * noisy, seen * (1 - noisy)),
    }


def scipy_laplacian(points: Array) -> Any:
    distances, nearest = (found[:, 1:] for found in cKDTree(points).query(points, K + 1, workers=-1))
    weights = np.exp(-0.5 * (distances / np.median(distances)) ** 2)
    adjacency = sparse.csr_array((weights.ravel(), nearest.ravel(), np.arange(len(points) + 1) * K), (len(points),) * 2)
    adjacency = adjacency.maximum(adjacency.T)
    return sparse.diags_array(adjacency.sum(axis=1)) - adjacency


def timed(name: str, work: Callable[[], Any], repeats: int) -> Any:
    """Print the median wall and CPU time of `work`, and return its result."""
    times, result = [], None
    for _ in range(repeats):
        result = None  # frees the last one first
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = 1000 * np.median(times, axis=0)
    print(f"  {name:<36}{wall:9.1f} ms wall{cpu:9.1f} ms CPU")
    return result


def speed(count: int, baseline: bool, repeats: int) -> None:
    points = surface("sheet", count)[0].astype(np.float32)
    kernel = timed("graph and kernel", lambda: HeatGeodesicKernel(knn_graph(points, K)), repeats)
    cases = evidence(points)
    for name, seeds in cases.items():
        timed(f"propagate_label, {name}", partial(kernel.propagate_label, *seeds), 3 * repeats)
    if baseline:
        system = (timed("SciPy graph", partial(scipy_laplacian, points), repeats) + sparse.eye_array(count)).tocsr()
        for name in ("one seed", "wide", "dense"):
            timed(f"SciPy CG, one solve, {name}", partial(cg, system, cases[name][0] * 1.0, rtol=1e-6), repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "accuracy"])
    parser.add_argument("--points", type=int, nargs="+", default=[500_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--baseline", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--memory", action="store_true", help="trace the peak of array memory, which slows the run")
    args = parser.parse_args()
    warm_up = surface("sheet", 1000)[0].astype(np.float32)
    HeatGeodesicKernel(knn_graph(warm_up)).propagate_label(*evidence(warm_up)["dense"])
    for count in args.points:
        print(f"{count:,} points")
        if args.what == "accuracy":
            for shape in SHAPES:
                even, uneven = (geodesic_error(shape, count, uneven) for uneven in (False, True))
                print(f"  {shape:<6} median error {even:.2%}, with uneven density {uneven:.2%}")
            continue
        if args.memory:
            tracemalloc.start()
        speed(count, args.baseline, args.repeats)
        if args.memory:
            print(f"  peak of array memory {tracemalloc.get_traced_memory()[1] / 1e9:.2f} GB")
            tracemalloc.stop()


if __name__ == "__main__":
    main()
