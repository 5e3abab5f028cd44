"""The whole evaluation, on the demo room and the synthetic shapes."""

import csv
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import geosam3d as gs
from geosam3d.cli import app
from geosam3d.core.progress import silent
from geosam3d.evaluate import captures, evaluate, pictures, pipeline, shapes, store, studies
from geosam3d.evaluate.bench import Bench, Seeds
from geosam3d.evaluate.data.rooms import load_room
from geosam3d.evaluate.search import climb, tune
from geosam3d.evaluate.store import Store
from geosam3d.objects import indexer
from geosam3d.objects.scores import Scores
from geosam3d.propagate.operators import resolve_operator
from geosam3d.synthetic import demo
from geosam3d.synthetic.capture import write_capture

EXAMPLE = f"{Path(__file__).parents[1] / 'examples' / 'plugins.py'}:NeighbourVote"
OPERATORS = ["euclidean", "graph-cut", "feature-heat", EXAMPLE]
HOSTILE = '=1+1 <b id="x">$\\frac$'


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """The demo clip with its truth: the chair, the mug under an awkward name, and prompts in one frame."""
    folder, cameras = tmp_path_factory.mktemp("data") / "demo", demo.cameras()
    write_capture(folder, cameras, [demo.render(camera) for camera in cameras], {1: "chair", 3: HOSTILE})
    shutil.copy(gs.DEMO_CLIP, folder / "video.mp4")
    listed = json.loads((folder / "objects.json").read_text())
    (folder / "objects.json").write_text(json.dumps([each | {"prompts": {}} for each in listed]))
    return folder


