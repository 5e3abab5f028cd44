"""Seconds for every feature through the API, the command line and the app, as one Markdown table.

python -m benchmarks.interfaces SMALL_SCENE LARGE_SCENE
python -m benchmarks.interfaces SCENE --features prompts ply masks --interfaces api command --cpu

Each scene is copied, and the prompts point at the middle one, by size, of its three largest objects. The API and the
app keep the scene open. Each command is a fresh process: it pays for starting and opening, and `segment` also saves
the object and draws its preview. The app is asked over HTTP for what its page asks for, and drawing is left out:
`benchmarks.app` times that. `refit` is an object's first export, and the other exports reuse it. An empty cell is a
feature that an interface lacks.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import cv2
import httpx2
import numpy as np
import psutil
from PIL import Image

import geosam3d as gs
from geosam3d.export.kinds import Trait
from geosam3d.geometry.pixels import inset
from tests.app_helpers import exported, running_app

Steps = dict[str, Callable[[], object]]
_WRITERS = {key: kind.writer.partition(".")[0] for key, kind in gs.EXPORT_KINDS.items()}
_EXPORTS = {
    "splats": [key for key, writer in _WRITERS.items() if writer == "splats"],
    "meshes": [key for key, writer in _WRITERS.items() if writer in ("meshes", "simulators")],
    "training": [key for key, kind in gs.EXPORT_KINDS.items() if Trait.PER_FRAME in kind.traits and kind.folder],
}
GROUPS = {  # in the order in which they run
    "opening": ["start", "open", "frames"],
    "prompts": ["click", "sizes", "correction", "box", "scribble", "mask"],
    "text": ["text-first", "text-later", "names"],
    "objects": ["inventory", "grow", "connected", "save", "category", "observed", "info"],
    "refitting": ["refit", "scale"],
    **_EXPORTS,
    "others": [key for key in _WRITERS if not any(key in group for group in _EXPORTS.values())],
}
FEATURES = [feature for group in GROUPS.values() for feature in group]
# What must have run before a feature, for its time to be its own.
NEEDS = dict.fromkeys([*_WRITERS, "scale"], "refit") | dict.fromkeys(("sizes", "correction"), "click")
NEEDS |= {"text-later": "text-first", "names": "text-first", "save": "grow", "info": "observed"}
NAME = "thing"
STROKE_PIXELS = 3


@dataclass(frozen=True)
class Task:
    """What all three are asked."""

    source: Path  # a scene that holds the object as NAME
    frame: int
    mask: np.ndarray
    stride: int
    words: str  # a name that the scene is sure to know

    @classmethod
    def of(cls, scene: gs.Scene, frames: int, with_words: bool) -> "Task":
        largest = scene.inventory()[:3]
        selection = largest[len(largest) // 2].selection
        scene.save(NAME, selection)
        masks = {frame: scene.render_mask(selection, frame) for frame in scene.keyframes[::5]}
        frame = max(masks, key=lambda each: masks[each].sum())
        words = known_name(scene) if with_words else ""
        return cls(scene.folder, frame, masks[frame], -(-scene.frame_count // frames), words)

    @cached_property
    def click(self) -> tuple[int, int]:
        return cv2.minMaxLoc(inset(self.mask))[3]

    @cached_property
    def far_end(self) -> tuple[int, int]:
        """Of the object, from the click. The correction takes it off, and the stroke runs halfway to it."""
        depth = inset(self.mask)
        pixels = np.argwhere(depth >= depth.max() / 4)[:, ::-1]
        return tuple(pixels[np.linalg.norm(pixels - self.click, axis=1).argmax()].tolist())

    @cached_property
    def stroke(self) -> tuple[int, ...]:
        return *self.click, *(np.add(self.click, self.far_end) // 2).tolist()

    @cached_property
    def scribble(self) -> np.ndarray:
        return cv2.line(np.zeros(self.mask.shape, np.uint8), self.stroke[:2], self.stroke[2:], 1, STROKE_PIXELS) > 0

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        x, y, width, height = cv2.boundingRect(self.mask.astype(np.uint8))
        return x, y, x + width, y + height

    def copy(self, place: Path) -> Path:
        """As it is after its reconstruction, but for the object."""
        made_later = shutil.ignore_patterns("looks-*", "refit-*", "coverage-*", "app.json", "scale.json")
        return shutil.copytree(self.source, place / "scene", ignore=made_later)


def known_name(scene: gs.Scene) -> str:
    for label in filter(None, (item.label for item in scene.inventory(names=True))):
        with suppress(gs.GeoSamError):
            scene.find(label)
            return label
    raise SystemExit(f"No name finds anything in {scene.folder.name}. Leave out the features of the group text.")


def output(place: Path, kind: str) -> Path:
    return place / f"{kind}{gs.EXPORT_KINDS[kind].suffix}"


@contextmanager
def api_steps(task: Task, place: Path) -> Iterator[Steps]:
    scene, click = gs.Scene.open(task.copy(place)), gs.Click(task.frame, *task.click)

    def export(kind: str) -> None:
        scene.export.write(kind, NAME, output(place, kind), stride=task.stride)

    yield {
        "open": scene.prepare,
        "frames": lambda: scene.picture(task.frame),
        "click": lambda: scene.segment(click),
        "sizes": lambda: scene.alternatives(click),
        "correction": lambda: scene.segment(click, gs.Click(task.frame, *task.far_end, positive=False)),
        "box": lambda: scene.segment(gs.Box(task.frame, *task.box)),
        "scribble": lambda: scene.segment(gs.Scribble(task.frame, task.scribble)),
        "mask": lambda: scene.segment(gs.Mask(task.frame, task.mask)),
        "text-first": lambda: scene.segment(gs.Text(task.words)),
        "text-later": lambda: scene.segment(gs.Text(task.words.upper())),
        "names": lambda: scene.inventory(names=True),
        "inventory": lambda: [item.thumbnail for item in scene.inventory()],
        "grow": lambda: scene.grow(NAME),
        "connected": lambda: scene.connected(NAME),
        "save": lambda: scene.save("copy", NAME),
        "category": lambda: scene.save(NAME, NAME, category="kind", overwrite=True),
        "observed": lambda: scene.export.observed(NAME),
        "info": lambda: (scene.report, [scene.load(name) for name in scene.objects]),
        "refit": lambda: scene.export.extract(NAME),
        "scale": lambda: scene.export.set_height(NAME, 0.2),
    } | {kind: partial(export, kind) for kind in gs.EXPORT_KINDS}


@contextmanager
def command_steps(task: Task, place: Path) -> Iterator[Steps]:
    folder = task.copy(place)
    Image.fromarray(task.mask).save(place / "mask.png")
    Image.fromarray(task.scribble).save(place / "scribble.png")

    def run(*args: object) -> None:
        result = subprocess.run([sys.executable, "-m", "geosam3d", *map(str, args)], capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(result.stderr)

    def at(*numbers: object) -> str:
        return f"{task.frame}:{','.join(map(str, numbers))}"

    segment = partial(run, "segment", folder, "--name", "new", "--overwrite")
    click = partial(segment, "--click", at(*task.click))
    export = partial(run, "export", folder, NAME, "--stride", task.stride)
    yield {
        "start": partial(run, "--help"),
        "frames": partial(run, "frames", folder, "--frame", task.frame, "-o", place / "frames.png"),
        "click": click,
        "sizes": partial(click, "--level", "part"),
        "correction": partial(click, "--exclude", at(*task.far_end)),
        "box": partial(segment, "--box", at(*task.box)),
        "scribble": partial(segment, "--scribble", at(place / "scribble.png")),
        "mask": partial(segment, "--mask", at(place / "mask.png")),
        "text-first": partial(segment, "--text", task.words),
        "text-later": partial(segment, "--text", task.words.upper()),
        "names": partial(run, "inventory", folder, "--names"),
        "inventory": partial(run, "inventory", folder, "-o", place / "inventory.png"),
        "grow": partial(click, "--grow", 1),
        "category": partial(click, "--category", "kind"),
        "observed": partial(run, "info", folder),  # which measures it once for each object
        "info": partial(run, "info", folder),
        "refit": partial(export, "-o", place / "refit.ply"),
        "scale": partial(run, "scale", folder, "--height-of", NAME, "--metres", 0.2),
    } | {kind: partial(export, "--as", kind, "-o", output(place, kind)) for kind in gs.EXPORT_KINDS}


@contextmanager
def app_steps(task: Task, place: Path) -> Iterator[Steps]:
    with ExitStack() as stack:
        yield Page(task, task.copy(place), stack).steps()


class Page:
    """Asks the app for what its page does."""

    def __init__(self, task: Task, folder: Path, stack: ExitStack) -> None:
        self._task, self._folder, self._stack = task, folder, stack
        self._state: dict = {}

    def steps(self) -> Steps:
        task = self._task
        height = {"span": {"name": NAME}, "metres": 0.2, "replace": False}
        return {
            "start": self._start,
            "open": self._open,
            "frames": partial(self._ask, f"/frames/{task.frame}"),
            "click": partial(self._draw, "click", task.click),
            "sizes": lambda: self._ask(f"/masks/{self._key(self._state['touched'])}/sizes"),
            "correction": lambda: self._draw("click", task.far_end, self._state["touched"]),
            "box": partial(self._draw, "box", task.box),
            "scribble": partial(self._draw, "scribble", task.stroke),
            "text-first": partial(self._select, "find", text=task.words),
            "text-later": partial(self._select, "find", text=task.words.upper()),
            "names": partial(self._ask, "/suggestions?names=true"),
            "inventory": self._inventory,
            "grow": partial(self._select, "grow", name=NAME),
            "save": partial(self._edit, "undo"),  # of `grow`: an edit that only saves
            "category": partial(self._edit, "category", name=NAME, category="kind"),
            "observed": lambda: self._ask(f"/masks/{self._key(NAME)}/observed"),
            "info": lambda: (self._ask(""), self._ask("/objects")),
            "refit": partial(self._export, "ply"),
            "scale": partial(self._ask, "/scale", height),
        } | {kind: partial(self._export, kind) for kind in gs.EXPORT_KINDS}

    def _start(self) -> None:
        library = self._folder.with_name("library")
        _, address = self._stack.enter_context(running_app(self._folder, "--port", 0, "--library", library))
        link, _, scene = address.partition("#/scene/")
        self._url = f"/api/scenes/{scene}"
        self._client = httpx2.Client(base_url=link.partition("/?")[0], timeout=600, trust_env=False)
        self._stack.enter_context(self._client).get(link)  # which trades the token for a cookie
        self._client.get("/api/config").raise_for_status()

    def _ask(self, path: str, body: dict | None = None) -> httpx2.Response:
        response = self._client.request("GET" if body is None else "POST", self._url + path, json=body)
        if not response.is_success:
            raise RuntimeError(response.text)
        return response

    def _key(self, name: str) -> str:
        return next(each["key"] for each in self._state["objects"] if each["name"] == name)

    def _open(self) -> None:
        self._state = self._ask("/objects").json()
        self._ask("/prepare", {})
        self._ask("")
        self._ask("/splat")

    def _inventory(self) -> None:
        for item in self._ask("/suggestions").json()["items"]:
            self._ask(f"/masks/{item['key']}/thumbnail")

    def _edit(self, action: str, frame: int | None = None, **edit: object) -> None:
        request = {"revision": self._state["revision"], "edit": {"action": action} | edit, "frame": frame}
        self._state = self._ask("/edits", request).json()

    def _select(self, action: str, **edit: object) -> None:
        self._edit(action, self._task.frame, **edit)
        self._ask(f"/masks/{self._key(self._state['touched'])}/values/bits")

    def _draw(self, tool: str, pixels: tuple[int, ...], take_from: str | None = None) -> None:
        points = ((np.reshape(pixels, (-1, 2)) + 0.5) / self._task.mask.shape[::-1]).clip(0, 1).tolist()
        mark = {"tool": tool, "on": self._task.frame, "points": points, "positive": take_from is None}
        self._select("draw", name=take_from, mark=mark)

    def _export(self, kind: str) -> None:
        exported(self._client, self._url, kind=kind, names=[NAME], stride=self._task.stride)


INTERFACES = {"api": api_steps, "command": command_steps, "app": app_steps}


def processor_seconds() -> float:
    """Of this process and all that it has started. Only Linux counts those that have ended."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(member.cpu_times()[:4]) for member in family)


