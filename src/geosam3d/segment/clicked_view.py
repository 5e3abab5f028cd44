"""A correction as its author saw it: where the click lies in the picture of the selection."""

from collections.abc import Sequence

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.geometry.pixels import inset
from geosam3d.objects.cues import Cues
from geosam3d.objects.visibility import PIXELS
from geosam3d.render import rasterize
from geosam3d.render.picture import to_masks
from geosam3d.segment.context import SceneView
from geosam3d.segment.spots import Spot

RIM = 0.1  # of the selection's radius: the width of its outline


class ClickedView:
    def __init__(self, scene: SceneView, spot: Spot, held: Array) -> None:
        camera = spot.camera.within(PIXELS // 2)
        self.spot = spot
        self._nodes = scene.nodes
        self._rendering = rasterize(scene.nodes.scene, camera, device=scene.device)
        self._pixel = tuple((spot.place[::-1] * (camera.height, camera.width)).astype(int))
        [self._before] = self._masks([held])
        self._gap = inset(self._before != spot.positive)[self._pixel]
        radius = np.sqrt(self._before.sum() / np.pi)
        self.on_outline = float(np.exp(-self._gap / (RIM * radius + 1)))  # 1 there, and 0 far from it

    def cues(self, selections: Sequence[Array]) -> Cues:
        """Of the pixels that each of some (M,) bool selections would change."""
        depths = [inset(after != self._before) for after in self._masks(selections)]
        return {
            # People click in the middle of what is wrong.
            "centred": np.array([(each[self._pixel] + 1) / (each.max() + 1) for each in depths]),
            "sprawl": np.log([np.count_nonzero(each) / (self._gap + 1) ** 2 + 3 for each in depths]),
        }

    def _masks(self, selections: Sequence[Array]) -> Array:
        return to_masks(self._rendering, np.column_stack([self._nodes.spread(each) for each in selections]))
