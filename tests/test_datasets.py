"""The evaluation's loaders, on small files written in each data set's published format.

The scanned room, with Z up: a wall at y = 4, a chair's square at y = 2, an unlabelled square beside it, and a lamp
behind the cameras. They stand at (0.0625 * frame, 0, 1), look along +Y, and see 128 x 96 pixels with a focal length
of 64, so a metre at y = 2 is 32 pixels and the picture there moves left by 2 pixels a frame.
"""

import io
import json
import shutil
import struct
import zlib
from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image

from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.core.prompts import Box, Click, Text
from geosam3d.evaluate.captures import truth_key
from geosam3d.evaluate.data import footage, scannetpp, scans
from geosam3d.evaluate.data.discover import find_captures
from geosam3d.evaluate.data.meshes import nearest_triangles, read_segmented_mesh
from geosam3d.io.encode import write_video
from geosam3d.io.source import open_source
from geosam3d.recon.sfm.frame_choice import is_held_out

WIDTH, HEIGHT, FRAMES, SCAN = 128, 96, 17, "scene0001_00"


def square(x0, x1, y, z0, z1):
    return [(x0, y, z0), (x1, y, z0), (x1, y, z1), (x0, y, z1)]


CORNERS = np.array(
    [*square(-3, 3, 4, 0, 3), *square(0, 1, 2, 1, 1.5), *square(-1, -0.5, 2, 1, 1.5), *square(0, 1, -1, 1, 2)]
)
QUADS = np.arange(16).reshape(4, 4)
TRIANGLES = np.concatenate([QUADS[:, :3], QUADS[:, [0, 2, 3]]])
GROUPS = [(0, "wall", [50]), (4, "office chair", [7]), (5, "lamp", [3])]
CHAIR = 5


def world_from_cam(frame):
    return np.array([[1, 0, 0, 0.0625 * frame], [0, 0, 1, 0], [0, -1, 0, 1], [0, 0, 0, 1]], float)


def rectangle(x0, x1, y0, y1, shape=(HEIGHT, WIDTH)):
    mask = np.zeros(shape, bool)
    mask[y0:y1, x0:x1] = True
    return mask


def chair_in(frame):
    return rectangle(64 - 2 * frame, 96 - 2 * frame, 32, 48)


def picture(frame):
    """The chair is white, and the gray around it tells the frame."""
    return np.where(chair_in(frame)[..., None], 255, np.full(3, 10 * frame)).astype(np.uint8)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path, quality=95)
    else:
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def numbers(matrix):
    return "\n".join(" ".join(f"{value:f}" for value in row) for row in matrix) + "\n"


def ply(faces, objects=None):
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(CORNERS)}"]
    header += [
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {c}" for c in ("red", "green", "blue")),
    ]
    header += [f"element face {len(faces)}", "property list uint8 uint32 vertex_indices"]
    header += ["property uint16 object_id"] * bool(objects) + ["end_header", ""]
    rows = [struct.pack("<3f3B", *corner, 9, 9, 9) for corner in CORNERS]
    for at, face in enumerate(faces):
        rows.append(
            struct.pack(f"<B{len(face)}I", len(face), *face) + (struct.pack("<H", objects[at]) if objects else b"")
        )
    return "\n".join(header).encode() + b"".join(rows)


def segmented_mesh(mesh, segments, annotations, groups=GROUPS, of_vertex=None):
    write(mesh, ply(TRIANGLES))
    write(segments, {"sceneId": "x", "segIndices": of_vertex or np.repeat([50, 7, 8, 3], 4).tolist()})
    listed = [{"id": number, "objectId": number, "label": label, "segments": rows} for number, label, rows in groups]
    write(annotations, {"sceneId": "x", "segGroups": listed})
    return mesh, segments, annotations


def colmap(folder, lens, frames):
    """`frames` by photo name. The cameras are a quarter turn about X from the world's axes."""
    write(folder / "cameras.txt", f"# a comment\n1 {lens}\n")
    half = 0.5**0.5
    lines = [f"{at + 1} {half} {half} 0 0 {-0.0625 * frames[name]} 1 0 1 {name}\n\n" for at, name in enumerate(frames)]
    write(folder / "images.txt", "".join(reversed(lines)))
    write(folder / "points3D.txt", "1 0 2 1 9 9 9 0.5\n")