def timed(steps: Steps, features: list[str], clock: Callable[[], float]) -> dict[str, float]:
    seconds = {}
    for feature in (each for each in features if each in steps):
        start = clock()
        steps[feature]()
        seconds[feature] = clock() - start
    return seconds


def measure(source: Path, features: list[str], interfaces: list[str], frames: int, clock: Callable[[], float]) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root, columns = Path(temporary), []
        scene = gs.Scene.open(shutil.copytree(source, root / "source", ignore=shutil.ignore_patterns("objects")))
        task = Task.of(scene, frames, "text-first" in features)
        for interface in interfaces:
            with INTERFACES[interface](task, root / interface) as steps:
                columns.append(timed(steps, features, clock))
    for feature in features:
        cells = (f"{column[feature]:.2f}" if feature in column else "" for column in columns)
        print(f"| {source.name} | {feature} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="+")
    listed = "\n".join(f"{name}: {' '.join(group)}" for name, group in GROUPS.items())
    choices = [*GROUPS, *FEATURES]
    parser.add_argument("--features", nargs="+", choices=choices, default=FEATURES, metavar="F", help=listed)
    parser.add_argument("--interfaces", nargs="+", choices=list(INTERFACES), default=list(INTERFACES))
    parser.add_argument("--frames", type=int, default=12, help="at most this many in training data and the overlay")
    parser.add_argument("--cpu", action="store_true", help="count processor seconds, for a busy machine")
    args = parser.parse_args()
    named = {feature for name in args.features for feature in GROUPS.get(name, [name])}
    wanted = {"start", "open", *named, *map(NEEDS.get, named)}
    features = [each for each in FEATURES if each in wanted]
    clock = processor_seconds if args.cpu else time.perf_counter
    headings = ["scene", "feature", *(f"{each}, s" for each in args.interfaces)]
    print(f"| {' | '.join(headings)} |\n" + "| --- " * len(headings) + "|")
    for scene in args.scenes:
        measure(scene.resolve(), features, args.interfaces, args.frames, clock)


if __name__ == "__main__":
    main()
