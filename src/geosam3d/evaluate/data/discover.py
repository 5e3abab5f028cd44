"""Recognise labelled captures by their layout."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from geosam3d.core.errors import InputError
from geosam3d.evaluate.data import lerf_mask, nvos, replica, rooms, scannet, scannetpp
from geosam3d.evaluate.data.files import listed, reading
from geosam3d.evaluate.data.labelled import Labelled

MAX_DEPTH = 3  # folders between the path given and a capture
LAYOUTS = """\
  a room: video.mp4 or images/, objects.json and truth.npz
  real footage: the same, with labels/FRAME.png in place of truth.npz
  ScanNet: <scan>.sens or color/, <scan>_vh_clean_2.ply and <scan>.aggregation.json
  Replica: traj.txt and results/, or traj_w_c.txt and rgb/, with habitat/
  ScanNet++: iphone/ or dslr/, and scans/segments_anno.json
  NVOS: masks/, reference_image/ and scribbles/
  LERF-Mask: images/, images_train/, sparse/ and test_mask/"""


@dataclass(frozen=True)
class Found:
    """A capture that has not been read yet. `name` and `dataset` are those that `load()` will give."""

    name: str
    dataset: str
    load: Callable[[], Labelled]


def find_captures(path: Path, work: Path) -> list[Found]:
    """The capture at `path`, or those in the folders below it, in natural name order.

    Only file names are looked at. `load()` reads one capture, stages its frames under `work` if its layout needs
    that, and raises `InputError` if it is damaged. Only the staged frames are kept between calls, so load each once.
    """
    with reading(path):
        if not path.is_dir():
            raise InputError(f"There is no folder at {path}. Give a labelled capture, or a folder of them.")
        found = list(_search(path.resolve(), work.resolve(), MAX_DEPTH))
    if not found:
        raise InputError(f"There is no labelled capture in {path}. Give one of these, or a folder of them:\n{LAYOUTS}")
    name, count = Counter(capture.name for capture in found).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} captures in {path} are named {name}. Rename them, or give one of their folders.")
    return found


def _search(folder: Path, work: Path, depth: int) -> Iterator[Found]:
    found = list(_captures_at(folder, work))
    yield from found
    for child in listed(folder, "*/") if depth and not found else ():
        if child != work and child.name != "__MACOSX":
            yield from _search(child, work, depth - 1)


def _captures_at(folder: Path, work: Path) -> Iterator[Found]:
    def has(*names: str) -> bool:
        return all((folder / name).exists() for name in names)

    if has("truth.npz") or any(has("objects.json", source) for source in rooms.SOURCES):
        yield Found(folder.resolve().name, rooms.dataset_of(folder), partial(rooms.load_room, folder))
    for labels in listed(folder, "scene????_??.aggregation.json"):
        scan = labels.name.partition(".")[0]
        yield Found(scan, scannet.DATASET, partial(scannet.load_scannet, folder, scan, work))
    for trajectory, frames in replica.FRAMES_OF.items():
        if has(trajectory, Path(frames).parent.name):
            name = replica.name_of(folder)
            yield Found(name, replica.DATASET, partial(replica.load_replica, folder / trajectory, work))
    for device in scannetpp.DEVICES:
        if has(device, "scans/segments_anno.json"):
            name = f"{folder.name}-{device}"
            yield Found(name, scannetpp.DATASET, partial(scannetpp.load_scannetpp, folder / device, name, work))
    if has("masks", "scribbles"):
        for scene, tasks in nvos.tasks_by_scene(folder).items():
            yield Found(scene, nvos.DATASET, partial(nvos.load_nvos, folder, scene, tasks, work))
    if has("test_mask"):
        yield Found(folder.name, lerf_mask.DATASET, partial(lerf_mask.load_lerf_mask, folder, work))
