"""What a manifest may say. Validating an entry with `context=folder` makes its paths absolute."""

import os
import re
import unicodedata
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

import geosam3d as gs
from geosam3d.core.arguments import unquoted
from geosam3d.core.names import as_category, check_category, check_name, digest
from geosam3d.export.kinds import FACES, MIN_FACES, Trait, kind_for
from geosam3d.toolkit import slug
from geosam3d.toolkit.notation import parse_box, parse_click, parse_mask, parse_scribble, split_picture

NAME = "{name}"
SCENE, LOG = "scene", "batch.log"  # in a job's folder
Preset = Literal["draft", "default", "high"]
T = TypeVar("T")

_SYNONYMS = {"clicks": "click", "excludes": "exclude", "boxes": "box", "masks": "mask", "scribbles": "scribble"}
_SYNONYMS |= {"export": "exports", "clip": "source", "capture": "source", "video": "source"}
_SYNONYMS |= {"sources": "source", "clips": "source", "class": "category"}
_PORTABLE_NAME = re.compile(r"\w([\w .+=-]*[\w+=-])?")
_SLUG_LENGTH = 40


def standard_key(typed: object) -> str:
    key = re.sub(r"[\s-]+", "_", str(typed).strip().lower())
    return _SYNONYMS.get(key, key)


def _reporting(function: Callable[..., T], *args: Any) -> T:
    """pydantic adds the place to a ValueError only."""
    try:
        return function(*args)
    except gs.GeoSamError as error:
        raise ValueError(str(error)) from None


def _accepted_by(check: Callable[[str], object]) -> AfterValidator:
    def validate(text: str) -> str:
        _reporting(check, text)
        return text

    return AfterValidator(validate)


def _located(path: Path, info: ValidationInfo) -> Path:
    if info.context is None:
        return path
    if any(unicodedata.category(each) in ("Cc", "Cs") for each in str(path)):
        raise ValueError(f"The path {str(path)!r} holds a control code. Type it again, with / for each backslash.")
    typed = os.path.expanduser(unquoted(str(path)).replace("\\", "/"))  # noqa: PTH111 (pathlib raises for an unknown user)
    return Path(info.context, typed)


def _located_picture(text: str, info: ValidationInfo) -> str:
    frame, path = _reporting(split_picture, text)
    return f"{frame}:{_located(path, info)}"


Several = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])]
Lowered = Annotated[T, BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)]
Located = Annotated[Path, AfterValidator(_located)]
Name = Annotated[str, AfterValidator(partial(unicodedata.normalize, "NFC")), _accepted_by(check_name)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Pixel = Annotated[str, _accepted_by(partial(parse_click, positive=True))]
Picture = Annotated[str, AfterValidator(_located_picture)]


def given(entry: dict[Any, Any]) -> dict[str, Any]:
    """An entry under its standard keys, without those that are blank."""
    filled = [(standard_key(key), value) for key, value in entry.items() if value not in (None, "")]
    if len(dict(filled)) < len(filled):
        raise ValueError(f"Two of {', '.join(map(str, entry))} mean the same. Keep one, with a list.")
    return dict(filled)


class ManifestEntry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _standardise(cls, entry: object) -> object:
        return given(entry) if isinstance(entry, dict) else entry

    @classmethod
    def typed_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]


class Prompts(ManifestEntry):
    """One object, in the notation of `geosam3d segment`."""

    click: Several[Pixel] = []
    exclude: Several[Pixel] = []
    box: Several[Annotated[str, _accepted_by(parse_box)]] = []
    mask: Several[Picture] = []
    scribble: Several[Picture] = []
    text: Several[Annotated[str, Field(min_length=1)]] = []
    level: Lowered[Literal["part", "object", "group"]] = "object"
    category: Annotated[str, _accepted_by(check_category), AfterValidator(as_category)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.click or self.box or self.mask or self.scribble or self.text):
            raise ValueError("No prompt points at the object. Add a click, a box, a mask, a scribble or text.")
        return self

    @property
    def pictures(self) -> list[Path]:
        return [split_picture(each)[1] for each in self.mask + self.scribble]

    def parsed(self) -> list[gs.Click | gs.Box | gs.Mask | gs.Scribble | gs.Text]:
        """This reads the pictures."""
        return [
            *(parse_click(each, True) for each in self.click),
            *(parse_click(each, False) for each in self.exclude),
            *map(parse_box, self.box),
            *map(parse_mask, self.mask),
            *map(parse_scribble, self.scribble),
            *map(gs.Text, self.text),
        ]


class Export(ManifestEntry):
    """The arguments of `scene.export.write`. The path lies in the job's folder."""

    kind: str
    path: str
    trim: bool | None = None
    upright: bool = False
    up: Literal["z", "y", "-y"] | None = None
    metres: bool = True
    patch: bool = True
    stride: int | None = Field(default=None, ge=1)
    all_frames: bool = False
    faces: int = Field(default=FACES, ge=MIN_FACES)
    texture: bool = True
    mass: Amount | dict[Name, Amount] | None = None
    density: Amount | None = None

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude={"kind", "path"})

    @property
    def holds_objects(self) -> bool:
        kind = gs.EXPORT_KINDS[self.kind]
        return kind.needs_objects(self.upright, self.up) or Trait.INVENTORY in kind.traits

    def of_one(self, name: str) -> Self:
        """For a file that holds this object alone."""
        return self.model_copy(update={"mass": self.mass.get(name)}) if isinstance(self.mass, dict) else self


