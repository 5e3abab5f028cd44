"""PatchMatch stereo, sixteen pixels of a row at a time.

A pixel's hypothesis is a plane, held as the inverse depth `a * x + b * y + c` over the whole image. So a neighbour's
plane can be tried as it is, and warping a window costs two multiply-adds a coordinate.
"""

from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.lanes import (
    LANES,
    Lanes,
    exp2,
    floor,
    gather_bytes,
    load,
    lower,
    magnitude,
    root,
    spread,
    store,
    upper,
    where,
)
from geosam3d.core.parallel import inlined, kernel

MARGIN = 2 * LANES  # padding round every per-pixel array, so that neighbours can be loaded unchecked
WORST = 1.0
UNSEEN = 0.6  # under the worst, or planes would be drawn to wherever more partners can look
NOISE = 1.0  # variance in grey levels; under it a window counts as plain, and matches any other plain window
F = np.float32
_LANE = np.arange(LANES, dtype=np.float32)
_INNER = [(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)]
_WINDOW = np.array([*_INNER, (-3, 0), (3, 0), (0, -3), (0, 3), (-2, -2), (2, 2), (2, -2), (-2, 2)])
_SAMPLES = len(_WINDOW)
_OFFSETS = _WINDOW.astype(np.float32)
# Where other pixels' planes are taken from, as (right, along the sweep).
_NEIGHBOURS = np.array([(0, -1), (-1, -1), (2, -1), (-5, 0), (5, 1), (0, 3)])


def pack_corners(grey: Array) -> Array:
    """Each pixel with its right, lower and diagonal neighbours in one uint32, so one read serves an interpolation."""
    padded = np.pad(grey, [(0, 1), (0, 1)], mode="edge").astype(np.uint32)
    return np.asarray(padded[:-1, :-1] | padded[:-1, 1:] << 8 | padded[1:, :-1] << 16 | padded[1:, 1:] << 24)


@inlined
def _weigh_window(colour: Array, row: int, column: int, window: Array) -> tuple[Lanes, Lanes]:
    """Weigh samples by likeness to the centre, so that a window keeps to one side of an edge."""
    weights, mean, variance = spread(0.0), spread(0.0), spread(0.0)
    for sample in range(_SAMPLES):
        y, x = row + _WINDOW[sample, 1], column + _WINDOW[sample, 0]
        difference = spread(0.0)
        for channel in range(1, 4):
            difference += magnitude(load(colour, (channel, y, x)) - load(colour, (channel, row, column)))
        weight = exp2(difference * (-1 / 24))
        store(window, (sample, 0, 0), weight)
        weights += weight
        mean += weight * load(colour, (0, y, x))
    mean = mean / weights
    for sample in range(_SAMPLES):
        weight = load(window, (sample, 0, 0)) / weights
        centred = load(colour, (0, row + _WINDOW[sample, 1], column + _WINDOW[sample, 0])) - mean
        store(window, (sample, 0, 0), weight)
        store(window, (sample, 1, 0), weight * centred)
        variance += weight * centred * centred
    return mean, variance


@inlined
def _cost(
    plane: tuple[Lanes, Lanes, Lanes],
    x: Lanes,
    y: Any,
    window: Array,
    mean: Lanes,
    variance: Lanes,
    partners: Array,
    warps: Array,
) -> Lanes:
    """Mismatch in the partners that agree best: the others may not see this spot."""
    a, b, c = plane
    inverse_depth = a * x + b * y + c
    best = second = third = spread(WORST)
    stride = partners.shape[2]
    for partner in range(len(warps)):
        w = warps[partner]
        u, v = x * w[0] + (w[1] * y + w[2]) + inverse_depth * w[3], x * w[4] + (w[5] * y + w[6]) + inverse_depth * w[7]
        z = x * w[8] + (w[9] * y + w[10]) + inverse_depth * w[11]
        inverse_z = 1.0 / z
        u, v = u * inverse_z, v * inverse_z
        # Across so small a window the homography is as good as affine.
        z_x, z_y = a * w[11] + w[8], b * w[11] + w[9]
        u_x, u_y = (a * w[3] + w[0] - u * z_x) * inverse_z, (b * w[3] + w[1] - u * z_y) * inverse_z
        v_x, v_y = (a * w[7] + w[4] - v * z_x) * inverse_z, (b * w[7] + w[5] - v * z_y) * inverse_z
        right, bottom, gain = w[12], w[13], w[14]
        first = squares = product = spread(0.0)
        for sample in range(_SAMPLES):
            dx, dy = _OFFSETS[sample, 0], _OFFSETS[sample, 1]
            su = lower(upper(u + u_x * dx + u_y * dy, 0.0), right)
            sv = lower(upper(v + v_x * dx + v_y * dy, 0.0), bottom)
            left, top = floor(su), floor(sv)
            p00, p01, p10, p11 = gather_bytes(partners, (partner, 0, 0), top * stride + left)
            above, below = p00 + (p01 - p00) * (su - left), p10 + (p11 - p10) * (su - left)
            grey = (above + (below - above) * (sv - top)) * gain - mean
            weighted = load(window, (sample, 0, 0)) * grey
            first, squares = first + weighted, squares + weighted * grey
            product += load(window, (sample, 1, 0)) * grey
        correlation = (product + NOISE) / root((variance + NOISE) * (upper(squares - first * first, 0.0) + NOISE))
        cost = 1.0 - correlation + lower(magnitude(first) * 0.012, 0.4)
        area = u_x * v_y - u_y * v_x
        seen = (z > 0.0) & (u > -1.0) & (u < right + 1) & (v > -1.0) & (v < bottom + 1) & (area > 0.15)
        cost = where(seen, lower(cost, WORST), UNSEEN)
        third = lower(third, upper(second, cost))
        second = lower(second, upper(best, cost))
        best = lower(best, cost)
    return best * 0.45 + second * 0.35 + third * 0.2


