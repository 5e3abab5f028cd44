import itertools
import json
from dataclasses import replace
from functools import cache

import cv2
import numba
import numpy as np
import pytest

from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.io.footage import open_footage
from geosam3d.synthetic import CONDITIONS, shell, walk, write_room, write_walk
from geosam3d.synthetic.capture import FILES, IGNORED
from geosam3d.synthetic.catalogue import Furnishing
from geosam3d.synthetic.picture import photograph, silhouettes
from geosam3d.synthetic.room import draw_room
from geosam3d.synthetic.shell import draw_shell
from geosam3d.synthetic.solids import bounds, distance
from geosam3d.synthetic.tracer import pack
from tests.test_demo_scene import read_video

SMALL = {"frames": 9, "width": 160, "height": 120}
SEEDS = range(4)
GRID = np.array(list(itertools.product(np.linspace(-1, 1, 7), repeat=3)))


@cache
def full_room(seed, condition):
    return draw_room(np.random.default_rng([seed, CONDITIONS.index(condition)]), condition, 48, 640, 480)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    @cache
    def folder_of(condition):
        folder = tmp_path_factory.mktemp(condition)
        write_room(folder, 1, condition, **SMALL)
        return folder

    return folder_of


def truth_of(folder):
    with np.load(folder / "truth.npz") as arrays:
        truth = dict(arrays)
    (fx, _, cx), (_, fy, cy), _ = truth["K"]
    return truth, [Camera(160, 120, fx, fy, cx, cy, pose) for pose in truth["cam_from_world"]]


@numba.njit
def distances(solids, points):
    found = np.full(len(points), np.inf)
    for solid in solids:
        for index in range(len(points)):
            x = y = z = 0.0
            for axis in range(3):
                offset = points[index, axis] - solid.centre[axis]
                x, y, z = (
                    x + offset * solid.x_axis[axis],
                    y + offset * solid.y_axis[axis],
                    z + offset * solid.z_axis[axis],
                )
            found[index] = min(found[index], distance(solid, (x, y, z)))
    return found


def gaps(items):
    """For each pair, the least sum of distances from any point of a grid through every solid: below 0 in an overlap."""
    solids = [solid for item in items for solid in item.solids]
    points = np.concatenate([solid.rotation.apply(GRID * solid.half_size) + solid.centre for solid in solids])
    fields = [distances(pack([(1, item.solids)]).solids, points) for item in items]
    return {(items[a], items[b]): (fields[a] + fields[b]).min() for a in range(len(items)) for b in range(a)}


def test_the_measure_of_gaps_finds_an_overlap():
    table = full_room(0, "thin").items[1]
    assert min(gaps([table, table.at((0.2, 0, 0))]).values()) < -0.01


@pytest.mark.parametrize("condition", CONDITIONS)
def test_things_stand_in_the_room_and_not_in_each_other(condition):
    for room in (full_room(seed, condition) for seed in SEEDS):
        items = list(room.items.values())
        assert 7 <= len(items) <= 10
        low, high = bounds([solid for item in items for solid in item.solids])
        assert (low[:2] > room.low).all() and (high[:2] < room.high + 1e-9).all()
        rolling = [Furnishing("rolling", room.roll.at(time)) for time in np.linspace(0, 1, 6)] if room.roll else []
        between = {(a, b): gap for (a, b), gap in gaps(items + rolling).items() if b not in rolling}
        assert min(between.values()) > -0.001
        touching = [(a.name, b.name) for (a, b), gap in between.items() if gap < 0.004 and b.name != "table"]
        if condition == "fused":
            assert len(touching) == 3 and any(a == b for a, b in touching) and any(b == "book" for _, b in touching)
            assert high[1] == pytest.approx(room.high[1])
        else:
            assert not touching


@pytest.mark.parametrize("condition", CONDITIONS)
def test_the_camera_goes_round_in_small_steps_inside_the_room(condition):
    for room in (full_room(seed, condition) for seed in SEEDS):
        eyes = np.array([camera.position for camera in room.cameras])
        steps = np.degrees(np.diff(np.unwrap(np.arctan2(eyes[:, 0], -eyes[:, 1]))))
        assert 115 < abs(steps.sum()) < 305 and abs(steps).max() < 8
        assert (eyes[:, :2] > room.low).all() and (eyes[:, :2] < room.high).all()


@pytest.mark.parametrize("condition", CONDITIONS)
def test_something_is_partly_hidden(condition):
    room = full_room(0, condition)
    cameras, together, shown = [camera.resized(64, 48) for camera in room.cameras[::8]], room.worlds([])[0], []
    for label in range(2, len(room.items) + 1):  # all but the table, which its own things hide
        alone = pack([(label, room.items[label].solids)])
        for camera in cameras:
            if (whole := silhouettes(alone, camera) == label).sum() > 10:
                shown.append((silhouettes(together, camera)[whole] == label).mean())
    assert any(0.2 < share < 0.8 for share in shown)


