"""Per-Gaussian features, learned from 2D masks. Torch is imported when one of these names is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geosam3d.core.extras import require

if TYPE_CHECKING:
    from geosam3d.features.head import GaussianFeatureHead
    from geosam3d.features.train import TrainedFeatures, train_features

_MODULES = {"GaussianFeatureHead": "head", "TrainedFeatures": "train", "train_features": "train"}
__all__ = ["GaussianFeatureHead", "TrainedFeatures", "train_features"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require("torch", "The feature head")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
