"""Views of a splat that came without cameras: an object from all round, and a room from where its contents show."""

from itertools import product

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.similarity import Similarity, standing_on
from geosam3d.recon.splat_import.layout import Floor, Sketch

VIEWS = 24
WIDTH, HEIGHT = 960, 720
OBJECT_FIELD, ROOM_FIELD = 40, 55  # degrees across the height
ELEVATIONS = (15, 40, -10)  # degrees, in turn round an object
CLEARANCE = 0.12  # between a camera and anything that it sees, in radii of the subject
UP = np.array([0.0, 0.0, 1.0])


def virtual_views(sketch: Sketch, floor: Floor) -> list[Camera]:
    """In the splat's coordinates, in order round the subject."""
    back = Similarity(standing_on(floor.up), np.zeros(3), 1).inverse
    points = back.inverse.points(sketch.points)
    orbit = _orbit(points)
    if floor.height is not None:
        orbit = _most_telling([*orbit[::3], *_walk(points, floor.height, floor.contents)], sketch, floor, back)
    return [sketch.world.inverse.camera(back.camera(camera)) for camera in orbit]


def _direction(azimuth: float, elevation: float = 0) -> Array:
    across, rise = np.radians([azimuth, elevation])
    return np.array([np.sin(across) * np.cos(rise), -np.cos(across) * np.cos(rise), np.sin(rise)])


def _orbit(points: Array) -> list[Camera]:
    """Each view as near as it can be with all but a few strays inside the picture."""
    middle, cameras = np.quantile(points, [0.005, 0.995], axis=0).mean(0), []
    for index in range(VIEWS):
        outwards = _direction(360 * index / VIEWS, ELEVATIONS[index % len(ELEVATIONS)])
        trial = Camera.looking_at(middle + outwards, middle, UP, WIDTH, HEIGHT, OBJECT_FIELD)
        local = (points - middle) @ trial.rotation.T
        needed = (np.abs(local[:, :2]) * trial.fx / (0.41 * np.array([WIDTH, HEIGHT]))).max(1) - local[:, 2]
        distance = max(float(np.quantile(needed, 0.997)), 1.5)
        cameras.append(Camera.looking_at(middle + distance * outwards, middle, UP, WIDTH, HEIGHT, OBJECT_FIELD))
    return cameras


def _walk(points: Array, floor: float, contents: Array) -> list[Camera]:
    """Rings of cameras above the floor, each looking down at the middle of the contents."""
    things = points[contents] if contents.sum() > 20 else points
    middle = np.median(things, axis=0)
    top = np.quantile(points[:, 2], 0.98) - floor
    cameras = []
    for azimuth, (reach, slope) in product(range(0, 360, 15), product((0.3, 0.5, 0.75, 1.1), (0.35, 0.8))):
        eye = middle + reach * (_direction(azimuth + 7 * slope) + slope * UP)
        if slope < 0.5:  # one ring stays under any ceiling
            eye[2] = max(min(eye[2], floor + 0.75 * top), floor + 2 * CLEARANCE)
        cameras.append(Camera.looking_at(eye, middle, UP, WIDTH, HEIGHT, ROOM_FIELD))
    return cameras


def _most_telling(candidates: list[Camera], sketch: Sketch, floor: Floor, back: Similarity) -> list[Camera]:
    """One after another, the view that adds most of the contents, seen closely and from a new side."""
    contents = floor.contents
    worth = np.where(contents, 0.9 / (contents.mean() + 0.02), 0.1)

    def measure(candidate: Camera) -> Array:
        camera = back.camera(candidate)
        visible, distances = sketch.visible(camera), np.linalg.norm(sketch.points - camera.position, axis=1)
        if (distances < CLEARANCE).sum() > 3 or camera.position @ floor.up < (floor.height or 0):
            return np.zeros(len(worth), np.float32)
        return np.asarray(visible * np.minimum(1, 0.8 / distances), np.float32)

    shown = np.array(parallel_map(measure, candidates))
    positions = np.array([camera.position for camera in candidates])
    times, novelty, chosen = np.zeros(len(worth)), np.ones(len(candidates)), []
    for _ in range(VIEWS):
        gains = (shown @ (worth / (1 + times)).astype(np.float32) + 1e-9) * novelty
        chosen.append(best := int(gains.argmax()))
        times += shown[best]
        novelty *= 1 - np.exp(-((np.linalg.norm(positions - positions[best], axis=1) / 0.15) ** 2))
    return sorted((candidates[at] for at in chosen), key=lambda view: np.arctan2(*view.rotation[2, :2]))
