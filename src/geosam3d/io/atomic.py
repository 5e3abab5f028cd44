"""Writing files so that a crash or a full disk leaves the old one whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place once the block has finished."""
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path and the free space.") from error


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse to replace a file unasked."""
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or ask to overwrite it.")


def save_arrays(path: Path, arrays: dict[str, Array], *, compress: bool = False) -> None:
    """Write an .npz file."""
    with replacing(path) as draft:
        (np.savez_compressed if compress else np.savez)(draft, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> dict[str, Array]:
    """Read a whole .npz file."""
    with np.load(path) as file:
        return dict(file)
