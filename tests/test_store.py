"""Nothing is lost to a kill, a full disk or a second process, and a scene from anywhere is safe to open."""

import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from sources import ball, quick  # noqa: F401

import geosam3d as gs
from geosam3d.core.errors import InputError, SceneError
from geosam3d.io import atomic, build_folder
from geosam3d.io.store import SceneStore

pytestmark = [pytest.mark.usefixtures("quick"), pytest.mark.filterwarnings("ignore:The new scene has other frames")]
STORED = Path(__file__).parent / "data" / "scene-v1"
CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "open")
# The command, held just before it moves a file whose name starts with the first argument into place.
HELD = """
import os, sys, threading
from geosam3d.cli import main
name = sys.argv.pop(1)
def hold(event, arguments):
    if event == "os.rename" and os.path.basename(arguments[1]).startswith(name):
        print("held", flush=True)
        threading.Event().wait()
sys.addaudithook(hold)
main()
"""
SAVER = """
import sys
from pathlib import Path
from geosam3d.core.errors import SceneError
from geosam3d.io.store import SceneStore
store = SceneStore(Path(sys.argv[1]))
selection = store.load_object("ball")
print(flush=True), input()
for number in range(15):
    store.save_object(f"{sys.argv[2]} {number}", selection, False)
    try:
        store.save_object(f"contested {number}", selection, False)
        print(number)
    except SceneError:
        pass
"""
_watchers = []


def _audit(event, arguments):
    if _watchers and event in CHANGES and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        watcher = _watchers.pop()
        watcher()
        _watchers.append(watcher)


@pytest.fixture(scope="module")
def every_moment():
    """Copies a folder before each change to any file, which gives every state that a kill could leave it in."""
    sys.addaudithook(_audit)

    @contextmanager
    def watch(folder):
        copies, last = [], [None]

        def copy():
            if last[0] != (state := contents(folder)):
                last[0], target = state, folder.with_name(f"moment{len(copies)}")
                copies.append(shutil.copytree(folder, target, ignore=shutil.ignore_patterns(".lock")))

        _watchers.append(copy)
        try:
            yield copies
        finally:
            _watchers.clear()

    return watch


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.fixture
def splat(tmp_path):
    gs.write_splat(tmp_path / "ball.ply", ball(np.zeros(3), 1, (1, 0, 0), 3000))
    return tmp_path / "ball.ply"


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def use_everything(folder, *names):
    scene = gs.Scene.open(folder, device="cpu")
    masks = [scene.render_mask(scene.load(name), 0) for name in names or scene.objects]
    return scene.render(1), scene.picture(1), masks


