"""Which things stand where. A group is a list of items that are moved as one."""

import cv2
import numpy as np
from numpy.random import Generator

from geosam3d.core.arrays import Array
from geosam3d.synthetic.catalogue import FLAT_SIDED, LEGGY, ROUND_SIDED, SMALL, STANDING, Furnishing, draw_item
from geosam3d.synthetic.solids import Vector, bounds, turned

Group = list[Furnishing]
FLOOR_REACH = 1.3  # nothing stands further from the middle, but what is against the wall
FLOOR_GAP, TABLE_GAP = 0.08, 0.03
SPOTS_TRIED = 60


class Crowded(Exception):
    """These things do not fit, and others must be drawn."""


def apart(rng: Generator, count: int, *, thin: bool, lane: Array | None) -> Group:
    """A laid table among things that touch only the floor. `lane` is the outline of floor that a ball needs."""
    small = _pick(rng, list(SMALL), int(rng.integers(max(2, count - 6), min(5, count - 3))))
    kinds = [name for name in STANDING if lane is None or name != "ball"]
    leggy = _pick(rng, list(LEGGY), 3 if thin else 1)
    standing = leggy + _pick(rng, [name for name in kinds if name not in leggy], count - 1 - len(small) - len(leggy))
    table = _laid(rng, draw_item(rng, "table", thin), [[draw_item(rng, name)] for name in small])
    groups = [table] + [[draw_item(rng, name, thin)] for name in standing]
    return _scattered(rng, groups, FLOOR_REACH, FLOOR_GAP, [] if lane is None else [lane])


def touching(rng: Generator, count: int, back: float) -> Group:
    """Twins side by side, a stack, two pieces pushed together, and one whose back is at y = `back`."""
    left, right, walled = (draw_item(rng, name) for name in _pick(rng, list(FLAT_SIDED), 3))
    twin, book = draw_item(rng, _pick(rng, list(ROUND_SIDED), 1)[0]), draw_item(rng, "book")
    upper = draw_item(rng, _pick(rng, [name for name in SMALL if name not in (twin.name, "book")], 1)[0])
    stack = [book, upper.at((0, 0, bounds(book.solids)[1][2]))]
    groups = [_laid(rng, draw_item(rng, "table"), [stack, _side_by_side(twin, twin)]), _side_by_side(left, right)]
    others = _pick(rng, [name for name in STANDING if name not in FLAT_SIDED], max(0, count - 8))
    groups += [[draw_item(rng, name)] for name in others]
    walled = walled.at((rng.uniform(-0.7, 0.7), back - bounds(walled.solids)[1][1], 0))
    return [*_scattered(rng, groups, FLOOR_REACH, FLOOR_GAP, [_outline([walled], 0)]), walled]


def rectangle(low: Array | Vector, high: Array | Vector) -> Array:
    """Its corners (4, 3) on the floor, in order."""
    return np.array([(low[0], low[1], 0), (high[0], low[1], 0), (high[0], high[1], 0), (low[0], high[1], 0)])


def _pick(rng: Generator, names: list[str], count: int) -> list[str]:
    return [names[index] for index in rng.permutation(len(names))[:count]]


def _side_by_side(left: Furnishing, right: Furnishing) -> Group:
    return [left.at((-bounds(left.solids)[1][0], 0, 0)), right.at((-bounds(right.solids)[0][0], 0, 0))]


def _laid(rng: Generator, table: Furnishing, groups: list[Group]) -> Group:
    *half_size, top = bounds(table.solids)[1]
    return [table] + [item.at((0, 0, top)) for item in _scattered(rng, groups, min(half_size), TABLE_GAP, [])]


def _outline(group: Group, margin: float) -> Array:
    low, high = bounds([solid for item in group for solid in item.solids])
    return rectangle(low - margin, high + margin)


def _overlap(first: Array, second: Array) -> bool:
    return cv2.intersectConvexConvex(first[:, :2].astype(np.float32), second[:, :2].astype(np.float32))[0] > 0


def _scattered(rng: Generator, groups: list[Group], reach: float, gap: float, taken: list[Array]) -> Group:
    """Each group within `reach` of the origin, facing roughly forwards, and `gap` clear of the rest."""
    items, taken = [], list(taken)
    for group in groups:
        tight, roomy = _outline(group, 0), _outline(group, gap)
        for _ in range(SPOTS_TRIED):
            foot, degrees = np.append(rng.uniform(-reach, reach, 2), 0), rng.uniform(-70, 70)
            turn = turned("z", degrees)
            outline = turn.apply(tight) + foot
            if np.linalg.norm(outline, axis=1).max() > reach:
                continue
            if not any(_overlap(turn.apply(roomy) + foot, other) for other in taken):
                break
        else:
            raise Crowded
        taken.append(outline)
        items += [item.at(foot, degrees) for item in group]
    return items
