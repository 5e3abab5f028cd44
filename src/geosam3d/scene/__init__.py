"""The facade over the layers below."""

from geosam3d.scene.build import reconstruct
from geosam3d.scene.inventory import Item
from geosam3d.scene.scene import Scene

__all__ = ["Item", "Scene", "reconstruct"]
