"""Per-Gaussian features, learned from 2D masks. Torch is imported when one of these names is first used.

    graph = knn_graph(gaussians.means)
    trained = train_features(gaussians, graph, masks)
    graph = graph.reweighted(colors=gaussians.colors, features=trained.features, bandwidths=trained.bandwidths)
    kernel = HeatGeodesicKernel(graph, trained.heat_time)

`masks` holds one (indices, labels, weights) for each view: the visible Gaussians, the mask that each falls in or -1,
and its confidence. Labels need not agree between views. On the CPU, a `seed` and a thread count fix the result.

The loss has the paper's three terms: contrast within a view, smoothness along edges, and a boundary term. The sketch of
the masks is hidden for part of each batch, so that Gaussians that no view saw get features too.
"""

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