SCANNET_LENS = np.array([[64, 0, 63.5, 0], [0, 64, 47.5, 0], [0, 0, 1, 0], [0, 0, 0, 1]])


def scannet_pose(frame):
    return np.full((4, 4), -np.inf) if frame in (2, 15) else world_from_cam(frame)


def scannet_labels(root):
    ends = "_vh_clean_2.ply", "_vh_clean_2.0.010000.segs.json", ".aggregation.json"
    segmented_mesh(*(root / SCAN / f"{SCAN}{end}" for end in ends))
    write(root / SCAN / f"{SCAN}_vh_clean.aggregation.json", "for the fine mesh")
    return root / SCAN


def scannet_stream(root):
    def matrix(values):
        return np.asarray(values, "<f4").tobytes()

    parts = [struct.pack("<IQ", 4, 9), b"Structure", matrix(SCANNET_LENS), *[matrix(np.eye(4))] * 3]
    parts.append(struct.pack("<2i4IfQ", 2, 1, WIDTH, HEIGHT, 8, 6, 1000, FRAMES))
    for frame in range(FRAMES):
        Image.fromarray(picture(frame)).save(colour := io.BytesIO(), "JPEG", quality=95)
        depth = zlib.compress(bytes(96))
        parts += [
            matrix(scannet_pose(frame)),
            struct.pack("<4Q", 5, 6, colour.tell(), len(depth)),
            colour.getvalue(),
            depth,
        ]
    write(root / SCAN / f"{SCAN}.sens", b"".join([*parts, struct.pack("<Q", 0)]))
    return scannet_labels(root)


def scannet_folders(root):
    for frame in range(FRAMES):
        write(root / SCAN / "color" / f"{frame}.jpg", picture(frame))
        write(root / SCAN / "pose" / f"{frame}.txt", numbers(scannet_pose(frame)))
    write(root / SCAN / "intrinsic" / "intrinsic_color.txt", numbers(SCANNET_LENS))
    return scannet_labels(root)


