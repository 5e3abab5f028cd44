"""Time and memory against the number of Gaussians, on the chair and its floor."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from geosam3d.core.plugins import plugin_key
from geosam3d.evaluate.bench import Row
from geosam3d.evaluate.data.topology import build_shape
from geosam3d.evaluate.meter import Meter
from geosam3d.evaluate.shapes import orbit
from geosam3d.evaluate.store import Store
from geosam3d.geometry.nodes import Nodes
from geosam3d.objects.masks import LiftedMask, votes
from geosam3d.objects.visibility import Visibility
from geosam3d.propagate import Cloud, Operator
from geosam3d.propagate.operators import prepared
from geosam3d.render import rasterize
from geosam3d.render.picture import to_masks

SIZES = (10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000)
_REPEATS = 3


def scaling(sizes: Sequence[int], operators: Mapping[str, Operator], seed: int, store: Store) -> Iterator[Row]:
    """A row for each size and stage. Every Gaussian is a node here, though the product stops at 300,000."""
    keys = {name: plugin_key(operator) for name, operator in operators.items()}
    for size in sizes:
        yield from store.record(("scaling", size, seed, keys), partial(_measure, size, operators, seed))


def _measure(size: int, operators: Mapping[str, Operator], seed: int) -> list[Row]:
    _stages(500, operators, seed)  # loads the kernels
    repeats = [_stages(size, operators, seed) for _ in range(_REPEATS if size <= 300_000 else 1)]
    return [
        {"gaussians": size, "stage": stage}
        | {measure: float(np.median([each[stage][measure] for each in repeats])) for measure in ("seconds", "peak_mb")}
        for stage in repeats[0]
        if stage
    ]


def _stages(size: int, operators: Mapping[str, Operator], seed: int) -> dict[str, dict[str, float]]:
    random, meter = np.random.default_rng(seed), Meter()
    (camera,), shape = orbit(1, random), build_shape("chair on a floor", size, random)
    gaussians, chair = shape.gaussians, shape.labels == 1
    # Stand-ins for learned features, which are only timed: two directions, with noise.
    features = 0.02 * random.standard_normal((len(chair), 16), np.float32)
    features[:, 0] += chair
    features[:, 1] += ~chair
    cloud = Cloud(gaussians.means, gaussians.colors, features.astype(np.float16))
    with meter.running("lift a view"):
        visibility = Visibility.of(Nodes.of(gaussians, len(gaussians)), camera)
        seeds = votes(len(cloud), [visibility], [LiftedMask(0, visibility.rows[chair[visibility.rows]])])
        meter.begin("graph")
        cloud.graph()
        for name, operator in operators.items():
            meter.begin(f"prepare: {name}")
            propagate = prepared(operator, cloud)
            meter.begin(f"solve: {name}")
            propagate(*seeds)
            meter.begin("")
            del propagate
        meter.begin("render a mask")
        to_masks(rasterize(gaussians, camera), chair)
    return meter.stages
