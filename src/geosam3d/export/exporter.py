"""A scene's objects as files and pictures."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from geosam3d.assets.coverage import Coverage
from geosam3d.assets.refitter import Refitter
from geosam3d.core.arguments import as_path, check_count, check_listener, check_type, described
from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.progress import Listener, Notice, reporting_waits, silent
from geosam3d.core.prompts import Box3D
from geosam3d.export.frame_masks import Outline, Shot, shots_of, tracer_of
from geosam3d.export.kinds import FACES, KINDS, MIN_FACES, Trait, Up, kind_for
from geosam3d.export.placement import FROM_Z_UP, Placement
from geosam3d.export.preview import SIDE, TURNTABLE_FRAMES, TURNTABLE_SIDE, preview, side_views
from geosam3d.export.request import Listed, Objects, One, Request, SceneObjects, label_rows, named_in_each
from geosam3d.export.splats import without
from geosam3d.export.staging import clear_leftovers, staged_file, staged_folder
from geosam3d.export.targets import check_target
from geosam3d.io.scale import clear_scale, read_scale, write_scale
from geosam3d.objects.indexer import Indexer
from geosam3d.segment.edits import MetricBox
from geosam3d.segment.points import Point, point_of

if TYPE_CHECKING:
    from trimesh import Trimesh


_ARBITRARY = "The scale is arbitrary. For metres, give one known length: geosam3d scale SCENE --help"


class Exportable(Protocol):
    """An open scene."""

    @property
    def export(self) -> "Exporter": ...


class Exporter:
    """`write` makes every kind of file. The other methods return the data itself, on the scene's own axes.

    Once the scene has a known length, both are in metres. With `metres=False` they keep the scene's units, which are
    those of `scene.camera`, `scene.gaussians` and `scene.render_depth`.

    Wherever `trim` is None, objects of a fitted scene are refitted and those of an imported splat are not.
    """

    def __init__(self, indexer: Indexer, inventory: Callable[..., Sequence[Listed]]) -> None:
        self._capture = indexer.capture
        self._objects = SceneObjects(indexer.capture, Refitter(indexer))
        self._inventory = inventory

    def write(
        self,
        kind: str | None,
        objects: Objects,
        path: str | Path,
        *,
        overwrite: bool = False,
        trim: bool | None = None,
        upright: bool = False,
        up: Up | None = None,
        metres: bool = True,
        patch: bool = True,
        stride: int = 1,
        all_frames: bool = False,
        faces: int = FACES,
        texture: bool = True,
        mass: float | Mapping[str, float] | None = None,
        density: float | None = None,
        merge: Sequence[Exportable] = (),
        listener: Listener = silent,
    ) -> Path:
        """Write one file or folder of a kind in `KINDS`. With no kind, the path's suffix picks it.

        `upright` stands the objects on the origin, as meshes always are, and `up` overrides the format's up axis.
        `merge` adds other scenes to a training set, and `all_frames` keeps its blurred frames and near duplicates.
        A mesh has at most `faces` faces, and without `texture` it has vertex colours. A simulator's bodies get a
        `mass` in kg, by name if there are several, or else a `density` in kg/m³.
        `listener` hears the progress, and notices for the user.
        """
        check_type(kind, str | None, "The kind", 'It comes first, as in write("ply", "mug", "mug.ply").')
        check_listener(listener)
        path = as_path(path)
        scenes, chosen = [self._objects, *_objects_of(merge)], kind_for(kind, path)
        if len(scenes) > 1 and Trait.MERGES not in chosen.traits:
            merging = ", ".join(each.key for each in KINDS.values() if Trait.MERGES in each.traits)
            raise InputError(f"Scenes cannot be merged into {chosen.key!r}. Merge them into {merging}.")
        if up is not None and up not in tuple(FROM_Z_UP):
            raise InputError(f"Up cannot be {up!r}. Choose one of {', '.join(FROM_Z_UP)}.")
        check_count(stride, "The stride", 1)
        check_count(faces, "The number of faces", MIN_FACES)
        _check_amounts("A mass", *(mass.values() if isinstance(mass, Mapping) else [] if mass is None else [mass]))
        _check_amounts("The density", *([] if density is None else [density]))
        clear_leftovers(path.resolve().parent if chosen.folder else path.parent)
        for scene in scenes:
            check_target(scene.capture.store, path, chosen.folder, overwrite)
        are_given = objects is not None and not (isinstance(objects, Mapping | list) and not objects)
        holds_objects = chosen.needs_objects(upright, up) or (Trait.INVENTORY in chosen.traits and are_given)
        named = named_in_each(scenes, objects) if holds_objects else [{}]
        is_spatial = Trait.SPATIAL in chosen.traits
        scale = self._scale(metres and is_spatial)
        module, _, writer = chosen.writer.partition(".")
        with (staged_folder if chosen.folder else staged_file)(path, overwrite) as draft, reporting_waits(listener):
            request = Request(
                chosen,
                draft,
                list(zip(scenes, named, strict=True)),
                self._inventory,
                trim,
                upright,
                up,
                scale,
                patch,
                stride,
                all_frames,
                faces,
                texture,
                mass,
                density,
                listener,
            )
            getattr(import_module(f"{__package__}.{module}"), writer)(request)
        if is_spatial and scale is None:
            listener(Notice(_ARBITRARY if metres else "The scale is the scene's own, which is arbitrary."))
        return path

    def extract(self, selection: One, *, trim: bool | None = None, metres: bool = True) -> Gaussians:
        """The object alone. It is refitted to the source frames; with `trim=False`, it is the scene's own rows."""
        subject = self._objects.subject(selection, trim)
        alone = subject.gaussians if subject.is_refitted else subject.scene[subject.mask]
        return alone.rescaled(self._scale(metres))

    def without(
        self, objects: Objects, *, patch: bool = True, metres: bool = True, listener: Listener = silent
    ) -> Gaussians:
        """The rest of the scene, then the patches. `listener` gets a notice for each hole that remains."""
        return without(self._objects, self._objects.named(objects), patch, listener).rescaled(self._scale(metres))

    def mesh(self, selection: One, *, trim: bool | None = None, faces: int = FACES, metres: bool = True) -> "Trimesh":
        """A closed surface with vertex colours."""
        from geosam3d.export.meshes import closed_mesh

        check_count(faces, "The number of faces", MIN_FACES)
        mesh = closed_mesh(self._objects.subject(selection, trim), faces)
        if scale := self._scale(metres):
            mesh.apply_scale(scale)
            mesh.units = "meters"
        return mesh

    def box(self, selection: One, *, trim: bool | None = None, metres: bool = True) -> Box3D:
        """The tightest box that stands upright on the object's floor. Its size is length, width and height."""
        box = self._objects.subject(selection, trim).box
        if not (scale := self._scale(metres)):
            return box
        centre, size = (tuple(scale * each for each in lengths) for lengths in (box.center, box.size))
        return MetricBox(centre, size, box.rotation, scale)

    def observed(self, selection: One) -> Coverage | None:
        """The share of its surface that the footage shows, and the side to film. None for a scene without footage."""
        return self._objects.coverage(selection)

    def labels(self, objects: Objects = None) -> Array:
        """(N,) int32: 0 for the rest of the scene, 1 for the first object. Where objects overlap, the smallest wins."""
        return label_rows(self._objects.named(objects))

    def masks(
        self, objects: Objects = None, *, stride: int = 1, metres: bool = True, listener: Listener = silent
    ) -> Iterator[tuple[Shot, list[Outline]]]:
        """Each frame that has a camera, with the objects that show in it. Their edges follow the photo's."""
        check_count(stride, "The stride", 1)
        tracer = tracer_of(self._capture, self._objects.named(objects))
        traced = tracer.traced(shot for shot in shots_of(self._capture, stride, listener) if shot.camera)
        placement = Placement(metres_per_unit=self._scale(metres))
        return ((replace(shot, camera=placement.camera(shot.camera)), found) for shot, found in traced if shot.camera)

    def turntable(
        self, selection: One, frames: int = TURNTABLE_FRAMES, side: int = TURNTABLE_SIDE, *, trim: bool | None = None
    ) -> list[Array]:
        """(side, side, 3) uint8 pictures of the object alone, along the arc from which it was filmed."""
        check_count(frames, "The number of frames", 1)
        check_count(side, "The side", 1)
        return side_views(self._objects.subject(selection, trim), frames, side)

    def preview(self, selection: One, side: int = SIDE, *, trim: bool | None = None) -> Array:
        """One picture: the object in a source frame, then alone from four sides. `trim=False` is far quicker."""
        check_count(side, "The side", 1)
        return preview(self._objects, self._capture.own(selection), side, trim)

    def exportable(self) -> list[str]:
        """The saved objects that select something, which is what "all objects" means."""
        return self._objects.exportable()

    @property
    def metres_per_unit(self) -> float | None:
        """None until the user has given a known length."""
        return read_scale(self._capture.store)

    def _scale(self, metres: bool) -> float | None:
        return self.metres_per_unit if metres else None

    def set_height(self, selection: One, metres: float, *, overwrite: bool = False) -> float:
        """Keep in the scene that this object is `metres` high. Returns the metres in a scene unit."""
        return write_scale(self._capture.store, metres, self.box(selection, metres=False).size[2], overwrite)

    def set_distance(self, first: Point, second: Point, metres: float, *, overwrite: bool = False) -> float:
        """Keep in the scene that two clicks or (x, y, z) points are `metres` apart. Returns the metres in a unit."""
        units = float(np.linalg.norm(point_of(self._capture, first) - point_of(self._capture, second)))
        return write_scale(self._capture.store, metres, units, overwrite)

    def clear_scale(self) -> None:
        """Forget the known length, so that exports are in the scene's own units again."""
        clear_scale(self._capture.store)


def _check_amounts(role: str, *values: object) -> None:
    for value in values:
        if not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise InputError(f"{role} cannot be {described(value)}. Give a number above 0.")


def _objects_of(scenes: Sequence[Exportable]) -> list[SceneObjects]:
    exporters = [getattr(scene, "export", None) for scene in scenes] if isinstance(scenes, Iterable) else [None]
    found = [each._objects for each in exporters if isinstance(each, Exporter)]
    if len(found) < len(exporters):
        raise InputError(f"Cannot merge {described(scenes)}. Give a list of open scenes, as in [Scene.open(path)].")
    return found