def scannet_shrunk(root):
    """Recorded at twice the size at which it was exported."""
    folder = scannet_folders(root)
    doubled = [[128, 0, 127.5, 0], [0, 128, 95.5, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    write(folder / "intrinsic" / "intrinsic_color.txt", "\ufeff" + numbers(doubled).replace("\n", "\r\n"))
    write(folder / f"{SCAN}.txt", "colorHeight = 192\ncolorWidth = 256\nsceneType = Office\n")
    return folder


def replica(scene, sequence, trajectory, name):
    for frame in range(FRAMES):
        write(sequence / name.format(frame), picture(frame))
    write(sequence / trajectory, numbers([world_from_cam(frame).ravel() for frame in range(FRAMES)]))
    write(scene / "habitat" / "mesh_semantic.ply", ply(QUADS, [1, 4, 2, 5]))
    classes = [{"id": 93, "name": "wall"}, {"id": 20, "name": "office-chair"}, {"id": 47, "name": "lamp"}]
    write(scene / "habitat" / "info_semantic.json", {"classes": classes, "id_to_label": [-2, 93, -1, -1, 20, 47]})
    return scene


def nice_slam(root):
    write(root / "room0" / "results" / "depth000000.png", picture(0))
    return replica(root / "room0", root / "room0", "traj.txt", "results/frame{:06}.jpg")


def semantic_nerf(root):
    return replica(root / "room_0", root / "room_0" / "Sequence_1", "traj_w_c.txt", "rgb/rgb_{}.png")


def scannetpp_labels(root):
    names = "mesh_aligned_0.05.ply", "segments.json", "segments_anno.json"
    segmented_mesh(*(root / "0a5c" / "scans" / name for name in names), [*GROUPS, (9, "SPLIT", [8])])
    return root / "0a5c"


def iphone_labels(root):
    """Every third frame of the video has a pose."""
    frames = {f"frame_{3 * frame:06}.jpg": frame for frame in range(FRAMES)}
    colmap(root / "0a5c" / "iphone" / "colmap", "OPENCV 128 96 64 64 64 48 0 0 0 0", frames)
    return scannetpp_labels(root)


def iphone_video(root):
    pictures = (picture(at // 3) if at % 3 == 0 else 255 - picture(0) for at in range(3 * FRAMES))
    write_video(root / "0a5c" / "iphone" / "rgb.mp4", pictures, Fraction(60))
    return iphone_labels(root)


def iphone_photos(root):
    for frame in range(FRAMES):
        write(root / "0a5c" / "iphone" / "rgb" / f"frame_{3 * frame:06}.jpg", picture(frame))
    return iphone_labels(root)


def dslr(root):
    """An equidistant fisheye, in which a pixel's distance from the centre is the focal length times its ray's angle."""
    offsets = (np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), -1) + 0.5 - (64, 48)) / 64
    angles = np.linalg.norm(offsets, axis=-1, keepdims=True)
    x, y = (offsets * np.tan(angles) / angles * 64 + (63.5, 47.5)).astype(np.float32).transpose(2, 0, 1)
    frames = {f"DSC{frame:05}.JPG": frame for frame in range(FRAMES)}
    for name, frame in frames.items():
        bent = cv2.remap(picture(frame), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        write(root / "0a5c" / "dslr" / "resized_images" / name, bent)
    colmap(root / "0a5c" / "dslr" / "colmap", "OPENCV_FISHEYE 128 96 64 64 64 48 0 0 0 0", frames)
    return scannetpp_labels(root)


def nvos(root):
    frames = {f"IMG_{frame}.JPG": frame for frame in range(6)}
    scene, labels = root / "scenes" / "horns_undistort", root / "labels" / "llff"
    for name, frame in frames.items():
        write(scene / "images" / name, picture(frame))
    colmap(scene / "dense" / "sparse", "PINHOLE 128 96 64 64 64 48", frames)
    colmap(scene / "sparse" / "0", "SIMPLE_RADIAL 128 96 70 64 48 0.1", frames)
    for task, mask in (("horns_center", chair_in(1)), ("horns_left", rectangle(0, 9, 0, 5))):
        write(labels / "masks" / task / "IMG_1_mask.png", np.kron(mask, np.full((2, 2), 255, np.uint8)))
        write(labels / "masks" / task / "IMG_1.JPG", picture(1))
        write(labels / "masks" / task / "._IMG_1_mask.png", "from macOS")
        write(labels / "reference_image" / task / "IMG_4.JPG", picture(4))
        for kind, x in (("pos", 15), ("neg", 2), ("vis", 5)):  # at a quarter of the size
            write(labels / "scribbles" / task / f"{kind}_0_horns.png", rectangle(x, x + 3, 9, 10, (24, 32)))
    return root


def lerf_mask(root):
    folder = root / "teatime"
    frames = {f"frame_{frame:05}.jpg": frame for frame in range(11)} | {f"test_{at}.jpg": 11 + at for at in range(3)}
    for name, frame in frames.items():
        for kind in ("images", "images_train")[: 1 + (frame < 11)]:
            write(folder / kind / name, picture(frame))
    colmap(folder / "sparse" / "0", "PINHOLE 128 96 64 64 64 48", frames)
    write(folder / "test_mask" / "0" / "coffee mug.png", chair_in(11))
    write(folder / "test_mask" / "2" / "coffee mug.png", chair_in(13))
    write(folder / "test_mask" / "2" / "apple.png", rectangle(0, 9, 0, 5))
    return folder


OBJECTS = [
    {"id": 1, "name": "chair", "prompts": {"center": {"frame": 3, "x": 70, "y": 40}}},
    {"id": 2, "name": "ghost", "prompts": {"box": {"frame": 0, "x0": 1, "y0": 2, "x1": 128, "y1": 96}}},
]


def room(root, name="room", objects=OBJECTS, **changes):
    for frame in range(9):
        write(root / name / "images" / f"{frame}.png", picture(frame))
    write(root / name / "objects.json", objects)
    labels = np.array([chair_in(frame) + 255 * rectangle(0, 4, 0, 4) for frame in range(9)], np.uint8)
    truth = {
        "labels": labels,
        "surface_cm": np.array([[50, 0], [200, 400], [125, 7]], np.int16),
        "surface_labels": np.array([1, 0], np.uint8),
        "well_seen": np.array([True, False]),
        "cam_from_world": np.linalg.inv([world_from_cam(frame) for frame in range(9)]),
    }
    np.savez(root / name / "truth.npz", **{key: value for key, value in (truth | changes).items() if value is not None})
    return root / name


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "MAX_POINTS", 20_000)

    def load_one(folder):
        (found,) = find_captures(folder, tmp_path / "work")
        capture = found.load()
        assert (capture.name, capture.dataset) == (found.name, found.dataset)
        return capture

    return load_one


def frames_of(capture):
    footage = open_source(capture.source).footage
    return [pixels for _, pixels in footage.read(range(len(footage)))]


def originals(capture):
    """The frame of the data set that each frame of the source shows."""
    return [round(np.median(pixels) / 10) for pixels in frames_of(capture)]


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_room_gives_its_prompts_outlines_and_surface(data, load):
    capture = load(room(data))
    assert originals(capture) == list(range(9))
    assert (capture.scored_frames, capture.prompt_frames) == ([7], [0, 1, 2, 3, 4, 5, 6, 8])
    assert [(each.id, each.name, each.prompts) for each in capture.things] == [
        (1, "chair", {"center": (Click(3, 70, 40),)})
    ]
    assert capture.excluded == {"ghost (2)": "no frame shows it"}
    assert np.array_equal(capture.outline(7, 1), [rectangle(50, 82, 32, 48), rectangle(0, 4, 0, 4)])
    assert capture.surface.points.tolist() == [[0.5, 2, 1.25], [0, 4, 0.07]]
    assert capture.dynamic


def test_ignored_pixels_without_a_surface_are_not_movement(data, load):
    objects = "\ufeff" + json.dumps([OBJECTS[1] | {"id": 1}], indent=1).replace("\n", "\r\n")
    capture = load(room(data, objects=objects, surface_cm=None, surface_labels=None, well_seen=None))
    assert capture.surface is None and not capture.dynamic
    assert capture.things[0].prompts == {"box": (Box(0, 1, 2, 128, 96),)}


def clicked(**click):
    return [{"id": 1, "name": "chair", "prompts": {"center": {"frame": 0, "x": 1, "y": 1} | click}}]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"objects": "[{},]"}, "objects.json: it is not valid JSON at line 1"),
        ({"objects": []}, "lists no objects"),
        ({"objects": [{"id": 1}]}, "0.name"),
        ({"objects": [OBJECTS[0]] * 2}, "two objects have the id 1"),
        ({"objects": [{"id": 255, "name": "x"}]}, "ignored"),
        ({"objects": [{"id": 1, "name": "mug\0"}]}, "control character"),
        ({"objects": [OBJECTS[1]]}, "none of the ids"),
        ({"objects": [{"id": 1, "name": "x", "prompts": {"centre": {}}}]}, "centre"),
        ({"objects": clicked(frame=7)}, "held out"),
        ({"objects": clicked(x=128)}, "outside"),
        ({"labels": np.zeros((8, 96, 128), np.uint8)}, r"truth.npz: labels has the shape \(8, 96, 128\)"),
        ({"labels": np.array([None])}, "truth.npz"),
        ({"surface_cm": np.zeros((2, 3))}, "surface_cm has the shape"),
        ({"surface_labels": np.array([1, -1])}, "holds -1"),
        ({"well_seen": np.array([False, True])}, "no point of an object"),
        ({"cam_from_world": None}, "no array named cam_from_world"),
        ({"cam_from_world": np.full((9, 4, 4), np.nan)}, "finite"),
    ],
)
def test_a_bad_room_is_explained(data, load, changes, message):
    with pytest.raises(InputError, match=message):
        load(room(data, **changes))


