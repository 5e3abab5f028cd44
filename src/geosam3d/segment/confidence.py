"""How likely a selection is to be right, and why not."""

import numpy as np
from scipy.special import expit

from geosam3d.core.arrays import Array
from geosam3d.objects.scores import Decision, Scores
from geosam3d.segment.drafts import Draft

LOW = 0.6
CAUSES = {
    "belief": "The prompt could as well mean a part, a larger whole or a neighbour. Add a click, or draw a box.",
    "views": "Few views show it, so its far side is a guess. Film it from more sides, or prompt it in more frames.",
    "agreement": "The views disagree on its outline, so it is probably thin, shiny or fused with a neighbour. "
    "Film it closer, or correct it with clicks.",
}


def assess(draft: Draft, pixels: Array, mask_views: int, scores: Scores) -> tuple[float, str | None]:
    """The chance that it is the thing that was meant, and the likeliest cause if that is low."""
    mask = draft.probability > 0.5
    weights = pixels + 1e-6
    shares = np.array([weights[each.rows] @ mask[each.rows] for each in draft.sources])

    def cue(name: str, otherwise: float) -> float:
        return (
            float(np.average([each.cues[name] for each in draft.sources], weights=shares + 1e-9))
            if draft.sources
            else otherwise
        )

    views = max(mask_views, cue("views", 1))
    crispness = weights @ np.where(mask, draft.probability, 0) / (weights @ np.maximum(draft.probability, mask) + 1e-9)
    cues = {
        "bias": 1,
        "belief": draft.belief,
        "views": views / (views + 3),
        "agreement": cue("agreement", views / (views + 2)),
        "offered": cue("offered", views / (views + 2)),
        "quality": cue("quality", 0.9),
        "cropped": cue("cropped", 0) ** 0.5,
        "crispness": float(crispness),
        "explained": min(1, shares.sum() / (weights @ mask + 1e-9)) if draft.sources else 1,
    }
    logits = scores.logits(Decision.CONFIDENCE, {name: np.array([value]) for name, value in cues.items()}, [draft.rows])
    confidence = float(expit(logits[0]))
    return confidence, CAUSES[min(CAUSES, key=cues.__getitem__)] if confidence < LOW else None
