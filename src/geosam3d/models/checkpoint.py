"""A model's files: found in a folder, the Hugging Face cache or the hub, and mapped into memory."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import ModelError
from geosam3d.core.progress import wait_listener

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
CONFIG, WEIGHTS = "config.json", "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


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


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: dict[str, Any]
    weights: Weights


@dataclass(frozen=True)
class Family:
    """A kind of model, and what its checkpoints hold."""

    title: str
    model_types: tuple[str, ...]  # as config.json names them
    files: tuple[str, ...] = (CONFIG, WEIGHTS)

    def open(self, source: str | Path) -> Checkpoint:
        """The checkpoint in the folder `source`, or of that name on the hub. Only a first use needs the network."""
        folder = Path(source).expanduser()
        if not folder.is_dir():
            if not isinstance(source, str) or not _HUB_NAME.fullmatch(source):
                raise ModelError(f"There is no folder {source}. Give a folder of {self.title} weights, or a hub name.")
            folder = self._cached(source) or self._download(source)
        if missing := [name for name in self.files if not (folder / name).is_file()]:
            raise ModelError(f"{folder} lacks {' and '.join(missing)}. {self.title} needs {', '.join(self.files)}.")
        return Checkpoint(folder, self._config(folder / CONFIG, source), Weights(folder / WEIGHTS))

    def _config(self, path: Path, source: str | Path) -> dict[str, Any]:
        try:
            config = dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise ModelError(f"{path} cannot be read ({error}). Delete it and download it again.") from error
        if config.get("model_type") not in self.model_types:
            found, wanted = config.get("model_type"), " or ".join(map(repr, self.model_types))
            raise ModelError(f"{source} is not {self.title} as it runs here: its type is {found!r}, not {wanted}.")
        return config

    def _cached(self, name: str) -> Path | None:
        """By the cache's documented layout, since the client's own look-up imports its whole HTTP stack."""
        from huggingface_hub import constants

        repository = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
        with suppress(OSError, ValueError):
            folder = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
            return folder if all((folder / file).is_file() for file in self.files) else None
        return None

    def _download(self, name: str) -> Path:
        from huggingface_hub import constants, errors

        from geosam3d.models.download import download

        # With telemetry on, the client describes this machine's software in every request.
        users_choice, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
        try:
            folder = download(name, [CONFIG], self.title, lambda _: None)  # first, so that a wrong model costs nothing
            self._config(folder / CONFIG, name)
            return download(name, self.files, self.title, wait_listener())
        except ModelError:
            raise
        except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError, errors.HFValidationError) as error:
            raise ModelError(
                f"{name} is neither a folder nor a model with {', '.join(self.files)} that you can read on the "
                "Hugging Face hub. Check the name."
            ) from error
        except Exception as error:  # the client lets through the errors of whichever HTTP library it uses
            reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
            raise ModelError(
                f"The {self.title} weights {name} are not on this machine and could not be downloaded ({reason}). "
                f"Connect to the internet once, or name a folder that holds {', '.join(self.files)}."
            ) from error
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY = users_choice