def filmed(root):
    """The room with two labelled frames: one in grey, and one with a palette."""
    folder = room(root, objects=[{"id": 1, "name": "chair"}])
    (folder / "truth.npz").unlink()
    write(folder / "labels" / "3.png", chair_in(3).astype(np.uint8))
    indexed = Image.fromarray((chair_in(7) + 255 * rectangle(0, 4, 0, 4)).astype(np.uint8))
    indexed.putpalette(np.arange(768).astype(np.uint8)[::-1].tobytes())
    indexed.save(folder / "labels" / "007.png")
    write(folder / "absent.json", ["mug"])
    return folder


def test_real_footage_has_outlines_in_a_few_frames_and_no_surface(data, load):
    capture = load(filmed(data))
    assert (capture.dataset, capture.surface, capture.absent) == ("real", None, ["mug"])
    assert (capture.scored_frames, capture.prompt_frames) == ([7], [3])
    assert np.array_equal(capture.outline(7, 1), [rectangle(50, 82, 32, 48), rectangle(0, 4, 0, 4)])
    before = truth_key(capture)
    write(data / "room" / "absent.json", ["cup"])
    assert truth_key(load(data)) != before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels/9.png", np.zeros((HEIGHT, WIDTH), np.uint8), "9.png: its name is not a frame number from 0 to 8"),
        ("labels/chair.png", np.zeros((HEIGHT, WIDTH), np.uint8), "chair.png: its name is not a frame number"),
        ("labels/7.png", np.zeros((HEIGHT, WIDTH), np.uint8), "another file labels frame 7"),
        ("labels/3.png", np.zeros((48, 64), np.uint8), "3.png: it has 64 x 48 pixels, and the frames 128 x 96"),
        ("labels/3.png", np.zeros((HEIGHT, WIDTH, 3), np.uint8), "3.png: its pixels are RGB"),
        ("labels/3.png", "not a picture", "3.png: it is cut short or damaged"),
        ("labels/007.png", None, "none of the frames that are scored"),
        ("labels/3.png", None, "no prompt can be drawn"),
        ("labels/*", None, "holds no PNG"),
        ("labels", None, "neither truth.npz nor labels/"),
        ("objects.json", [{"id": 9, "name": "chair"}], "none of the ids"),
        ("absent.json", {"mug": True}, "absent.json: top level"),
        ("absent.json", ["mug", " "], "absent.json: 1"),
    ],
)
def test_bad_labels_of_real_footage_are_explained(data, load, name, content, message):
    folder = filmed(data)
    if content is None:
        for path in list(folder.glob(name)):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    else:
        write(folder / name, content)
    with pytest.raises(InputError, match=message):
        load(folder)


