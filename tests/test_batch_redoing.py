"""What a second run does and leaves. The jobs run in this process, which spares each its start-up."""

import csv
import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from test_store import STORED

import geosam3d as gs
from geosam3d.batch import run_batch, scheduler, worker
from geosam3d.batch.ledger import contents
from geosam3d.batch.review import DOUBTFUL, SURE
from tests.sources import quick, room  # noqa: F401

CHAIR, MUG, OUTSIDE = ({"click": each} for each in ("26:195,235", "26:352,235", "26:9999,1"))


class InProcess:
    def __init__(self, task):
        task.folder.mkdir(exist_ok=True)
        self.poll, self.stop = worker.Work(task).run, lambda: None


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs one capture as the job `a`, and returns its result."""
    monkeypatch.setattr(scheduler, "LocalAttempt", InProcess)
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0)

    def run_one(source, /, objects, exports=(), options=(), **more):
        entry = {"job": "a", "source": str(source), "objects": objects, "exports": exports} | more
        (tmp_path / "m.json").write_text(json.dumps([entry]))
        return run_batch(tmp_path / "m.json", tmp_path / "out", **dict(options)).jobs[0]

    return run_one


def each_as(kind, path):
    return {"kind": kind, "path": path, "trim": False}


def test_only_what_changed_is_redone(run, demo_scene_folder, tmp_path):
    folder, clip = tmp_path / "out" / "a", shutil.copy(gs.DEMO_CLIP, tmp_path)
    shutil.copytree(demo_scene_folder, folder / "scene")
    exports = [each_as("ply", "{name}.ply"), "labels", {"kind": "masks", "stride": 100}]

    def redone(objects, **more):
        result = run(clip, objects, exports, preset="draft", hold_out=8, **more)
        assert not result.problems
        return result.redone, result.attempts

    made = ["export chair.ply", "export mug.ply", "export labels.npz", "export masks"]
    assert redone({"chair": CHAIR, "mug": MUG}) == (["object chair", "object mug", *made], 1)
    scene = gs.Scene.open(folder / "scene")
    assert len(gs.read_splat(folder / "chair.ply")) == scene.segment(gs.Click(26, 195, 235)).mask.sum()
    assert redone({"chair": CHAIR, "mug": MUG}) == ([], 0)

    os.utime(clip, (1, 1))
    (folder / "mug.ply").unlink()
    next(folder.glob("masks/masks/*/*.png")).unlink()
    assert redone({"chair": CHAIR, "mug": MUG}) == (["export mug.ply", "export masks"], 1)

    exports.pop()
    Image.fromarray(scene.render_mask(scene.load("mug"), 26)).save(tmp_path / "it.png")
    assert redone({"chair": CHAIR, "it": {"mask": "26:it.png"}})[0] == ["object it", "export it.ply", made[2]]
    assert scene.objects == ["chair", "it"]
    Image.fromarray(scene.render_mask(scene.load("chair"), 26)).save(tmp_path / "it.png")
    assert redone({"chair": CHAIR, "it": {"mask": "26:it.png"}})[0] == ["object it", "export it.ply", made[2]]
    (tmp_path / "it.png").unlink()
    assert redone({"chair": CHAIR, "it": {"mask": "26:it.png"}})[0] == []


def test_a_bad_prompt_costs_no_earlier_work_and_leaves_no_hole_in_a_training_set(run, scene, tmp_path):
    folder, exports = tmp_path / "out" / "a", [each_as("ply", "{name}.ply"), {"kind": "yolo", "stride": 100}]
    assert run(scene.folder, {"mug": MUG, "chair": CHAIR}, exports).status == "done"
    before, mug = contents(folder / "yolo"), scene.load("mug")
    result = run(scene.folder, {"mug": OUTSIDE, "chair": CHAIR, "lost": {"mask": "2:no.png"}}, [*exports, "labels"])
    assert (result.status, result.attempts, result.outputs) == ("failed", 1, ["chair.ply"])
    assert "outside frame 26" in result.problems[0] and "no.png" in result.problems[1]
    assert "yolo is as an earlier run left it, because 'mug', 'lost' failed." in result.notes
    assert not (folder / "labels.npz").exists()
    assert run(scene.folder, {"cup": OUTSIDE, "chair": CHAIR}, exports).status == "failed"  # renamed, with a typo
    assert (scene.load("mug").mask == mug.mask).all() and (folder / "mug.ply").exists()
    assert contents(folder / "yolo") == before
    result = run(scene.folder, {"mug": MUG, "chair": CHAIR}, exports)
    assert (result.status, result.redone) == ("skipped", [])


@pytest.fixture
def run_sheet(run, tmp_path):
    """Runs the chair and the mug from a row each, and returns the results. The mug's row may have another source."""

    def run_rows(mug_source):
        rows = f'source,object,click\nscene,chair,"{CHAIR["click"]}"\n{mug_source},mug,"{MUG["click"]}"'
        (tmp_path / "m.csv").write_text(rows)
        return run_batch(tmp_path / "m.csv", tmp_path / "out", exports=["labels", "{name}.ply"]).jobs

    return run_rows


