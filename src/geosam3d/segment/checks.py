"""Refusing prompts that cannot be meant."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from geosam3d.core.arguments import described
from geosam3d.core.errors import PromptError
from geosam3d.core.prompts import Box, Box3D, Click, Lasso, Mask, Prompt, Scribble, Text


def check_prompts(prompts: tuple[Prompt, ...], size_of: Callable[[Any], tuple[int, int]]) -> None:
    """Raise for the first prompt that is invalid, or if none of them points at anything."""
    for prompt in prompts:
        if isinstance(prompt, Text):
            check_text(prompt.text)
        elif isinstance(prompt, Click | Box | Mask | Scribble):
            _check_place(prompt, *size_of(prompt.frame))
        else:
            raise PromptError(f"{type(prompt).__name__} is not a prompt. {_remedy_for(prompt)}")
    if not any(map(is_positive, prompts)):
        raise PromptError("No prompt points at an object. Add a click, a box, a mask that is not empty, or a name.")


def check_text(text: str) -> None:
    if not isinstance(text, str):
        raise PromptError(f"The text cannot be {described(text)}. Name the object in plain words, as in 'blue mug'.")
    if not text.strip():
        raise PromptError("The text prompt is empty. Name the object, as in 'blue mug'.")


def check_region(region: Lasso | Box3D) -> None:
    if not isinstance(region, Lasso | Box3D):
        raise PromptError(f"Cannot select {described(region)}. Give a Lasso or a Box3D, or pass prompts to `segment`.")
    for values in (region.points,) if isinstance(region, Lasso) else (region.center, region.size, region.rotation):
        try:
            np.asarray(values, float)
        except (TypeError, ValueError) as error:
            raise PromptError(f"A {type(region).__name__} cannot hold {described(values)}. Give numbers.") from error


def is_positive(prompt: Prompt) -> bool:
    marks_something = not isinstance(prompt, Mask | Scribble) or bool(np.any(prompt.mask))
    return marks_something and (not isinstance(prompt, Click | Scribble) or prompt.positive)


def _remedy_for(mistaken: object) -> str:
    if isinstance(mistaken, str):
        return f"For a name, pass Text({described(mistaken)})."
    if isinstance(mistaken, Lasso | Box3D):
        return "Pass it to `select`."
    spread = ", and a list of them as *prompts" if isinstance(mistaken, list | tuple) else ""
    return f"Pass a Click, Box, Mask, Scribble or Text{spread}."


def _check_numbers(*coordinates: object) -> None:
    for value in coordinates:
        if not isinstance(value, Real):
            raise PromptError(f"A pixel coordinate cannot be {described(value)}. Give each as one number.")


def _check_place(prompt: Click | Box | Mask | Scribble, width: int, height: int) -> None:
    picture = f"frame {prompt.frame}" if isinstance(prompt.frame, int) else "the view"
    picture += f", which is {width} wide and {height} high"
    if isinstance(prompt, Click):
        _check_numbers(prompt.x, prompt.y)
        if not (0 <= prompt.x < width and 0 <= prompt.y < height):
            raise PromptError(f"The click ({prompt.x:g}, {prompt.y:g}) is outside {picture}. Count from the top left.")
    elif isinstance(prompt, Box):
        corners = prompt.x0, prompt.y0, prompt.x1, prompt.y1
        _check_numbers(*corners)
        if not (max(prompt.x0, 0) < min(prompt.x1, width) and max(prompt.y0, 0) < min(prompt.y1, height)):
            raise PromptError(
                f"The box {corners} covers nothing of {picture}. Give the top left corner, then the bottom right."
            )
    elif np.shape(prompt.mask) != (height, width):
        raise PromptError(f"A mask of shape {np.shape(prompt.mask)} does not fit {picture}. Pass (height, width).")