@pytest.mark.parametrize(
    "make", [scannet_stream, scannet_folders, scannet_shrunk, nice_slam, semantic_nerf, iphone_video, iphone_photos]
)
def test_a_scanned_sequence_gives_colour_alone_and_truth_that_lines_up(data, load, make):
    folder = make(data)
    before, capture = contents(data), load(folder)
    assert contents(data) == before
    source = open_source(capture.source)
    assert source.given is None and source.footage.is_video
    assert originals(capture) == list(range(FRAMES))

    lost = {2, 15} if capture.dataset == "scannet" else set()
    assert capture.scored_frames == sorted({7, 15} - lost)
    assert capture.prompt_frames == sorted(set(range(FRAMES)) - {7, 15} - lost)
    assert set(capture.surface.cam_from_world) == set(range(FRAMES)) - lost
    assert np.allclose(capture.surface.cam_from_world[8] @ [0.5, 2, 1.25, 1], [0, -0.25, 2, 1])
    assert [(thing.id, thing.name) for thing in capture.things] == [(CHAIR, "office chair")]
    assert list(capture.excluded) == ["lamp (6)"]

    inner = np.s_[2:-2, 2:-2] if capture.dataset == "scannet" else np.s_[:, :]
    shown, unknown = capture.outline(7, CHAIR)
    assert np.array_equal(shown, rectangle(50, 82, 32, 48)[inner])
    assert np.array_equal(shown, frames_of(capture)[7].mean(2) > 160)
    assert np.array_equal(unknown, (~rectangle(9, 105, 16, 64) | rectangle(18, 34, 32, 48))[inner])


