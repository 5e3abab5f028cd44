"""A whole room drawn from a seed: its things, what moves, and the cameras that see them."""

from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
from numpy.random import Generator

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.errors import InputError
from geosam3d.synthetic import layout
from geosam3d.synthetic.capture import IGNORED
from geosam3d.synthetic.catalogue import Furnishing, draw_item
from geosam3d.synthetic.picture import silhouettes
from geosam3d.synthetic.solids import Solid, bounds, placed, turned
from geosam3d.synthetic.tracer import World, pack, with_first_moved

LONGEST_STEP = 6.4  # degrees between frames, on average, that can still be tracked
TARGET = (0, 0.03, 0.46)
Condition = Literal["clean", "noisy", "thin", "fused", "dynamic"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)
# A thing is well in view if it fills this share of the picture in half of a few small trial views.
LEAST_SHARE, TRIAL_VIEWS, TRIAL_PIXELS = 0.0015, 8, 96 * 72
ELBOW_ROOM = 0.35  # between a camera and any wall or thing
LAYOUTS_TRIED = 500


@dataclass(frozen=True)
class Orbit:
    """An arc about the origin whose middle is at -y, walked with the sway of a hand."""

    arc_degrees: float  # anticlockwise from above
    radius: float
    stretch: float  # of the radius, along x
    lift: float  # the mean height
    bob: float  # how far the height rises and falls
    bob_rate: float  # radians over the whole clip
    fov_degrees: float

    @classmethod
    def drawn(cls, rng: Generator, frames: int) -> Self:
        """120 to 300 degrees either way, or less if so few frames could not follow that."""
        arc = min(rng.uniform(120, 300), LONGEST_STEP * (frames - 1))
        radius, stretch, lift, bob, fov = rng.uniform((1.75, 1, 1.15, 0.08, 52), (1.95, 1.1, 1.45, 0.2, 58))
        return cls(arc * rng.choice([-1, 1]), radius, stretch, lift, bob, rng.uniform(4, 8), fov)

    def cameras(self, rng: Generator, count: int, width: int, height: int) -> list[Camera]:
        rates, phases = rng.uniform(6, 26, (8, 3)), rng.uniform(0, 2 * np.pi, (8, 3))
        path = []
        for time in np.linspace(0, 1, count):
            sway = np.sin(rates * time + phases).mean(1)
            angle = np.radians(self.arc_degrees * (time - 0.5) + 2 * sway[0])
            radius = self.radius + 0.05 * sway[1]
            lift = self.lift + self.bob * np.cos(self.bob_rate * time) + 0.03 * sway[2]
            eye = np.array([self.stretch * radius * np.sin(angle), -radius * np.cos(angle), lift])
            up = np.array([0.03 * sway[6], 0.03 * sway[7], 1])
            path.append(Camera.looking_at(eye, TARGET + 0.03 * sway[3:6], up, width, height, self.fov_degrees))
        return path


@dataclass(frozen=True, eq=False)
class Roll:
    """A ball that rolls `length` along a straight line during the clip."""

    ball: Solid
    middle: Array
    degrees: float
    length: float

    @property
    def lane(self) -> Array:
        radius = self.ball.half_size[0]
        reach = np.array([self.length / 2 + radius, radius])
        return np.asarray(turned("z", self.degrees).apply(layout.rectangle(-reach, reach)) + self.middle)

    def at(self, time: float) -> list[Solid]:
        way, radius = self.length * (time - 0.5), self.ball.half_size[0]
        spin = turned("y", np.degrees(way / radius)) * self.ball.rotation
        return placed([replace(self.ball, centre=(way, 0, radius), rotation=spin)], self.middle, self.degrees)


@dataclass(frozen=True, eq=False)
class Room:
    items: dict[int, Furnishing]  # by label, from 1
    roll: Roll | None
    cameras: list[Camera]
    low: Array  # (x, y) of a corner of the floor
    high: Array  # and of the opposite one

    def worlds(self, shell: list[list[Solid]]) -> list[World]:
        """What each frame's camera looks at."""
        still = [(label, item.solids) for label, item in self.items.items()] + [(0, group) for group in shell]
        if self.roll is None:
            return [pack(still)] * len(self.cameras)
        world = pack([(IGNORED, self.roll.at(0)), *still])
        return [with_first_moved(world, IGNORED, self.roll.at(time)) for time in np.linspace(0, 1, len(self.cameras))]


def draw_room(rng: Generator, condition: Condition, frames: int, width: int, height: int) -> Room:
    """Layouts are drawn until one has everything well in view."""
    cameras = Orbit.drawn(rng, frames).cameras(rng, frames, width, height)
    eyes = np.array([camera.position[:2] for camera in cameras])
    low = np.minimum(eyes.min(0), -layout.FLOOR_REACH) - ELBOW_ROOM - rng.uniform(0, 0.7, 2)
    high = np.maximum(eyes.max(0) + ELBOW_ROOM, layout.FLOOR_REACH + 0.1) + rng.uniform(0, (0.7, 0.4))
    count = int(rng.integers(7, 11))
    for _ in range(LAYOUTS_TRIED):
        roll = _draw_roll(rng) if condition == "dynamic" else None
        try:
            if condition == "fused":
                items = layout.touching(rng, count, high[1])
            else:
                items = layout.apart(rng, count, thin=condition == "thin", lane=roll.lane if roll else None)
        except layout.Crowded:
            continue
        room = Room(dict(enumerate(items, 1)), roll, cameras, low, high)
        if all(_clear_of(eyes, item) for item in items) and _well_in_view(room):
            return room
    raise InputError(f"No room was found whose things all show in {width}x{height} pictures. Use a shape nearer 4:3.")


def _draw_roll(rng: Generator) -> Roll:
    middle = np.append(rng.uniform((-0.3, -0.75), (0.3, -0.3)), 0)
    ball = draw_item(rng, "ball").solids[0]
    return Roll(ball, middle, rng.uniform(-25, 25) + 180 * rng.integers(2), rng.uniform(0.9, 1.3))


def _clear_of(eyes: Array, item: Furnishing) -> bool:
    low, high = bounds(item.solids)
    return bool(np.linalg.norm(eyes - eyes.clip(low[:2], high[:2]), axis=1).min() > ELBOW_ROOM)


def _well_in_view(room: Room) -> bool:
    first = room.cameras[0]
    scale = (TRIAL_PIXELS / (first.width * first.height)) ** 0.5
    size = max(1, round(first.width * scale)), max(1, round(first.height * scale))
    frames = np.linspace(0, len(room.cameras) - 1, TRIAL_VIEWS).round().astype(int)
    trial = replace(room, cameras=[room.cameras[frame].resized(*size) for frame in frames])
    areas = [np.bincount(labels, minlength=IGNORED + 1) for labels in map(silhouettes, trial.worlds([]), trial.cameras)]
    wanted = [*room.items, IGNORED] if room.roll else list(room.items)
    return bool(np.median(areas, 0)[wanted].min() >= LEAST_SHARE * TRIAL_PIXELS)
