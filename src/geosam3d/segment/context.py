"""What segmentation needs of a scene."""

from typing import Protocol

from geosam3d.core.camera import Camera
from geosam3d.core.prompts import Frame
from geosam3d.objects.nodes import Nodes


class SceneView(Protocol):
    @property
    def nodes(self) -> Nodes: ...

    @property
    def device(self) -> str: ...

    def camera(self, frame: Frame) -> Camera: ...
