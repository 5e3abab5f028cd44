"""Choosing a few of many."""

from collections.abc import Iterable, Iterator

import numpy as np

from geosam3d.core.arrays import Array


def evenly(total: int, count: int) -> list[int]:
    return list(np.linspace(0, total - 1, min(total, count)).round().astype(int).tolist())


def farthest_points(points: Array, gaps: Array, appeal: Array | float = 1.0) -> Iterator[tuple[int, float]]:
    """Without end: the row farthest from those taken, and how far. `gaps` (N,) holds each point's distance to them.

    It is lowered in place. `appeal` weighs the gaps, and may be changed between two draws.
    """
    while True:
        row = int((gaps * appeal).argmax())
        gap = float(gaps[row])
        np.minimum(gaps, np.linalg.norm(points - points[row], axis=1), out=gaps)
        yield row, gap


def some_of(frames: Iterable[int], count: int) -> list[int]:
    """Up to `count` of them, evenly spread."""
    frames = list(frames)
    return [frames[at] for at in evenly(len(frames), count)]
