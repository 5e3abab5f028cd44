"""Frozen networks behind small protocols. Importing this loads no runtime: neither torch nor OpenVINO.

    sam = Sam2()  # downloads if need be, checks the files, or raises ModelError
    logits, scores = sam.decode(sam.encode(rgb), points=[[[195.5, 235.5]]], labels=[[1]])

`Runtime("cpu", openvino=False, exact=True)` in place of a device's name picks torch and float32. OpenVINO is imported
without its model converter, whose import reports to an analytics service. A program that needs the converter too can
use `from openvino.tools.ovc import convert_model`.
"""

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
