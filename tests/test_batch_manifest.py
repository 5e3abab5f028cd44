import csv
import inspect
import json
import re

import pytest

import geosam3d as gs
from geosam3d.batch import JobResult, ObjectResult, Summary, read_manifest, run_batch
from geosam3d.batch.schema import Export
from geosam3d.export.exporter import Exporter

SHEET = """\
source,object,click,exclude,text,level,exports,stride
clips/a.mp4,mug,"12:310,240; 30:1,2","12:80,95",,,coco; ply,5
clips/a.mp4,crème,,,"tart, small",part,,
clips/b.mp4,no,"3:10,20",,,,,
"""
TREE = """\
defaults:
  preset: default
captures:
  - source: clips/a.mp4
    exports: [coco, "{name}.ply"]
    stride: 5
    objects:
      mug:
        clicks: ["12:310,240", "30:1,2"]
        exclude: 12:80,95
      crème: {text: "tart, small", level: part}
  - source: clips/b.mp4
    objects:
      no: {click: "3:10,20"}
"""


@pytest.fixture
def read(tmp_path):
    def written(name, text, **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_manifest(tmp_path / name, **options)

    return written


def captures(*entries, **defaults):
    return json.dumps({"defaults": defaults, "captures": entries})


def resaved(**dialect):
    lines = []
    writer = csv.writer(type("File", (), {"write": lines.append})(), **dialect)
    writer.writerows(csv.reader(SHEET.splitlines()))
    return "".join(lines)


def test_merge_keys_share_settings_and_a_captures_own_keys_win(read):
    text = """
quick: &quick {preset: draft, stride: 5}
captures:
  - &first {<<: *quick, source: a.mp4, hold_out: 8}
  - source: b.mp4
    <<: [{stride: 2}, *first]
"""
    jobs = [(job.job, job.preset, job.stride, job.hold_out) for job in read("m.yaml", text)]
    assert jobs == [("a", "draft", 5, 8), ("b", "draft", 2, 8)]
    with pytest.raises(gs.GeoSamError, match="takes a mapping"):
        read("m.yaml", "- {<<: first, source: a.mp4}")


@pytest.mark.parametrize("path", [r"C:\Users\a b\new.mp4", r"\\server\share\take.mp4"])
def test_a_path_pasted_with_its_quotes_is_the_same_path(read, path):
    entry = {"source": path, "objects": {"mug": {"mask": f"3:{path}"}}}
    pasted = {
        "m.csv": f'source,object,mask\n"""{path}""",mug,"3:""{path}"""\n{path},,',
        "m.json": captures({"source": f'"{path}"', "objects": {"mug": {"mask": f'3:"{path}"'}}}),
        "m.yaml": f'- source: "{path}"\n  objects:\n    mug:\n      mask: 3:"{path}"',
        "escaped.yaml": captures(entry),
    }
    expected = read("plain.json", captures(entry))
    assert {name: read(name, text) for name, text in pasted.items()} == dict.fromkeys(pasted, expected)


def test_a_sheet_means_what_it_says(read, tmp_path):
    first, second = read("m.csv", SHEET)
    assert (first.source, first.folder_name) == (tmp_path / "clips" / "a.mp4", "clips-a")
    assert first.objects["mug"].parsed() == [gs.Click(12, 310, 240), gs.Click(30, 1, 2), gs.Click(12, 80, 95, False)]
    assert (first.objects["crème"].parsed(), first.objects["crème"].level) == ([gs.Text("tart, small")], "part")
    assert [(export.kind, export.stride, path, names) for export, path, names in first.outputs()] == [
        ("coco", 5, "coco", ["mug", "crème"]),
        ("ply", 1, "mug.ply", ["mug"]),
        ("ply", 1, "crème.ply", ["crème"]),
    ]
    assert (list(second.objects), second.outputs()) == (["no"], [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.yaml", TREE),
        ("m.yaml", TREE.replace('"3:10,20"}', '"3:10,20", text: null, box: ~}') + "    job: null\n"),
        ("m.CSV", "\ufeff" + resaved(delimiter=";") + ";;;;;;;\r\n"),
        ("m.tsv", resaved(delimiter="\t")),
        ("m.csv", "Week 3, kitchens\n\n" + resaved(quoting=csv.QUOTE_ALL).replace("source", " Clip ")),
        ("m.csv", SHEET.replace("/", "\\").replace("; 30", "\n30").replace("part", "Part")),
        ("m.csv", SHEET.replace("stride", "stride,Notes,# who").replace(",5", ",5,dark,Al")),
    ],
)
def test_other_forms_give_the_same_jobs(read, name, text):
    assert read(name, text) == read("plain.csv", SHEET)


def test_a_capture_beats_the_options_which_beat_the_defaults(read, tmp_path):
    objects = {"mug": {"mask": "4: masks/mug.png"}}
    text = captures("a.mp4", {"source": "b.mp4", "preset": "high"}, preset="default", objects=objects, exports="hull")
    first, second = read("m.json", text, preset="draft")
    assert (first.preset, second.preset) == ("draft", "high")
    assert first.objects["mug"].pictures == [tmp_path / "masks" / "mug.png"]
    assert [path for _, path, _ in second.outputs()] == ["mug-hull.obj"]


def test_every_mistake_is_listed_by_its_row_before_any_work(tmp_path):
    rows = ['b.mp4,cup,"12;3",,,,,', 'b.mp4,cup,"1:2,3",,,,,', "c.mp4,pen,1:2,3,,,,,5", 'd.mp4,pen,,"1:2,3",,,,']
    rows += [',pen,"1:2,3",,,,,', 'clips/a.mp4,pen,"1:2,3",,,huge,,7', 'e.mp4,,"1:2,3",,,,stl,']
    (tmp_path / "m.csv").write_text(SHEET + "\n".join(rows), encoding="utf-8")
    with pytest.raises(gs.GeoSamError) as caught:
        run_batch(tmp_path / "m.csv")
    for expected in (
        "row 5, cup, click: Cannot read the prompt '12'",
        "row 6: row 5 has the object 'cup' too",
        "row 7: '5' is in no column",
        "row 8, pen: No prompt points",
        "row 9: It has no source",
        "row 10, stride: It differs from row 2",
        "row 10, pen, level: .* not 'huge'",
        "row 11: It has prompts but no object",
        "row 11, exports: There is no export 'stl'",
    ):
        assert re.search(expected, str(caught.value))
    assert [each.name for each in tmp_path.iterdir()] == ["m.csv"]


def one(**more):
    return captures({"source": "a.mp4", "objects": {"mug": {"text": "mug"}, "Mug!": {"text": "cup"}}} | more)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.csv", SHEET.encode("cp1252"), "CSV UTF-8"),
        ("m.csv", SHEET.replace("exclude", "exlude"), "row 1: There is no column 'exlude'"),
        ("m.csv", SHEET + 'c.mp4,"pen\n', "row 5: .*quotes"),
        ("m.csv", "", "No row names the columns"),
        ("m.xlsx", "PK", "does not end in .csv"),
        ("m.yaml", TREE.replace("crème", "mug"), "(?s)'mug' is given twice.*line 8"),
        ("m.yaml", TREE.replace('"{name}.ply"', "{name}.ply"), "(?s)line 5.*quotes"),
        ("m.yaml", TREE.replace('"tart, small"', "tart, small"), "(?s)'small' has no value.*line 11.*quotes"),
        ("m.json", '{"captures": [', "line 1"),
        ("m.json", captures(), "no capture"),
        ("m.json", captures([1]), "capture 1: It must be a mapping"),
        ("m.json", captures("a.mp4", preset="best"), "defaults, preset"),
        ("m.json", one(operator="os:system"), r"capture 1 \(a.mp4\), operator: There is no such key"),
        ("m.json", one(mask_model="os:system"), "mask_model: There is no such key"),
        ("m.json", one(exports="ply"), "ply of 'mug' and ply of 'Mug!' would be written at mug.ply"),
        ("m.json", one(exports=["coco=set", "boxes=SET/boxes.json"]), "Both coco and boxes"),
        ("m.json", one(exports="../all.ply"), "not a plain path"),
        ("m.json", one(exports="/tmp/all.ply"), "not a plain path"),
        ("m.json", one(exports="C:\\all.ply"), "not a plain path"),
        ("m.json", one(exports="Scene/gaussians.ply"), "keeps its scene"),
        ("m.json", one(exports={"kind": "coco", "stride": 0}), "exports, stride"),
        ("m.json", captures("a.mp4", exports="ply"), "no object to export"),
        ("m.json", captures("Clip.mp4", "clip.MOV"), "capture 2 .*: capture 1 .* has the folder 'clip'"),
        ("m.json", captures("caf\u00e9.mp4", "cafe\u0301.mp4"), "has the folder"),
    ],
)
def test_a_refusal_names_the_cause(read, name, text, message):
    with pytest.raises(gs.GeoSamError, match=message):
        read(name, text)


