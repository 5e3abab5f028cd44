"""Depth from a single-image network, brought to the scale of the triangulated depth."""

import numpy as np

from geosam3d.core.arrays import Array

MIN_ANCHORS = 200
MAX_ERROR = 0.1  # median share by which an aligned prior may miss the measured depth


def align_prior(prior: Array, measured: Array) -> Array | None:
    """Scale and shift `prior` onto `measured`, both inverse depth, the latter 0 where unknown.

    Gives None where too little was measured or the prior does not fit it: it is then better left out.
    """
    known = measured > 0
    if known.sum() < MIN_ANCHORS:
        return None
    rows = np.column_stack([prior[known], np.ones(known.sum())]) / measured[known, None]
    weights = np.ones(len(rows))
    for _ in range(10):
        scale, shift = np.linalg.lstsq(rows * weights[:, None], weights)[0]
        errors = np.abs(rows @ (scale, shift) - 1)
        weights = 1 / np.hypot(errors, 0.01)
    if scale <= 0 or np.median(errors) > MAX_ERROR:
        return None
    return np.asarray(np.maximum(scale * prior + shift, 0.1 * measured[known].min()), np.float32)
