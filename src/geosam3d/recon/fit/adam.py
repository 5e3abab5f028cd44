"""Adam over Gaussians, touching only those in view."""

from dataclasses import dataclass

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.lanes import LANES, load, root, store
from geosam3d.core.parallel import kernel, parallel_ranges
from geosam3d.render import Gradients
from geosam3d.render.project import LOG_SCALES, MEANS, OPACITY_LOGIT, QUATS, SH
from geosam3d.render.rasterize import packed_width

F = np.float32
MOMENTUM, MEMORY = F(0.8), F(0.98)  # short, since each Gaussian gets only a few hundred steps
MAX_PIXELS = F(16)  # a standard deviation stops growing here


@dataclass(frozen=True)
class Rates:
    """Step sizes. That of the means is in the pixels of the view that causes the step."""

    means: float
    log_scales: float
    quats: float
    opacity_logits: float
    colour: float
    sheen: float  # view-dependent colour


class Adam:
    """Changes `gaussians` in place."""

    def __init__(self, gaussians: Gaussians) -> None:
        self.gaussians = gaussians
        self._moments = np.zeros((len(gaussians), 2, packed_width(gaussians.sh.shape[1])), np.float32)
        self._decays = np.ones((len(gaussians), 2), np.float32)

    def replace_rows(self, gaussians: Gaussians, origins: Array) -> None:
        """Go on with other Gaussians, each taking over the state of the old row that it came from."""
        self.gaussians, self._moments, self._decays = gaussians, self._moments[origins], self._decays[origins]

    def step(self, gradients: Gradients, pixel_sizes: Array, rates: Rates) -> None:
        """`pixel_sizes` is the width of a pixel, in scene units, at each Gaussian in view."""
        g, sizes = self.gaussians, np.zeros(self._moments.shape[2], np.float32)
        sizes[MEANS:], sizes[LOG_SCALES:], sizes[QUATS:] = rates.means, rates.log_scales, rates.quats
        sizes[OPACITY_LOGIT], sizes[SH:], sizes[SH + 3 :] = rates.opacity_logits, rates.colour, rates.sheen
        columns = g.means, g.log_scales, g.quats, g.opacity_logits, g.sh.reshape(len(g), -1), g.scales, g.opacities
        state = self._moments, self._decays
        parallel_ranges(
            _step, len(gradients.rows), gradients.rows, gradients.packed, pixel_sizes, sizes, *state, *columns
        )


@kernel
def _step(
    start: int,
    stop: int,
    rows: Array,
    grads: Array,
    pixel_sizes: Array,
    sizes: Array,
    moments: Array,
    decays: Array,
    means: Array,
    log_scales: Array,
    quats: Array,
    opacity_logits: Array,
    sh: Array,
    scales: Array,
    opacities: Array,
) -> None:
    change = np.empty(len(sizes), np.float32)
    for at in range(start, stop):
        if grads[at, OPACITY_LOGIT] == 0:  # hidden
            continue
        row = np.uint32(rows[at])
        decays[row, 0] = max(decays[row, 0] * MOMENTUM, F(1e-9))
        decays[row, 1] = max(decays[row, 1] * MEMORY, F(1e-9))
        unbias = np.sqrt(F(1) - decays[row, 1]) / (F(1) - decays[row, 0])
        for first in range(0, len(sizes), LANES):
            # The small constants keep the moments clear of denormal floats, which are slow.
            grad = load(grads, (at, first))
            mean = load(moments, (row, 0, first)) * MOMENTUM + grad * (F(1) - MOMENTUM) + 1e-30
            square = load(moments, (row, 1, first)) * MEMORY + grad * grad * (F(1) - MEMORY) + 1e-16
            store(moments, (row, 0, first), mean)
            store(moments, (row, 1, first), square)
            store(change, (first,), mean / root(square) * load(sizes, (first,)) * unbias)
        for axis in range(3):
            means[row, axis] -= change[MEANS + axis] * pixel_sizes[at]
            scale = np.exp(log_scales[row, axis] - change[LOG_SCALES + axis])
            if scale < MAX_PIXELS * pixel_sizes[at] or scale < scales[row, axis]:
                log_scales[row, axis] -= change[LOG_SCALES + axis]
                scales[row, axis] = scale
        for part in range(4):
            quats[row, part] -= change[QUATS + part]
        opacity_logits[row] = min(opacity_logits[row] - change[OPACITY_LOGIT], F(6))
        opacities[row] = F(1) / (F(1) + np.exp(-opacity_logits[row]))
        for term in range(sh.shape[1]):
            sh[row, term] -= change[SH + term]
