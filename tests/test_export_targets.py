"""An export deletes only what an export wrote, whatever happens while it runs."""

import json
import os
import shutil

import pytest
from test_store import STORED, contents, every_moment, held  # noqa: F401

import geosam3d as gs
from geosam3d.export.targets import LISTING

LABEL = "labels/train/00-balls-000000.txt"


@pytest.fixture
def stored(tmp_path):
    return gs.Scene.open(shutil.copytree(STORED, tmp_path / "stored"))


@pytest.fixture
def target(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "set"


@pytest.fixture
def export(stored, target):
    """Writes `target`, and calls `meanwhile` once the frames are under way."""

    def write(kind="yolo", meanwhile=None, path=target, **options):
        waiting = [meanwhile] if meanwhile else []
        return stored.export.write(kind, "ball", path, listener=lambda _: waiting and waiting.pop()(), **options)

    return write


def link(path):
    try:
        path.symlink_to(STORED, target_is_directory=True)
    except OSError:
        pytest.skip("links are not allowed here")


@pytest.mark.parametrize("make", [link, os.mkdir, lambda path: path.write_text("mine")], ids=["link", "folder", "file"])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("overwrite", [False, True])
def test_what_the_user_puts_in_the_folder_stays(export, target, make, late, overwrite):
    def add():
        target.mkdir(exist_ok=True)
        make(target / "mine")

    if overwrite:
        export()
    with pytest.raises(gs.GeoSamError, match="no export wrote: mine"):
        export("coco", add if late else add(), overwrite=overwrite)
    assert (target / "mine").exists() and (target / LABEL).exists() == overwrite
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("late", [False, True])
def test_edited_labels_are_not_overwritten(export, target, late):
    def edit():
        status = (target / LABEL).stat()
        (target / LABEL).write_text("1" * status.st_size)
        os.utime(target / LABEL, ns=(status.st_atime_ns, status.st_mtime_ns))

    export()
    with pytest.raises(gs.GeoSamError, match=f"edited since their export: {LABEL}"):
        export(meanwhile=edit if late else edit(), overwrite=True)
    assert (target / LABEL).read_text().startswith("111")
    (target / LABEL).unlink()
    export(overwrite=True)


def test_a_listing_of_names_alone_goes_by_dates(export, target):
    export()
    (target / LISTING).write_text(json.dumps(list(json.loads((target / LISTING).read_text()))))
    os.utime(target / LABEL, (2e9, 2e9))
    with pytest.raises(gs.GeoSamError, match="edited"):
        export(overwrite=True)
    os.utime(target / LABEL, (1, 1))
    export(overwrite=True)


@pytest.mark.parametrize("kind", ["masks", "coco", "yolo", "colmap"])
def test_clutter_blocks_nothing(export, target, kind):
    target.mkdir()
    (target / "Thumbs.db").touch()
    export(kind)
    for name in ("images/Thumbs.db", "._images", "images/train.cache"):
        (target / name).touch()
    export("masks", overwrite=True)
    assert list(target.parent.iterdir()) == [target] and not (target / "images/train.cache").exists()


@pytest.mark.parametrize("start", ["nothing", "an empty folder", "an export"])
def test_of_two_exports_to_one_folder_only_the_first_to_finish_succeeds(export, target, start):
    {"nothing": lambda: None, "an empty folder": target.mkdir, "an export": export}[start]()
    overwrite = start == "an export"
    with pytest.raises(gs.GeoSamError, match="while this export ran"):
        export("masks", lambda: export("coco", overwrite=overwrite), overwrite=overwrite)
    assert sorted(each.name for each in target.iterdir()) == [LISTING, "annotations", "frames.json", "images"]
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_file_that_arrives_during_its_export_stays(export, target, overwrite):
    path = target.with_suffix(".mp4")
    with pytest.raises(gs.GeoSamError, match="while this export ran"):
        export("overlay", lambda: path.write_text("mine"), path, overwrite=overwrite)
    assert contents(path.parent) == {path.name: b"mine"}


def test_leftovers_are_cleared_once_their_process_is_dead(stored, export, target):
    with held("frames.json", "export", stored.folder, "ball", "--as", "yolo", "-o", target):
        (draft,) = target.parent.iterdir()
        export(path=target.with_name("other"))
        assert draft.exists()
    shutil.copytree(target.with_name("other"), target.with_name(".0123456789ab.old"))
    target.with_name(".0123456789ab.partial.ply").touch()
    target.with_name(".my-own-notes.old").touch()
    export()
    assert sorted(each.name for each in target.parent.iterdir()) == [".my-own-notes.old", "other", "set"]


def test_a_swap_cut_off_at_any_moment_leaves_one_whole_export(export, target, every_moment, monkeypatch):  # noqa: F811
    versions = [contents(export("masks", stride=4, path=target.with_name("new"))), contents(export(stride=4))]
    shutil.rmtree(target.with_name("new"))
    with every_moment(target.parent) as moments:
        export("masks", stride=4, overwrite=True)
    assert not all((moment / "set").exists() for moment in moments)
    monkeypatch.setattr("psutil.pid_exists", lambda _: False)
    for moment in moments:
        with pytest.raises(gs.GeoSamError, match="already exists"):
            export(path=moment / "set")
        assert contents(moment / "set") in versions and list(moment.iterdir()) == [moment / "set"]
