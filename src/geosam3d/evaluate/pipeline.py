"""A whole evaluation: tune, run each study on each scene, and write the results."""

import gc
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from functools import partial
from pathlib import Path

from geosam3d.core.errors import CaptureError, InputError
from geosam3d.core.plugins import plugin_key
from geosam3d.core.progress import Event, Listener, Notice, Progress, Stage, silent
from geosam3d.evaluate.bench import Bench, Row
from geosam3d.evaluate.captures import CaptureBench, Setup, footage_key
from geosam3d.evaluate.data.discover import Found, find_captures
from geosam3d.evaluate.data.generated import generated_rooms
from geosam3d.evaluate.data.topology import SHAPES
from geosam3d.evaluate.pictures import illustrate
from geosam3d.evaluate.report.page import render_page
from geosam3d.evaluate.scale_study import SIZES, scaling
from geosam3d.evaluate.search import tune
from geosam3d.evaluate.shapes import ShapeBench
from geosam3d.evaluate.store import RELEASE, Store
from geosam3d.evaluate.studies import BY_SCENE
from geosam3d.evaluate.summary import gains, tables, verdicts
from geosam3d.io.atomic import write_json, write_text
from geosam3d.io.store import locked
from geosam3d.models import MaskModel, resolve_device
from geosam3d.propagate import Operator
from geosam3d.propagate.operators import DEFAULT, FEATURE_HEAT, OPERATORS, resolve_operator
from geosam3d.recon.presets import preset_named
from geosam3d.synthetic import CONDITIONS
from geosam3d.toolkit.spreadsheets import write_csv

STUDIES = (*BY_SCENE, "scaling")
TOPOLOGY, GENERATED = "topology", "generated"
TUNING_SEED = 1000  # of the rooms that the built-in operators' defaults come from
_TIMED = ("euclidean", DEFAULT, FEATURE_HEAT)  # against size, beside any plug-in
Data = str | Path | Sequence[str | Path]
MARK = ".geosam3d-evaluation"
REPORT = "report.html"


def evaluate(
    data: Data,
    output: str | Path,
    *,
    quick: bool = False,
    studies: Sequence[str] = (),
    operators: Sequence[str] | Mapping[str, Operator] = (),
    tune_on: Data = (),
    seed: int = 0,
    preset: str | None = None,
    device: str = "auto",
    sam: str | Path | None = None,
    siglip: str | Path | None = None,
    mask_model: str | Path | MaskModel | None = None,
    listener: Listener = silent,
) -> Row:
    """Run the study on `data` (folders, "topology" or "generated"; by default those two), and return its results.

    They are also written to `output`, where a later run resumes. `operators` are compared; by default, all built-in
    ones. With `tune_on`, each is first tuned on those scenes. `quick` uses two shapes, one draft room and no text.
    """
    if unknown := [name for name in studies if name not in STUDIES]:
        raise InputError(f"There is no study {unknown[0]!r}. Choose from {', '.join(STUDIES)}.")
    if not 0 <= seed < TUNING_SEED:
        raise InputError(f"The seed must be from 0 to {TUNING_SEED - 1}. Higher ones make the rooms for tuning.")
    studies = [name for name in STUDIES if (name in studies if studies else not (quick and name == "text"))]
    setup = Setup(preset or ("draft" if quick else "default"), seed, resolve_device(device), sam, siglip, mask_model)
    preset_named(setup.preset)
    run = _Run(Store(Path(output) / "work"), setup, quick, listener)
    chosen = _operators(operators)
    reported, tuning = run.find(data or (TOPOLOGY, GENERATED), seed), run.find(tune_on, TUNING_SEED)
    claim_folder(Path(output))
    with locked(run.store.folder, 0):
        searches = run.tune(chosen, tuning, reported)
        results = {
            "setup": _described(setup, quick, studies),
            "splits": {"tuning": [_name(each) for each in tuning], "reported": [_name(each) for each in reported]},
            "operators": {
                name: {"settings": _settings(each), "key": plugin_key(each), "search": searches.get(name)}
                for name, each in chosen.items()
            },
        } | run.study(reported, chosen, studies)
        write_results(Path(output), results, run.pictures)
    return results


