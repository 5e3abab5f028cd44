"""Checks on what callers hand to the public API, so that a slip gets a message and not a traceback."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any

from geosam3d.core.errors import InputError


def described(value: object) -> str:
    """A wrong argument, in few enough characters for a message."""
    if value is None or isinstance(value, str | int | float):
        return repr(value)[:80]
    if shape := getattr(value, "shape", None):
        return f"an array of shape {tuple(shape)}"
    return f"the class {value.__name__}" if isinstance(value, type) else f"a {type(value).__name__}"


def unquoted(text: str) -> str:
    """Without the quotes that Windows' "Copy as path" puts round a path."""
    bare = text.strip()
    return bare[1:-1] if len(bare) > 2 and bare[0] == bare[-1] == '"' else text


def as_path(value: Any, role: str = "The path") -> Path:
    """A path as it was typed or pasted: ~ is the home folder, and quotes round it are dropped."""
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value):
        raise InputError(f"{role} cannot be {described(value)}. Give a path, as text or as a Path.")
    return Path(os.path.expanduser(unquoted(os.fsdecode(value))))  # noqa: PTH111 (pathlib raises for an unknown user)


def check_count(value: Any, role: str, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{role} cannot be {described(value)}. Give a whole number, {least} or more.")


def check_type(value: object, kind: Any, role: str, remedy: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{role} cannot be {described(value)}. {remedy}")


def check_listener(listener: object) -> None:
    if not callable(listener):
        raise InputError(f"The listener cannot be {described(listener)}. Give a function of one event, or omit it.")
