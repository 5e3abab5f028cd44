import base64
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import geosam3d as gs
from geosam3d.core.gaussians import COLUMNS
from geosam3d.geometry.similarity import moved
from geosam3d.io.splats import WRITABLE, is_splat, usual_up
from tests import splat_files as files
from tests.splat_files import ply, ply_columns, random_splat, save

# Of the means, log scales, unit quaternions, opacities and harmonics: half a step of each format.
EXACT = (1e-5,) * 5
STEPS = {
    ".ply": EXACT,
    ".glb": EXACT,
    ".spz": (1e-6, 0.032, 0.003, 0.002, 0.014),
    ".splat": (0, 1e-6, 0.008, 0.002, 0.007),
    ".sog": (2e-4, 0.03, 0.012, 0.002, 0.02),  # of a splat with no more kinds of harmonics than the palette holds
}


def assert_close(found, expected, tolerances=EXACT):
    assert found.sh.shape == expected.sh.shape
    a, b = (g.quats / np.linalg.norm(g.quats, axis=1, keepdims=True) for g in (found, expected))
    pairs = [
        (found.means, expected.means),
        (found.log_scales, expected.log_scales),
        (a * np.sign((a * b).sum(1, keepdims=True)), b),
        (found.opacities, expected.opacities),
        (found.sh, expected.sh),
    ]
    for (left, right), tolerance in zip(pairs, tolerances, strict=True):
        np.testing.assert_allclose(left, right, rtol=0, atol=tolerance)


def assert_identical(found, expected):
    for name in COLUMNS:
        assert getattr(found, name).tobytes() == getattr(expected, name).tobytes(), name


def through(path, g):
    gs.write_splat(path, g)
    return gs.read_splat(path)


def held_by(suffix, g):
    return replace(g, sh=g.sh[:, :1]) if suffix == ".splat" else g


@pytest.fixture(scope="module")
def referee(tmp_path_factory):
    """Converts a file with splat-transform. Its version 2 reads no GLB, and turns SPZ where version 3 does not."""
    program = shutil.which("splat-transform") or pytest.skip("needs @playcanvas/splat-transform 3 on PATH")

    def convert(source, name="converted.ply", *options):
        target = tmp_path_factory.mktemp("referee") / name
        run = subprocess.run([program, "-g", "cpu", source, *options, target], capture_output=True, timeout=120)
        assert run.returncode == 0, run.stderr.decode()
        return target

    return convert


@pytest.mark.parametrize("suffix", [each for each in WRITABLE if each != ".sog"])
@pytest.mark.parametrize("seed", range(8))
def test_round_trip_keeps_rows_values_and_the_flag(tmp_path, suffix, seed):
    count = [1, 4096, 4097, 9000][seed] if seed < 4 else 31 * seed
    g = random_splat(seed, count, degree=seed % 4, antialiased=seed % 3 == 0)
    once = through(tmp_path / f"a{suffix.upper()}", g)
    assert_close(once, held_by(suffix, g), STEPS[suffix])
    assert once.antialiased == (g.antialiased and suffix != ".splat")
    # A cut from an imported file loses nothing more, but for SPZ's choice between two equal quaternion components.
    cut = once[::3]
    assert_close(through(tmp_path / f"b{suffix}", cut), cut, (0, 1e-6, 0.002 if suffix == ".spz" else 1e-6, 1e-6, 0))


@pytest.mark.parametrize(("count", "degree"), [(1, 0), (257, 1), (1000, 2), (9000, 3)])
def test_a_sog_is_close_and_shares_like_harmonics(tmp_path, count, degree):
    g = random_splat(count, count, degree, antialiased=degree == 1)
    g.sh[:, 1:] = g.sh[np.arange(count) % 40, 1:]
    g.opacity_logits[0] = -20  # a transparent pixel keeps its colour
    found = through(tmp_path / "a.sog", g)
    assert_close(found, g, STEPS[".sog"])
    assert found.antialiased == g.antialiased
    assert (tmp_path / "a.sog").stat().st_size < 30_000 + 30 * count


def in_order_of(g, found):
    rows = KDTree(found.means).query(g.means)[1]
    assert len(set(rows)) == len(g) == len(found)
    return found[rows]


@pytest.mark.parametrize(("count", "degree"), [(1, 0), (257, 1), (9000, 3)])
def test_a_compressed_ply_is_small_and_close(tmp_path, count, degree):
    g = random_splat(count, count, degree, antialiased=True)
    found = through(tmp_path / "a.Compressed.PLY", g)
    assert (tmp_path / "a.Compressed.PLY").stat().st_size < 2000 + count * (14 + 3 * g.sh.shape[1])
    assert found.antialiased
    half_steps = np.ptp(g.means) / 2046 + 1e-6, np.ptp(g.log_scales) / 2046 + 1e-6, 0.003, 0.002, 0.016
    assert_close(in_order_of(g, found), g, half_steps)