@pytest.mark.parametrize("slip", ["scnee", "nothing like it.mp4"])
def test_a_misspelt_source_in_one_row_costs_no_object_and_no_export(run_sheet, scene, tmp_path, slip):
    assert run_sheet("scene")[0].status == "done"
    before = (tmp_path / "out/scene/labels.npz").read_bytes()
    for _ in range(2):
        ours, other = run_sheet(slip)
        assert ours.status == other.status == "failed" and "'mug'" in ours.problems[0] and slip in ours.problems[0]
        assert scene.objects == ["chair", "mug"] and (tmp_path / "out/scene/labels.npz").read_bytes() == before
    assert run_sheet("scene")[0].status == "skipped"


def test_a_source_misspelt_from_the_start_holds_back_only_shared_exports(run_sheet, scene, tmp_path):
    ours, _ = run_sheet("scenee")
    assert ours.outputs == ["chair.ply"] and "labels.npz: It might lack an object" in ours.problems[0]
    assert not (tmp_path / "out/scene/labels.npz").exists()
    assert [job.status for job in run_sheet("another capture.mp4")] == ["done", "failed"]


def test_a_capture_that_has_run_and_is_gone_is_no_slip(run_sheet, scene, tmp_path):
    shutil.copytree(scene.folder, tmp_path / "scene2")
    run_sheet("scene2")
    shutil.rmtree(tmp_path / "scene2")
    (tmp_path / "out/scene/labels.npz").unlink()
    assert [job.status for job in run_sheet("scene2")] == ["done", "failed"]


