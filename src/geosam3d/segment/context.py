"""What segmentation needs of a scene."""

from typing import Protocol

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.prompts import Frame
from geosam3d.features.nodes import Nodes


class SceneView(Protocol):
    @property
    def nodes(self) -> Nodes: ...

    @property
    def upright(self) -> Array: ...

    @property
    def keyframes(self) -> list[int]: ...

    def camera(self, frame: Frame) -> Camera: ...

    def picture(self, frame: Frame, max_pixels: int | None = None) -> Array: ...

    def is_held_out(self, frame: Frame) -> bool: ...
