"""Damaged, lying and oversized splat files are refused by name, in little memory."""

import gzip
import json
import re
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import geosam3d as gs
from geosam3d.io.splat_formats.spz import zstd
from geosam3d.io.splats import is_splat, usual_up
from tests import splat_files as files
from tests.splat_files import ply, ply_columns, random_splat, save

pytestmark = pytest.mark.filterwarnings("error")

SMALL = random_splat(count=20, degree=1)
MEMORY_CAP = 100 << 20
BOMB = 2 * MEMORY_CAP


def plain(count=20, encoding="binary_little_endian", without=None):
    columns = {name: values for name, values in ply_columns(SMALL).items() if name != without}
    return ply(encoding, vertex=columns).replace(b"vertex 20", b"vertex %d" % count)


def gltf(**changes):
    return files.gltf(SMALL) | changes


def gltf_counting(count):
    return gltf(accessors=[accessor | {"count": count} for accessor in gltf()["accessors"]])


def many_copies():
    nodes = {"scenes": [{"nodes": list(range(1500))}], "nodes": [{"mesh": 0}] * 1500}
    return files.gltf(random_splat(count=5000, degree=0)) | nodes


def sog(replacements=None, **changes):
    return files.zipped(files.sog_files(**changes) | (replacements or {}))


def zstd_bomb():
    sizes = [9, 1, 3, 3, 4]
    frames = [zstd.compress(bytes(size)) for size in [BOMB, *sizes[1:]]]
    contents = [struct.pack("<QQ", len(frame), size) for frame, size in zip(frames, sizes, strict=True)]
    return b"".join([files.spz(4, count=1, degree=0)[:32], *contents, *frames])


REFUSALS = {
    "huge count.ply": (lambda: plain(10**12), "over the limit of 30,000,000"),
    "large count.ply": (lambda: plain(20_000_000), "claims 20,000,000 Gaussians in only"),
    "one more.ply": (lambda: plain(21), "lacks 92 of the bytes"),
    "one fewer.ply": (lambda: plain(19), "92 bytes more"),
    "negative.ply": (lambda: plain(-1), "element vertex -1"),
    "one more line.ply": (lambda: plain(21, "ascii"), "fewer rows"),
    "one line fewer.ply": (lambda: plain(19, "ascii"), "more rows"),
    "no opacity.ply": (lambda: plain(without="opacity"), "lacks the properties opacity"),
    "odd harmonics.ply": (lambda: plain(without="f_rest_4"), "8 f_rest properties"),
    "endless.ply": (lambda: b"ply\n" + b"comment\n" * 100_000, "header does not end"),
    "page.ply": (lambda: b"<html>", "not a PLY"),
    "chunks.ply": (lambda: files.compressed_ply().replace(b"chunk", b"block"), "chunks do not match"),
    "ranges.ply": (lambda: files.compressed_ply().replace(b"max_y", b"top_y"), "max_y"),
    "huge count.spz": (lambda: files.spz(3, claimed=2**32 - 1), "over the limit"),
    "large count.spz": (lambda: files.spz(3, claimed=20_000_000), "claims 20,000,000 Gaussians in only"),
    "one more.spz": (lambda: files.spz(3, claimed=51), "ends before"),
    "one fewer.spz": (lambda: files.spz(3, claimed=49), "unpacks to more"),
    "streams.spz": (lambda: files.spz(4, claimed=49), "streams do not match"),
    "gzip bomb.spz": (lambda: files.spz(3) + gzip.compress(bytes(1 << 20)) * 2000, "unpacks to more"),
    "zstd bomb.spz": (zstd_bomb, "unpacks to more"),
    "future.spz": (lambda: files.spz(5), "version 5"),
    "degree.spz": (lambda: files.spz(4, degree=4), "degree 4"),
    "ragged.splat": (lambda: bytes(33), "not a whole number"),
    "other.splat": (lambda: np.random.default_rng(0).bytes(3200), "not a .splat"),
    "large count.sog": (lambda: sog(count=20_000_000), "claims 20,000,000 Gaussians in only"),
    "small pictures.sog": (lambda: sog(count=65), "too small"),
    "future.sog": (lambda: sog(version=4), "version 4"),
    "zip bomb.sog": (lambda: sog({"lo.webp": bytes(BOMB)}), "'lo.webp' unpacks to far more"),
    "picture bomb.sog": (lambda: sog({"lo.webp": files.webp(np.zeros((2000, 2000, 4), "u1"))}), "far more pixels"),
    "bzip2.sog": (lambda: files.zipped(files.sog_files(), zipfile.ZIP_BZIP2), "rare method"),
    "labels.sog": (lambda: sog({"labels.webp": files.webp(np.full((8, 8, 4), 255, "u1"))}), "past the end"),
    "large count.gltf": (lambda: gltf_counting(20_000_000), "does not hold 20,000,000"),
    "cycle.gltf": (lambda: gltf(nodes=[{"mesh": 0, "children": [0]}]), "its own ancestor"),
    "copies.gltf": (many_copies, "Gaussians in only"),
    "stretched.gltf": (lambda: gltf(nodes=[{"mesh": 0, "scale": [1, 2, 1]}]), "stretches"),
    "packed.gltf": (lambda: gltf(extensionsRequired=["EXT_meshopt_compression"]), "meshopt"),
    "json bomb.gltf": (lambda: gltf(nodes=[{}] * 1_000_000), "values in its JSON"),
    "deep.gltf": (lambda: b"[" * 100_000, "its JSON"),
}