@contextmanager
def held(name, *arguments):
    """The command runs until it is about to finish the file `name`, and is killed there when the block ends."""
    with subprocess.Popen([sys.executable, "-c", HELD, name, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().strip() == b"held"
            yield
        finally:
            process.kill()


@contextmanager
def room_for(size):
    """The system refuses to write past `size` bytes in any file, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_scene_of_format_version_1_still_opens(stored):
    scene = gs.Scene.open(stored)
    assert (len(scene.gaussians), scene.frame_count, scene.keyframes, scene.objects) == (240, 4, [0, 1, 2], ["ball"])
    selection = scene.load("ball")
    assert np.flatnonzero(selection.mask).tolist() == list(range(120))
    assert selection.prompts[:2] == (gs.Click(1, 20.5, 24.0), gs.Text("red ball"))
    assert selection.prompts[2].frame.width == selection.prompts[2].mask.shape[1] == 64
    assert scene.report.fit_psnr == 30
    assert cv2.PSNR(scene.render(3), scene.picture(3)) > 28
    assert scene.picture(3)[scene.render_mask(selection, 3)].mean(0).argmax() == 0


def test_a_newer_format_is_refused_clearly(stored):
    (stored / "scene.json").write_text(json.dumps({"format": "geosam3d-scene", "version": 2}))
    with pytest.raises(SceneError, match=r"version 2.*Upgrade"):
        gs.Scene.open(stored)


def test_an_overwrite_cut_off_at_any_moment_leaves_one_whole_scene(stored, splat, every_moment):
    before = contents(stored)
    with every_moment(stored) as moments:
        new = gs.reconstruct(splat, stored, overwrite=True).store.manifest
    outcomes = set()
    for moment in moments:
        if not (moment / "scene.json").exists():
            with pytest.raises(SceneError, match="not finished"):
                gs.Scene.open(moment)
            outcomes.add("between")
            gs.reconstruct(splat, moment)
        if SceneStore(moment).manifest.recipe == new.recipe:
            outcomes.add("new")
            assert use_everything(moment)[2] == []
            assert not (moment / "footage").exists()
        else:
            outcomes.add("old")
            assert before.items() <= contents(moment).items()
    assert outcomes == {"old", "between", "new"}


def test_saving_and_exporting_cut_off_at_any_moment_leave_whole_files(stored, every_moment):
    scene = gs.Scene.open(stored)
    old = scene.load("ball")
    gs.write_splat(stored / "out.ply", scene.gaussians[:5])
    with every_moment(stored) as moments:
        scene.save("ball", ~old, overwrite=True)
        scene.rename("ball", "rest")
        gs.write_splat(stored / "out.ply", scene.gaussians)
    assert len(moments) > 4
    for moment in moments:
        scene = gs.Scene.open(moment)
        assert {int(scene.load(name).mask.argmax()) for name in scene.objects} in ({0}, {120})
        assert len(gs.read_splat(moment / "out.ply")) in (5, 240)


def test_finished_stages_are_not_run_again(tmp_path):
    runs = []

    def build(fail):
        with build_folder.open_build_folder(tmp_path / "scene") as shop:
            shop.stage("first", 1, lambda: runs.append("first") or {})
            shop.stage("second", 1, lambda: runs.append("second") or {"value": np.array(1 / (not fail))})

    with pytest.raises(ZeroDivisionError):
        build(fail=True)
    build(fail=False)
    assert runs == ["first", "second", "second"]


def test_a_killed_reconstruct_keeps_others_out_until_then_and_resumes(tmp_path, splat, monkeypatch):
    monkeypatch.setattr(build_folder, "PATIENCE", 0)
    with (
        held("cameras.npz", "reconstruct", splat, "-o", tmp_path / "scene"),
        pytest.raises(SceneError, match="Another"),
    ):
        gs.reconstruct(splat, tmp_path / "scene")
    monkeypatch.delattr("geosam3d.scene.build.import_splat")  # that stage was finished
    assert len(gs.reconstruct(splat, tmp_path / "scene").gaussians) == 3000
    assert not (tmp_path / "scene" / ".building").exists()


def test_a_killed_segment_and_a_killed_export_lose_nothing(scene, tmp_path):
    before = scene.select(gs.Lasso(0, [(0, 0), (300, 0), (300, 300)]))
    scene.save("chair", before)
    (tmp_path / "out.ply").write_text("mine")
    with held("chair-", "segment", scene.folder, "--name", "chair", "--click", "26:195,235", "--overwrite"):
        pass
    with held("out.ply", "export", scene.folder, "chair", "-o", tmp_path / "out.ply", "--no-trim", "--overwrite"):
        pass
    assert (tmp_path / "out.ply").read_text() == "mine"
    np.testing.assert_array_equal(scene.load("chair").probability, before.probability)
    scene.save("next", before)  # the dead process's lock is free
    assert scene.objects == ["chair", "next"]


def test_a_full_disk_loses_nothing(stored, splat, tmp_path):
    gs.reconstruct(splat, tmp_path / "warm")  # compiled code is cached on disk too
    scene, before = gs.Scene.open(stored), contents(stored)
    selection, gaussians = scene.load("ball"), scene.gaussians
    for attempt in (
        lambda: scene.save("ball", ~selection, overwrite=True),
        lambda: gs.reconstruct(splat, stored, overwrite=True),
        lambda: gs.write_splat(stored / "gaussians.ply", gaussians),
    ):
        with pytest.raises(gs.GeoSamError, match="free space"), room_for(300):
            attempt()
        assert contents(stored) == before


def test_two_processes_lose_no_object(stored):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", SAVER, stored, name], **options) for name in "ab"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    winners = [int(number) for process in processes for number in process.communicate(timeout=120)[0].split()]
    assert sorted(winners) == list(range(15))
    scene = gs.Scene.open(stored)
    assert [scene.load(name).mask.sum() for name in scene.objects] == 46 * [120]


def test_nothing_is_overwritten_unasked(stored, splat, tmp_path):
    before, scene = contents(stored), gs.Scene.open(stored)
    with pytest.raises(SceneError, match="overwrite"):
        gs.reconstruct(splat, stored)
    with pytest.raises(SceneError, match="overwrite"):
        scene.save("ball", scene.load("ball"))
    for name in ("gaussians.ply", "scene.json", "footage/video.mp4", "objects/new.npz"):
        with pytest.raises(InputError, match="scene itself"):
            scene.store.check_not_own(stored / name)
    assert contents(stored) == before
    (stored / "scene.json").unlink()
    (stored / ".building").mkdir()
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "scene.json").write_text("{}")
    for folder in (stored, tmp_path, splat, tmp_path / "other"):
        with pytest.raises(SceneError):
            gs.reconstruct(splat, folder, overwrite=True)
    assert len(contents(stored)) == len(before) - 1


def test_a_scene_works_when_moved_without_its_source_or_cache(splat, tmp_path):
    first = gs.reconstruct(splat, tmp_path / "scene", preset="quick")
    first.save("ball", first.select(gs.Box3D((0, 0, 0), (3, 3, 3))))
    splat.unlink()
    moved = (tmp_path / "scene").rename(tmp_path / "ein Ordner 写真")
    assert not (moved / "cache").exists()
    with pytest.raises(SceneError, match="moved"):
        first.delete("ball")
    scene = gs.Scene.open(moved)
    assert scene.load("ball").mask.all()
    assert scene.segment(gs.Click(0, 480, 360)).mask.mean() > 0.5
    assert not any(tmp_path.name.encode() in data for data in contents(moved).values())


def test_an_object_never_applies_to_other_gaussians(stored, tmp_path):
    scene = gs.Scene.open(stored)
    selection = scene.load("ball")
    gs.write_splat(tmp_path / "shuffled.ply", scene.gaussians[::-1])
    other = gs.reconstruct(tmp_path / "shuffled.ply", tmp_path / "other")
    shutil.copytree(stored / "objects", other.folder / "objects")
    with pytest.raises(SceneError, match="another scene"):
        other.load("ball")
    shutil.copy(tmp_path / "shuffled.ply", stored / "gaussians.ply")
    with pytest.raises(SceneError, match="was changed"):
        gs.Scene.open(stored).load("ball")
    gs.reconstruct(tmp_path / "shuffled.ply", stored, overwrite=True)
    with pytest.raises(SceneError, match="rebuilt"):
        scene.save("late", selection)


@pytest.mark.parametrize(
    "name", ["gaussians.ply", "cameras.npz", "scene.json", "objects", "footage", "footage/video.mp4"]
)
def test_links_out_of_a_scene_are_not_followed(stored, tmp_path, name):
    outside = (stored / name).rename(tmp_path / "outside")
    try:
        (stored / name).symlink_to(outside, outside.is_dir())
    except OSError:
        pytest.skip("links are not allowed here")
    with pytest.raises(SceneError, match="leads out"):
        use_everything(stored)


def edit_manifest(folder, **changes):
    (folder / "scene.json").write_text(json.dumps(json.loads((folder / "scene.json").read_text()) | changes))


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_linked_photos_caches_and_workshops_are_left_alone(stored, splat, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    cv2.imwrite(str(outside / "private.png"), np.zeros((48, 64, 3), np.uint8))
    (stored / "footage" / "photos").mkdir()
    edit_manifest(stored, footage="footage/photos")
    for name in ("cache", ".building", ".lock", "footage/photos/0.png"):
        (stored / name).symlink_to(outside if name in ("cache", ".building") else outside / "private.png")
    before, scene = contents(outside), gs.Scene.open(stored)
    for use in (lambda: scene.picture(0), lambda: scene.segment(gs.Click(0, 20, 24))):
        with pytest.raises(SceneError, match="leads out"):
            use()
    gs.reconstruct(splat, stored, overwrite=True)
    assert contents(outside) == before


@pytest.mark.parametrize(
    "change",
    [
        {"footage": "../a.mp4"},
        {"footage": "footage/.."},
        {"up": [0, 0, 0]},
        {"scale": 0},
        {"hold_out": -1},
        {"version": "x"},
    ],
)
def test_a_manifest_with_impossible_values_is_refused(stored, change):
    edit_manifest(stored, **change)
    with pytest.raises(SceneError, match="damaged"):
        gs.Scene.open(stored)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickles_bombs_and_lying_headers_are_refused(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "MAX_ARRAY_BYTES", 1 << 20)
    for file in sorted(stored.rglob("*.npz")):
        whole, arrays = file.read_bytes(), atomic.load_arrays(file)
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (1 << 50,)})
        for attack in ("pickle", "objects", "bomb", "header"):
            if attack == "pickle":
                file.write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
            elif attack == "header":
                with zipfile.ZipFile(file, "w") as archive:
                    for name in arrays:
                        archive.writestr(f"{name}.npy", header.getvalue())
            else:
                extra = np.zeros(1 << 18) if attack == "bomb" else np.array([Trap(tmp_path / "ran")])
                np.savez_compressed(file, **arrays, extra=extra)
            with pytest.raises(SceneError, match="damaged"):
                use_everything(stored, "ball")
        file.write_bytes(whole)
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::numpy.exceptions.ComplexWarning")
def test_damaged_files_and_arrays_give_an_error_or_a_picture(stored):
    rng, refused = np.random.default_rng(0), []

    def attempt():
        try:
            use_everything(stored, "ball")
        except gs.GeoSamError as error:
            refused.append(error)

    harms = (lambda a: a[:0], lambda a: a[1:], lambda a: a[..., :1], lambda a: a[None], lambda a: a.astype(str))
    harms += (lambda a: a * np.nan, lambda a: -a, lambda a: a * 10**9, lambda a: a * 0, lambda a: a + 0.5)
    for name, whole in contents(stored).items():
        file = stored / name
        for at in rng.integers(len(whole), size=12):
            file.write_bytes(whole[:at] + (rng.bytes(4) + whole[at + 4 :] if at % 3 else b""))
            attempt()
        file.write_bytes(whole)
        arrays = atomic.load_arrays(file) if file.suffix == ".npz" else {}
        for key in (key for key, array in arrays.items() if array.dtype.kind in "if"):
            for harm in harms:
                np.savez(file, **arrays | {key: harm(arrays[key])})
                attempt()
        file.write_bytes(whole)
    assert len(refused) > 100
