import json

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

import geosam3d as gs
from geosam3d.cli import app
from geosam3d.cli.info import describe
from geosam3d.scene.inventory import Item


def refused(result, message):
    assert result.returncode != 0
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert not result.stdout


def with_imports(cli, *arguments):
    """A command's result, and the modules that it loaded."""
    result = cli(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0, result.stderr[-2000:]
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    return result, imported


def test_help_imports_nothing_heavy(cli):
    assert not with_imports(cli, "--help")[1] & {"torch", "numba"}


def test_every_command_takes_the_device():
    commands = typer.main.get_command(app).commands
    assert [name for name, command in commands.items() if "device" not in {each.name for each in command.params}] == []


def test_segment_refuses_an_output_that_it_would_not_write(cli, scene, tmp_path):
    result = cli("segment", scene.folder, "--name", "mug", "--click", "26:352,235", "-o", tmp_path / "mug.ply")
    refused(result, "geosam3d export")
    assert not scene.objects


def test_segment_export_info_and_inventory(cli, scene, tmp_path):
    prompts = "--click", "26:352,235", "--exclude", "26:195,235"
    made, imported = with_imports(cli, "segment", scene.folder, "--name", "[red] mug", "--category", "cup", *prompts)
    assert not imported & {"torch", "scipy.optimize", "huggingface_hub.file_download", "geosam3d.recon.poses"}
    assert np.asarray(Image.open(made.stdout.split("Preview: ")[1].strip())).std() > 10
    count = scene.load("[red] mug").mask.sum()
    refused(cli("segment", scene.folder, "--name", "[red] mug", "--click", "26:195,235"), "already has")

    assert cli("export", scene.folder, "[red] mug", "--no-trim", "-o", tmp_path / "mug.ply").returncode == 0
    assert len(gs.read_splat(tmp_path / "mug.ply")) == count
    refused(cli("export", scene.folder, "cup", "-o", tmp_path / "cup.ply"), "no object 'cup'")

    info = json.loads(cli("info", scene.folder, "--json").stdout)
    assert [(each["name"], each["gaussians"]) for each in info["objects"]] == [("[red] mug", count)]
    assert set(info["seconds"]) == {"poses", "depth", "fitting", "objects"}
    result, imported = with_imports(cli, "info", scene.folder)
    assert not imported & {"numba", "scipy"}  # the coverage is known by now
    observed, shown = scene.export.observed("[red] mug"), result.stdout
    assert [(each["observed"], each["side_to_film"]) for each in info["objects"]] == [(observed.share, observed.side)]
    assert "48 of 48" in shown and f"category cup. {observed}" in shown

    scene.save("[red] mug", scene.segment(gs.Click(26, 195, 235)), category="cup", overwrite=True)
    assert str(observed) != str(scene.export.observed("[red] mug")) in describe(scene.folder)

    items = json.loads(cli("inventory", scene.folder, "--json", "--save", "thing", "-o", tmp_path / "all.png").stdout)
    assert len(scene.objects) == len(items) + 1 > 6
    assert set(map(scene.category, scene.objects)) == {"cup", "thing"}
    assert Image.open(tmp_path / "all.png").width > 1000


def test_the_inventory_shows_a_texts_match_and_no_name_where_there_is_none(scene, monkeypatch):
    def inventory(scene, names, text):
        return [Item(everything, np.zeros(3), np.ones(3), label, None, text and 0.875) for label in ("mug", None)]

    def printed(*options):
        return CliRunner().invoke(app, ["inventory", str(scene.folder), "--names", *options]).stdout

    everything = scene.select(gs.Box3D((0, 0, 0), (99, 99, 99)))
    monkeypatch.setattr(gs.Scene, "inventory", inventory)
    ends = [line.split()[-2:] for line in printed("--text", "mug").splitlines()]
    assert ends == [["confidence", "match"], ["0.88", "mug"], ["1.00", "0.88"]]
    records = json.loads(printed("--text", "mug", "--json"))
    assert [(each["label"], each["match"]) for each in records] == [("mug", 0.875), (None, 0.875)]
    assert "match" not in printed() + printed("--json")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reconstruct", "missing.mp4", "-o", "new"], "missing.mp4"),
        (["reconstruct", "taken/notes.mp4", "-o", "new"], "notes.mp4"),
        (["reconstruct", gs.DEMO_CLIP, "-o", "taken"], "not a scene"),
        (["segment", gs.DEMO_CLIP, "--name", "a", "--click", "26:900,10"], "outside frame 26"),
        (["segment", gs.DEMO_CLIP, "--name", "a", "--click", "26,10,10"], "FRAME:X,Y"),
        (["segment", gs.DEMO_CLIP, "--name", "a"], "no prompt"),
        (["info", "taken"], "no scene"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(cli, tmp_path, arguments, message):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "notes.mp4").write_text("not a video")
    refused(cli(*arguments, cwd=tmp_path), message)
    assert [path.name for path in tmp_path.rglob("*")] == ["taken", "notes.mp4"]


def test_missing_weights_are_reported_before_any_work(cli, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    refused(cli("reconstruct", gs.DEMO_CLIP, "-o", tmp_path / "new", env=offline), "sam2.1-hiera-tiny")
    assert not (tmp_path / "new").exists()