def test_the_surface_is_what_the_cameras_see(data, tmp_path):
    surface = find_captures(nice_slam(data), tmp_path / "work")[0].load().surface
    x, y, z = surface.points.T
    chair, unlabelled = (y == 2) & (x >= 0), (y == 2) & (x < 0)
    assert np.array_equal(surface.labels, chair * CHAIR)
    assert chair.sum() == pytest.approx(5000, rel=0.05)  # a point for each square centimetre
    assert surface.well_seen[chair].all() and unlabelled.any() and not surface.well_seen[unlabelled].any()
    assert y.min() == 2
    # From x = c the chair hides the wall between -c and 2 - c, so every camera misses x in 0 to 1, z in 1 to 2.
    behind = (y == 4) & (abs(z - 1.5) < 0.4)
    assert not (behind & (abs(x - 0.5) < 0.4)).any()
    glimpsed, clear = behind & (abs(x - 1.06) < 0.02), behind & (abs(x - 1.5) < 0.1)
    assert glimpsed.any() and not surface.well_seen[glimpsed].any() and clear.any() and surface.well_seen[clear].all()


def test_fisheye_photos_are_straightened_and_come_without_poses(data, load):
    capture = load(dslr(data))
    source = open_source(capture.source)
    assert capture.name == "0a5c-dslr" and source.given is None and not source.footage.is_video
    assert originals(capture) == list(range(FRAMES))
    for frame in (0, 15):
        shown, bright = capture.outline(frame, CHAIR)[0], frames_of(capture)[frame].mean(2) > (255 + 10 * frame) / 2
        assert (shown & bright).sum() / (shown | bright).sum() > 0.96


@pytest.mark.parametrize("make", [scannet_stream, scannet_folders, semantic_nerf, iphone_video, dslr])
def test_long_and_large_sequences_are_thinned_with_their_poses(data, load, make, monkeypatch):
    monkeypatch.setattr(scans, "MAX_FRAMES", 9)
    monkeypatch.setattr(scannetpp, "MAX_PHOTOS", 9)
    monkeypatch.setattr(footage, "MAX_PIXELS", 64 * 48)
    capture = load(make(data))
    assert originals(capture) == list(range(0, FRAMES, 2))
    assert capture.surface.cam_from_world[7][0, 3] == pytest.approx(-0.0625 * 14)
    shown, pixels = capture.outline(7, CHAIR)[0], frames_of(capture)[7]
    assert shown.size <= 64 * 48 and pixels[shown].mean() > 240 and pixels[~shown].mean() < 145


def test_the_smallest_object_wins_a_shared_segment_and_a_face_follows_most_of_its_corners(tmp_path):
    groups = [(0, "book", [2]), (1, "shelf", [1, 2, 3]), (2, "Floor", [4])]
    files = [tmp_path / name for name in ("mesh.ply", "segments.json", "groups.json")]
    mesh = read_segmented_mesh(*segmented_mesh(*files, groups, [1] * 4 + [2] * 4 + [4, 4, 3, 2] + [9, 4, 4, 9]))
    assert mesh.names == {1: "book", 2: "shelf"}
    assert mesh.labels.tolist() == [2, 1, 0, 0, 2, 1, -1, -1]


def test_the_depth_buffer_takes_a_floor_that_passes_under_the_camera():
    floor = np.array([[-50.0, 1, -50], [50, 1, -50], [50, 1, 50], [-50, 1, 50]])
    nearest, depth = nearest_triangles(floor, np.array([[0, 1, 2], [0, 3, 2]]), Camera(8, 8, 4, 4, 4, 4))
    assert (nearest[:4] == -1).all() and (nearest[4:] >= 0).all()
    assert np.allclose(depth[4:], 4 / np.array([[0.5], [1.5], [2.5], [3.5]]))


