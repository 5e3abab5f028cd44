"""A long walk through a row of furnished rooms, with its true cameras."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.interpolate import CubicSpline

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.synthetic import layout
from geosam3d.synthetic.capture import write_video
from geosam3d.synthetic.picture import photograph
from geosam3d.synthetic.shell import WALL, draw_shell
from geosam3d.synthetic.solids import Solid, placed
from geosam3d.synthetic.tracer import pack

HALF_SIDE, RADIUS = 2.7, 1.85  # of a room, and of the way round its furniture
PITCH = 2 * (HALF_SIDE + WALL)  # from one room's middle to the next
SECONDS_A_ROOM = 100
STOPS = 24  # on the lap and a half through a room
EYE_HEIGHT, FOV_DEGREES = 1.4, 55


def write_walk(folder: Path, seed: int, *, rooms: int = 3, fps: int = 3, width: int = 320, height: int = 240) -> None:
    """Write video.mp4, and truth.npz with `cam_from_world` and `K`. A shorter walk has the first rooms of a longer."""
    groups: list[tuple[int, list[Solid]]] = []
    for room in range(rooms):
        rng, corner = np.random.default_rng([seed, room]), np.full(2, HALF_SIDE)
        items = [(1, item.solids) for item in _furniture(rng)]
        shell = draw_shell(rng, -corner, corner, plain=False, bare_back=False, doors=(room > 0, room < rooms - 1))
        groups += [
            (label, placed(solids, (room * PITCH, 0, 0), 0)) for label, solids in items + [(0, s) for s in shell]
        ]
    world = pack(groups)
    cameras = list(walk_cameras(np.random.default_rng(seed), rooms, fps, width, height))
    folder.mkdir(parents=True, exist_ok=True)
    write_video(folder / "video.mp4", (photograph(world, camera).rgb for camera in cameras), fps)
    poses = np.stack([camera.cam_from_world for camera in cameras])
    np.savez_compressed(folder / "truth.npz", cam_from_world=poses, K=cameras[0].matrix)


def walk_cameras(rng: Generator, rooms: int, fps: float, width: int, height: int) -> Iterator[Camera]:
    """In at one door, round the furniture with glances ahead, and out at the other, with the sway of a hand."""
    stops = np.concatenate([_stops(room) for room in range(rooms)])
    stops = stops[:-1]  # the last room has no way out
    effort = np.append(0, np.cumsum(np.linalg.norm(np.diff(stops[:, :3], axis=0), axis=1)))  # metres and radians
    path = CubicSpline(effort / effort[-1] * rooms * SECONDS_A_ROOM, stops)
    rates, phases = rng.uniform(0.5, 3, (6, 3)), rng.uniform(0, 2 * np.pi, (6, 3))
    for second in np.arange(0, rooms * SECONDS_A_ROOM, 1 / fps):
        sway = np.sin(rates * second + phases).mean(1)
        x, y, yaw, pitch = path(second) + 0.04 * sway[:4]
        eye, ahead = np.array([x, y, EYE_HEIGHT + 0.04 * sway[4]]), np.array([np.cos(yaw), np.sin(yaw), np.tan(pitch)])
        yield Camera.looking_at(
            eye, eye + ahead, np.array([0.02 * sway[5], 0.02 * sway[0], 1]), width, height, FOV_DEGREES
        )


def _stops(room: int) -> Array:
    """Rows of x, y, yaw and pitch. The last is the doorway to the next room."""
    share = np.linspace(0, 1, STOPS)
    angle = np.pi * (1 + 3 * share)
    aside = 1.1 * np.sin(4 * np.pi * share) ** 2 * (share < 0.75) + np.pi * np.clip(4 * share - 3, 0, 1)
    yaw = angle - np.pi - aside + 2 * np.pi * room
    lap = np.column_stack([RADIUS * np.cos(angle), RADIUS * np.sin(angle), yaw, -0.42 + 0.1 * np.minimum(aside, 1)])
    return np.asarray(np.vstack([lap, (PITCH / 2, 0, *lap[-1, 2:])]) + np.array([room * PITCH, 0, 0, 0]))


def _furniture(rng: Generator) -> layout.Group:
    while True:
        try:
            return layout.apart(rng, 9, thin=False, lane=None)
        except layout.Crowded:
            continue
