"""The facade over the layers below."""

from geosam3d.scene.build import reconstruct
from geosam3d.scene.inventory import Inventory, Item
from geosam3d.scene.scene import Scene

__all__ = ["Inventory", "Item", "Scene", "reconstruct"]
