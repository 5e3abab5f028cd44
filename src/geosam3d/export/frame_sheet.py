"""Numbered frames under a pixel grid, from which prompts can be read off."""

import math
from collections.abc import Iterable
from itertools import count as count_from

import numpy as np
from PIL import Image, ImageDraw

from geosam3d.core.arrays import Array

COLUMNS = 3
SIDE, SINGLE_SIDE = 520, 1280  # a frame's longer side on the sheet, among others and alone
LEFT, TOP, RIGHT, BOTTOM = 44, 44, 24, 12  # the margins round it
MIN_CELL = 40  # pixels of the sheet between two lines, which leaves room for their numbers


def frame_sheet(pictures: Iterable[tuple[int, Array]], count: int) -> Array:
    """Of `count` frames, each with its number and at its full size. They are shrunk as they come."""
    tiles = [_tile(frame, picture, SINGLE_SIDE if count == 1 else SIDE) for frame, picture in pictures]
    width, height = np.max([tile.size for tile in tiles], axis=0).tolist()
    columns = min(len(tiles), max(COLUMNS, math.isqrt(len(tiles) * height // width)))
    sheet = Image.new("RGB", (columns * width, math.ceil(len(tiles) / columns) * height), "white")
    for at, tile in enumerate(tiles):
        sheet.paste(tile, (at % columns * width, at // columns * height))
    return np.asarray(sheet)


def _tile(frame: int, picture: Array, side: int) -> Image.Image:
    rows, columns = picture.shape[:2]
    zoom = side / max(rows, columns)
    width, height = max(1, round(zoom * columns)), max(1, round(zoom * rows))
    tile = Image.new("RGB", (LEFT + width + RIGHT, TOP + height + BOTTOM), "white")
    tile.paste(Image.fromarray(picture).resize((width, height), Image.Resampling.BICUBIC), (LEFT, TOP))
    draw, step = ImageDraw.Draw(tile, "RGBA"), _round_step(MIN_CELL / zoom)
    draw.text((LEFT, 3), f"frame {frame}  ({columns} x {rows})", "black", font_size=17)
    for x in range(0, columns, step):
        at = LEFT + int(zoom * x)
        draw.line([(at, TOP - 4), (at, TOP + height - 1)], (0, 0, 0, 130))
        draw.line([(at + 1, TOP), (at + 1, TOP + height - 1)], (255, 255, 255, 110))  # shows on dark things
        draw.text((at, TOP - 6), str(x), "black", anchor="ms", font_size=13)
    for y in range(0, rows, step):
        at = TOP + int(zoom * y)
        draw.line([(LEFT - 4, at), (LEFT + width - 1, at)], (0, 0, 0, 130))
        draw.line([(LEFT, at + 1), (LEFT + width - 1, at + 1)], (255, 255, 255, 110))
        draw.text((LEFT - 7, at), str(y), "black", anchor="rm", font_size=13)
    return tile


def _round_step(least: float) -> int:
    steps = (digit * 10**power for power in count_from() for digit in (1, 2, 5))
    return int(next(step for step in steps if step >= least))