@pytest.fixture(scope="module")
def smaller(demo_scene_folder):
    """Less of everything, and the scene that the other tests have reconstructed already."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            captures, "reconstruct", lambda source, folder, **options: shutil.copytree(demo_scene_folder, folder)
        )
        patch.setattr(captures, "PROMPT_FRAMES", 4)
        patch.setattr(pipeline, "SIZES", (2000, 6000))
        patch.setattr(pipeline, "SHAPES", ["two close sheets"])
        patch.setattr(shapes, "POINTS", 12_000)
        patch.setattr(studies, "FEATURE_VIEWS", (0,))
        yield


@pytest.fixture(scope="module")
def run(room, smaller, tmp_path_factory):
    output = tmp_path_factory.mktemp("evaluation")
    return output, evaluate([room, "topology"], output, operators=OPERATORS, preset="draft")


def refuse(*args, **options):
    raise gs.core.errors.CaptureError("The camera does not move.")


def pick(rows, **wanted):
    (row,) = (row for row in rows if wanted.items() <= row.items())
    return row


def test_every_study_has_results_and_every_operator_the_same_prompts(run):
    results = run[1]
    assert all(results["tables"].values()) and not results["failed"]
    asked = {name: [] for name in results["operators"]}
    for row in results["trials"]:
        if row["study"] == "operators":
            asked[row["operator"]].append((row["scene"], row["object"], row["policy"], row["evidence"]))
    assert len(asked) == 4 and len({tuple(each) for each in asked.values()}) == 1
    assert {policy for _, _, policy, _ in asked["euclidean"]} >= {"center", "boundary", "thin", "random"}
    assert {row["prompts"] for row in results["tables"]["prompts"]} == {1, 2, 4, 8}
    assert {row["gaussians"] for row in results["scaling"]} == {2000, 6000}


def test_the_figures_say_what_is_known_of_these_scenes(run):
    tables, card = run[1]["tables"], pick(run[1]["cards"], scene="demo")
    single, multi = (
        pick(tables["operators"], dataset="rooms", evidence=kind, operator="feature-heat")
        for kind in ("single view", "multi-view")
    )
    assert multi["iou"] > max(0.8, single["iou"]) and multi["boundary_f"] > 0.8
    assert pick(tables["product"], policy="any click")["iou"] == pytest.approx(multi["iou"], abs=0.05)
    assert pick(tables["text"], policy="absent")["refused"] > 0.6
    assert 0 < card["crossing_weight_with_features"] < card["crossing_weight"] < card["crossing_edges"] < 0.1
    without, learned = (
        pick(tables["features"], dataset="rooms", evidence="single view", value=views) for views in (0, "all")
    )
    assert without["masks"] == 0 < learned["masks"] and learned["iou"] > without["iou"]


def test_the_report_stands_alone_and_names_stay_text(run, room):
    page = (run[0] / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) > 15 and all(source.startswith("data:image/") for source in sources)
    assert (
        all(f"Figure {number}." in page for number in range(1, 6))
        and "None in this run" not in page.split("Failure")[0]
    )
    assert "Figure 4. Time and memory" in page and "plugins.py:NeighbourVote: IoU" in page
    assert "<b id=" not in page and "=1+1 &lt;b id=" in page
    with (run[0] / "trials.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(run[1]["trials"]) and f"'{HOSTILE}" in {row["name"] for row in rows}
    stored = (run[0] / "results.json").read_text()
    assert json.loads(stored)["aim"] == run[1]["aim"]
    assert not any(path.name in text for path in (room.parent, Path(EXAMPLE).parent) for text in (page, stored))


def test_a_second_run_repeats_only_what_is_missing(run, room, monkeypatch):
    output, first = run
    ran, original = [], Bench.run
    monkeypatch.setattr(
        Bench, "run", lambda self, operator, *a, **k: ran.append(operator) or original(self, operator, *a, **k)
    )
    monkeypatch.setattr(captures, "gather_seeds", None)
    assert evaluate([room, "topology"], output, operators=OPERATORS, preset="draft") == first and not ran
    evaluate([room], output, operators=[*OPERATORS, "heat"], studies=["operators"], preset="draft")
    assert ran == [resolve_operator("heat")]


def test_the_studies_of_features_vary_the_operator_that_reads_them(run):
    trials = [row for row in run[1]["trials"] if row["study"] in ("sensitivity", "features")]
    assert {row["operator"] for row in trials} == {"feature-heat"}
    assert {row["operator"] for row in run[1]["aim"]} == {"feature-heat"}
    swept = [row for row in run[1]["tables"]["sensitivity"] if (row["dataset"], row["setting"]) == ("rooms", "feature")]
    assert len({row["iou"] for row in swept if row["evidence"] == "single view"}) > 1


@pytest.fixture(scope="module")
def filmed(room, tmp_path_factory):
    """The room as real footage is labelled. The mug is hidden in the scored frames, and there is a third thing."""
    folder = tmp_path_factory.mktemp("real") / "filmed"
    (folder / "labels").mkdir(parents=True)
    shutil.copy(gs.DEMO_CLIP, folder / "video.mp4")
    labels = np.load(room / "truth.npz")["labels"]
    for frame in (12, 26, 15, 23, 31):
        ids = np.where(labels[frame] == 3, 0, labels[frame]) if frame % 8 == 7 else labels[frame]
        Image.fromarray(ids.astype(np.uint8)).save(folder / "labels" / f"{frame}.png")
    chair = {"id": 1, "name": "chair", "prompts": {"center": {"frame": 26, "x": 195, "y": 235}}}
    (folder / "objects.json").write_text(json.dumps([chair, {"id": 2, "name": "table"}, {"id": 3, "name": "mug"}]))
    (folder / "absent.json").write_text('["giraffe"]')
    return folder


def test_real_footage_is_studied_in_2d_and_learns_no_features_unless_they_are_read(filmed, run, tmp_path, monkeypatch):
    def command(*options):
        done = CliRunner().invoke(
            app, ["evaluate", str(filmed.parent), "-o", str(tmp_path), "--preset", "draft", *options]
        )
        assert done.exit_code == 0, done.exception
        return done.stdout, json.loads((tmp_path / "results.json").read_text())

    options = ["--study=operators", "--operator=votes", "--operator=heat"]
    monkeypatch.setattr(studies, "COUNTS", (2,))  # the room's run has the long series
    studied = next(run[0].glob("work/scenes/*"))  # the same footage, with its features and names in the cache
    monkeypatch.setattr(captures, "reconstruct", lambda source, folder, **_: shutil.copytree(studied, folder))
    with monkeypatch.context() as patch:
        patch.setattr(indexer.Indexer, "cloud", property(refuse))
        printed, results = command(*options, "--study=prompts", "--study=product", "--study=text")
    assert "real (2D), multi-view" in printed and "votes" in printed
    (card,) = results["cards"]
    assert card["scored_frames"] == [15, 23, 31] and list(card["excluded"]) == ["mug (3)"]
    assert {row["name"] for row in results["trials"]} == {"chair", "table", "giraffe"}
    votes, heat = (
        pick(results["tables"]["operators"], evidence="multi-view", operator=name) for name in ("votes", "heat")
    )
    assert votes["iou"] == votes["iou2d"] == pytest.approx(votes["blended_iou"]) and heat["blended_iou"] != heat["iou"]
    clicks = pick(results["tables"]["product"], policy="any click")
    assert clicks["iou"] > 0.7 and clicks["iou"] == pytest.approx(heat["blended_iou"], abs=0.02)
    assert pick(results["tables"]["text"], policy="absent")["refused"] == 1

    results = command(*options, "--operator=feature-heat")[1]
    assert len(results["gains"]) == 8
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("What heat and the features add", "6. The 3D mask alone", "real/filmed"))


def bench_of(labelled, output, **changes):
    setup = replace(captures.Setup("draft", 0, "cpu", None, None, None), **changes)
    return captures.CaptureBench(labelled, setup, Store(output / "work"), silent)


def test_stored_results_follow_the_device_the_models_and_the_release(run, room, tmp_path, monkeypatch):
    labelled = load_room(room)
    named = replace(labelled, things=[replace(labelled.things[0], prompts={"text": (gs.Text("chair"),)})])
    first = bench_of(labelled, tmp_path)
    assert bench_of(labelled, tmp_path, siglip="other").key == first.key
    assert bench_of(named, tmp_path, siglip="other").key != bench_of(named, tmp_path).key
    assert first.stages and not bench_of(labelled, tmp_path, sam="other").stages
    assert bench_of(labelled, tmp_path, device="auto").key != first.key
    assert Store(tmp_path).record("key", lambda: 1) == Store(tmp_path).record("key", lambda: 2)
    monkeypatch.setattr(store, "CODE", "next")
    assert Store(tmp_path).record("key", lambda: 2) == 2


def test_the_product_is_studied_with_its_own_operator_and_fitted_scores(run, room, tmp_path, monkeypatch):
    labelled = load_room(room)
    first = bench_of(labelled, tmp_path)
    gs.Scene.open(first.scene.folder, operator="graph-cut", remember=True)
    assert bench_of(labelled, tmp_path).scene.choices.operator == resolve_operator(None)
    fitted = Scores.fitted()
    refitted = Scores(fitted.weights | {"click": dict.fromkeys(fitted.weights["click"], 0.0)})
    monkeypatch.setattr(Scores, "fitted", lambda: refitted)
    assert bench_of(labelled, tmp_path).key != first.key


def test_stored_results_do_not_outlive_the_code_that_made_them(tmp_path):
    package = shutil.copytree(store.PACKAGE, tmp_path / "geosam3d", ignore=shutil.ignore_patterns("static", "*.nb?"))

    def recorded(value):
        code = f"from geosam3d.evaluate.store import *; print(Store(Path('work')).record('key', lambda: {value}))"
        return int(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, timeout=300))

    assert recorded(1) == recorded(2) == 1
    with (package / "propagate" / "heat.py").open("a") as file:
        file.write("CHANGED = True\n")
    assert recorded(3) == 3


def test_a_room_without_a_surface_is_in_no_mean_with_the_others(run, room):
    assert bench_of(replace(load_room(room), surface=None), run[0]).about(1)["dataset"] == "rooms (2D)"


def test_a_click_in_a_frame_without_a_camera_costs_only_its_picture(run, room, monkeypatch):
    bench = bench_of(load_room(room), run[0])
    bench.prompts = {1: ({"center": (gs.Click(0, 1, 1),)}, [])}
    monkeypatch.setattr(bench.capture, "camera", refuse)
    assert pictures._pipeline(bench, 1) == []


def test_an_operator_cannot_change_the_seeds_of_the_next():
    seeds = Seeds(np.array([4.0, 1]), np.zeros(2))
    assert seeds.select(lambda positive, negative: np.divide(positive, 4, out=positive)).tolist() == [True, False]
    assert seeds.positive.tolist() == [4, 1]


def test_a_search_may_hold_numpy_numbers_but_only_for_fields():
    @dataclass(frozen=True)
    class Dial:
        steps: int = 1
        SEARCH = {"steps": np.arange(4)}  # noqa: RUF012

    assert json.dumps(climb(Dial(), lambda dial: dial.steps)[1]["settings"]) == '{"steps": 3}'
    Dial.SEARCH = {"step": (1, 2)}
    with pytest.raises(gs.GeoSamError, match="'step', which cannot be tuned"):
        climb(Dial(), lambda dial: 0)


def test_a_seed_fixes_the_shapes_and_tuning_gains_on_them(smaller, tmp_path):
    benches = [shapes.ShapeBench("ring", seed) for seed in (0, 0, 1)]
    first, same, other = (bench.cases[0].seeds.positive for bench in benches)
    assert np.array_equal(first, same) and not np.array_equal(first, other)
    tuned, search = tune(resolve_operator(EXAMPLE), benches[:1], Store(tmp_path))
    assert search["iou"] > search["iou_before"] and tuned.steps == search["settings"]["steps"] != 2


def test_tuned_settings_are_the_ones_reported(run, room):
    results = evaluate(
        [room], run[0], operators=["euclidean"], studies=["prompts"], tune_on=["topology"], preset="draft"
    )
    search = results["operators"]["euclidean"]["search"]
    assert results["splits"] == {"tuning": ["topology/two close sheets"], "reported": ["rooms/demo"]}
    assert results["operators"]["euclidean"]["settings"] == search["settings"] and search["trials"] > 4


def test_tuning_on_a_reported_scene_is_refused(room, tmp_path):
    with pytest.raises(gs.GeoSamError, match="both tuned on and reported"):
        evaluate([room], tmp_path / "out", tune_on=[shutil.copytree(room, tmp_path / "renamed")])
    with pytest.raises(gs.GeoSamError, match="both tuned on and reported"):
        evaluate("topology", tmp_path / "out", tune_on="topology")


def test_a_path_that_the_system_rejects_is_explained(tmp_path):
    for data, output in (("x" * 300, tmp_path), ("topology", tmp_path / ("x" * 300))):
        with pytest.raises(gs.GeoSamError):
            evaluate(data, output)


def test_a_capture_that_cannot_be_reconstructed_fails_alone(room, smaller, tmp_path, monkeypatch):
    monkeypatch.setattr(captures, "reconstruct", refuse)
    results = evaluate([room], tmp_path, studies=["operators", "scaling"])
    assert results["failed"] == {"rooms/demo": "The camera does not move."} and results["scaling"]
    assert "rooms/demo failed" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "no folder at"),
        (["--study", "speed"], "no study 'speed'"),
        (["--operator", "heet"], "no operator 'heet'"),
        (["topology", "-o", "."], "something other than an evaluation"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_written(cli, tmp_path, arguments, cause):
    (tmp_path / "report.html").write_text("mine")
    done = cli("evaluate", *arguments, cwd=tmp_path)
    assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