def test_folders_stay_inside_the_output_and_apart(read):
    names = ["..", "../../up", "/etc/x", "C:\\y", "NUL", "summary.csv", "a" * 150, "b" + "a" * 150]
    sources = ["one/GOPR1.MP4", "two/GOPR1.MP4", "2026.03.14", "2026.03.15", "at 9\u202fPM.mov"]
    jobs = read("m.json", captures(*sources, *({"source": "a", "job": n} for n in names)))
    folders = [job.folder_name for job in jobs]
    assert len(set(folders)) == len(names) + len(sources)
    assert all(re.fullmatch(r"[a-z0-9_-]{1,60}", folder) and folder != "nul" for folder in folders)


def test_text_in_the_summary_does_not_become_a_formula(tmp_path):
    objects = [ObjectResult(name="=1+1", gaussians=5, confidence=0.5), ObjectResult(name="茶碗", error=" -2")]
    Summary(output=tmp_path, jobs=[JobResult(job="@job", source="+a", folder="job", objects=objects)]).write()
    with (tmp_path / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert [first[key] for key in ("job", "source", "object", "gaussians")] == ["'@job", "'+a", "'=1+1", "5"]
    assert (second["object"], second["error"]) == ("茶碗", "' -2")
    assert json.loads((tmp_path / "summary.json").read_bytes())["jobs"][0]["objects"][0]["name"] == "=1+1"


def test_a_mask_model_that_cannot_serve_is_refused_before_any_job(tmp_path):
    (tmp_path / "m.json").write_text(captures("a.mp4", "b.mp4"))
    for model, cause in ((tmp_path, "only one capture"), ("builtins:object", "no `encode` method")):
        with pytest.raises(gs.GeoSamError, match=cause):
            run_batch(tmp_path / "m.json", mask_model=model)


def test_a_batch_does_not_write_over_a_summary_or_among_photos(tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "summary.csv").write_text("source\nphotos\n")
    with pytest.raises(gs.GeoSamError, match="would be written inside"):
        run_batch(tmp_path / "summary.csv", tmp_path)
    (tmp_path / "m.csv").write_text("source\na.mp4\n")
    with pytest.raises(gs.GeoSamError, match="No batch wrote"):
        run_batch(tmp_path / "m.csv", tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "source\nphotos\n"


def test_a_source_may_be_a_list_and_a_files_name_may_hold_a_semicolon(tmp_path):
    (tmp_path / "c;d.mp4").touch()
    rows = "source,object,text,category\na.mp4; b.mp4,left,mug,cup\na.mp4;b.mp4,right,jug,\nc;d.mp4,,,"
    (tmp_path / "m.csv").write_text(rows)
    objects = {"left": {"text": "mug", "category": "cup"}, "right": {"text": "jug"}}
    (tmp_path / "m.json").write_text(json.dumps([{"source": ["a.mp4", "b.mp4"], "objects": objects}, "c;d.mp4"]))
    both, one = read_manifest(tmp_path / "m.csv")
    assert [both, one] == read_manifest(tmp_path / "m.json")
    assert both.sources == [tmp_path / "a.mp4", tmp_path / "b.mp4"] and both.job == "a" and len(one.sources) == 1
    assert [each.category for each in both.objects.values()] == ["cup", None]
    assert type(both).model_validate_json(both.model_dump_json()) == both  # as a worker gets it


def test_a_manifest_can_give_every_option_of_an_export(read):
    own = {"self", "objects", "overwrite", "merge", "listener"}
    assert set(Export.model_fields) == inspect.signature(Exporter.write).parameters.keys() - own
    objects, export = {"mug": {"text": "mug"}, "can": {"text": "can"}}, {"kind": "urdf", "path": "{name}"}
    (job,) = read("m.json", captures({"source": "a", "objects": objects, "exports": export | {"mass": {"mug": "0.3"}}}))
    assert [each.options["mass"] for each, _, _ in job.outputs()] == [0.3, None]
    with pytest.raises(gs.GeoSamError, match="mass is given for 'cup'"):
        read("m.json", captures({"source": "a", "objects": objects, "exports": export | {"mass": {"cup": 1}}}))
