"""How likely a selection is to be right, and why not."""

import numpy as np
from scipy.special import expit

from geosam3d.core.arrays import Array
from geosam3d.objects.scores import Decision, Scores
from geosam3d.segment.drafts import Draft

LOW = 0.6
ENOUGH_VIEWS = 3
FEW_VIEWS = "Few views show it, so its far side is a guess. Film it from more sides, or prompt it in more frames."
AMBIGUOUS = "The prompt could as well mean a part, a larger whole or a neighbour. Add a click, or draw a box."
DISAGREEING = "The views disagree on its outline, as for thin, shiny or fused things. Film it closer, or add clicks."


def assess(draft: Draft, pixels: Array, mask_views: int, scores: Scores) -> tuple[float, str | None]:
    """The chance that it is good, and the likeliest cause if that is low. `mask_views` had the user's own masks."""
    offered = mask_views / (mask_views + 2)  # without a track, each mask counts as a click that offers it
    views = float(mask_views)
    if draft.sources:
        shares = [pixels[each.rows] @ draft.probability[each.rows] + 1e-9 for each in draft.sources]
        offered = max(offered, np.average([each.cues["offered"] for each in draft.sources], weights=shares))
        views += np.average([each.cues["views"] for each in draft.sources], weights=shares)
    cues = {"bias": np.ones(1), "belief": np.array([draft.belief]), "offered": np.array([offered])}
    confidence = float(expit(scores.logits(Decision.CONFIDENCE, cues, [draft.rows])[0]))
    if confidence >= LOW:
        return confidence, None
    return confidence, FEW_VIEWS if views < ENOUGH_VIEWS else AMBIGUOUS if draft.belief < offered else DISAGREEING
