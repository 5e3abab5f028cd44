"""What the page and the server say to each other. `npm run types` turns this into TypeScript."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

import geosam3d as gs


def _numbers(count: int) -> WithJsonSchema:
    """A plain array, since the page's client library loses the types of tuples."""
    return WithJsonSchema({"type": "array", "items": {"type": "number"}, "minItems": count, "maxItems": count})


Preset = Literal["draft", "default", "high"]
Level = Literal["part", "object", "group"]
JobState = Literal["uploading", "reading", "queued", "running", "done", "failed"]
Shown = Literal["all", "object", "rest"]  # which Gaussians the view draws
Coordinate = Annotated[float, Field(ge=-1e30, le=1e30)]
Vector = Annotated[tuple[Coordinate, Coordinate, Coordinate], _numbers(3)]
Share = Annotated[float, Field(ge=0, le=1)]
Point = Annotated[tuple[Share, Share], _numbers(2)]  # of a picture's width and height, from its top left
Color = Annotated[str, Field(pattern="^#[0-9a-f]{6}$")]
Name = Annotated[str, Field(min_length=1, max_length=200)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)


class Problem(Message):
    message: str


class Task(Message):
    """What some work is doing now."""

    title: str
    share: float | None
    amount: str | None  # so far, of a download


class ExportChoice(Message):
    key: str
    label: str
    suffix: str  # empty for a folder, which is sent as a ZIP
    needs_objects: bool


class Config(Message):
    upload_megabytes: int
    presets: list[Preset]
    keep_minutes: float | None
    exports: list[ExportChoice]


class Viewpoint(Message):
    """A pinhole camera, in the scene's coordinates."""

    eye: Vector
    forward: Vector
    up: Vector
    fov: Annotated[float, Field(ge=0.1, le=175)]  # degrees from top to bottom
    aspect: Annotated[float, Field(ge=0.05, le=20)]


class Sphere(Message):
    center: Vector
    radius: float


class Framing(Message):
    """How to show some Gaussians at first."""

    subject: Sphere
    up: Vector
    view: Viewpoint
    antialiased: bool


class SceneCard(Message):
    id: str
    title: str
    modified: float  # seconds since 1970
    linked: bool  # whether it lies outside the library, so that removing it deletes nothing


class Retitle(Message):
    title: Name


class KeyframeInfo(Message):
    frame: int
    view: Viewpoint


class SceneInfo(Message):
    gaussians: int
    frames: int
    first_frame: int
    keyframes: list[KeyframeInfo]
    stage: Framing
    report: gs.QualityReport | None
    notices: list[str]  # from when it was made


class Mark(Message):
    """Something drawn on a source frame, or on a view of the 3D scene."""

    tool: Literal["click", "box", "scribble", "lasso"]
    on: int | Viewpoint
    points: Annotated[list[Point], Field(min_length=1, max_length=5000)]
    positive: bool


class Pin(Message):
    """A click that an object was made from."""

    frame: int | None
    point: Point
    position: Vector | None
    positive: bool


class ObjectInfo(Message):
    id: str  # stays the same through edits and renames
    name: str
    category: str
    color: str
    key: str  # follows the mask, and names it in addresses
    gaussians: int
    bounds: Sphere
    confidence: float
    doubt: str | None
    level: Level | None  # none once exact edits have parted the mask from its prompts
    pins: list[Pin]


class Objects(Message):
    """All that can change in an open scene."""

    revision: str
    title: str
    metres_per_unit: float | None
    objects: list[ObjectInfo]
    can_undo: bool
    can_redo: bool
    notices: list[str]
    touched: str | None = None  # the object that the edit was about


class Observed(Message):
    sentence: str | None  # how much of an object was filmed, and what was not. None for a scene without footage


class Suggestion(Message):
    key: str
    label: str | None


class Suggestions(Message):
    items: list[Suggestion]
    has_names: bool  # whether a model was asked for them


