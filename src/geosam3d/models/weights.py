"""A safetensors file, mapped into memory: only the tensors that are used are ever read."""

import json
import math
from pathlib import Path

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import ModelError

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Weights(dict[str, Array]):
    """Float32 tensors by name. Tensors derived from the file's can be added under new names."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stored: dict[str, Array] = {}
        try:
            file = np.memmap(path, np.uint8, mode="c").view(np.ndarray)
            start = 8 + int(file[:8].view("<u8")[0])
            if start > len(file):
                raise ValueError("it has no header")
            for name, entry in json.loads(file[8:start].tobytes()).items():
                if name != "__metadata__" and entry["dtype"] in _STORED_AS:
                    first, last = entry["data_offsets"]
                    stored = file[start + first : start + last].view(_STORED_AS[entry["dtype"]])
                    if len(stored) != math.prod(entry["shape"]):
                        raise ValueError("it is cut short")
                    self._stored[name] = stored.reshape(entry["shape"])
        except (OSError, ValueError, LookupError) as error:
            raise ModelError(f"{path} is not a safetensors file ({error}). Delete it and download it again.") from error

    def split(self, layer: str, *parts: str) -> None:
        """Name equal shares of a linear layer's outputs `layer.part`."""
        for kind in ("weight", "bias"):
            for part, share in zip(parts, np.split(self[f"{layer}.{kind}"], len(parts)), strict=True):
                self[f"{layer}.{part}.{kind}"] = share

    def __missing__(self, name: str) -> Array:
        if name not in self._stored:
            raise ModelError(f"{self._path} has no tensor {name}. It holds the weights of another kind of model.")
        return self.setdefault(name, _float32(self._stored[name]))


def _float32(stored: Array) -> Array:
    if stored.dtype == np.uint16:  # bfloat16 is the upper half of a float32
        return (stored.astype(np.uint32) << 16).view(np.float32)
    return stored.astype(np.float32, copy=False)
