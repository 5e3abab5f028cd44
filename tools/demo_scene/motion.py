"""The path of the camera."""

import numpy as np

from geosam3d.core.camera import Camera


def cameras(count: int = 48, width: int = 640, height: int = 480, arc_degrees: float = 160) -> list[Camera]:
    """An arc round the front of the table and the chair, with the sway of a hand. Any `count` covers all of it."""
    rng = np.random.default_rng(1)
    rates, phases = rng.uniform(6, 26, (8, 3)), rng.uniform(0, 2 * np.pi, (8, 3))
    path = []
    for time in np.linspace(0, 1, count):
        sway = np.sin(rates * time + phases).mean(1)
        angle = np.radians(arc_degrees * (time - 0.5) + 2 * sway[0])
        radius, lift = 1.42 + 0.05 * sway[1], 1.17 + 0.1 * np.cos(7 * time) + 0.03 * sway[2]
        eye = np.array([1.15 * radius * np.sin(angle), -radius * np.cos(angle), lift])
        target = np.array([0, 0.03, 0.46]) + 0.03 * sway[3:6]
        up = np.array([0.03 * sway[6], 0.03 * sway[7], 1])
        path.append(Camera.looking_at(eye, target, up, width, height, fov_degrees=52))
    return path
