"""Prompts as they are typed."""

import math
from pathlib import Path

from geosam3d.core.arguments import as_path
from geosam3d.core.arrays import Array
from geosam3d.core.errors import PromptError
from geosam3d.core.prompts import Box, Click, Mask, Scribble


def parse_click(text: str, positive: bool) -> Click:
    frame, (x, y) = _numbers(text, 2, "FRAME:X,Y, as in 12:310,240")
    return Click(frame, x, y, positive)


def parse_box(text: str) -> Box:
    frame, corners = _numbers(text, 4, "FRAME:X0,Y0,X1,Y1, as in 12:280,200,350,290")
    return Box(frame, *corners)


def parse_mask(text: str) -> Mask:
    return Mask(*_picture(text))


def parse_scribble(text: str) -> Scribble:
    return Scribble(*_picture(text))


def split_picture(text: str) -> tuple[int, Path]:
    """The frame and the file that a mask or a scribble names."""
    frame, _, path = text.partition(":")
    if not frame.strip().isdecimal() or not (path := path.strip()):
        raise PromptError(f"Cannot read the prompt {text!r}. Write FRAME:PICTURE, as in 12:mask.png.")
    return int(frame), as_path(path)


def _numbers(text: str, count: int, form: str) -> tuple[int, list[float]]:
    frame, _, rest = text.partition(":")
    try:
        numbers = [float(part) for part in rest.split(",")]
        if len(numbers) == count and all(map(math.isfinite, numbers)):
            return int(frame), numbers
    except ValueError:
        pass
    raise PromptError(f"Cannot read the prompt {text!r}. Write {form}.")


def _picture(text: str) -> tuple[int, Array]:
    from geosam3d.io.mask_pictures import read_mask

    frame, path = split_picture(text)
    return frame, read_mask(path)