class Size(Message):
    level: Level
    key: str  # the object's own, for the size that it has


class Draw(Message):
    action: Literal["draw"]
    name: Name | None  # none starts a new object
    mark: Mark
    shown: Shown = "all"


class Crop(Message):
    action: Literal["crop"]
    name: Name | None
    mode: Literal["keep", "remove", "add"]
    center: Vector
    size: Vector
    axes: tuple[Vector, Vector, Vector]
    shown: Shown = "all"


class SetLevel(Message):
    action: Literal["level"]
    name: Name
    level: Level | Literal["next"]


class Adjust(Message):
    action: Literal["grow", "shrink", "delete"]
    name: Name


class Rename(Message):
    action: Literal["rename"]
    name: Name
    new_name: Name


class SetCategory(Message):
    action: Literal["category"]
    name: Name
    category: Name | None  # none lets it follow the name


class Recolor(Message):
    action: Literal["recolor"]
    name: Name
    color: Color


class Find(Message):
    action: Literal["find"]
    text: Name


class Adopt(Message):
    action: Literal["adopt"]
    keys: Annotated[list[str], Field(min_length=1)]


class Travel(Message):
    action: Literal["undo", "redo"]


Edit = Draw | Crop | SetLevel | Adjust | Rename | SetCategory | Recolor | Find | Adopt | Travel


class EditRequest(Message):
    revision: str  # of the objects that the page shows
    edit: Annotated[Edit, Field(discriminator="action")]
    frame: int | None = None  # that the page shows


class OutlinePath(Message):
    path: str  # SVG path data, in a square of side 1000 that is stretched over the picture


class Edited(Objects):
    outline: OutlinePath | None  # of the touched object in the request's frame, which saves the page a round trip


class Height(Message):
    name: Name


class Distance(Message):
    start: Vector
    end: Vector


class ScaleRequest(Message):
    span: Height | Distance
    metres: Annotated[float, Field(gt=0, lt=1e6)]
    replace: bool  # whether the user has agreed to give up an earlier scale


class ExportRequest(Message):
    kind: str
    names: list[Name]
    upright: bool = False
    stride: Annotated[int, Field(ge=1)] = 1
    all_frames: bool = False
    masses: dict[Name, Annotated[float, Field(gt=0, lt=1e9)]] = {}  # kg


class ExportInfo(Message):
    id: str
    kind: str
    names: list[str]
    started: float  # seconds since 1970
    state: Literal["queued", "running", "done", "failed"] = "queued"
    task: Task | None = None
    file: str | None = None
    bytes: int = 0
    notices: list[str] = []
    error: str | None = None


class Upload(Message):
    name: Annotated[str, Field(min_length=1, max_length=300)]  # a folder's ends in a slash
    size: Annotated[int, Field(ge=0)]


class JobRequest(Message):
    title: Name | None  # none names it after its files
    preset: Preset
    files: list[Upload] | Literal["demo"]


class Step(Message):
    name: str
    share: float


class Preview(Message):
    number: int
    stage: Framing


class EarlyClick(Message):
    frame: int
    point: Point


class EarlyObject(Message):
    """Clicked and named while the scene is being made. With no click, it is taken back."""

    id: Annotated[str, Field(pattern=r"^\w{1,40}$")]
    name: Name
    click: EarlyClick | None


class JobInfo(Message):
    id: str  # and that of the scene, once it is done
    title: str
    state: JobState
    wanted: list[int] = []  # the places of the announced files that are still to be sent
    ahead: int = 0  # jobs before this one in the queue
    steps: list[Step] = []
    task: Task | None = None
    share: float
    seconds: float | None = None
    seconds_left: float | None = None
    preview: Preview | None = None
    frames: int = 0  # that can be shown and clicked meanwhile
    early: list[EarlyObject] = []
    notices: list[str] = []
    error: str | None = None


class Shelf(Message):
    scenes: list[SceneCard]
    jobs: list[JobInfo]