def test_outliers_and_broken_rows_cost_a_compressed_ply_little(tmp_path):
    g = random_splat(count=20_000, degree=0)
    g.means[::300] = 1000
    g.means[1] = np.nan
    found = through(tmp_path / "a.compressed.ply", g)
    assert len(found) == len(g) and np.isfinite(found.means).all()
    assert np.quantile(KDTree(found.means).query(g.means[2:])[0], 0.95) < 0.01
    assert not len(through(tmp_path / "b.compressed.ply", g[:0]))


def test_referee_reads_our_compressed_ply(tmp_path, referee):
    found = through(tmp_path / "a.compressed.ply", random_splat(count=600, degree=2))
    assert_close(gs.read_splat(referee(tmp_path / "a.compressed.ply")), found)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize("degree", range(4))
def test_ply_in_any_order_keeps_every_bit_and_its_extras(tmp_path, encoding, degree):
    g, rng = random_splat(degree, 50, degree), np.random.default_rng(degree)
    g.means[3], g.sh[4], g.opacity_logits[5] = np.nan, np.nan, np.inf
    extras = {name: rng.normal(size=50).astype("f4") for name in ("nx", "ny", "nz")}
    extras |= {"label": rng.integers(0, 256, 50, "u1"), "id": rng.integers(0, 2**31, 50, "i4"), "t": rng.random(50)}
    columns = ply_columns(g) | extras | {"x": g.means[:, 0].astype("f8")}
    shuffled = {name: columns[name] for name in rng.permutation(list(columns)).tolist()}
    other = {"k": np.arange(3, dtype="i4")}
    found = gs.read_splat(save(tmp_path / "a.ply", ply(encoding, before=other, vertex=shuffled, after=other)))
    assert_identical(found, g)
    again = through(tmp_path / "b.ply", found[2:40])
    assert_identical(again, g[2:40])
    assert set(again.extras.dtype.names) == set(extras)
    for name, values in extras.items():
        np.testing.assert_array_equal(again.extras[name], values[2:40], strict=True)


def test_ply_dialects(tmp_path):
    g = random_splat(degree=0)

    def read(without=(), comments=(), **added):
        columns = {name: values for name, values in ply_columns(g).items() if name not in without}
        return gs.read_splat(save(tmp_path / "a.ply", ply(comments=comments, vertex=columns | added)))

    flat = read(["scale_2"])
    assert np.array_equal(flat.scales[:, :2], g.scales[:, :2]) and flat.scales[:, 2].max() < 1e-8
    assert np.array_equal(read(["scale_1", "scale_2"]).scales, g.scales[:, [0, 0, 0]])
    assert_close(read(["opacity"], opacity_linear=g.opacities), g)
    rgb = dict(zip(("red", "green", "blue"), np.rint(255 * g.colors.T).astype("u1"), strict=True))
    assert_close(read(["f_dc_0", "f_dc_1", "f_dc_2"], **rgb), g, STEPS[".splat"])
    assert read(**rgb).extras.dtype.names == tuple(rgb)
    assert read(nx=0 * g.opacities, ny=0 * g.opacities, nz=0 * g.opacities).extras is None
    marks = {"SplatRenderMode: mip": True, "postshot.anti_aliasing=1": True, "SplatRenderMode: default": False}
    assert {mark: read(comments=[mark]).antialiased for mark in marks} == marks
    windows = ply("ascii", vertex=ply_columns(g)).replace(b"\n", b"\r\n") + b"\r\n"
    assert_identical(gs.read_splat(save(tmp_path / "a.ply", windows)), g)


def test_joining_keeps_the_flag_harmonics_and_extras():
    marked = random_splat(0, 3, 1, antialiased=True, extras=np.array([(1,), (2,), (3,)], [("id", "u1")]))
    joined = gs.Gaussians.concatenate([random_splat(1, 2, 0), marked[1:]])
    assert joined.antialiased and joined[:1].antialiased
    assert joined.extras["id"].tolist() == [0, 0, 2, 3]
    assert np.array_equal(joined.sh[2:], marked.sh[1:]) and not joined.sh[:2, 1:].any()


@pytest.mark.parametrize("suffix", [".spz", ".splat", ".glb"])
def test_nan_rows_keep_their_place_unseen(tmp_path, suffix):
    g = random_splat(degree=0)
    g.means[0, 1], g.log_scales[1, 0], g.quats[2], g.sh[3], g.opacity_logits[4] = np.inf, *[np.nan] * 4
    g.opacity_logits[5], g.quats[6] = np.inf, 0
    found = through(tmp_path / f"a{suffix}", g)
    assert all(np.isfinite(getattr(found, name)).all() for name in COLUMNS)
    assert found.opacities[:5].max() < 1e-5 and found.opacities[5] > 0.999
    assert_close(found[7:], g[7:], STEPS[suffix])


