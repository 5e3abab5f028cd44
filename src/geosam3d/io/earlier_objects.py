"""Saved objects on their way through a rebuild.

Those that fit the new Gaussians stay as they are. The rest move to `objects/earlier/KEY/`, by the key of the Gaussians
that they were made for. One that is to be found again also has its outlines in `objects/pending/` until then.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from geosam3d.io.objects import read_object
from geosam3d.io.store import DAMAGE, OBJECTS

EARLIER = f"{OBJECTS}/earlier"


def carry_objects(scene: Path, draft: Path, gaussians_key: str) -> None:
    """Copy the objects of `scene`, which may be damaged, into the `draft` of the scene that replaces it."""
    if not (scene / OBJECTS).is_dir() or (scene / OBJECTS).is_symlink():
        return
    shutil.copytree(scene / OBJECTS, draft / OBJECTS, ignore=_not_plain, copy_function=shutil.copyfile)
    for file in sorted((draft / OBJECTS).glob("*.npz")):
        key = gaussians_key  # a damaged file stays where it is, and is reported there
        with suppress(*DAMAGE):
            key = read_object(file).scene_key
        if key != gaussians_key and key.isalnum():
            (draft / EARLIER / key).mkdir(parents=True, exist_ok=True)
            for each in filter(Path.exists, (file, file.with_suffix(".png"))):
                each.replace(draft / EARLIER / key / each.name)


def _not_plain(folder: str, names: list[str]) -> list[str]:
    """Links and devices in someone else's scene are not followed."""
    paths = (Path(folder, name) for name in names)
    return [path.name for path in paths if path.is_symlink() or not (path.is_file() or path.is_dir())]
