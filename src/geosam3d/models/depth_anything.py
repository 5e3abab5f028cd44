"""Depth from a single image, with Depth Anything through transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from geosam3d.core.arrays import Array
from geosam3d.core.errors import ModelError
from geosam3d.core.extras import require
from geosam3d.core.gpu import run_on
from geosam3d.models.checkpoint import Family
from geosam3d.models.device import resolve_device
from geosam3d.models.pixels import IMAGENET, normalised

_FAMILY = Family("Depth Anything", ("depth_anything",))
_NEAREST_METRES = 1e-3


class DepthAnything:
    """A `DepthPrior`. Making one fetches and checks its files; the network loads at first use."""

    DEFAULT = "depth-anything/Depth-Anything-V2-Small-hf"

    def __init__(self, source: str | Path = DEFAULT, device: str = "auto") -> None:
        require("depth", "The depth prior")
        self.device = resolve_device(device)
        self.checkpoint = _FAMILY.open(source)

    def predict(self, rgb: Array) -> Array:
        return run_on(self.device, partial(self._predict, rgb))

    def _predict(self, rgb: Array, device: str) -> Array:
        import torch

        config, size = self._network.config, rgb.shape[:2]
        # As in training: the shorter side at the backbone's size, and whole patches.
        patches_a_pixel = config.backbone_config.image_size / config.patch_size / max(1, min(size))
        height, width = (config.patch_size * round(side * patches_a_pixel) for side in size)
        pixels = torch.from_numpy(normalised(rgb, width, height, IMAGENET, Image.Resampling.BICUBIC))
        network = self._network.to(device)
        with torch.inference_mode():
            predicted = network(pixels.permute(0, 3, 1, 2).to(device)).predicted_depth.cpu()
            if config.depth_estimation_type == "metric":
                predicted = 1 / predicted.clamp(min=_NEAREST_METRES)
            return np.asarray(torch.nn.functional.interpolate(predicted[None], size, mode="bilinear")[0, 0].numpy())

    @cached_property
    def _network(self) -> Any:
        import torch
        from transformers import DepthAnythingForDepthEstimation

        folder = self.checkpoint.folder
        mismatch = f"The weights in {folder} do not fit its config.json. Download both again."
        architecture: Any = DepthAnythingForDepthEstimation
        try:
            with _quiet_transformers():
                network, report = architecture.from_pretrained(
                    folder,
                    dtype=torch.float32,
                    use_safetensors=True,
                    local_files_only=True,
                    output_loading_info=True,
                    attn_implementation="eager" if self.device == "mps" else None,  # its fused one gets strided inputs
                )
        except (OSError, ValueError, RuntimeError) as error:
            raise ModelError(mismatch) from error
        if report["missing_keys"]:  # transformers would fill them with random numbers
            raise ModelError(mismatch)
        return network.eval()


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