def test_an_export_that_fails_leaves_the_earlier_one(run, scene, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise gs.GeoSamError("the disk is full")

    run(scene.folder, {"chair": CHAIR}, ["labels"])
    monkeypatch.setattr(type(scene.export), "write", fail)
    assert run(scene.folder, {"chair": CHAIR, "mug": MUG}, ["labels"]).status == "failed"
    assert np.load(tmp_path / "out/a/labels.npz")["names"].tolist() == ["", "chair"]


def test_a_users_empty_folder_holds_an_export_back_and_a_trainers_cache_does_not(run, scene, tmp_path):
    folder, exports = tmp_path / "out" / "a" / "yolo", [{"kind": "yolo", "stride": 100}]
    run(scene.folder, {"chair": CHAIR}, exports)
    (folder / "labels" / "train.cache").touch()
    (folder / "runs").mkdir()
    assert "runs is not as the batch wrote it" in run(scene.folder, {"seat": CHAIR}, exports).problems[0]
    (folder / "runs").rmdir()
    assert run(scene.folder, {"seat": CHAIR}, exports).redone == ["export yolo"]


def test_the_files_that_come_with_an_export_are_kept_as_it_is(run, scene, tmp_path):
    def redone(**options):
        result = run(scene.folder, {"mug": MUG}, [each_as("ply", "mug.ply") | options])
        return result.problems or result.redone

    companion = tmp_path / "out/a/mug.ply.transform.json"
    assert redone(upright=True) and json.loads(companion.read_bytes())
    companion.unlink()
    assert redone(upright=True) == ["export mug.ply"] and companion.exists()
    assert redone() == ["export mug.ply"] and not companion.exists()
    companion.write_text("mine")
    assert "not as the batch wrote it" in redone(upright=True)[0] and companion.read_text() == "mine"


def test_a_new_category_needs_no_new_mask_and_one_given_by_hand_stays(run, scene):
    def categorised(category):
        result = run(scene.folder, {"seat 1": CHAIR | {"class": category}}, ["labels"])
        assert not result.problems and result.objects[0].category == scene.category("seat 1")
        return scene.category("seat 1"), len(result.redone)

    assert [categorised(each) for each in ("chair", "stool", None)] == [("chair", 2), ("stool", 2), ("seat", 2)]
    corrected = scene.grow("seat 1")
    scene.save("seat 1", corrected, category="throne", overwrite=True)
    assert [categorised(each) for each in (None, "chair")] == [("throne", 1), ("chair", 2)]
    assert scene.load("seat 1").key == corrected.key


def test_a_batch_ends_with_one_set_and_a_review_that_starts_with_the_doubtful(run, scene, tmp_path, monkeypatch):
    def segment(*args, **options):
        return replace(sure(*args, **options), confidence=0.3, doubt="Few views outline it.")

    def merged(merge=({"kind": "coco", "stride": 24},)):
        (tmp_path / "m.json").write_text(json.dumps(captures))
        return run_batch(tmp_path / "m.json", tmp_path / "out", merge=merge)

    sure, other = gs.Scene.segment, gs.Scene.open(shutil.copytree(STORED, tmp_path / "other"))
    other.save("ball", "ball", category="MUG", overwrite=True)
    captures = [{"source": "scene", "objects": {"mug-1": MUG}}, {"source": "other"}]
    assert merged().merged.redone == ["review", "coco"] and merged().merged.redone == []
    monkeypatch.setattr(gs.Scene, "segment", segment)
    captures[0]["objects"]["seat"] = CHAIR
    captures.append({"source": "lost.mp4"})
    summary, folder = merged(), tmp_path / "out" / "merged"
    assert summary.merged.jobs == ["scene", "other"] and "failed: lost" in summary.merged.notes[0]
    index = json.loads((folder / "coco/frames.json").read_bytes())
    assert index["classes"] == ["mug", "seat"] and len(index["instances"]) == 3
    assert {(each["clip"], each["split"]) for each in index["frames"]} == {("clip.mp4", "train"), ("balls.mp4", "val")}
    for listing in (folder / "review/objects.csv", tmp_path / "out/summary.csv"):
        first = next(csv.DictReader(listing.read_text("utf-8-sig").splitlines()))
        assert (first["object"], first["confidence"]) == ("seat", "0.3")
    rows = np.split(np.asarray(Image.open(folder / "review/sheet-001.jpg"), int), 3)
    assert (np.abs(rows[0][30:] - DOUBTFUL).max(-1) < 70).sum() > 300
    assert [(np.abs(row - SURE).max(-1) < 70).sum() > 300 for row in rows] == [False, True, True]
    for wrong, message in (("ply", "cannot be merged into 'ply'"), ("cocoa", "no export"), ("yolo=review", "called")):
        with pytest.raises(gs.GeoSamError, match=message):
            merged([wrong])


def test_all_the_sources_of_a_list_are_reconstructed_and_watched(run, tmp_path, monkeypatch):
    def reconstruct(sources, place, **_):
        given.append([each.name for each in sources])
        shutil.copytree(STORED, place, dirs_exist_ok=True)

    given = []
    monkeypatch.setattr(gs, "reconstruct", reconstruct)
    for name, size in (("a.mp4", 1), ("b.mp4", 1), ("b.mp4", 2)):
        (tmp_path / name).write_bytes(bytes(size))
        if name == "b.mp4":
            assert not run("", {}, source=["a.mp4", "b.mp4"]).problems
    assert given == [["a.mp4", "b.mp4"]] * 2


def test_work_by_hand_is_kept(run, scene, tmp_path):
    folder, exports = tmp_path / "out" / "a", [each_as("ply", "{name}.ply")]
    small = scene.select(gs.Lasso(26, [(180, 220), (210, 220), (195, 250)]))
    scene.save("mug", small)
    folder.mkdir(parents=True)
    (folder / "chair.ply").write_text("mine")
    result = run(scene.folder, {"chair": CHAIR, "mug": MUG}, exports)
    assert "saved by hand" in result.problems[0] and "not as the batch wrote it" in result.problems[1]
    assert (folder / "chair.ply").read_text() == "mine"

    (folder / "chair.ply").unlink()
    assert run(scene.folder, {"chair": CHAIR}, exports).redone == ["export chair.ply"]
    scene.save("chair", small, overwrite=True)
    result = run(scene.folder, {"chair": CHAIR}, exports)
    assert (result.status, len(gs.read_splat(folder / "chair.ply"))) == ("done", small.mask.sum())
    assert "by hand" in result.objects[0].note

    (folder / "chair.ply").write_text("retouched")
    assert run(scene.folder, {"chair": MUG}, exports).status == "failed"
    assert (folder / "chair.ply").read_text() == "retouched"
    assert all((scene.load(name).mask == small.mask).all() for name in ("chair", "mug"))


@pytest.mark.usefixtures("quick")
def test_a_changed_source_is_rebuilt_and_a_scene_with_a_users_object_set_aside(run, tmp_path):
    folder, splat = tmp_path / "out" / "a", tmp_path / "room.ply"

    def rebuilt(rows):
        gs.write_splat(splat, room()[np.arange(rows)])
        result = run("room.ply", {})
        assert (result.redone, len(gs.Scene.open(folder / "scene").gaussians)) == (["scene"], rows)
        return [each.name for each in folder.glob("scene-*")]

    assert rebuilt(1000) == rebuilt(1100) == []
    scene = gs.Scene.open(folder / "scene")
    scene.save("mine", scene.select(gs.Box3D((0, 0, 0), (9, 9, 9))))
    splat.write_text("cut short")
    assert run("room.ply", {}).status == "failed" and scene.objects == ["mine"]
    assert rebuilt(1200) == ["scene-before-1"]
    assert gs.Scene.open(folder / "scene-before-1").objects == ["mine"]


def test_an_unexpected_error_is_retried_as_often_as_asked(run, scene, monkeypatch):
    faults, save = [OSError("network drive")] * 3, gs.Scene.save

    def save_on_a_bad_disk(*args, **options):
        if faults:
            raise faults.pop()
        save(*args, **options)

    monkeypatch.setattr(gs.Scene, "save", save_on_a_bad_disk)
    result = run(scene.folder, {"chair": CHAIR}, options={"retries": 1})
    assert (result.status, result.attempts) == ("failed", 2) and "network drive" in result.problems[0]
    result = run(scene.folder, {"chair": CHAIR})
    assert (result.status, result.attempts, scene.objects) == ("done", 2, ["chair"])


PLUGINS = """
import numpy as np
import geosam3d as gs

class Votes:
    def prepare(self, cloud):
        return lambda positive, negative: (positive > negative).astype(np.float32)

class Refusing:
    def encode(self, rgb, frame=None):
        raise gs.GeoSamError("the plug-in was asked")

    decode = encode
"""


def test_another_operator_or_a_change_to_its_code_wakes_the_job(run, scene, tmp_path):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    options = {"operator": f"{tmp_path / 'plugins.py'}:Votes"}
    assert [run(scene.folder, {}, options=each).attempts for each in ({}, {}, options, options)] == [1, 0, 1, 0]
    (tmp_path / "plugins.py").write_text(PLUGINS.replace("> negative", "> 2 * negative"))
    assert run(scene.folder, {}, options=options).attempts == 1
    with pytest.raises(gs.GeoSamError, match="no operator 'hot'"):
        run(scene.folder, {}, options={"operator": "hot"})


def test_another_segmenter_redoes_the_objects_but_not_equal_exports(run, scene, monkeypatch):
    run(scene.folder, {"chair": CHAIR}, ["labels"])
    monkeypatch.setattr(gs.Scene, "segmenter_key", "another")  # a real one would build a new index
    assert run(scene.folder, {"chair": CHAIR}, ["labels"]).redone == ["object chair"]


@pytest.mark.parametrize(("model", "prompt"), [("sam", CHAIR), ("siglip", {"text": "chair"})])
def test_misspelt_weights_cost_no_earlier_work(run, scene, tmp_path, model, prompt):
    run(scene.folder, {"chair": CHAIR}, ["labels"])
    result = run(scene.folder, {"chair": prompt}, ["labels"], {model: tmp_path / "typo"})
    assert result.status == "failed" and "typo" in result.problems[0]
    assert scene.objects == ["chair"] and (tmp_path / "out/a/labels.npz").exists()


def test_a_correction_made_while_the_exports_run_is_exported_next_time(run, scene, monkeypatch):
    def export_while_correcting(*args):
        scene.save("chair", ~scene.load("chair"), overwrite=True)
        monkeypatch.setattr(worker, "update_output", export)
        return export(*args)

    export = worker.update_output
    monkeypatch.setattr(worker, "update_output", export_while_correcting)
    run(scene.folder, {"chair": CHAIR}, ["labels"])
    assert run(scene.folder, {"chair": CHAIR}, ["labels"]).redone == ["export labels.npz"]


def test_fewer_cpus_do_not_mean_more_jobs_at_once(run, monkeypatch):
    at_once = []
    monkeypatch.setattr(scheduler, "CORES", 16)
    monkeypatch.setattr(scheduler, "_work_through", lambda waiting, start, jobs, *rest: at_once.append(jobs))
    run("a.mp4", {}, options={"cpus": 2})
    assert at_once == [1]


def test_a_mask_model_comes_from_the_caller_and_only_a_folder_from_the_manifest(run, scene, tmp_path):
    (tmp_path / "plugins.py").write_text(PLUGINS)
    (tmp_path / "empty").mkdir()
    options = {"mask_model": f"{tmp_path / 'plugins.py'}:Refusing"}
    assert "the plug-in was asked" in run(scene.folder, {"chair": CHAIR}, options=options).problems[0]
    assert "no masks in" in run(scene.folder, {"chair": CHAIR}, options=options, mask_folder="empty").problems[0]
    assert "no folder of masks" in run(scene.folder, {"chair": CHAIR}, mask_folder="plugins.py:Refusing").problems[0]