def outcome(path):
    """The splat or the refusal. Any other error, or more memory than the cap, fails the test."""
    tracemalloc.start()
    try:
        is_splat(path), usual_up(path)
        return gs.read_splat(path)
    except gs.GeoSamError as error:
        assert str(path) in str(error)
        return error
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < MEMORY_CAP


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    for name in ("a.splat", "a.glb"):
        gs.write_splat(folder / name, SMALL)
    contents = {path.name: path.read_bytes() for path in folder.iterdir()} | {
        "binary.ply": plain(),
        "text.ply": plain(encoding="ascii"),
        "compressed.ply": files.compressed_ply(20),
        "gzip.spz": files.spz(3),
        "bare.spz": gzip.decompress(files.spz(2)),
        "zstd.spz": files.spz(4),
        "a.sog": sog(),
        "a.gltf": json.dumps(gltf(nodes=[{"mesh": 0, "rotation": [0, 1, 0, 0], "scale": [2, 2, 2]}])).encode(),
    }
    for name, content in contents.items():  # which also loads the libraries before memory is traced
        assert len(gs.read_splat(save(folder / name, content)))
    return contents


NAMES = [
    "binary.ply",
    "text.ply",
    "compressed.ply",
    "gzip.spz",
    "bare.spz",
    "zstd.spz",
    "a.splat",
    "a.sog",
    "a.glb",
    "a.gltf",
]


@pytest.mark.usefixtures("sound_files")
@pytest.mark.parametrize("name", REFUSALS)
def test_the_refusal_names_its_cause(tmp_path, name):
    make, cause = REFUSALS[name]
    refusal = outcome(save(tmp_path / f"a.{name.split('.')[1]}", make()))
    assert isinstance(refusal, gs.GeoSamError) and cause in str(refusal)


@pytest.mark.parametrize("name", NAMES)
def test_a_cut_file_is_refused(tmp_path, sound_files, name):
    content = sound_files[name]
    # A cut between two rows of a .splat, or inside the last number of a text PLY, leaves a valid file.
    last = len(content) - (30 if name == "text.ply" else 1)
    for size in {0, *(np.linspace(0, last - 1, 40).astype(int) | 1)}:
        assert isinstance(outcome(save(tmp_path / name, content[:size])), gs.GeoSamError), size


