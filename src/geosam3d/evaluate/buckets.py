"""What is wrong with each object's reconstruction, measured against the truth before any prompt.

An object's bucket is the first of these that holds, and else "clean". A scene's is the commonest fault, if a quarter of
its objects have it.

- dynamic: something moves in the capture.
- missing thin parts: over 25% of its thin surface has no Gaussian of its own within 2.5 cm.
- fused: over 2% of its edges lead to another object, the room aside.
- noisy depth: over 10% of its opacity lies more than 2.5 cm off the surface.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.evaluate.judges import SurfaceJudge
from geosam3d.geometry.neighbours import counts_within
from geosam3d.propagate import Graph

CLEAN, NOISY, MISSING, FUSED, DYNAMIC = BUCKETS = ("clean", "noisy depth", "missing thin parts", "fused", "dynamic")
ASTRAY = 0.025  # metres from the surface
# The signs from which an object falls in a bucket. The first that holds counts.
LIMITS = {MISSING: 0.25, FUSED: 0.02, NOISY: 0.1}


def signs(judge: SurfaceJudge, graph: Graph, node_labels: Array, things: Iterable[int]) -> dict[int, dict[str, float]]:
    """For each object: the share of its thin surface that has no Gaussian of its own, of its edges that lead to
    another object, and of its opacity that lies off the surface."""
    points = judge.surface.points[judge.scored]
    radius = 4 * np.median(judge.tree.query(points[:: len(points) // 2000 + 1], 3)[0][:, -1])

    def crowding(rows: Array) -> Array:
        return counts_within(judge.surface.points, points[rows], radius)

    flat = np.median(crowding(np.arange(0, len(points), len(points) // 2000 + 1)))
    (distances, nearest_label), (here, there) = judge.nearest_surface, node_labels[graph.edges()]
    found = {}
    for thing in things:
        rows = np.flatnonzero(judge.labels == thing)
        rows = rows[:: len(rows) // 2000 + 1]
        thin = rows[crowding(rows) < 0.6 * flat]
        lost = (judge.gaps[thin] > ASTRAY) | (judge.gaussian_labels[judge.nearest[thin]] != thing)
        opacities, reached = judge.opacities * (nearest_label == thing), there[here == thing]
        found[thing] = {
            MISSING: float(lost.mean()) if len(thin) > 0.03 * len(rows) else 0.0,
            FUSED: float(((reached > 0) & (reached != thing)).sum() / max(len(reached), 1)),
            NOISY: float(opacities[distances > ASTRAY].sum() / max(opacities.sum(), 1e-9)),
        }
    return found


def bucket_of(measured: dict[str, float], dynamic: bool) -> str:
    return DYNAMIC if dynamic else next((name for name, limit in LIMITS.items() if measured[name] > limit), CLEAN)


def scene_bucket(buckets: Iterable[str]) -> str:
    """The commonest fault, if a quarter of the objects have it."""
    counts = Counter(buckets)
    fault = max(BUCKETS[1:], key=counts.__getitem__)
    return fault if 4 * counts[fault] >= counts.total() > 0 else CLEAN