def test_spz_keeps_a_far_sky_and_refuses_what_it_would_ruin(tmp_path):
    g = random_splat()
    g.means[0] = 9000
    np.testing.assert_allclose(through(tmp_path / "a.spz", g).means, g.means, atol=1e-3)
    for ruined in (replace(g, means=g.means + 5e6), replace(g, log_scales=g.log_scales - 12)):
        with pytest.raises(gs.GeoSamError, match="Write a PLY"):
            gs.write_splat(tmp_path / "a.spz", ruined)
    assert [path.name for path in tmp_path.iterdir()] == ["a.spz"] and len(gs.read_splat(tmp_path / "a.spz")) == len(g)


def test_writers_refuse_clearly(tmp_path):
    g = random_splat()
    for suffix in (".ply", ".spz"):
        assert len(through(tmp_path / f"a{suffix}", g[:0])) == 0
    for name, bad, cause in [
        ("a.glb", g[:0], "cannot be empty"),
        ("a.sog", g[:0], "cannot be empty"),
        ("a.ksplat", g, "can be written"),
        ("b.ply", replace(g, extras=np.zeros(len(g), [("opacity", "f4")])), "extra property"),
        ("b.ply", replace(g, extras=np.zeros(len(g), [("a\nend_header", "f4")])), "extra property"),
    ]:
        with pytest.raises(gs.GeoSamError, match=cause):
            gs.write_splat(tmp_path / name, bad)


