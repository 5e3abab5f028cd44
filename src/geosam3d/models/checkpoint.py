"""Finding a model's files: in a folder, in the Hugging Face cache, or on the hub."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geosam3d.core.errors import ModelError
from geosam3d.models.weights import Weights

CONFIG, WEIGHTS = "config.json", "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_PROBE_SECONDS = 8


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
            raise ModelError(f"{source} is not {self.title}: its model type is {config.get('model_type')!r}.")
        return config

    def _cached(self, name: str) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        try:
            paths = [try_to_load_from_cache(name, file) for file in self.files]
        except ValueError as error:
            raise ModelError(f"{name} is neither a folder nor a valid name on the Hugging Face hub.") from error
        return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None

    def _download(self, name: str) -> Path:
        from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

        # With telemetry on, the client describes this machine's software in every request.
        users_choice, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
        try:
            # Without a network this fails at once, where a download would keep retrying.
            get_hf_file_metadata(hf_hub_url(name, CONFIG), timeout=_PROBE_SECONDS)
            config = Path(hf_hub_download(name, CONFIG))
            self._config(config, name)
            for file in self.files:
                hf_hub_download(name, file)
        except ModelError:
            raise
        except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError) as error:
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
        return config.parent
