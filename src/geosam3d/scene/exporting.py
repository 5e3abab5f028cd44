"""A scene's objects as files and pictures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property, lru_cache, reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, cast

import cv2
import numpy as np

from geosam3d.core.arguments import as_path, check_count, check_listener, check_type, described
from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import CaptureError, InputError, PromptError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.progress import Listener, Notice, Progress, silent
from geosam3d.core.prompts import Box3D, Click, Text
from geosam3d.core.selection import Selection, SelectionOrName
from geosam3d.export.bounds import corners
from geosam3d.export.colmap import write_colmap
from geosam3d.export.datasets import Clip, write_dataset
from geosam3d.export.kinds import DATASETS, MESHES, SPLATS, Up, kind_for
from geosam3d.export.measuring import Point, point_under
from geosam3d.export.patching import mend
from geosam3d.export.placing import FROM_Z_UP, Placement
from geosam3d.export.preview import FRAME_MILLISECONDS, GLANCES, side_views, tinted, write_pictures
from geosam3d.export.scale import read_scale, write_scale
from geosam3d.export.staging import clear_leftovers, staged_file, staged_folder
from geosam3d.export.subject import Subject, shared_upright
from geosam3d.export.tables import label_rows, write_boxes, write_points
from geosam3d.export.targets import check_target
from geosam3d.export.tracing import Outline, Shot, Tracer
from geosam3d.export.video import frame_rate, highlighted, write_video
from geosam3d.io.atomic import save_arrays
from geosam3d.io.splats import usual_up, write_splat
from geosam3d.io.store import check_name
from geosam3d.scene.capture import Capture
from geosam3d.segment.checks import check_prompts, is_positive

if TYPE_CHECKING:
    from trimesh import Trimesh

    from geosam3d.scene.scene import Scene

One = SelectionOrName
Objects = One | Iterable[str] | Mapping[str, One] | None  # None: all that are saved
_ARBITRARY = "The scale is arbitrary. For metres, give one known length: geosam3d scale SCENE --help"


class Exporter:
    """`write` makes every kind of file. The other methods return data, in the scene's own coordinates and units.

    Wherever `trim` is None, objects of a fitted scene are trimmed and those of an imported splat are not.
    """

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._subject_of = lru_cache(4)(self._new_subject)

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
        merge: Sequence["Scene"] = (),
        listener: Listener = silent,
    ) -> Path:
        """Write one file or folder of a kind in `KINDS`. With no kind, the path's suffix picks it.

        `upright` stands the objects on the origin, as meshes always are, and `up` overrides the format's up axis.
        `merge` adds other scenes to a training set. `listener` hears the progress, and notices for the user.
        """
        check_type(kind, str | None, "The kind", 'It comes first, as in write("ply", "mug", "mug.ply").')
        check_listener(listener)
        path, others = as_path(path), _exporters_of(merge)
        chosen = kind_for(kind, path)
        key = chosen.key
        if others and key not in DATASETS:
            raise InputError(f"Scenes cannot be merged into {key!r}. Merge them into {', '.join(DATASETS)}.")
        if up is not None and up not in tuple(FROM_Z_UP):
            raise InputError(f"Up cannot be {up!r}. Choose one of {', '.join(FROM_Z_UP)}.")
        check_count(stride, "The stride", 1)
        clear_leftovers(path.resolve().parent if chosen.folder else path.parent)
        for exporter in (self, *others):
            check_target(exporter._capture.store, path, chosen.folder, overwrite)
        staged = (staged_folder if chosen.folder else staged_file)(path, overwrite)

        if key in DATASETS:
            clips = self._clips(objects, others, stride, listener)
            with staged as draft:
                write_dataset(draft, key, clips, listener)
        elif key in ("labels", "overlay", "preview", "turntable"):
            named = self._named(objects)
            with staged as draft:
                self._write_unplaced(key, named, draft, trim, stride, listener)
        else:
            axis = _up_axis(key, path, up) if upright or up or key in MESHES else None
            named = {} if key == "colmap" and not axis else self._named(objects)
            scale = self.metres_per_unit if metres else None
            with staged as draft:
                self._write_placed(key, named, draft, trim, axis, scale, patch, stride, listener)
            if scale is None:
                listener(Notice(_ARBITRARY if metres else "The scale is the scene's own, which is arbitrary."))
        return path

    def extract(self, selection: One, *, trim: bool | None = None) -> Gaussians:
        """The object alone. Trimming refits its ragged edge; without it, every value is the scene's."""
        subject = self._subject(selection, trim)
        return subject.gaussians if subject.trimmed else subject.scene[subject.mask]

    def without(self, objects: Objects, *, patch: bool = True, listener: Listener = silent) -> Gaussians:
        """The rest of the scene, then the patches. `listener` gets a notice for each hole that remains."""
        named = self._named(objects)
        kept = ~_union(named).mask
        return self._patched(named, kept, listener) if patch else self._capture.gaussians[kept]

    def mesh(self, selection: One, *, trim: bool | None = None) -> "Trimesh":
        """A closed surface with vertex colours."""
        from geosam3d.export.meshes import closed_mesh

        return closed_mesh(self._subject(selection, trim))

    def box(self, selection: One, *, trim: bool | None = None) -> Box3D:
        """The tightest box that stands upright on the object's floor. Its size is length, width and height."""
        return self._subject(selection, trim).box

    def labels(self, objects: Objects = None) -> Array:
        """(N,) int32: 0 for the rest of the scene, 1 for the first object. Where objects overlap, the smallest wins."""
        return label_rows([each.mask for each in self._named(objects).values()])

    def masks(
        self, objects: Objects = None, *, stride: int = 1, listener: Listener = silent
    ) -> Iterator[tuple[Shot, list[Outline]]]:
        """Each frame that has a camera, with the objects that show in it. Their edges follow the photo's."""
        check_count(stride, "The stride", 1)
        return self._tracer(self._named(objects)).traced(shot for shot in self._shots(stride, listener) if shot.camera)

    def turntable(self, selection: One, frames: int = 48, side: int = 400, *, trim: bool | None = None) -> list[Array]:
        """(side, side, 3) uint8 pictures of the object alone, along the arc from which it was filmed."""
        check_count(frames, "The number of frames", 1)
        check_count(side, "The side", 1)
        return side_views(self._subject(selection, trim), frames, side)

    def preview(self, selection: One, side: int = 360, *, trim: bool | None = None) -> Array:
        """One picture: the object in a source frame, then alone from four sides. Untrimmed, it is far quicker."""
        check_count(side, "The side", 1)
        capture, selection = self._capture, self._capture.own(selection)
        subject = self._subject(selection, trim)
        if not subject.trimmed:
            subject = Subject(
                subject.scene, subject.mask, self._cameras, capture.upright, False, capture.device, GLANCES
            )
        sides, means = side_views(subject, 4, side), subject.gaussians.means[::10]
        prompted = (each.frame for each in selection.prompts if not isinstance(each, Text) and is_positive(each))
        frame = next(prompted, max(capture.keyframes, key=lambda at: capture.camera(at).sees(means).sum()))
        context = tinted(capture.picture(frame), capture.render_mask(selection, frame))
        width = round(side * context.shape[1] / context.shape[0])
        return np.hstack([cv2.resize(context, (width, side), interpolation=cv2.INTER_AREA), *sides])

    def exportable(self) -> list[str]:
        """The saved objects that select something, which is what "all objects" means."""
        store, names = self._capture.store, []
        for name in store.object_names():
            if store.load_object(name).mask.any():
                names.append(name)
            else:
                store.note(f"The object {name!r} is empty, so it is left out.")
        return names

    @property
    def metres_per_unit(self) -> float | None:
        """None until the user has given a known length."""
        return read_scale(self._capture.store)

    def set_height(self, selection: One, metres: float, *, overwrite: bool = False) -> float:
        """Keep in the scene that this object is `metres` high. Returns the metres in a scene unit."""
        return write_scale(self._capture.store, metres, self.box(selection).size[2], overwrite)

    def set_distance(self, first: Point, second: Point, metres: float, *, overwrite: bool = False) -> float:
        """Keep in the scene that two clicks or (x, y, z) points are `metres` apart. Returns the metres in a unit."""
        units = float(np.linalg.norm(self._point(first) - self._point(second)))
        return write_scale(self._capture.store, metres, units, overwrite)

    def _write_unplaced(
        self, key: str, named: dict[str, Selection], path: Path, trim: bool | None, stride: int, listener: Listener
    ) -> None:
        if key == "labels":
            save_arrays(path, {"labels": self.labels(named), "names": np.array(["", *named])}, compress=True)
        elif key == "overlay":
            pictures = highlighted(self._shots(stride, listener), self._tracer(named))
            write_video(path, pictures, max(Fraction(1), frame_rate(self._capture.footage) / stride))
        elif key == "preview":
            write_pictures(path, [self.preview(_union(named), trim=trim)])
        elif path.suffix.lower() == ".mp4":
            write_video(path, self.turntable(_union(named), 96, 720, trim=trim), Fraction(2000, FRAME_MILLISECONDS))
        else:
            write_pictures(path, self.turntable(_union(named), trim=trim))

    def _write_placed(
        self,
        key: str,
        named: dict[str, Selection],
        path: Path,
        trim: bool | None,
        axis: Up | None,
        scale: float | None,
        patch: bool,
        stride: int,
        listener: Listener,
    ) -> None:
        capture, placement = self._capture, Placement(metres_per_unit=scale)
        subjects = {name: self._subject(each, trim) for name, each in named.items()}
        if key in MESHES:
            from geosam3d.export.meshes import write_standing

            return write_standing(path, subjects, key == "hull", axis or "z", scale, listener)
        if axis:
            points = np.concatenate([corners(each.box) for each in subjects.values()])
            placement = Placement.standing(points, shared_upright([*subjects.values()]), axis, scale)
        if key == "colmap":
            write_colmap(path, self._shots(stride, listener), capture.gaussians, placement)
        elif key == "boxes":
            write_boxes(path, {name: each.box for name, each in subjects.items()}, capture.upright[2], placement)
        elif key == "points":
            write_points(path, self._parts(named, trim), placement)
        elif key == "without":
            write_splat(path, placement.gaussians(self.without(named, patch=patch, listener=listener)))
        elif any(each.trimmed for each in subjects.values()):
            write_splat(path, placement.gaussians(Gaussians.concatenate(self._parts(named, trim))))
        else:
            write_splat(path, placement.gaussians(self.extract(_union(named), trim=False)))
        return None

    def _parts(self, named: dict[str, Selection], trim: bool | None) -> list[Gaussians]:
        """Each object's Gaussians, for one file. Those that several share go to the smallest, as in `labels`."""
        labels, scene = self.labels(named), self._capture.gaussians
        parts = [each.edited(labels == label) for label, each in enumerate(named.values(), 1)]
        return [self._subject(part, trim).gaussians if scene.finite[part.mask].any() else scene[:0] for part in parts]

    def _patched(self, named: dict[str, Selection], kept: Array, listener: Listener) -> Gaussians:
        capture, patches, dropped = self._capture, [], np.zeros(len(kept), bool)
        for name, selection in named.items():
            rows = kept | selection.mask  # no patch may lie on another object that is removed
            scene, mask = capture.gaussians[rows], selection.mask[rows]
            remains, found = mend(Subject(scene, mask, self._cameras, capture.upright, False, capture.device))
            dropped[rows] |= remains
            patches += found
            if not found:
                listener(Notice(f"No plane fits under or behind {name!r}, so a hole remains where it hid the scene."))
        return Gaussians.concatenate([capture.gaussians[kept & ~dropped], *patches])

    def _clips(self, objects: Objects, others: list["Exporter"], stride: int, listener: Listener) -> list[Clip]:
        """A name need only be in one of the scenes. Selections belong to this one, and the others add their names."""
        if not others:
            return [self._clip(self._named(objects), stride, listener)]
        given = self._named(objects) if isinstance(objects, Selection | Mapping) else {}
        names = [*given] or (
            [objects] if isinstance(objects, str) else [*objects] if isinstance(objects, Iterable) else []
        )
        chosen: list[dict[str, Selection]] = []
        for exporter in (self, *others):
            saved = exporter._capture.store.object_names()
            own = [name for name in names if name in saved] or names or None
            chosen.append(given if given and not chosen else exporter._named(own))
        for name in names:
            if not any(name in each for each in chosen):
                raise InputError(f"None of the scenes has an object {name!r}. List theirs with: geosam3d info SCENE")
        return [each._clip(named, stride, listener) for each, named in zip((self, *others), chosen, strict=True)]

    def _clip(self, named: dict[str, Selection], stride: int, listener: Listener) -> Clip:
        footage, manifest = self._capture.footage, self._capture.store.manifest
        identity = footage.fingerprint() if footage else manifest.gaussians_key
        return Clip(manifest.source, identity, self._shots(stride, listener), self._tracer(named))

    def _shots(self, stride: int, listener: Listener) -> Iterator[Shot]:
        capture, lost = self._capture, 0
        frames = range(0, capture.poses.frames_total, stride)
        for done, (frame, picture) in enumerate(capture.pictures(frames), 1):
            camera = None
            with suppress(CaptureError):
                camera = capture.camera(frame)
            lost += camera is None
            yield Shot(frame, picture, camera)
            listener(Progress("Exporting frames", done, len(frames)))
        if lost == len(frames):
            raise CaptureError("None of those frames has a camera. Choose a smaller stride.")
        if lost:
            listener(Notice(f"{lost} of {len(frames)} frames have no camera, so they get no mask and no pose."))

    def _tracer(self, named: dict[str, Selection]) -> Tracer:
        return Tracer(self._capture.gaussians, {name: each.mask for name, each in named.items()}, self._capture.device)

    def _point(self, point: Point) -> Array:
        capture = self._capture
        if isinstance(point, Click):
            check_prompts((point,), capture.size)
            return point_under(point, capture.camera(point.frame), capture.gaussians, capture.device)
        with suppress(TypeError, ValueError):
            if (place := np.array(point, float)).shape == (3,) and np.isfinite(place).all():
                return place
        raise InputError(f"{point!r} is not a point. Give a Click, or three scene coordinates.")

    def _named(self, objects: Objects) -> dict[str, Selection]:
        store = self._capture.store
        if isinstance(objects, Mapping):
            named = {name: self._capture.own(each) for name, each in objects.items()}
        elif _is_row_mask(objects) or not isinstance(objects, Iterable | None):
            named = {"object": self._capture.own(cast(Selection, objects))}
        else:
            names = self.exportable() if objects is None else [objects] if isinstance(objects, str) else [*objects]
            if not all(isinstance(name, str) for name in names):
                raise InputError('Several selections need names. Pass them as {"mug": mug, "can": can}.')
            named = {name: store.load_object(name) for name in names}
        if not named:
            raise InputError(f"There is no object to export from {store.folder}. Make one with: geosam3d segment")
        for name, selection in named.items():
            check_name(name)
            if not self._capture.own(selection).mask.any():
                raise PromptError(f"The selection {name!r} is empty, so there is nothing to export. Select something.")
        return named

    def _subject(self, selection: One, trim: bool | None) -> Subject:
        fitted = self._capture.store.manifest.report is not None
        bits = np.packbits(_union(self._named(selection)).mask).tobytes()
        return self._subject_of(bits, fitted if trim is None else trim)

    def _new_subject(self, bits: bytes, trim: bool) -> Subject:
        capture = self._capture
        mask = np.unpackbits(np.frombuffer(bits, np.uint8), count=len(capture.gaussians)).astype(bool)
        return Subject(capture.gaussians, mask, self._cameras, capture.upright, trim, capture.device)

    @cached_property
    def _cameras(self) -> list[Camera]:
        return [self._capture.camera(frame) for frame in self._capture.keyframes]


def _is_row_mask(objects: object) -> bool:
    return isinstance(objects, np.ndarray) and objects.dtype.kind in "biuf"


def _exporters_of(scenes: Sequence["Scene"]) -> list[Exporter]:
    exporters = [getattr(scene, "export", None) for scene in scenes] if isinstance(scenes, Iterable) else [None]
    if not all(isinstance(each, Exporter) for each in exporters):
        raise InputError(f"Cannot merge {described(scenes)}. Give a list of open scenes, as in [Scene.open(path)].")
    return cast(list[Exporter], exporters)


def _union(named: dict[str, Selection]) -> Selection:
    return reduce(or_, named.values())


def _up_axis(key: str, path: Path, asked: Up | None) -> Up:
    """In the coordinates that the file's writer takes."""
    suffix = path.suffix.lower()
    if key not in (*SPLATS, "without"):
        return asked or ("y" if suffix == ".glb" else "z")
    if asked is None:
        return "y" if usual_up(suffix)[1] > 0 else "-y"
    flipped: dict[Up, Up] = {"y": "-y", "-y": "y"} if suffix == ".glb" else {}  # its writer turns half round Z
    return flipped.get(asked, asked)
