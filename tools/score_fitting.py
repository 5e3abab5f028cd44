"""Weights from examples."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from geosam3d.core.arrays import Array
from geosam3d.objects.scores import Decision
from tools.score_examples import Example

SHRINKAGE = 0.005  # of weights on cues of unit variance
# The IoU that an option may lose against the best one, and still count a third as much.
TOLERANCE = {Decision.CLICK: 0.125, Decision.BOX: 0.06, Decision.CORRECTION: 0.2, Decision.TEXT: 0.2}
HOPELESS = 0.003  # what even the worst option counts, so that no one example can pull without bound
GOOD = 0.75  # confidence is the chance of this IoU or more


def fit(examples: Sequence[Example], names: Sequence[str], shrinkage: float = SHRINKAGE) -> dict[str, float]:
    """The weights of these cues, from examples of one decision."""
    cues = np.concatenate([np.column_stack([each.cues[name] for name in names]) for each in examples]).astype(float)
    constant = np.array([name == "bias" for name in names])
    scales = np.where(constant, 1, cues.std(0) + 1e-9)
    loss = (_calibration_loss if examples[0].decision == Decision.CONFIDENCE else _choice_loss)(examples)
    penalties = shrinkage * ~constant

    def objective(weights: Array) -> tuple[float, Array]:
        value, gradient = loss(cues @ (weights / scales))
        return value + penalties @ weights**2 / 2, gradient @ cues / scales + penalties * weights

    found = minimize(objective, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return {name: round(float(weight), 3) for name, weight in zip(names, found / scales, strict=True)}


def _choice_loss(examples: Sequence[Example]):
    """Minus the log of the chance of a good option. An example counts as far as it has one."""
    counts = np.array([len(each.ious) for each in examples])
    starts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(examples)), counts)
    ious = np.concatenate([each.ious for each in examples])
    best = np.maximum.reduceat(ious, starts)
    worth = np.exp((ious - best[owners]) / TOLERANCE[examples[0].decision]) + HOPELESS
    shares = best.clip(min=0) * [each.weight for each in examples]
    shares /= shares.sum()

    def loss(logits: Array) -> tuple[float, Array]:
        odds = np.exp(logits - np.maximum.reduceat(logits, starts)[owners])
        chances = odds / np.add.reduceat(odds, starts)[owners]
        gained = np.add.reduceat(chances * worth, starts)
        return -shares @ np.log(gained), shares[owners] * chances * (1 - worth / gained[owners])

    return loss


def _calibration_loss(examples: Sequence[Example]):
    good = 1.0 * (np.concatenate([each.ious for each in examples]) >= GOOD)

    def loss(logits: Array) -> tuple[float, Array]:
        return float(np.mean(np.logaddexp(0, logits) - good * logits)), (expit(logits) - good) / len(good)

    return loss
