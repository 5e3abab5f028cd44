"""The measures, on plain arrays.

Means are over objects, each the mean over its prompts. Without a true surface, IoU and leakage are those in 2D.

- mIoU: over the true surface that three frames see, less what lies within 1.45 cm of another object. A point takes the
  label of the nearest Gaussian within 5 cm whose opacity is 0.1 or more. Cameras align the scene with the truth. "By
  class" averages each name first.
- blended: the mIoU of the operator's answer mixed with the votes, as the product does, but without its last steps,
  which drop far-off pieces and enforce the clicks.
- AP25, AP50, and AP over the thresholds 0.5 to 0.95: predictions are ranked by their IoU with their own seeds, or for
  the product by its confidence.
- 2D IoU: pooled over up to 12 held-out frames. "By view" averages the frames, as LERF-Mask does.
- boundary F: outlines in those frames that match within 0.8% of the diagonal.
- leakage: the share of the selected surface that belongs to something else; 1 if nothing is selected.
- variance: of one object's IoU over its prompts.
- disconnected: the share of masks whose largest piece on the graph holds under 90% of them.
- edges across objects: among those whose ends are both within 5 cm of the surface, by count and by weight.
- time and memory: wall time, and the resident memory of the process and its children, sampled every 20 ms.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.propagate import Graph

AVERAGED_THRESHOLDS = np.arange(50, 100, 5) / 100
BOUNDARY_SLACK = 0.008  # of the picture's diagonal, as in the DAVIS benchmark
WHOLE = 0.9  # a mask is disconnected if its largest piece holds less of it than this


def iou(shared: float, selected: float, true: float) -> float:
    """From the sizes of the overlap, the selection and the object."""
    return float(shared / (selected + true - shared)) if shared else 0.0


def leakage(shared: float, selected: float) -> float:
    """The share of a selection that belongs to something else. An empty one counts as all wrong."""
    return float(1 - shared / selected) if selected else 1.0


def average_precision(ious: Sequence[float], confidences: Sequence[float], threshold: float) -> float:
    """The area under the interpolated precision-recall curve, for one prediction to each object.

    A prediction is a hit if its IoU with the prompted object reaches `threshold`. Equal confidences enter together.
    """
    _, rank = np.unique(np.negative(confidences), return_inverse=True)
    hits = np.bincount(rank, np.asarray(ious) >= threshold)
    precision = hits.cumsum() / np.bincount(rank).cumsum()
    return float(hits @ np.maximum.accumulate(precision[::-1])[::-1] / len(ious))


def prompt_variance(ious_by_object: Sequence[Sequence[float]]) -> float | None:
    """The mean, over objects that have several prompts, of the variance of their IoU."""
    variances = [np.var(ious) for ious in ious_by_object if len(ious) > 1]
    return float(np.mean(variances)) if variances else None


def boundary_f(predicted: Array, true: Array, slack: float | None = None) -> float:
    """The F-score of two (H, W) masks' outlines, which match within `slack` pixels. The frame's edge is none."""
    slack = BOUNDARY_SLACK * float(np.hypot(*true.shape)) if slack is None else slack
    x, y, width, height = cv2.boundingRect((predicted | true).view(np.uint8))
    window = np.s_[max(y - 1, 0) : y + height + 1, max(x - 1, 0) : x + width + 1]
    ours, theirs = _outline(predicted[window]), _outline(true[window])
    if not (ours.any() and theirs.any()):
        return float(np.array_equal(predicted, true))
    precision, recall = (_distance_to(theirs)[ours] <= slack).mean(), (_distance_to(ours)[theirs] <= slack).mean()
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0


def is_disconnected(mask: Array, graph: Graph) -> bool:
    """Whether a mask (N,) falls apart on the graph, by more than a few strays."""
    return bool(mask.any()) and graph.largest_piece(np.flatnonzero(mask), np.ones(len(mask))) < WHOLE


def crossing_edges(graph: Graph, labels: Array) -> tuple[Array, Array]:
    """(E,) bool twice: the edges whose ends have different `labels`, and those where both are known (not -1)."""
    first, second = labels[graph.edges()]
    known = (first >= 0) & (second >= 0)
    return known & (first != second), known


def crossing_share(graph: Graph, labels: Array, weighted: bool = False) -> float:
    """The share of edges, or of their weight, that joins one object to another."""
    crossing, known = crossing_edges(graph, labels)
    weights = graph.weights.astype(float) if weighted else np.ones(len(known))
    return float(weights[crossing].sum() / max(weights[known].sum(), 1e-30))


def _outline(mask: Array) -> Array:
    inner = cv2.erode(mask.astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    return np.asarray(mask & (inner == 0))


def _distance_to(pixels: Array) -> Array:
    return cv2.distanceTransform((~pixels).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
