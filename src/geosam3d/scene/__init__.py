"""The facade over the layers below."""

from geosam3d.scene.building import reconstruct
from geosam3d.scene.catalogue import Item
from geosam3d.scene.scene import Scene

__all__ = ["Item", "Scene", "reconstruct"]