def test_only_thin_rooms_have_thin_legs():
    def thinnest_leg(condition):
        return min(2 * solid.half_size[0] for solid in full_room(0, condition).items[1].solids)

    assert 0.008 < thinnest_leg("thin") < 0.012 and thinnest_leg("clean") > 0.04


def test_seeds_give_different_rooms():
    rooms = [full_room(seed, "clean") for seed in SEEDS]
    assert len({tuple(item.name for item in room.items.values()) for room in rooms}) == len(rooms)
    assert len({tuple(room.high) for room in rooms}) == len({room.cameras[0].fx for room in rooms}) == len(rooms)


def test_a_seed_gives_the_same_files_again(written, tmp_path):
    events = []
    write_room(tmp_path, 1, "noisy", **SMALL, listener=events.append)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(FILES)
    assert all((tmp_path / name).read_bytes() == (written("noisy") / name).read_bytes() for name in FILES)
    assert events[-1].done == events[-1].total == SMALL["frames"]


@pytest.mark.parametrize("condition", ["noisy", "fused", "dynamic"])
def test_prompts_and_surface_fall_on_their_objects(written, condition):
    truth, cameras = truth_of(written(condition))
    objects = json.loads((written(condition) / "objects.json").read_text())
    assert {entry["id"] for entry in objects} == set(np.unique(truth["labels"])) - {0, IGNORED}
    for entry in objects:
        masks, box = truth["labels"] == entry["id"], entry["prompts"].pop("box")
        assert all(masks[click["frame"], click["y"], click["x"]] for click in entry["prompts"].values())
        points, camera = truth["surface_cm"].T[truth["surface_labels"] == entry["id"]] / 100, cameras[box["frame"]]
        x, y = np.median(camera.project(points[camera.sees(points)])[0], 0)
        assert box["x0"] <= x <= box["x1"] and box["y0"] <= y <= box["y1"]


def test_the_video_shows_what_the_truth_says(written):
    truth, cameras = truth_of(written("fused"))
    rng = np.random.default_rng([1, CONDITIONS.index("fused")])
    room = draw_room(rng, "fused", **SMALL)
    world = replace(room, cameras=cameras).worlds(draw_shell(rng, room.low, room.high, plain=False, bare_back=True))[0]
    view, frames = photograph(world, cameras[4]), read_video(written("fused") / "video.mp4")
    assert np.array_equal(view.labels, truth["labels"][4])
    assert cv2.PSNR(view.rgb, frames[4]) > 25 > cv2.PSNR(view.rgb, frames[5])


def test_what_moves_is_ignored_and_no_part_of_the_surface(written):
    truth, _ = truth_of(written("dynamic"))
    assert (truth["labels"] == IGNORED).any((1, 2)).mean() >= 0.5
    assert IGNORED not in truth["surface_labels"]
    roll = draw_room(np.random.default_rng([1, CONDITIONS.index("dynamic")]), "dynamic", **SMALL).roll
    centres, points = np.array([roll.at(time)[0].centre for time in np.linspace(0, 1, 9)]), truth["surface_cm"].T / 100
    assert np.linalg.norm(centres[-1] - centres[0]) > 0.8
    assert np.linalg.norm(points[points[:, 2] > 0.02, None] - centres, axis=2).min() > roll.ball.half_size[0] + 0.03
    brightness = [frame.mean() for frame in read_video(written("dynamic") / "video.mp4")]
    assert max(brightness) > 1.2 * min(brightness)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"condition": "wet"}, "wet"), ({"seed": -1}, "seed"), ({"frames": 1}, "frames"), ({"width": 161}, "even")],
)
def test_bad_arguments_are_named(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        write_room(tmp_path, **({"seed": 0, "condition": "clean"} | change))


def test_a_capture_is_not_overwritten(tmp_path):
    (tmp_path / "video.mp4").write_bytes(b"mine")
    with pytest.raises(InputError, match="replace"):
        write_room(tmp_path, 0, "clean")
    assert (tmp_path / "video.mp4").read_bytes() == b"mine"


def test_a_walk_goes_through_the_doors_of_rooms_that_are_closed_otherwise(tmp_path, monkeypatch):
    monkeypatch.setattr(shell, "FLOOR_TEXELS", 60)
    write_walk(tmp_path, 0, rooms=2, fps=1, width=16, height=12)
    eyes = np.linalg.inv(np.load(tmp_path / "truth.npz")["cam_from_world"])[:, :3, 3]
    in_doorway = np.abs(eyes[:, 0] - walk.PITCH / 2) < 0.3
    assert len(eyes) == 200 and in_doorway.any() and np.abs(eyes[in_doorway, 1]).max() < shell.DOOR / 2 - 0.2
    assert np.linalg.norm(np.diff(eyes, axis=0), axis=1).max() < 0.5 and eyes[:, 0].max() > walk.PITCH + 1
    assert min(pixels.max(2).min() for _, pixels in open_footage(tmp_path / "video.mp4").read(range(200))) > 0
