"""Reading a data set's files, so that a bad one is named."""

import json
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.io.photos import natural_order

Shape = TypeVar("Shape")
_DAMAGE = (ValueError, LookupError, EOFError, RecursionError, struct.error, zipfile.BadZipFile, zlib.error)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Failing to make sense of `path` becomes an `InputError`."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or "it is cut short or damaged"
        raise InputError(f"Cannot read {error.filename or path}: {cause}. Check that the copy is complete.") from error
    except _DAMAGE as error:
        cause = str(error) if isinstance(error, ValueError) else "it is cut short or damaged"
        if isinstance(error, UnicodeDecodeError):
            cause = "it is not UTF-8 text"
        if isinstance(error, json.JSONDecodeError):
            cause = f"it is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}"
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc'])) or 'top level'}: {first['msg']}"
        raise InputError(f"Cannot use {path}: {cause[:200]}. Correct it, or copy it again.") from error


def read_json(path: Path, shape: type[Shape]) -> Shape:
    with reading(path):
        return TypeAdapter(shape).validate_python(json.loads(path.read_bytes()))


def read_matrices(path: Path) -> Array:
    """The (N, 4, 4) matrices of a text file, row by row."""
    with reading(path):
        numbers = np.array(path.read_text(encoding="utf-8-sig").split(), float)
        if not numbers.size or numbers.size % 16:
            raise ValueError(f"its {numbers.size} numbers do not make 4 x 4 matrices")
        return numbers.reshape(-1, 4, 4)


def listed(folder: Path, pattern: str) -> list[Path]:
    """In natural name order, without hidden files such as those that macOS puts in archives."""
    return sorted((path for path in folder.glob(pattern) if not path.name.startswith(".")), key=natural_order)
