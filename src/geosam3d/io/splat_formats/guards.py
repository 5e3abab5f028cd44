"""Limits, and refusals that name their cause. Every size in a file is checked before memory is taken for it.

Beyond its first million, a file may claim no more Gaussians than it has bytes. A PLY's header may take 64 KiB. JSON may
hold 200,000 values, in 512 MiB for glTF and 4 MiB for SOG, and a glTF 2,000 nodes. A file may name only plain files in
or below its own folder. A cut in a text PLY or a gzipped SPZ shows only when reading gets there, and one between two
rows of a .splat cannot be seen.
"""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from geosam3d.core.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

Model = TypeVar("Model", bound="BaseModel")

MAX_GAUSSIANS = 30_000_000
_FREE_GAUSSIANS = 1_000_000  # beyond these, each needs a byte of the file; real captures take over five
_MAX_JSON_VALUES = 200_000


class Unusable(Exception):
    """Its text completes a sentence that starts with the file's name."""


class Damaged(Unusable):
    def __init__(self, cause: object) -> None:
        super().__init__(f"is damaged or cut short: {cause}. Copy or export it again.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever stops a reader into an InputError. NaN and infinity pass quietly: they are the file's values."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Unusable as error:
        raise InputError(f"{path} {error}") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory. Close other programs, or thin the splat out.") from error
    except (OSError, EOFError, ValueError, struct.error, zlib.error, zipfile.BadZipFile) as error:
        if isinstance(error, OSError) and error.strerror:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
        raise InputError(f"{path} {Damaged(error)}") from error


def check_count(count: int, stored_bytes: int) -> None:
    if count > MAX_GAUSSIANS:
        raise Unusable(f"claims {count:,} Gaussians, over the limit of {MAX_GAUSSIANS:,}. Split it or thin it out.")
    if count > max(_FREE_GAUSSIANS, stored_bytes):
        raise Damaged(f"it claims {count:,} Gaussians in only {stored_bytes:,} bytes")


def terms_of(degree: int) -> int:
    """How many harmonics each colour has."""
    if degree > 3:
        raise Unusable(f"has harmonics of degree {degree}, over the limit of 3. Export it with degree 3.")
    return (degree + 1) ** 2


def file_within(folder: Path, name: str) -> Path:
    """The plain file that another file names. Neither the name nor a link may lead out of `folder`."""
    written = PureWindowsPath(name)  # the stricter reading, judged before any look-up can reach a network share
    if not (written.anchor or ":" in name or ".." in written.parts):
        try:
            path = (folder / name).resolve()
        except RuntimeError as error:
            raise Damaged(f"{name[:80]!r} is a loop of links") from error
        if path.is_relative_to(folder.resolve()):
            if not path.is_file():
                raise Unusable(f"needs the file {name[:80]!r}, which is missing. Copy the whole folder.")
            return path
    raise Unusable(f"refers to {name[:80]!r}, outside its own folder. Export it as one self-contained file.")


def parse_json(model: type[Model], text: bytes) -> Model:
    from pydantic import ValidationError

    if sum(map(text.count, (b",", b"[", b"{"))) > _MAX_JSON_VALUES:  # parsed, each takes a hundred times its text
        raise Unusable(f"has over {_MAX_JSON_VALUES:,} values in its JSON. Export the splat alone.")
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise Damaged(f"{'.'.join(map(str, first['loc'])) or 'its JSON'}: {first['msg']}") from error