def test_gltf_is_turned_half_round_z_and_its_nodes_apply(tmp_path):
    g, turn = random_splat(), Rotation.from_rotvec([0.3, -1, 0.5])
    document = files.gltf(g)
    document["nodes"] = [
        {"children": [1], "mesh": 0, "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 5, 6, 7, 1]},
        {"mesh": 0, "rotation": turn.as_quat().tolist(), "scale": [2, 2, 2]},
    ]
    found = gs.read_splat(save(tmp_path / "a.gltf", document))
    outer, inner, half_turn = np.eye(4), np.eye(4), np.diag([-1.0, -1, 1, 1])
    outer[:3, 3], inner[:3, :3] = [5, 6, 7], 2 * turn.as_matrix()
    assert_close(found[: len(g)], moved(g, half_turn @ outer))
    assert_close(found[len(g) :], moved(g, half_turn @ outer @ inner))


def test_gltf_with_integers_a_side_file_indices_and_draft_scales(tmp_path):
    g = random_splat(degree=1)
    expected = gs.read_splat(save(tmp_path / "plain.gltf", files.gltf(g)))
    unit = np.roll(g.quats / np.linalg.norm(g.quats, axis=1, keepdims=True), -1, 1)
    rotations, opacities = np.rint(unit * 32767).astype("i2"), np.rint(g.opacities[:, None] * 65535).astype("u2")
    document = files.gltf(g, ROTATION=rotations, OPACITY=opacities, SCALE=g.log_scales)
    save(tmp_path / "data" / "my rows.bin", base64.b64decode(document["buffers"][0]["uri"].split(",")[1]))
    save(tmp_path / "order.bin", bytes([7, 2, 200]))
    document["buffers"] = [{"uri": "data/my%20rows.bin"}, {"uri": "order.bin"}]
    document["bufferViews"].append({"buffer": 1, "byteLength": 3})
    document["meshes"][0]["primitives"][0]["indices"] = len(document["accessors"])
    document["accessors"].append({"bufferView": 1, "componentType": 5121, "count": 3, "type": "SCALAR"})
    assert_close(gs.read_splat(save(tmp_path / "a.gltf", document)), expected[[7, 2, 200]], (1e-4,) * 5)


@pytest.mark.parametrize("mirror", [1, -1])
def test_moved_gaussians_look_as_before(mirror):
    from geosam3d.render import rasterize

    g = random_splat(extras=np.array([(0, 0, 1)] * 300, [(name, "f4") for name in ("nx", "ny", "nz")]))
    turn = Rotation.from_rotvec([1, 0.4, -0.8]).as_matrix() * mirror
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = 2.5 * turn, [1, 2, 3]
    eye, up = np.array([7.0, 2, 3]), np.array([0, 0, 1.0])
    before = rasterize(g, gs.Camera.looking_at(eye, np.zeros(3), up, 64, 64))
    camera = gs.Camera.looking_at(2.5 * turn @ eye + matrix[:3, 3], matrix[:3, 3], turn @ up, 64, 64)
    after = rasterize(moved(g, matrix), camera)
    assert before.planes[:3].std() > 0.05
    np.testing.assert_allclose(after.planes[:3, :, ::mirror], before.planes[:3], atol=0.01)
    np.testing.assert_allclose(moved(g, matrix).extras[0].tolist(), turn[:, 2], atol=1e-6)


def test_sog_reads_alike_bundled_by_folder_and_by_meta(tmp_path):
    content = files.sog_files(model="antialiased")
    folder = files.save_folder(tmp_path / "scan.v2", content)
    bundled = gs.read_splat(save(tmp_path / "a.sog", files.zipped(content)))
    assert bundled.antialiased and len(bundled) == 60
    for path in (folder, folder / "meta.json"):
        assert is_splat(path)
        assert_identical(gs.read_splat(path), bundled)


def test_splats_are_told_from_other_files(tmp_path):
    g = random_splat()
    points = {name: ply_columns(g)[name] for name in "xyz"}
    mesh = files.gltf(g)
    del mesh["meshes"][0]["primitives"][0]["extensions"]
    faces = ply(vertex=points).replace(
        b"end_header", b"element face 2\nproperty list uchar int vertex_index\nend_header"
    )
    for name, content, kind in [
        ("a.ply", ply(vertex=points), "point cloud"),
        ("b.ply", faces, "mesh"),
        ("c.gltf", mesh, "mesh"),
    ]:
        assert not is_splat(save(tmp_path / name, content))
        with pytest.raises(gs.GeoSamError, match=f"{kind}.*not a Gaussian splat"):
            gs.read_splat(tmp_path / name)
    save(tmp_path / "photos" / "meta.json", {"camera": "phone"})
    assert not any(
        map(is_splat, [tmp_path, tmp_path / "photos", tmp_path / "absent.ply", save(tmp_path / "a.mp4", b"")])
    )
    for suffix in WRITABLE:
        gs.write_splat(tmp_path / f"splat{suffix}", g)
        assert is_splat(tmp_path / f"splat{suffix}") and is_splat(save(tmp_path / f"damaged{suffix}", b"?"))


def test_usual_up(tmp_path):
    document = files.gltf(replace(random_splat(count=1), means=[[0, 1, 0]]))
    path = save(tmp_path / "a.gltf", document)
    assert usual_up(path).tolist() == gs.read_splat(path).means[0].tolist() == usual_up("a.ply").tolist()
    assert usual_up("a.SPZ").tolist() == usual_up(".spz").tolist() == [0, 1, 0]
    path = save(tmp_path / "a.ply", ply(comments=["Vertical Axis: z"], vertex=ply_columns(random_splat())))
    assert usual_up(path).tolist() == [0, 0, 1]


def test_importing_loads_no_heavy_library():
    code = "import sys, json, geosam3d; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert not {"numba", "torch", "scipy", "PIL"} & set(loaded)


@pytest.mark.parametrize("suffix", WRITABLE)
def test_referee_reads_what_we_write(tmp_path, referee, suffix):
    g = random_splat(antialiased=True)
    gs.write_splat(tmp_path / f"a{suffix}", g)
    found = gs.read_splat(referee(tmp_path / f"a{suffix}"))
    assert_close(found, held_by(suffix, g), STEPS[suffix])
    assert found.antialiased == (suffix in (".ply", ".spz", ".sog"))


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.compressed.ply", []), ("a.spz", []), ("a.sog", []), ("meta.json", ["--sog-version", "2"]), ("a.glb", [])],
)
def test_a_cut_from_the_referees_file_lines_up_with_it(tmp_path, referee, name, options):
    g = random_splat(degree=2, antialiased=True)
    source = referee(
        save(tmp_path / "g.ply", ply(comments=["SplatRenderMode: mip"], vertex=ply_columns(g))), name, *options
    )
    found, expected = gs.read_splat(source), gs.read_splat(referee(source))
    assert_close(found, expected)
    assert found.antialiased == (name != "a.glb")
    assert KDTree(g.means).query(found.means)[0].max() < 0.02  # the referee reorders rows
    gs.write_splat(tmp_path / "cut.glb", found[100:200])
    assert_close(gs.read_splat(referee(tmp_path / "cut.glb")), expected[100:200])


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.spz", lambda: files.spz(2)),
        ("a.sog", lambda: files.zipped(files.sog_files(1))),
        ("a.compressed.ply", lambda: files.compressed_ply(colour_ranges=False)),
    ],
)
def test_older_versions_read_as_the_referee_reads_them(tmp_path, referee, name, make):
    path = save(tmp_path / name, make())
    assert_close(gs.read_splat(path), gs.read_splat(referee(path)))
