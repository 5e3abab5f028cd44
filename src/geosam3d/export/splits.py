"""Which frames go into a training set, and which of them validate.

A frame is blurred under 80% of the clip's median sharpness. It is a near duplicate if a sharper one lies within a turn
of 1.4°, or a step of 2.5% of the scene's depth.

Of several clips the last fifth, and at least one, is `val`, but clips that alone show a class are passed over where
others can serve. Scenes of the same footage count as one clip. A lone clip gives a fifth of its frames, as one block of
neighbouring viewpoints, and the nearest 10% to 25% are left out as a gap, also where the camera came by twice. Clips
that share no class each give such a block.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.geometry.samples import evenly

BLURRED = 0.8  # of the clip's median sharpness
DUPLICATE = 0.025  # between viewpoints: a turn of 1.4 degrees, or a step of 2.5% of the depth
VALIDATION_SHARE = 0.2  # of the clips, or of one clip's frames
GAP = 4 * DUPLICATE  # between training and validation viewpoints, as far as the next allows
AMPLE_GAP = 3 * GAP
GAP_SHARES = 0.1, 0.25  # of the frames: the least and the most that the gap takes
BLOCKS_TRIED = 32


def viewpoints(cameras: Sequence[Camera], depth: float) -> Array:
    """Places whose distances are about the angle by which the picture moves. `depth` is the scene's usual one."""
    poses = [[*each.position / depth, *each.rotation[2], *each.rotation[0] / 2] for each in cameras]
    return np.column_stack([poses, [np.log(each.fx / each.width) / 2 for each in cameras]])


def are_blurred(sharpness: Array) -> Array:
    return np.asarray(sharpness < BLURRED * np.median(sharpness))


def are_duplicates(places: Array, sharpness: Array) -> Array:
    """(F,) bool: the frames that have a sharper one, which is kept, at nearly the same viewpoint."""
    duplicate = np.zeros(len(places), bool)
    for at in np.argsort(-sharpness, kind="stable"):
        if not duplicate[at]:
            duplicate |= np.linalg.norm(places - places[at], axis=1) < DUPLICATE
            duplicate[at] = False
    return duplicate


def validation_clips(classes: Sequence[set[int]]) -> set[int]:
    """From each clip's classes: the last clips, but first those that take no class away from training.

    There are none if the clips share no class, since nothing that was learned could be scored.
    """
    chosen: set[int] = set()
    for _ in range(max(1, round(VALIDATION_SHARE * len(classes)))):
        rest = [at for at in reversed(range(len(classes))) if at not in chosen]
        clips_with = Counter(each for at in rest for each in classes[at])
        lost = {at: sum(clips_with[each] == 1 for each in classes[at]) for at in rest}
        usable = [at for at in rest if lost[at] < len(classes[at]) and not (chosen and lost[at])]
        if not usable:
            break
        chosen.add(min(usable, key=lost.__getitem__))
    return chosen


def validation_block(places: Array, shown: Array) -> tuple[Array, Array]:
    """Two (F,) bool: neighbouring viewpoints to validate on, and the gap that parts them from the rest.

    The frames are in the order of filming, and `shown` (F, C) says which classes each shows. The block is the one that
    leaves most classes to train on, then has most to validate, then has the widest gap, then comes last.
    """
    count = len(places)
    if count < 2:
        return np.zeros(count, bool), np.zeros(count, bool)

    def around(seed: int) -> tuple[tuple[int, int, float], Array, Array]:
        block, gap = np.zeros((2, count), bool)
        nearest = np.argsort(np.linalg.norm(places - places[seed], axis=1), kind="stable")
        block[nearest[: max(1, round(VALIDATION_SHARE * count))]] = True
        distances = cdist(places, places[block]).min(1)
        adjacent = np.convolve(block, np.ones(3))[1:-1] > 0
        ranks = np.where(block, np.inf, np.where(adjacent, 0, distances))
        least, most = (round(share * count) for share in GAP_SHARES)
        width = min(max(least, np.count_nonzero(ranks < GAP)), most, count - 2)
        gap[np.argsort(ranks, kind="stable")[:width]] = True
        rest = ~(block | gap)
        return (shown[rest].any(0).sum(), shown[block].any(0).sum(), min(ranks[rest].min(), AMPLE_GAP)), block, gap

    _, block, gap = max(map(around, reversed(evenly(count, BLOCKS_TRIED))), key=lambda each: each[0])
    return block, gap