def test_the_depth_buffer_follows_the_lens():
    """A slope of 0.5 lands at 100 * 0.5 * (1 + 0.2 * 0.25) = 52.5 pixels from the centre, and 0.25 at 25.3."""
    strip = np.array([[0.5, -1, 2], [1.004, -1, 2], [1.004, 1, 2], [0.5, 1, 2]])
    camera = Camera(128, 97, 100, 100, 64, 48.5, distortion=(0.2, 0))
    nearest, _ = nearest_triangles(strip, np.array([[0, 1, 2], [0, 2, 3]]), camera)
    assert np.flatnonzero(nearest[48] >= 0).tolist() == list(range(89, 117))


def assert_given_poses_follow_the_photos(capture):
    given = open_source(capture.source).given
    assert not len(given.points) and not given.notes
    for frame, original in enumerate(originals(capture)):
        camera = given.cameras[frame]
        assert np.allclose(camera.project(np.array([0, 2, 1.5]))[0], (64 - 2 * original, 32))


def held_out(capture):
    shown = np.array(originals(capture))
    return shown[is_held_out(np.arange(len(shown)), capture.hold_out)].tolist()


def test_nvos_prompts_with_scribbles_and_holds_out_the_target_alone(data, load):
    capture = load(nvos(data))
    assert originals(capture) == [0, 2, 3, 4, 5, 1] and held_out(capture) == [1]
    assert (capture.name, capture.scored_frames, capture.prompt_frames, capture.surface) == ("horns", [5], [], None)
    assert_given_poses_follow_the_photos(capture)
    assert [thing.name for thing in capture.things] == ["horns center", "horns left"]
    on, off = capture.things[0].prompts["scribble"]
    assert (on.frame, on.positive, off.frame, off.positive) == (3, True, 3, False)
    assert np.array_equal([on.mask, off.mask], [rectangle(60, 72, 36, 40), rectangle(8, 20, 36, 40)])
    assert np.array_equal(capture.outline(5, 1), [chair_in(1), rectangle(0, 0, 0, 0)])
    assert np.array_equal(capture.outline(5, 2)[0], rectangle(0, 9, 0, 5))


def test_lerf_mask_prompts_with_names_and_holds_out_every_test_view(data, load):
    capture = load(lerf_mask(data))
    assert originals(capture) == [0, 1, 2, 11, 3, 4, 5, 12, 6, 7, 8, 13, 9, 10] and held_out(capture) == [11, 12, 13]
    assert (capture.scored_frames, capture.prompt_frames) == ([3, 11], [])
    assert_given_poses_follow_the_photos(capture)
    assert [thing.prompts for thing in capture.things] == [{"text": (Text(name),)} for name in ("apple", "coffee mug")]
    assert np.array_equal([capture.outline(3, 2)[0], capture.outline(11, 2)[0]], [chair_in(11), chair_in(13)])
    assert capture.outline(3, 1)[1].all() and not capture.outline(11, 1)[1].any()


def remove(path):
    return shutil.rmtree(path) if path.is_dir() else path.unlink()


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def put(content):
    return lambda path: write(path, content)


