"""Fetching a model's files from the Hugging Face hub, with their bytes in the progress stream."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.utils.tqdm import tqdm

from geosam3d.core.progress import Listener, Progress, Stage, silent

_PROBE_SECONDS = 8


def download(name: str, files: Sequence[str], title: str, listener: Listener) -> Path:
    """The folder in the hub's cache that then holds `files`."""
    # Without a network this fails at once, where a download would keep retrying.
    sizes = [get_hf_file_metadata(hf_hub_url(name, file), timeout=_PROBE_SECONDS).size or 0 for file in files]
    done = -1

    def advance(to: int) -> None:
        nonlocal done
        if to > done:  # the client may count one file in two bars, and starts again after a lost connection
            done = to
            listener(Progress(Stage.DOWNLOADING, done, sum(sizes), title))

    advance(0)
    for at, file in enumerate(files):
        start, stop = sum(sizes[:at]), sum(sizes[: at + 1])
        # Where nobody listens, the client's own bar shows that something is happening.
        path = hf_hub_download(name, file, tqdm_class=None if listener is silent else _hidden_bar(advance, start, stop))
        advance(stop)
    return Path(path).parent


def _hidden_bar(advance: Callable[[int], None], start: int, stop: int) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            advance(min(start + int(self.n), stop))

    return Bar
