"""The views in which the mask model can be asked."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.prompts import Frame
from geosam3d.models import ImageEmbedding, MaskModel
from geosam3d.objects.prompter import Prompter
from geosam3d.objects.survey import Survey
from geosam3d.objects.visibility import Visibility
from geosam3d.segment.context import SceneView
from geosam3d.segment.spots import Spot

NEAR_DEGREES = 10  # views within this angle of a click's are about equally good stand-ins for it


class Views:
    """The surveyed frames need only the decoder. Any other frame is encoded first, which takes seconds."""

    def __init__(
        self,
        scene: SceneView,
        frames: list[int],
        survey: Survey,
        model: Callable[[], MaskModel],
        embedding: Callable[[Frame], ImageEmbedding],
    ) -> None:
        self._scene = scene
        self._survey = survey
        self._model = model
        self._embedding = embedding
        self._frames = frames
        self._cameras = [scene.camera(frame) for frame in frames]
        self.visibility = lru_cache(8)(self._visibility)

    def surveyed(self, view: int) -> Prompter:
        return Prompter(view, self._survey.visibilities[view], self._model(), self._embedding(self._frames[view]))

    def other(self, frame: Frame) -> Prompter:
        """Its masks belong to one more view, after the survey's."""
        return Prompter(len(self._frames), self.visibility(frame), self._model(), self._embedding(frame))

    def showing(self, spot: Spot) -> list[tuple[int, Array]]:
        """The surveyed views that show a spot, with its place in each. First come those most like its own."""
        point, weights = spot.point(self._survey.points), self._survey.table.weights[spot.rows]
        shown = spot.weights @ (weights / (weights.max(1, keepdims=True) + 1e-6))
        rays = np.array([camera.position - point for camera in [spot.camera, *self._cameras]])
        rays /= np.linalg.norm(rays, axis=1, keepdims=True) + 1e-30
        angles = np.degrees(np.arccos((rays[1:] @ rays[0]).clip(-1, 1)))
        order = np.argsort(-shown / (angles + NEAR_DEGREES), kind="stable").tolist()
        cameras = [(view, self._cameras[view]) for view in order if shown[view] > 0]
        return [
            (view, camera.project(point)[0] / (camera.width, camera.height))
            for view, camera in cameras
            if camera.sees(point)
        ]

    def _visibility(self, frame: Frame) -> Visibility:
        return Visibility.of(self._scene.nodes, self._scene.camera(frame), self._scene.device)
