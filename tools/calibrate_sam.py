"""Measure the inputs of SAM 2's linear layers, so that they can run in 8 bits: python -m tools.calibrate_sam

The pictures are those that scikit-image ships, and frames of the demo clip. No capture that is scored is among them.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from skimage import data

from geosam3d import DEMO_CLIP
from geosam3d.core.arrays import Array
from geosam3d.io.footage import open_footage
from geosam3d.models import Runtime, Sam2
from geosam3d.models.runtime.on_torch import TorchOps
from geosam3d.models.runtime.ops import Tensor
from geosam3d.models.sam2 import CALIBRATION, fingerprint

LEAST_ROWS = 256  # a layer with fewer is not worth it
EXACT = "level"  # the encoder's outputs, which cost little
CLICKS = 4


def pictures() -> Iterator[Array]:
    yield from (data.astronaut(), data.coffee(), data.chelsea(), data.rocket(), data.stereo_motorcycle()[0])
    yield np.dstack([data.camera()] * 3)
    yield from (picture for _, picture in open_footage(DEMO_CLIP).read([0, 30]))


def main() -> None:
    seen: dict[str, list[Array]] = defaultdict(list)
    linear = TorchOps.linear

    def watched(ops: TorchOps, x: Tensor, layer: str) -> Tensor:
        if len(rows := x.reshape(-1, x.shape[-1])) >= LEAST_ROWS and not layer.startswith(EXACT):
            seen[layer].append(torch.stack([rows.amin(0), rows.mean(0), rows.amax(0)]).numpy())
        return linear(ops, x, layer)

    TorchOps.linear = watched
    sam, rng = Sam2(device=Runtime("cpu", exact=True)), np.random.default_rng(0)
    for picture in pictures():
        points = rng.uniform(0, picture.shape[1::-1], (2 * CLICKS, 2, 2))
        sam.decode(sam.encode(picture), np.sort(points, axis=1), [[1, -1], [2, 3]] * CLICKS)
    ranges = [np.stack([np.min(each, 0)[0], np.mean(each, 0)[1], np.max(each, 0)[2]]) for each in seen.values()]
    np.savez(
        CALIBRATION,
        fingerprint=fingerprint(sam.checkpoint.weights),
        layers=np.array(list(seen)),
        ranges=np.hstack(ranges).astype(np.float16),
        ends=np.cumsum([each.shape[1] for each in ranges]),
    )


if __name__ == "__main__":
    main()
