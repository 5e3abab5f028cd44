"""Frozen networks behind small protocols. Importing this loads no runtime: neither torch nor OpenVINO."""

from geosam3d.models.depth_anything import DepthAnything
from geosam3d.models.device import DEVICES, resolve_device
from geosam3d.models.protocols import DepthPrior, ImageEmbedding, ImageTextModel, MaskModel, PointLabel
from geosam3d.models.runtime import Runtime
from geosam3d.models.sam2 import Sam2
from geosam3d.models.siglip import Siglip

__all__ = [
    "DEVICES",
    "DepthAnything",
    "DepthPrior",
    "ImageEmbedding",
    "ImageTextModel",
    "MaskModel",
    "PointLabel",
    "Runtime",
    "Sam2",
    "Siglip",
    "resolve_device",
]
