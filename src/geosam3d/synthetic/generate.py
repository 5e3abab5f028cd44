"""From a seed to a labelled capture on disk."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from geosam3d.core.errors import InputError
from geosam3d.core.parallel import WORKERS, parallel_map
from geosam3d.core.progress import Listener, Progress, silent
from geosam3d.synthetic import picture
from geosam3d.synthetic.capture import FILES, QUALITY, write_capture
from geosam3d.synthetic.picture import TracedView, photograph
from geosam3d.synthetic.room import CONDITIONS, Condition, draw_room
from geosam3d.synthetic.shell import draw_shell

VERSION = 1  # raise it whenever a seed comes to give other files
NOISY_QUALITY = 27


def write_room(
    folder: Path,
    seed: int,
    condition: Condition,
    *,
    frames: int = 48,
    width: int = 640,
    height: int = 480,
    listener: Listener = silent,
) -> None:
    """Write video.mp4, objects.json and, last, truth.npz. Each seed and condition has a room of its own."""
    _check(folder, seed, condition, frames, width, height)
    rng = np.random.default_rng([seed, CONDITIONS.index(condition)])
    room = draw_room(rng, condition, frames, width, height)
    shell = draw_shell(rng, room.low, room.high, plain=condition == "noisy", bare_back=condition == "fused")
    worlds, stops, grains = room.worlds(shell), picture.drifting_stops(rng, frames), rng.spawn(frames)

    def film(frame: int) -> TracedView:
        view = photograph(worlds[frame], room.cameras[frame])
        if condition == "noisy":
            return view._replace(rgb=picture.degraded(grains[frame], view.rgb))
        if condition == "dynamic":
            return view._replace(rgb=picture.exposed(view.rgb, stops[frame]))
        return view

    views: list[TracedView] = []
    for start in range(0, frames, 2 * WORKERS):  # in batches, so that the listener is called from this thread alone
        views += parallel_map(film, range(frames)[start : start + 2 * WORKERS])
        listener(Progress("ray tracing", len(views), frames))
    names = {label: item.name for label, item in room.items.items()}
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as draft:
        write_capture(Path(draft), room.cameras, views, names, NOISY_QUALITY if condition == "noisy" else QUALITY)
        for name in FILES:
            Path(draft, name).replace(folder / name)


def _check(folder: Path, seed: int, condition: Condition, frames: int, width: int, height: int) -> None:
    if condition not in CONDITIONS:
        raise InputError(f"There is no room condition {condition!r}. Choose from {', '.join(CONDITIONS)}.")
    if seed < 0 or frames < 2:
        raise InputError(f"A room needs a seed of 0 or more and at least 2 frames, not {seed} and {frames}.")
    if min(width, height) < 64 or width % 2 or height % 2:
        raise InputError(f"A room cannot be filmed at {width}x{height}. Use even sides of 64 pixels or more.")
    if folder.is_file() or any((folder / name).exists() for name in FILES):
        raise InputError(f"A room written to {folder} would replace what is there. Remove it or choose another folder.")
