"""Where to click, so that a few clicks in each view find everything."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.geometry.neighbours import KDTree
from geosam3d.objects.masks import Probe
from geosam3d.objects.prompter import Prompter

COLOUR_WEIGHT = 0.25  # black against white counts as this share of the viewing distance
_BATCHES, _SAMPLE = 4, 6000


class Explorer:
    """Chooses clicks: far in place and colour from every earlier click, in this view above all."""

    def __init__(self, gaussians: Gaussians) -> None:
        self._gaussians = gaussians
        self._clicked: list[int] = []

    def explore(self, prompter: Prompter, eye: Array, clicks: int) -> list[Probe]:
        """Click in a few batches. A spot that a mask already explains is less likely to be chosen."""
        visibility = prompter.visibility
        clicks = min(clicks, len(visibility.rows) // 24)
        if clicks < _BATCHES:
            return []
        solid = np.flatnonzero(visibility.weights > np.median(visibility.weights) / 2)
        sample = solid[:: max(1, len(solid) // _SAMPLE)]
        rows, places = visibility.rows[sample], visibility.places[sample]
        distance = np.median(np.linalg.norm(self._gaussians.means[rows] - eye, axis=1))
        traits = self._traits(rows, distance)
        # Gaussians crowd where there is detail, so their density says where small things are.
        crowding = 1 / (KDTree(traits).query(traits, k=12)[0][:, -1] + 1e-4)
        appeal = (crowding / np.median(crowding)).clip(max=3) ** 0.5
        if self._clicked:
            earlier = KDTree(self._traits(np.array(self._clicked), distance))
            appeal *= (earlier.query(traits)[0] + 0.01).clip(max=0.06)
        gaps, probes = np.full(len(sample), 0.5), []
        for batch in np.array_split(np.arange(clicks), _BATCHES):
            chosen = []
            for _ in batch:
                chosen.append(int((gaps * appeal).argmax()))
                gaps = np.minimum(gaps, np.linalg.norm(traits - traits[chosen[-1]], axis=1))
            self._clicked += rows[chosen].tolist()
            found = prompter.click(places[chosen], rows[chosen])
            explained = np.zeros(len(self._gaussians), bool)
            for probe in found:
                explained[max(probe.readings, key=lambda mask: mask.quality).rows] = True
            appeal[explained[rows]] *= 0.5
            probes += found
        return probes

    def _traits(self, rows: Array, distance: float) -> Array:
        return np.column_stack([self._gaussians.means[rows] / distance, COLOUR_WEIGHT * self._gaussians.colors[rows]])
