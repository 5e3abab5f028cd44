"""Our own rooms, one for each condition, ray-traced when they are first needed."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from geosam3d.core.progress import Listener
from geosam3d.evaluate.data.discover import Found
from geosam3d.evaluate.data.labelled import Labelled
from geosam3d.evaluate.data.rooms import load_room
from geosam3d.evaluate.store import code_key
from geosam3d.synthetic import CONDITIONS, VERSION, Condition, write_room

DATASET = "generated"
_MAKER = f"{VERSION}-{code_key('core', 'synthetic')}"


def generated_rooms(
    seed: int, work: Path, listener: Listener, conditions: Sequence[Condition] = CONDITIONS
) -> list[Found]:
    def load(name: str, condition: Condition) -> Labelled:
        folder = work / f"rooms-{_MAKER}" / name
        if not (folder / "truth.npz").exists():  # which is written last
            shutil.rmtree(folder, ignore_errors=True)
            write_room(folder, seed, condition, listener=listener)
        return replace(load_room(folder), dataset=DATASET)

    names = {condition: f"{condition}-{seed}" for condition in conditions}
    return [Found(name, DATASET, partial(load, name, condition)) for condition, name in names.items()]
