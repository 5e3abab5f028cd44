"""Click or name an object in a video and get it in 3D."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geosam3d.core.threads  # noqa: F401  (before NumPy loads)
from geosam3d.core.camera import Camera
from geosam3d.core.errors import GeoSamError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.progress import Notice, Progress, Snapshot, Stage
from geosam3d.core.prompts import Box, Box3D, Click, Lasso, Mask, Scribble, Text
from geosam3d.core.report import QualityReport
from geosam3d.core.selection import Selection
from geosam3d.export.kinds import KINDS as EXPORT_KINDS
from geosam3d.io.splats import read_splat, write_splat

if TYPE_CHECKING:
    from geosam3d.scene import Inventory, Item, Scene, reconstruct

DEMO_CLIP = Path(__file__).parent / "demo" / "clip.mp4"

__all__ = [
    "DEMO_CLIP",
    "EXPORT_KINDS",
    "Box",
    "Box3D",
    "Camera",
    "Click",
    "Gaussians",
    "GeoSamError",
    "Inventory",
    "Item",
    "Lasso",
    "Mask",
    "Notice",
    "Progress",
    "QualityReport",
    "Scene",
    "Scribble",
    "Selection",
    "Snapshot",
    "Stage",
    "Text",
    "read_splat",
    "reconstruct",
    "write_splat",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """The facade loads at its first use, so that `--help` and the pose worker start without Numba or torch."""
    if name in __all__:
        return getattr(import_module("geosam3d.scene"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