def _completed_export(entry: object) -> object:
    """From KIND, PATH or KIND=PATH, or from a mapping with one of the two, to a mapping with both."""
    if isinstance(entry, str):
        kind, _, path = (unquoted(part).strip() for part in unquoted(entry).partition("="))
        is_kind = kind.lower() in gs.EXPORT_KINDS or bool(path) or "." not in kind
        entry = {"kind": kind, "path": path} if is_kind else {"path": kind}
    if not isinstance(entry, dict):
        return entry
    entry = given(entry)
    key = str(entry["kind"]).lower() if "kind" in entry else None
    path = str(entry.get("path") or _usual_path(key)).replace("\\", "/")
    key = _reporting(kind_for, key, Path(path)).key
    if not all(map(_PORTABLE_NAME.fullmatch, path.replace(NAME, "name").split("/"))):
        raise ValueError(f"{path!r} is not a plain path inside the job's folder. Write one such as meshes/{NAME}.obj.")
    return entry | {"kind": key, "path": path}


def _usual_path(key: str | None) -> str:
    if not (kind := gs.EXPORT_KINDS.get(key or "")):
        return ""
    return kind.key + kind.suffix if kind.folder or Trait.COLLECTIVE in kind.traits else kind.file_name(NAME)


Exports = Several[Annotated[Export, BeforeValidator(_completed_export)]]


class JobSettings(ManifestEntry):
    """What captures can share."""

    preset: Lowered[Preset] = "default"
    hold_out: int = Field(default=0, ge=0)
    cameras: Located | None = None
    images: Located | None = None
    up: str | None = None
    mask_folder: Located | None = None
    objects: dict[Name, Prompts] = {}
    exports: Exports = []
    stride: int = Field(default=1, ge=1)  # of the exports that give none


class Job(JobSettings):
    """One capture."""

    sources: Several[Located] = Field(alias="source", min_length=1)
    job: Name

    @property
    def source(self) -> Path:
        """The first."""
        return self.sources[0]

    @property
    def listed_sources(self) -> str:
        return "; ".join(map(str, self.sources))

    @property
    def is_found(self) -> bool:
        return all(map(os.path.exists, self.sources))  # pathlib raises without access

    @model_validator(mode="after")
    def _check(self) -> Self:
        for export in self.exports:
            if isinstance(export.mass, dict) and (unknown := export.mass.keys() - self.objects.keys()):
                raise ValueError(
                    f"A mass is given for {min(unknown)!r}, which is not one of the objects. Check its name."
                )
        taken: dict[tuple[str, ...], str] = {(LOG,): "the job's log"}
        for export, path, names in self.outputs():
            what = f"{export.kind} of {names[0]!r}" if len(names) == 1 else export.kind
            if not self.objects and gs.EXPORT_KINDS[export.kind].needs_objects():
                raise ValueError(f"There is no object to export as {export.kind}. List some, or leave the export out.")
            parts = tuple(path.casefold().split("/"))
            if re.fullmatch(rf"{SCENE}(-before-\d+)?", parts[0]):
                raise ValueError(f"{path} is where the job keeps its scene. Export to another path.")
            for other, owner in taken.items():
                if parts[: len(other)] == other[: len(parts)]:
                    raise ValueError(f"Both {owner} and {what} would be written at {path}. Rename one.")
            taken[parts] = what
        return self

    @property
    def folder_name(self) -> str:
        """Safe on every system. A long name keeps its end, where paths differ."""
        if len(self.job) <= _SLUG_LENGTH:
            return slug(self.job)
        return f"{slug(self.job[-_SLUG_LENGTH:])}-{digest(self.job)[:8]}"

    def described(self) -> str:
        """As it was understood, for a person to check."""
        found = "" if self.is_found else " (not found)"
        lines = [f"{self.folder_name}: {self.listed_sources}{found}, preset {self.preset}"]
        for name, prompts in self.objects.items():
            lines.append(f"  object {name}: {prompts.model_dump_json(exclude_defaults=True)}")
        return "\n".join([*lines, *(f"  export {export.kind}: {path}" for export, path, _ in self.outputs())])

    def outputs(self) -> list[tuple[Export, str, list[str]]]:
        """Each file or folder to write, with the names of the objects in it."""
        found = []
        for export in self.exports:
            stride = export.stride or self.stride
            settled = export.model_copy(
                update={"stride": stride if Trait.PER_FRAME in gs.EXPORT_KINDS[export.kind].traits else 1}
            )
            if NAME in export.path and self.objects:
                found += [
                    (settled.of_one(name), export.path.replace(NAME, slug(name)), [name]) for name in self.objects
                ]
            else:
                found.append((settled, export.path, list(self.objects)))
        return found
