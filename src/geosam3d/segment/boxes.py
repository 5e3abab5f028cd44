"""What a box is drawn round."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.prompts import Frame
from geosam3d.core.rectangles import overlap
from geosam3d.objects.cues import stacked
from geosam3d.objects.scores import Decision
from geosam3d.segment.candidates import NOTHING, Finder, Ranking

GOOD_FIT = 0.75  # the IoU of a box with some track's, under which the mask model is asked in the box's own frame
SLACK = 0.1  # of a box's size: how far outside it still counts as in it
CONSIDERED = 24  # tracks, of those that have most in the box and least outside


def boxed(finder: Finder, frame: Frame, box: Array) -> Ranking:
    """The things whose visible extent may be `box`, in shares of the picture. Each is whole, and never a slice."""
    view = finder.views.visibility(frame)
    slack = SLACK * (box[2:] - box[:2])
    within = ((view.places >= box[:2] - slack) & (view.places <= box[2:] + slack)).all(1)
    inside, outside = (view.weights[side] @ finder.by_node[view.rows[side]] for side in (within, ~within))
    filling = inside * (inside / (inside + outside + 1e-6)) ** 4
    tracks = np.argsort(-filling, kind="stable")[:CONSIDERED]
    candidates = [finder.indexed(track) for track in tracks[filling[tracks] > 0].tolist()]

    def cues_of(rows: Array) -> dict[str, float]:
        shown = view.positions(rows)
        held = shown[within[shown]]
        if not len(held):
            return {"fit": 0, "held": 0}
        # Strays far outside would stretch the bounds, so they count by their weight instead.
        return {
            "fit": float(overlap(view.bounds(view.rows[held]), box)),
            "held": float(view.weights[held].sum() / view.weights[shown].sum()),
        }

    placed = [cues_of(each.rows) for each in candidates]
    if max((each["fit"] * each["held"] ** 2 for each in placed), default=0) < GOOD_FIT:
        prompter = finder.views.other(frame)
        table = finder.table.extended(prompter.box(box[None]), [prompter.visibility])
        if new := finder.followed(table, len(table.masks) - 1):
            candidates.append(new)
            placed.append(cues_of(new.rows))
    if not candidates:
        return NOTHING
    known = stacked([each.cues for each in candidates])
    cues = stacked(placed) | {"offered": known["offered"], "agreement": known["agreement"]}
    cues["log_spill"] = np.log(1.05 - cues["held"])
    return finder.ranked(Decision.BOX, candidates, cues)
