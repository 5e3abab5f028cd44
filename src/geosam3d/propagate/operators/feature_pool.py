"""Heat in feature space: evidence flows between points that are alike, however far apart they lie.

A few wrong seeds on an outline would otherwise claim all the hidden floor behind an object, since no other seed is
nearer. The floor's features are those of the floor in view, which is negative.
"""

from itertools import islice, takewhile

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.geometry.samples import farthest_points
from geosam3d.propagate.cloud import Cloud, Propagator
from geosam3d.propagate.operators.shared import LOUDEST, Search, in_typical_units

POOLING: Search = {"fill": (0, 0.05, 0.1, 0.2, 0.35, 0.45, 0.5), "spread": (0.05, 0.1, 0.15, 0.2, 0.3)}
_ANCHORS, _SAMPLE = 128, 8192
_SAME = 0.0141  # the distance within which two features need one anchor
_SILENCE = 0.01  # what each point counts against its anchor, so that one seed cannot claim a whole wall


def with_pooling(propagate: Propagator, cloud: Cloud, fill: float, spread: float) -> Propagator:
    """`propagate`, with up to `fill` typical seeds added to each point for the side that its features favour.

    The more evidence a point has of its own, the less it gets, or a clear outline would drift. And nothing is added
    unless the features single out most of the positive evidence, which they do not for a part, or for a thing that
    they were never shown.
    """
    features = cloud.features.astype(np.float32)
    anchors = _far_apart(features[:: len(features) // _SAMPLE + 1])
    halves = 0.5 * np.square(anchors).sum(1)
    owners = np.concatenate(
        [(some @ anchors.T - halves).argmax(1) for some in np.array_split(features, len(features) // _SAMPLE + 1)]
    )
    flow = np.exp((anchors @ anchors.T - halves - halves[:, None]) / spread**2)
    silence = _SILENCE * np.bincount(owners, minlength=len(anchors))
    guessed = np.flatnonzero(False if cloud.unseen is None else cloud.unseen)

    def pooled(positive: Array, negative: Array) -> Array:
        positive, negative = in_typical_units(positive, negative, 1)
        voice = LOUDEST / np.maximum(positive + negative, LOUDEST)
        ours, theirs = (np.bincount(owners, side * voice, len(anchors)) for side in (positive, negative))
        leaning = (flow @ (ours - theirs - silence)) / (flow @ (ours + theirs + silence) + 1e-30)
        explained = ours[leaning > 0].sum() / ours.sum()
        added = (fill * np.clip((explained - 0.5) / 0.3, 0, 1) * leaning**3).astype(np.float32)[owners]
        added *= (1 - positive - negative).clip(min=0)
        added[guessed] = 0
        labels = propagate(positive + added.clip(min=0), negative - added.clip(max=0))
        # What is added against all the other points can together outweigh a tiny thing, which no evidence opposed.
        return labels if labels.max() > 0.5 or not added.any() else propagate(positive, negative)

    return pooled if fill else propagate


def _far_apart(features: Array) -> Array:
    """Rows that cover the features evenly, so that a small object gets an anchor as a wall does."""
    farthest = islice(farthest_points(features, np.full(len(features), np.inf, np.float32)), _ANCHORS)
    return features[[row for row, _ in takewhile(lambda taken: taken[1] >= _SAME, farthest)]]