class _Run:
    def __init__(self, store: Store, setup: Setup, quick: bool, listener: Listener) -> None:
        self.store, self._setup, self._quick, self._listener = store, setup, quick, listener
        self._cards: list[Row] = []
        self.pictures: dict[str, dict[str, list[Row]]] = {}

    def find(self, data: Data, seed: int) -> list[Found | ShapeBench]:
        found: list[Found | ShapeBench] = []
        for each in [data] if isinstance(data, str | Path) else data:
            if each == TOPOLOGY:
                found += [ShapeBench(name, seed) for name in list(SHAPES)[:: 1 + self._quick]]
            elif each == GENERATED:
                found += generated_rooms(
                    seed, self.store.folder, self._listener, ["fused"] if self._quick else CONDITIONS
                )
            else:
                found += find_captures(Path(each), self.store.folder)
        names = [_name(each) for each in found]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two scenes are called {repeated[0]}. Give each once, or rename one's folder.")
        return found

    def tune(
        self, chosen: dict[str, Operator], tuning: list[Found | ShapeBench], reported: list[Found | ShapeBench]
    ) -> dict[str, Row]:
        """Replaces each of `chosen` with its tuned self."""
        if not tuning:
            return {}
        taken = {_identity(each) for each in tuning}
        for each in reported:
            if _identity(each) in taken:
                raise InputError(f"{each.name} is both tuned on and reported. Tune on other scenes.")
        benches, searches = [self._bench(each) for each in tuning], {}
        for done, name in enumerate(chosen):
            self._listener(Progress("Tuning", done, len(chosen)))
            chosen[name], searches[name] = tune(chosen[name], benches, self.store)
        self._listener(Progress("Tuning", len(chosen), len(chosen)))
        return searches

    def study(self, reported: list[Found | ShapeBench], chosen: dict[str, Operator], studies: list[str]) -> Row:
        by_scene = [name for name in studies if name in BY_SCENE]
        trials, failed, scaled = list[Row](), {}, []
        if "scaling" in studies:  # first, while the process holds little else
            timed = {name: chosen[name] for name in chosen if name in _TIMED or name not in OPERATORS}
            sizes = SIZES[:4] if self._quick else SIZES
            for row in scaling(sizes, timed, self._setup.seed, self.store):
                self._listener(Progress("Scaling", sizes.index(row["gaussians"]) + 1, len(sizes)))
                scaled.append(row)
        for found in reported if by_scene else ():
            try:
                trials += list(self._rows(self._bench(found), chosen, by_scene))
            except CaptureError as error:
                failed[_name(found)] = str(error)
                self._listener(Notice(f"{found.name} is left out. {error}"))
        seed = self._setup.seed
        summary = {"aim": verdicts(trials, seed), "gains": gains(trials, seed), "tables": tables(trials)}
        return summary | {"scaling": scaled, "cards": self._cards, "failed": failed, "trials": trials}

    def _rows(self, bench: Bench, chosen: dict[str, Operator], studies: list[str]) -> Iterator[Row]:
        card = self.store.record(("card", bench.key), bench.card)
        for done, study in enumerate(studies):
            self._listener(Progress(f"{bench.name}: studies", done, len(studies)))
            rows = [{"study": study} | row for row in BY_SCENE[study](bench, chosen, self.store)]
            if study == "operators":
                key = "pictures", bench.key, [(name, plugin_key(each)) for name, each in chosen.items()]
                self.pictures[_name(bench)] = self.store.record(key, partial(illustrate, bench, chosen, rows))
            yield from rows
        self._listener(Progress(f"{bench.name}: studies", len(studies), len(studies)))
        self._cards.append(card)

    def _bench(self, found: Found | ShapeBench) -> Bench:
        def listen(event: Event) -> None:
            if isinstance(event, Progress) and event.stage in (Stage.DOWNLOADING, Stage.COMPILING):
                self._listener(event)  # they belong to no scene
            elif isinstance(event, Progress):
                self._listener(Progress(f"{found.name}: {event.stage.lower()}", event.done, event.total))

        gc.collect()  # the last scene holds gigabytes in cycles
        return found if isinstance(found, Bench) else CaptureBench(found.load(), self._setup, self.store, listen)


def _name(scene: Found | Bench) -> str:
    return f"{scene.dataset}/{scene.name}"


def _identity(scene: Found | ShapeBench) -> str:
    """A shape is the same whatever the seed that scatters its points."""
    return footage_key(scene.load()) if isinstance(scene, Found) else scene.name


def _operators(operators: Sequence[str] | Mapping[str, Operator]) -> dict[str, Operator]:
    if isinstance(operators, Mapping):
        return {name: resolve_operator(each) for name, each in operators.items()}
    names = [each for name in operators or ["all"] for each in (OPERATORS if name == "all" else [name])]
    # A plug-in goes by its file and class, without the folders of the user's machine.
    chosen = {Path(name).name: resolve_operator(name) for name in names}
    if len(chosen) < len(set(names)):
        raise InputError("Two operators have the same file name and class. Rename one.")
    return chosen


def _settings(operator: object) -> dict[str, object]:
    values = asdict(operator) if is_dataclass(operator) and not isinstance(operator, type) else {}
    return {name: value for name, value in values.items() if isinstance(value, int | float | str)}


def _described(setup: Setup, quick: bool, studies: list[str]) -> Row:
    return {
        "version": RELEASE,
        "seed": setup.seed,
        "preset": setup.preset,
        "quick": quick,
        "studies": studies,
        "device": setup.device,
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPUs",
    }


def claim_folder(folder: Path) -> None:
    """An evaluation rewrites its own files at every run, so it never moves in with someone else's."""
    try:
        if (folder / MARK).exists():
            return
        if folder.exists() and (not folder.is_dir() or any(each.name != ".DS_Store" for each in folder.iterdir())):
            raise InputError(f"{folder} holds something other than an evaluation. Choose a new or empty folder.")
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from error
    write_json(folder / MARK, "geosam3d evaluate rewrites the results in this folder, and resumes from work/.")


def write_results(folder: Path, results: Row, pictures: dict[str, dict[str, list[Row]]]) -> None:
    write_json(folder / "results.json", results)
    _write_rows(folder / "trials.csv", results["trials"])
    summary = results["tables"] | {name: results[name] for name in ("aim", "gains", "scaling")}
    _write_rows(folder / "summary.csv", [{"table": name} | row for name, rows in summary.items() for row in rows])
    write_text(folder / REPORT, render_page(results, pictures))


def _write_rows(path: Path, rows: Sequence[Row]) -> None:
    columns = list({key: None for row in rows for key in row})
    write_csv(path, [columns, *([row.get(key) for key in columns] for row in rows)])
