"""The one table of what can be exported, which the API, the CLI, the app and batches read. It loads nothing heavy."""

from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path
from typing import Literal

from geosam3d.core.errors import InputError

Up = Literal["z", "y", "-y"]
FACES, MIN_FACES = 20_000, 100  # of a mesh: the most by default, and the fewest that can be asked for
# What follows an exported file's name in those of the files that may come with it.
COMPANIONS = MATERIAL, TEXTURE, TRANSFORM, NAMES = ".mtl", ".texture.jpg", ".transform.json", ".names.json"


def companion(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


class Trait(Flag):
    SPATIAL = auto()  # it holds coordinates, so the known length and `upright` apply
    PER_FRAME = auto()  # a stride applies
    MERGES = auto()  # several scenes can go into one
    COLLECTIVE = auto()  # where no path says otherwise, one file holds all the objects
    NO_OBJECTS = auto()  # it needs objects only to be stood upright by
    INVENTORY = auto()  # it holds the inventory, and any objects that are given as well


@dataclass(frozen=True)
class ExportKind:
    key: str
    label: str  # in plain words
    suffixes: tuple[str, ...]  # of the file's name, the usual one first; none for a folder
    writer: str  # "module.function" in this package, which takes a `Request`
    traits: Trait

    @property
    def folder(self) -> bool:
        return not self.suffixes

    @property
    def suffix(self) -> str:
        return self.suffixes[0] if self.suffixes else ""

    def needs_objects(self, upright: bool = False, up: Up | None = None) -> bool:
        return Trait.NO_OBJECTS not in self.traits or upright or up is not None

    def file_name(self, stem: str) -> str:
        """A name that says what the export is, where its suffix does not."""
        return stem + ("" if self.key in self.suffix.split(".") else f"-{self.key}") + self.suffix


_PLAIN, _SPATIAL, _COLLECTIVE = Trait(0), Trait.SPATIAL, Trait.COLLECTIVE
_FRAMES = Trait.PER_FRAME | _COLLECTIVE
_DATASET = _FRAMES | Trait.MERGES
_COMPRESSED = ".compressed.ply"
# fmt: off
_TABLE = (
    ("ply", "Splat, PLY: for any splat editor", ".ply", "splats.write_objects", _SPATIAL),
    ("spz", "Splat, SPZ: small, for sharing", ".spz", "splats.write_objects", _SPATIAL),
    ("splat", "Splat, .splat: for web viewers, without reflections", ".splat", "splats.write_objects", _SPATIAL),
    ("glb", "Splat, GLB: for glTF viewers that show splats", ".glb", "splats.write_objects", _SPATIAL),
    ("sog", "Splat, SOG: smallest, for web viewers", ".sog", "splats.write_objects", _SPATIAL),
    ("compressed", "Splat, compressed PLY: for web viewers", _COMPRESSED, "splats.write_objects", _SPATIAL),
    ("without", "The scene without it, hole patched", ".ply .spz .splat .glb .sog", "splats.write_rest",
        _SPATIAL | _COLLECTIVE),
    ("labelled", "The whole splat, with every object's label", ".ply", "splats.write_labelled",
        _SPATIAL | _COLLECTIVE | Trait.NO_OBJECTS | Trait.INVENTORY),
    ("mesh", "Textured mesh, GLB: for 3D editors and game engines", ".glb .obj", "meshes.write_meshes", _SPATIAL),
    ("obj", "Textured mesh, OBJ", ".obj", "meshes.write_meshes", _SPATIAL),
    ("hull", "Convex hull: for collisions", ".obj .glb", "meshes.write_hulls", _SPATIAL),
    ("mjcf", "Rigid bodies for MuJoCo", "", "simulators.write_mjcf", _SPATIAL | _COLLECTIVE),
    ("urdf", "Rigid bodies, URDF: for ROS and other simulators", "", "simulators.write_urdf", _SPATIAL | _COLLECTIVE),
    ("points", "Coloured point cloud", ".ply", "tables.write_points", _SPATIAL),
    ("labels", "A label for each Gaussian of the scene", ".npz", "tables.write_labels", _COLLECTIVE),
    ("boxes", "Centre, size and oriented box", ".json", "tables.write_boxes", _SPATIAL | _COLLECTIVE),
    ("preview", "Picture from four sides", ".png .jpg .jpeg", "preview.write_preview", _PLAIN),
    ("turntable", "Turntable animation", ".gif .webp .mp4", "preview.write_turntable", _PLAIN),
    ("overlay", "The video with it highlighted", ".mp4", "video.write_overlay", _FRAMES),
    ("masks", "Training data: frames with PNG masks", "", "datasets.write_dataset", _DATASET),
    ("coco", "Training data: COCO", "", "datasets.write_dataset", _DATASET),
    ("yolo", "Training data: YOLO polygons", "", "datasets.write_dataset", _DATASET),
    ("bop", "Training data: BOP, with 6-DoF poses and depth", "", "bop.write_bop", _DATASET | _SPATIAL),
    ("colmap", "The cameras as a COLMAP model", "", "colmap.write_colmap", _FRAMES | _SPATIAL | Trait.NO_OBJECTS),
)
# fmt: on
KINDS = {
    key: ExportKind(key, label, tuple(ends.split()), writer, traits) for key, label, ends, writer, traits in _TABLE
}


def kind_for(key: str | None, path: Path) -> ExportKind:
    """The kind named `key`, if `path` suits it. With no key, the one that the path's suffix usually means."""
    suffix, is_compressed = path.suffix.lower(), path.name.lower().endswith(_COMPRESSED)
    if is_compressed and key in (None, "compressed"):
        return KINDS["compressed"]
    if is_compressed and key == "labelled":
        raise InputError(f"Cannot write labels in {path}: a compressed PLY has no room for them. Choose another name.")
    if key is None:
        files = [kind for kind in KINDS.values() if not kind.folder]
        fitting = [kind for kind in files if suffix == kind.suffix] or [k for k in files if suffix in k.suffixes]
        if not fitting:
            known = ", ".join(dict.fromkeys(each for kind in files for each in kind.suffixes))
            folders = ", ".join(kind.key for kind in KINDS.values() if kind.folder)
            raise InputError(
                f"The name {path} does not say what to export. End it in one of {known}, "
                f"or name a kind with --as. Those that write a folder are {folders}."
            )
        return fitting[0]
    if key not in KINDS:
        raise InputError(f"There is no export {key!r}. Choose one of {', '.join(KINDS)}.")
    kind = KINDS[key]
    if not kind.folder and suffix not in kind.suffixes:
        raise InputError(f"Cannot write {key!r} as {path}. End the name in {' or '.join(kind.suffixes)}.")
    return kind
