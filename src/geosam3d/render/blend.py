"""Front-to-back alpha blending of splats on the CPU.

The image is cut into bands that fit in a core's cache, and each band into 4x4 tiles of one SIMD value each. A band
takes its splats one by one in depth order. So there are no per-tile lists to build, and a splat's gradient is summed
in registers over all its tiles before it is reduced.
"""

from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.buffers import recycled
from geosam3d.core.lanes import LANES, Lanes, anywhere, exp2, load, lower, spread, store, total, where
from geosam3d.core.parallel import inlined, kernel, parallel_map
from geosam3d.render.project import (
    CONIC_XX,
    CONIC_XY,
    CONIC_YY,
    DEPTH,
    HALF,
    MIN_ALPHA,
    OPACITY,
    REACH_Y,
    RED,
    SPLAT_COLUMNS,
    ZERO,
    F,
    X,
    Y,
)

CHANNELS = 4  # blended in one pass; a fifth plane holds alpha
MAX_ALPHA = 0.999
OPAQUE = 1e-3  # transmittance under which nothing more shows
TILE, BAND = 4, 32
LOG2_E = F(np.log2(np.e))
_LANE_CENTRES = np.array([np.arange(LANES) % TILE, np.arange(LANES) // TILE], np.float32) + HALF


class CpuBlender:
    """Blends `CHANNELS` values per splat into planes, for one set of splats."""

    def __init__(self, splats: Array, width: int, height: int) -> None:
        self._splats, self._shape = splats, (CHANNELS + 1, height, width)
        # Positive floats order as their bits do, and sorting integers is several times quicker than argsort.
        keys = splats[:, DEPTH].view(np.int32).astype(np.int64) << 32 | np.arange(len(splats))
        keys.sort()
        self._members, offsets = _fill_bands(keys.astype(np.int32), splats, -(-height // BAND))
        busiest_first = np.argsort(-np.diff(offsets)).tolist()
        self._bands = [(band * BAND, slice(offsets[band], offsets[band + 1])) for band in busiest_first]

    def forward(self, values: Array) -> Array:
        """(splats, CHANNELS) to (CHANNELS + 1, H, W)."""
        planes = recycled(*self._shape)
        parallel_map(lambda band: _forward(band[0], self._members[band[1]], self._splats, values, planes), self._bands)
        return planes

    def backward(self, values: Array, planes: Array, plane_grads: Array) -> Array:
        """The gradient of each splat, with that of its values in the columns from `RED` on."""
        parts = recycled(len(self._members), LANES)

        def run(band: tuple[int, slice]) -> None:
            top, span = band
            _backward(top, self._members[span], self._splats, values, planes, plane_grads, parts[span])

        parallel_map(run, self._bands)
        return _sum_bands(self._members, parts, recycled(len(self._splats), LANES))


@inlined
def _cells(low: Any, high: Any, size: int, count: int) -> tuple[int, int]:
    """The range of cells, each `size` pixels long, that hold a pixel centre between `low` and `high`."""
    first = int(min(max((low + HALF) * F(1 / size), ZERO), F(count)))
    return first, int(min(max((high - HALF) * F(1 / size) + F(1), ZERO), F(count)))


@kernel
def _fill_bands(order: Array, splats: Array, bands: int) -> tuple[Array, Array]:
    spans, offsets = np.empty((len(splats), 2), np.int16), np.zeros(bands + 1, np.int64)
    for at in range(len(splats)):
        first, end = _cells(splats[at, Y] - splats[at, REACH_Y], splats[at, Y] + splats[at, REACH_Y], BAND, bands)
        spans[at, 0], spans[at, 1] = first, end
        for band in range(first, end):
            offsets[band + 1] += 1
    for band in range(bands):
        offsets[band + 1] += offsets[band]
    members, cursors = np.empty(offsets[-1], np.int32), offsets.copy()
    for at in order:
        for band in range(spans[at, 0], spans[at, 1]):
            members[cursors[band]] = at
            cursors[band] += 1
    return members, offsets


@kernel
def _sum_bands(members: Array, parts: Array, sums: Array) -> Array:
    for at in range(len(sums)):
        store(sums, (at, 0), 0.0)
    for entry in range(len(members)):
        store(sums, (members[entry], 0), load(sums, (members[entry], 0)) + load(parts, (entry, 0)))
    return sums


@inlined
def _tiles(width: int, planes: int) -> Array:
    """Zeroed tiles for one band, each on its own cache line."""
    shape = BAND // TILE, -(-width // TILE), planes, LANES
    size = shape[0] * shape[1] * planes * LANES
    memory = np.zeros(size + LANES, np.float32)
    skip = -(np.int64(memory.ctypes.data) // 4) % LANES
    return memory[skip : skip + size].reshape(shape)


@inlined
def _gather(members: Array, splats: Array, values: Array) -> Array:
    """A band's splats in order. Fetched in one tight loop, their cache misses overlap."""
    ordered = np.empty((len(members), SPLAT_COLUMNS), np.float32)
    for entry in range(len(members)):
        at = np.uint32(members[entry])
        for column in range(RED):
            ordered[entry, column] = splats[at, column]
        for channel in range(CHANNELS):
            ordered[entry, RED + channel] = values[at, channel]
    return ordered


@inlined
def _outline(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """A footprint as a sheared ellipse: x moves by `shear` per y, and its half width squared is `widen` * (r² - y²)."""
    return -b / a, max(c - b * b / a, ZERO) / a + F(1e-7) * c / a


@inlined
def _row_span(x: Any, dy: Any, reach_y: Any, shear: Any, widen: Any, columns: int) -> tuple[int, int]:
    """The tiles that a footprint touches in the tile row whose top edge is `dy` below its centre."""
    top, bottom = dy + HALF, dy + F(TILE - 0.5)
    nearest = min(max(ZERO, top), bottom)
    half_width = np.sqrt(max(widen * (reach_y * reach_y - nearest * nearest), ZERO))
    left, right = min(shear * top, shear * bottom), max(shear * top, shear * bottom)
    return _cells(x + left - half_width, x + right + half_width, TILE, columns)


@inlined
def _alpha(dx: Lanes, dy: Lanes, a: Any, b: Any, c: Any, opacity: Any, light: Lanes) -> Lanes:
    power = dx * (dx * (-HALF * LOG2_E * a) - dy * (LOG2_E * b)) - dy * dy * (HALF * LOG2_E * c)
    alpha = lower(exp2(lower(power, 0.0)) * opacity, MAX_ALPHA)
    return where((alpha > MIN_ALPHA) & (light > OPAQUE), alpha, 0.0)


@kernel
def _forward(top: int, members: Array, splats: Array, values: Array, planes: Array) -> None:
    height, width = planes.shape[1:]
    tiles, ordered = _tiles(width, CHANNELS + 1), _gather(members, splats, values)
    for row in range(tiles.shape[0]):
        for column in range(tiles.shape[1]):
            store(tiles, (row, column, CHANNELS, 0), 1.0)
    lane_x, lane_y = load(_LANE_CENTRES, (0, 0)), load(_LANE_CENTRES, (1, 0))
    for at in range(len(ordered)):
        x, y, reach_y, opacity = ordered[at, X], ordered[at, Y] - F(top), ordered[at, REACH_Y], ordered[at, OPACITY]
        a, b, c = ordered[at, CONIC_XX], ordered[at, CONIC_XY], ordered[at, CONIC_YY]
        value = ordered[at, RED], ordered[at, RED + 1], ordered[at, RED + 2], ordered[at, RED + 3]
        shear, widen = _outline(a, b, c)
        first_row, end_row = _cells(y - reach_y, y + reach_y, TILE, BAND // TILE)
        for row in range(first_row, end_row):
            dy = lane_y + (F(row * TILE) - y)
            first, end = _row_span(x, F(row * TILE) - y, reach_y, shear, widen, tiles.shape[1])
            for column in range(first, end):
                light = load(tiles, (row, column, CHANNELS, 0))
                if not anywhere(light > OPAQUE):
                    continue
                weight = light * _alpha(lane_x + (F(column * TILE) - x), dy, a, b, c, opacity, light)
                store(tiles, (row, column, CHANNELS, 0), light - weight)
                for channel in range(CHANNELS):
                    index = row, column, channel, 0
                    store(tiles, index, load(tiles, index) + weight * value[channel])
    for row in range(tiles.shape[0]):
        for column in range(tiles.shape[1]):
            store(tiles, (row, column, CHANNELS, 0), 1.0 - load(tiles, (row, column, CHANNELS, 0)))
    for plane in range(CHANNELS + 1):
        for line in range(min(BAND, height - top)):
            pixels, source, lane = planes[plane, top + line], tiles[line // TILE], line % TILE * TILE
            for column in range(width // TILE):
                for step in range(TILE):
                    pixels[np.uint64(column * TILE + step)] = source[column, plane, np.uint64(lane + step)]
            for pixel in range(width - width % TILE, width):
                pixels[pixel] = source[pixel // TILE, plane, lane + pixel % TILE]


_LIGHT, _BEHIND = CHANNELS + 1, CHANNELS + 2


@kernel
def _backward(
    top: int, members: Array, splats: Array, values: Array, planes: Array, plane_grads: Array, grads: Array
) -> None:
    """Runs front to back too: what lies behind a splat is the final pixel less what has been blended so far."""
    height, width = planes.shape[1:]
    tiles, ordered = _tiles(width, CHANNELS + 3), _gather(members, splats, values)
    behind = np.empty(width, np.float32)
    for line in range(min(BAND, height - top)):
        behind[:] = 0
        target, lane = tiles[line // TILE], line % TILE * TILE
        for plane in range(CHANNELS + 2):
            if plane <= CHANNELS:
                pixels, finals, slot = plane_grads[plane, top + line], planes[plane, top + line], plane
                for pixel in range(width):
                    behind[pixel] += pixels[pixel] * finals[pixel]
            else:
                pixels, slot = behind, _BEHIND
            for column in range(width // TILE):
                for step in range(TILE):
                    target[column, slot, np.uint64(lane + step)] = pixels[np.uint64(column * TILE + step)]
            for pixel in range(width - width % TILE, width):
                target[pixel // TILE, slot, lane + pixel % TILE] = pixels[pixel]
    for row in range(tiles.shape[0]):
        for column in range(tiles.shape[1]):
            store(tiles, (row, column, _LIGHT, 0), 1.0)

    lane_x, lane_y = load(_LANE_CENTRES, (0, 0)), load(_LANE_CENTRES, (1, 0))
    for at in range(len(ordered)):
        x, y, reach_y, opacity = ordered[at, X], ordered[at, Y] - F(top), ordered[at, REACH_Y], ordered[at, OPACITY]
        a, b, c = ordered[at, CONIC_XX], ordered[at, CONIC_XY], ordered[at, CONIC_YY]
        v0, v1, v2, v3 = ordered[at, RED], ordered[at, RED + 1], ordered[at, RED + 2], ordered[at, RED + 3]
        shear, widen = _outline(a, b, c)
        # Moments of the gradient by the exponent, and the gradients of the values.
        m = mx = my = mxx = mxy = myy = g0 = g1 = g2 = g3 = spread(0.0)
        first_row, end_row = _cells(y - reach_y, y + reach_y, TILE, BAND // TILE)
        for row in range(first_row, end_row):
            dy = lane_y + (F(row * TILE) - y)
            first, end = _row_span(x, F(row * TILE) - y, reach_y, shear, widen, tiles.shape[1])
            along = along_x = spread(0.0)  # dy is the same all along a row, and fewer sums fit in AVX2's registers
            for column in range(first, end):
                light = load(tiles, (row, column, _LIGHT, 0))
                if not anywhere(light > OPAQUE):
                    continue
                dx = lane_x + (F(column * TILE) - x)
                alpha = _alpha(dx, dy, a, b, c, opacity, light)
                weight = light * alpha
                p0, p1 = load(tiles, (row, column, 0, 0)), load(tiles, (row, column, 1, 0))
                p2, p3 = load(tiles, (row, column, 2, 0)), load(tiles, (row, column, 3, 0))
                own = weight * (p0 * v0 + p1 * v1 + p2 * v2 + p3 * v3 + load(tiles, (row, column, CHANNELS, 0)))
                rest = load(tiles, (row, column, _BEHIND, 0)) - own
                store(tiles, (row, column, _BEHIND, 0), rest)
                store(tiles, (row, column, _LIGHT, 0), light - weight)
                g0, g1, g2, g3 = g0 + weight * p0, g1 + weight * p1, g2 + weight * p2, g3 + weight * p3
                pull = where(alpha < MAX_ALPHA, own - rest * alpha / (1.0 - alpha), 0.0)
                pull_x = pull * dx
                along, along_x, mxx = along + pull, along_x + pull_x, mxx + pull_x * dx
            m, mx, my = m + along, mx + along_x, my + along * dy
            mxy, myy = mxy + along_x * dy, myy + along * dy * dy
        store(grads, (at, 0), 0.0)
        grads[at, X], grads[at, Y] = total(mx * a + my * b), total(mx * b + my * c)
        grads[at, CONIC_XX], grads[at, CONIC_YY] = -HALF * total(mxx), -HALF * total(myy)
        grads[at, CONIC_XY], grads[at, OPACITY] = -total(mxy), total(m) / opacity
        grads[at, RED], grads[at, RED + 1] = total(g0), total(g1)
        grads[at, RED + 2], grads[at, RED + 3] = total(g2), total(g3)
