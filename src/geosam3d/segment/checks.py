"""Refusing prompts that cannot be meant."""

from collections.abc import Callable
from typing import Any

import numpy as np

from geosam3d.core.errors import PromptError
from geosam3d.core.prompts import Box, Click, Mask, Prompt, Scribble, Text


def check_prompts(prompts: tuple[Prompt, ...], size_of: Callable[[Any], tuple[int, int]]) -> None:
    """Raise for the first prompt that is invalid, or if none of them points at anything."""
    for prompt in prompts:
        if isinstance(prompt, Text):
            check_text(prompt.text)
        elif isinstance(prompt, Click | Box | Mask | Scribble):
            _check_place(prompt, *size_of(prompt.frame))
        else:
            raise PromptError(f"{type(prompt).__name__} is not a prompt. Pass a Click, Box, Mask, Scribble or Text.")
    if not any(map(is_positive, prompts)):
        raise PromptError("No prompt points at an object. Add a click, a box, a mask that is not empty, or a name.")


def check_text(text: str) -> None:
    if not text.strip():
        raise PromptError("The text prompt is empty. Name the object, as in 'blue mug'.")


def is_positive(prompt: Prompt) -> bool:
    marks_something = not isinstance(prompt, Mask | Scribble) or bool(np.any(prompt.mask))
    return marks_something and (not isinstance(prompt, Click | Scribble) or prompt.positive)


def _check_place(prompt: Click | Box | Mask | Scribble, width: int, height: int) -> None:
    picture = f"frame {prompt.frame}" if isinstance(prompt.frame, int) else "the view"
    picture += f", which is {width} wide and {height} high"
    if isinstance(prompt, Click):
        if not (0 <= prompt.x < width and 0 <= prompt.y < height):
            raise PromptError(f"The click ({prompt.x:g}, {prompt.y:g}) is outside {picture}. Count from the top left.")
    elif isinstance(prompt, Box):
        corners = prompt.x0, prompt.y0, prompt.x1, prompt.y1
        if not (max(prompt.x0, 0) < min(prompt.x1, width) and max(prompt.y0, 0) < min(prompt.y1, height)):
            raise PromptError(
                f"The box {corners} covers nothing of {picture}. Give the top left corner, then the bottom right."
            )
    elif np.shape(prompt.mask) != (height, width):
        raise PromptError(f"A mask of shape {np.shape(prompt.mask)} does not fit {picture}. Pass (height, width).")
