"""Seconds for every feature through the API, the command line and the app, as one Markdown table.

python -m benchmarks.interfaces SMALL_SCENE LARGE_SCENE
python -m benchmarks.interfaces SCENE --features click ply masks --cpu

Each scene is copied, and the prompts point at the middle one, by size, of its three largest objects. The API and the
app keep the scene open, so their later exports reuse the object that the first one trimmed. Each command is a fresh
process: it pays for starting and opening, and `segment` also saves the object and draws its preview. The app is
asked over HTTP for what its page asks for, and drawing is left out: `benchmarks.app` times that.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import cv2
import httpx2
import numpy as np
import psutil
from PIL import Image

import geosam3d as gs
from tests.app_helpers import running_app

Steps = dict[str, Callable[[], object]]
FEATURES = ["start", "open", "click", "box", "mask", "text-first", "text-later", "inventory", "grow", "save", "info"]
FEATURES += list(gs.EXPORT_KINDS)
NAME = "thing"


@dataclass(frozen=True)
class Task:
    """What all three are asked."""

    source: Path  # a scene that holds the object as NAME
    frame: int
    mask: np.ndarray
    stride: int

    @classmethod
    def of(cls, scene: gs.Scene, frames: int) -> "Task":
        largest = scene.inventory()[:3]
        selection = largest[len(largest) // 2].selection
        scene.save(NAME, selection)
        masks = {frame: scene.render_mask(selection, frame) for frame in scene.keyframes[::5]}
        frame = max(masks, key=lambda each: masks[each].sum())
        return cls(scene.folder, frame, masks[frame], -(-scene.frame_count // frames))

    @cached_property
    def click(self) -> tuple[int, int]:
        depth = cv2.distanceTransform(np.pad(self.mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        return cv2.minMaxLoc(depth)[3]

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        x, y, width, height = cv2.boundingRect(self.mask.astype(np.uint8))
        return x, y, x + width, y + height

    def copy(self, place: Path) -> Path:
        return shutil.copytree(self.source, place / "scene")

    def output(self, place: Path, kind: str) -> Path:
        return place / f"{kind}{gs.EXPORT_KINDS[kind].suffix}"


class Api:
    def __init__(self, task: Task, place: Path) -> None:
        self._task, self._place, self._folder = task, place, task.copy(place)
        self._open()

    @cached_property
    def words(self) -> str:
        """A name that the scene is sure to know."""
        return next(item.label for item in self._scene.inventory(names=True) if item.label)

    def steps(self) -> Steps:
        task = self._task
        selection = self._scene.load(NAME)
        return {
            "open": self._open,
            "click": lambda: self._scene.segment(gs.Click(task.frame, *task.click)),
            "box": lambda: self._scene.segment(gs.Box(task.frame, *task.box)),
            "mask": lambda: self._scene.segment(gs.Mask(task.frame, task.mask)),
            "text-first": self._first_text,
            "text-later": lambda: self._scene.segment(gs.Text(self.words.upper())),
            "inventory": lambda: self._scene.inventory(),
            "grow": lambda: self._scene.grow(selection),
            "save": lambda: self._scene.save("copy", selection),
            "info": lambda: (self._scene.report, [self._scene.load(name) for name in self._scene.objects]),
        } | {kind: partial(self._export, kind) for kind in gs.EXPORT_KINDS}

    def _open(self) -> None:
        self._scene = gs.Scene.open(self._folder)
        self._scene.prepare()

    def _first_text(self) -> None:
        with suppress(gs.GeoSamError):  # no name is known yet, and a refusal takes the same work
            self._scene.segment(gs.Text("chair"))

    def _export(self, kind: str) -> None:
        self._scene.export.write(kind, NAME, self._task.output(self._place, kind), stride=self._task.stride)


def command_steps(task: Task, place: Path, api: Api) -> Steps:
    folder = task.copy(place)
    Image.fromarray(task.mask).save(place / "mask.png")

    def run(*args: object) -> None:
        result = subprocess.run([sys.executable, "-m", "geosam3d", *map(str, args)], capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(result.stderr)

    def at(*numbers: object) -> str:
        return f"{task.frame}:{','.join(map(str, numbers))}"

    segment = partial(run, "segment", folder, "--name", "new", "--overwrite")
    export = partial(run, "export", folder, NAME, "--stride", task.stride)
    return {
        "start": partial(run, "--help"),
        "click": partial(segment, "--click", at(*task.click)),
        "box": partial(segment, "--box", at(*task.box)),
        "mask": partial(segment, "--mask", at(place / "mask.png")),
        "text-first": lambda: segment("--text", api.words),
        "text-later": lambda: segment("--text", api.words.upper()),
        "inventory": partial(run, "inventory", folder),
        "grow": partial(segment, "--click", at(*task.click), "--grow", 1),
        "info": partial(run, "info", folder),
    } | {kind: partial(export, "--as", kind, "-o", task.output(place, kind)) for kind in gs.EXPORT_KINDS}


class Page:
    """Asks the app for what its page does."""

    def __init__(self, task: Task, client: httpx2.Client, scene: str, api: Api) -> None:
        self._task, self._client, self._url, self._api = task, client, f"/api/scenes/{scene}", api
        self._revision = ""

    def steps(self) -> Steps:
        task = self._task
        return {
            "open": self._open,
            "click": partial(self._draw, "click", task.click),
            "box": partial(self._draw, "box", task.box),
            "text-first": lambda: self._select("find", text=self._api.words),
            "text-later": lambda: self._select("find", text=self._api.words.upper()),
            "inventory": lambda: [self._ask(f"/masks/{each['key']}/thumbnail") for each in self._json("/suggestions")],
            "grow": partial(self._select, "grow", name=NAME),
            "save": partial(self._edit, "undo"),  # of `grow`: an edit that only saves
            "info": lambda: (self._ask(""), self._ask("/objects")),
        } | {kind: partial(self._export, kind) for kind in gs.EXPORT_KINDS}

    def _ask(self, path: str, body: dict | None = None) -> httpx2.Response:
        response = self._client.request("GET" if body is None else "POST", self._url + path, json=body)
        if not response.is_success:
            raise RuntimeError(response.text)
        return response

    def _json(self, path: str, body: dict | None = None) -> dict:
        return self._ask(path, body).json()

    def _open(self) -> None:
        self._revision = self._json("/objects")["revision"]
        self._ask("/prepare", {})
        for path in ("", "/splat", f"/frames/{self._task.frame}"):
            self._ask(path)

    def _edit(self, action: str, frame: int | None = None, **edit: object) -> dict:
        state = self._json("/edits", {"revision": self._revision, "edit": {"action": action} | edit, "frame": frame})
        self._revision = state["revision"]
        return state

    def _select(self, action: str, **edit: object) -> None:
        state = self._edit(action, self._task.frame, **edit)
        key = next(each["key"] for each in state["objects"] if each["name"] == state["touched"])
        self._ask(f"/masks/{key}/values/bits")

    def _draw(self, tool: str, pixels: tuple[int, ...]) -> None:
        points = (np.reshape(pixels, (-1, 2)) / self._task.mask.shape[::-1]).tolist()
        self._select("draw", name=None, mark={"tool": tool, "on": self._task.frame, "points": points, "positive": True})

    def _export(self, kind: str) -> None:
        body = {"kind": kind, "names": [NAME], "upright": False, "stride": self._task.stride, "height": None}
        self._ask(f"/downloads/{self._json('/downloads', body)['id']}")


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


def measure(source: Path, features: list[str], frames: int, clock: Callable[[], float]) -> list[str]:
    with tempfile.TemporaryDirectory() as temporary:
        root, unseen = Path(temporary), shutil.ignore_patterns("objects", "looks-*", "app.json")
        task = Task.of(gs.Scene.open(shutil.copytree(source, root / "source", ignore=unseen)), frames)
        api = Api(task, root / "api")
        columns = [timed(api.steps(), [each for each in features if each != "text-later"], clock)]
        if "text-first" in features:
            api.words  # noqa: B018  (found outside any timing)
            columns[0] |= timed(api.steps(), ["text-later"], clock)
        columns.append(timed(command_steps(task, root / "cli", api), features, clock))
        folder, start = task.copy(root / "app"), clock()
        with running_app(folder, "--port", 0, "--library", root / "library") as (_, address):
            link, _, scene = address.partition("#/scene/")
            with httpx2.Client(base_url=link.partition("/?")[0], timeout=600, trust_env=False) as client:
                client.get(link)  # which trades the token for a cookie
                client.get("/api/config").raise_for_status()
                columns.append(
                    {"start": clock() - start} | timed(Page(task, client, scene, api).steps(), features, clock)
                )
    return [row(source.name, feature, [column.get(feature) for column in columns]) for feature in features]


def row(scene: str, feature: str, seconds: list[float | None]) -> str:
    api, *others = seconds
    cells = ["" if api is None else f"{api:.3f}"]
    cells += [
        "" if each is None else f"{each:.3f}" + ("" if api is None else f" ({each - api:+.2f})") for each in others
    ]
    return f"| {scene} | {feature} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenes", type=Path, nargs="+")
    parser.add_argument(
        "--features", nargs="+", choices=FEATURES, default=FEATURES, metavar="F", help=" ".join(FEATURES)
    )
    parser.add_argument("--frames", type=int, default=24, help="at most this many in training data and the overlay")
    parser.add_argument("--cpu", action="store_true", help="count processor seconds, for a busy machine")
    args = parser.parse_args()
    needs = {"text-later": "text-first", "save": "grow"}
    wanted = {"open", *args.features, *(needs.get(each) for each in args.features)}
    features = [each for each in FEATURES if each in wanted]
    print("| scene | feature | API, s | command, s (over the API) | app, s (over the API) |\n" + "| --- " * 5 + "|")
    for scene in args.scenes:
        rows = measure(scene.resolve(), features, args.frames, processor_seconds if args.cpu else time.perf_counter)
        print(*rows, sep="\n", flush=True)


if __name__ == "__main__":
    main()