@pytest.mark.parametrize(
    ("make", "name", "harm", "message"),
    [
        (scannet_stream, f"{SCAN}.sens", cut, "sens: it is cut short"),
        (scannet_stream, f"{SCAN}.sens", put("<html>Forbidden</html>"), "not a .sens stream"),
        (scannet_stream, f"{SCAN}.sens", remove, "no colour frames"),
        (scannet_stream, f"{SCAN}_vh_clean_2.ply", cut, "_vh_clean_2.ply"),
        (scannet_stream, f"{SCAN}_vh_clean_2.ply", put(ply([])), "not a mesh"),
        (scannet_stream, f"{SCAN}_vh_clean_2.0.010000.segs.json", put({"segIndices": [1]}), "is for 1 vertices"),
        (scannet_stream, f"{SCAN}.aggregation.json", put({"segGroups": []}), "see no labelled object"),
        (scannet_folders, "pose/4.txt", remove, "4.txt"),
        (scannet_folders, "pose/4.txt", put(numbers(world_from_cam(4).T)), "transposed"),
        (scannet_folders, "pose/7.txt", put(numbers(scannet_pose(2))), "true poses for 14 of 17"),
        (scannet_shrunk, f"{SCAN}.txt", remove, "another size"),
        (nice_slam, "habitat", remove, "Copy this scene's habitat"),
        (nice_slam, "results/frame000003.jpg", remove, "17 poses, and 16 files"),
        (nice_slam, "habitat/mesh_semantic.ply", put(ply(QUADS)), "no object_id"),
        (iphone_photos, "iphone/rgb/frame_000003.jpg", remove, "neither rgb.mkv"),
        (dslr, "dslr/colmap", remove, "lacks cameras.txt"),
        (dslr, "dslr/resized_images", remove, "none of the posed photos"),
        (nvos, "scenes", remove, "no horns_undistort"),
        (nvos, "labels/llff/scribbles/horns_left/neg_0_horns.png", remove, "needs one file like neg"),
        (nvos, "labels/llff/masks/horns_left/IMG_1_mask.png", put(chair_in(0).T), "shape of the photo"),
        (lerf_mask, "images_train", remove, "no images_train"),
        (lerf_mask, "images/test_1.jpg", remove, "lacks 1 photos"),
        (lerf_mask, "images_train/frame_00004.jpg", remove, "frame_00004"),
        (lerf_mask, "test_mask/3/apple.png", put(chair_in(0)), "not the number of a test view"),
        (lerf_mask, "test_mask/2/apple.png", cut, "apple.png"),
    ],
)
def test_a_damaged_download_is_explained(data, load, make, name, harm, message):
    folder = make(data)
    harm(folder / name)
    with pytest.raises(InputError, match=message):
        load(folder)


def test_staging_is_reused_follows_its_inputs_and_leaves_nothing_half_done(data, load, tmp_path):
    folder = lerf_mask(data)
    first = load(folder).source
    before = contents(tmp_path)
    assert load(folder).source == first and contents(tmp_path) == before

    photo = folder / "images" / "frame_00009.jpg"
    photo.write_bytes(photo.read_bytes()[:-80])
    with pytest.raises(InputError, match=r"frame_00009\.jpg"):
        load(folder)
    assert list(first.parent.iterdir()) == [first]

    write(photo, picture(16))
    assert originals(load(folder))[12] == 16


@pytest.mark.parametrize(
    ("make", "name", "renamed"),
    [
        (lerf_mask, "test_mask/2/apple.png", "banana.png"),
        (nvos, "labels/llff/reference_image/horns_left/IMG_4.JPG", "IMG_3.JPG"),
    ],
)
def test_results_are_keyed_on_the_file_names_that_make_a_prompt(data, load, make, name, renamed):
    folder = make(data)
    before = truth_key(load(folder))
    assert truth_key(load(folder)) == before
    (folder / name).rename((folder / name).with_name(renamed))
    assert truth_key(load(folder)) != before


def test_a_folder_of_captures_is_listed_without_reading_them(data):
    for make in (nvos, lerf_mask, semantic_nerf, dslr, iphone_photos):
        make(data)
    scannet_labels(data / "scans")
    for name in ("room10", "room2", "work/room3", ".trash/room4"):
        write(data / name / "truth.npz", "damaged")
    assert [(each.dataset, each.name) for each in find_captures(data, data / "work")] == [
        ("scannetpp", "0a5c-iphone"),
        ("scannetpp", "0a5c-dslr"),
        ("nvos", "horns"),
        ("rooms", "room2"),
        ("rooms", "room10"),
        ("replica", "room_0-Sequence_1"),
        ("scannet", SCAN),
        ("lerf-mask", "teatime"),
    ]
    write(data / "old" / "room2" / "truth.npz", "damaged")
    with pytest.raises(InputError, match="named room2"):
        find_captures(data, data / "work")


def test_an_unknown_layout_is_answered_with_the_known_ones(tmp_path):
    write(tmp_path / "photos" / "0.jpg", picture(0))
    with pytest.raises(InputError, match=r"(?s)truth\.npz.*ScanNet.*Replica.*NVOS.*LERF-Mask"):
        find_captures(tmp_path, tmp_path / "work")
    with pytest.raises(InputError, match="no folder"):
        find_captures(tmp_path / "absent", tmp_path / "work")