def mutated(content, rng):
    data = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        near = int(rng.exponential(rng.choice([30, 500, len(data)]))) % len(data)
        at = near if rng.random() < 0.7 else len(data) - 1 - near  # headers are first, but a zip's are last
        numbers = list(re.finditer(rb"\d+", data))
        match rng.integers(5):
            case 0:
                data[at] ^= 1 << rng.integers(8)
            case 1:
                data[at : at + 4] = struct.pack("<I", rng.choice([0, 1, 2**16, 2**31, 2**32 - 1]))
            case 2:
                del data[at : at + rng.integers(1, 20)]
            case 3:
                data[at:at] = data[rng.integers(len(data)) :][: rng.integers(1, 40)]
            case 4 if numbers:
                data[slice(*numbers[rng.integers(len(numbers))].span())] = b"%d" % rng.choice([0, 1, 3, 999, 2**62])
    return bytes(data)


@pytest.mark.parametrize("name", NAMES)
def test_mutated_bytes_give_a_splat_or_a_refusal(tmp_path, sound_files, name):
    rng = np.random.default_rng(0)
    outcomes = [outcome(save(tmp_path / name, mutated(sound_files[name], rng))) for _ in range(150)]
    assert any(isinstance(result, gs.GeoSamError) for result in outcomes)


def with_one_change(value, rng):
    """A copy of some JSON in which one entry, at any depth, is gone or odd."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        odd = [None, -1, 0, 1, 3, 5121, 10**30, 1e308, float("nan"), True, "", "a\0b", "sh0.webp", [], {}, [0], [[]]]
        return odd[rng.integers(len(odd))]
    copy = value.copy()
    key = list(copy if isinstance(copy, dict) else range(len(copy)))[rng.integers(len(copy))]
    if rng.random() < 0.1:
        del copy[key]
    else:
        copy[key] = with_one_change(copy[key], rng)
    return copy


@pytest.mark.parametrize("kind", ["gltf", 1, 2, 3])
def test_mutated_json_gives_a_splat_or_a_refusal(tmp_path, sound_files, kind):
    rng = np.random.default_rng(0)
    path = save(tmp_path / "a.gltf", sound_files["a.gltf"])
    if kind != "gltf":
        path = files.save_folder(tmp_path, files.sog_files(kind)) / "meta.json"
    document = json.loads(path.read_bytes())
    outcomes = [outcome(save(path, with_one_change(document, rng))) for _ in range(300 if kind == "gltf" else 100)]
    assert {isinstance(result, gs.Gaussians) for result in outcomes} == {True, False}


@pytest.mark.parametrize("way", ["parent", "absolute", "file URL", "link"])
def test_nothing_outside_the_folder_is_read(tmp_path, way):
    content = files.sog_files()
    folder = files.save_folder(tmp_path / "splat", content)
    outside = save(tmp_path / "outside.webp", content["quats.webp"] + bytes(10_000))
    name = {"parent": "../outside.webp", "absolute": str(outside), "file URL": outside.as_uri(), "link": "link"}[way]
    if way == "link":
        try:
            (folder / "link").symlink_to(outside)
        except OSError:
            pytest.skip("this account may not make links")
    save(folder / "meta.json", files.sog_files(quats={"files": [name]})["meta.json"])
    for path in (folder, save(folder / "a.gltf", gltf(buffers=[{"uri": name.replace("..", "%2e%2e")}]))):
        with pytest.raises(gs.GeoSamError, match="outside its own folder"):
            gs.read_splat(path)


def test_missing_files_are_named(tmp_path):
    folder = files.save_folder(tmp_path / "splat", files.sog_files())
    (folder / "sh0.webp").unlink()
    assert "'sh0.webp', which is missing" in str(outcome(folder))
    for name in NAMES:
        assert "Cannot read" in str(outcome(tmp_path / name))
    assert "not a known kind" in str(outcome(tmp_path / "a.ksplat"))
