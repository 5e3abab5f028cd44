"""The views in which the mask model can be asked."""

from collections.abc import Callable
from functools import lru_cache

from geosam3d.core.prompts import Frame
from geosam3d.models import ImageEmbedding, MaskModel
from geosam3d.objects.prompter import Prompter
from geosam3d.objects.survey import Survey
from geosam3d.objects.visibility import Visibility
from geosam3d.recon.capture import Capture


class PromptViews:
    """The surveyed frames need only the decoder. Any other frame is encoded first, which takes seconds."""

    def __init__(
        self,
        scene: Capture,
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
        self.cameras = [scene.camera(frame) for frame in frames]
        self.visibility = lru_cache(8)(self._visibility)

    def surveyed(self, view: int) -> Prompter:
        return Prompter(view, self._survey.visibilities[view], self._model(), self._embedding(self._frames[view]))

    def other(self, frame: Frame) -> Prompter:
        """Its masks belong to one more view, after the survey's."""
        return Prompter(len(self._frames), self.visibility(frame), self._model(), self._embedding(frame))

    def _visibility(self, frame: Frame) -> Visibility:
        return Visibility.of(self._scene.nodes, self._scene.camera(frame), self._scene.device)