@kernel
def sweep(
    colour: Array,
    partners: Array,
    warps: Array,
    planes: Array,
    noise: Array,
    limits: tuple[float, float, float],
    jitters: Array,
    direction: int,
) -> None:
    """Improve `planes` in one pass down (`direction` 1) or up (-1) the image, or only score them (0).

    colour: (4, H, W) grey and RGB. planes: (5, H, W) a, b, c, then the cost and the window's variance.
    warps: per partner, the 3x4 map from (x, y, 1, inverse depth) to its pixels, its last column and row, and its gain.
    limits: the least and greatest inverse depth, and the focal length. jitters: relative sizes of the random steps.
    """
    height, width = colour.shape[1] - 2 * MARGIN, colour.shape[2] - 2 * MARGIN
    window = np.empty((_SAMPLES, 2, LANES), np.float32)
    least, greatest, focal = limits
    tries, draw = 1 + abs(direction) * (len(_NEIGHBOURS) + len(jitters)), 0
    for step in range(height):
        line = step if direction >= 0 else height - 1 - step
        row, y = line + MARGIN, F(line)
        for first in range(0, width, LANES):
            column, x = first + MARGIN, load(_LANE, (0,)) + first
            mean, variance = _weigh_window(colour, row, column, window)
            a, b, c = load(planes, (0, row, column)), load(planes, (1, row, column)), load(planes, (2, row, column))
            cost = spread(2 * WORST)
            for attempt in range(tries):
                if attempt == 0:
                    new_a, new_b, new_c = a, b, c
                elif attempt <= len(_NEIGHBOURS):
                    i, j = (
                        row + direction * _NEIGHBOURS[attempt - 1, 1],
                        column + direction * _NEIGHBOURS[attempt - 1, 0],
                    )
                    new_a, new_b, new_c = load(planes, (0, i, j)), load(planes, (1, i, j)), load(planes, (2, i, j))
                else:
                    jitter = jitters[attempt - 1 - len(_NEIGHBOURS)]
                    draw = (draw + 3 * LANES + 1) % (len(noise) - 3 * LANES)
                    here = upper(a * x + b * y + c, least)
                    tilt = here * (jitter[1] / focal)
                    new_a = a * jitter[2] + load(noise, (draw,)) * tilt
                    new_b = b * jitter[2] + load(noise, (draw + LANES,)) * tilt
                    new_c = here * exp2(load(noise, (draw + 2 * LANES,)) * jitter[0]) - new_a * x - new_b * y
                new_cost = _cost((new_a, new_b, new_c), x, y, window, mean, variance, partners, warps)
                here = new_a * x + new_b * y + new_c
                plausible = (here > least) & (here < greatest)
                plausible &= (magnitude(new_a) + magnitude(new_b)) * focal < here * 12.0
                new_cost = where(plausible, new_cost, 1.5 * WORST)
                better = new_cost < cost
                a, b, c = where(better, new_a, a), where(better, new_b, b), where(better, new_c, c)
                cost = lower(new_cost, cost)
            for index, value in enumerate((a, b, c, cost, variance)):
                store(planes, (index, row, column), value)
