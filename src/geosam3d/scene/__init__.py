"""The facade over the layers below."""

from typing import TYPE_CHECKING, Any

from geosam3d.scene.inventory import Inventory, Item
from geosam3d.scene.scene import Scene

if TYPE_CHECKING:
    from geosam3d.scene.build import reconstruct

__all__ = ["Inventory", "Item", "Scene", "reconstruct"]


def __getattr__(name: str) -> Any:
    """Opening a scene does without the code that makes one."""
    if name != "reconstruct":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from geosam3d.scene.build import reconstruct

    return reconstruct
