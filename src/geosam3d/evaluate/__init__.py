"""The paper's study: operators, prompts and reconstructions, scored against ground truth."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from geosam3d.core.extras import require

if TYPE_CHECKING:
    from geosam3d.evaluate.pipeline import evaluate

__all__ = ["evaluate"]


def __getattr__(name: str) -> Any:
    """Loaded at first use, so that the metrics and the loaders can be imported alone."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require("evaluate", "The evaluation")
    return getattr(import_module(f"{__name__}.pipeline"), name)
