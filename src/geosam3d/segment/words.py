"""What some words name."""

import numpy as np
from scipy.special import softmax

from geosam3d.core.arrays import Array
from geosam3d.objects.cues import Cues
from geosam3d.objects.hierarchy import OUTSIDE
from geosam3d.objects.masks import common_sizes
from geosam3d.objects.scores import Decision
from geosam3d.segment.candidates import Finder, Ranking

RIVAL = 0.03  # of the best match's chance, under which another thing is not one more of its kind


def named(finder: Finder, tracks: Array, fits: Cues) -> Ranking:
    """Those of `tracks` that the words name, given how well they fit each. Beliefs are against their naming nothing."""
    index, rows = finder.index, [finder.index.rows[track] for track in tracks]
    cues = fits | {
        "support": index.support[tracks],
        "log_views": np.log(index.cues["views"][tracks]),
        "bias": np.ones(len(tracks)),
    }
    with_nothing = {name: np.append(values, 0) for name, values in cues.items()}
    *chances, nothing = softmax(finder.scores.logits(Decision.TEXT, with_nothing, [*rows, np.zeros(0, np.int32)]))
    order = [at for at in np.argsort(chances)[::-1].tolist() if chances[at] > max(nothing, RIVAL * max(chances))]
    common = common_sizes([rows[at] for at in order], finder.table.pixels)
    nested = common > OUTSIDE * np.minimum(common.diagonal(), common.diagonal()[:, None])
    apart: list[int] = []
    for place in range(len(order)):  # a thing's parts, and what holds it, are not more things of its kind
        if not nested[place, apart].any():
            apart.append(place)
    beliefs = np.array([chances[order[place]] / (chances[order[place]] + nothing) for place in apart])
    matches = [finder.indexed(int(tracks[order[place]])) for place in apart]
    return Ranking(matches, beliefs)
