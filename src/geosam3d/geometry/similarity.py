"""Turning, mirroring, scaling and shifting Gaussians, with their harmonics, so that they look as before."""

from dataclasses import dataclass, replace

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.gaussians import Gaussians

_NORMALS = ("nx", "ny", "nz")


def is_similarity(matrix: Array) -> bool:
    """Whether a (4, 4) matrix keeps shapes: no shear, and one scale on every axis."""
    products = matrix[:3, :3].T @ matrix[:3, :3]
    size = products.trace() / 3
    return bool(0 < size < np.inf and np.allclose(products / size, np.eye(3), atol=1e-3))


def moved(gaussians: Gaussians, matrix: Array) -> Gaussians:
    """`gaussians` under a (4, 4) similarity."""
    from scipy.spatial.transform import Rotation

    g, linear = gaussians, matrix[:3, :3]
    signed_scale = np.cbrt(np.linalg.det(linear))
    turn = linear / abs(signed_scale)
    # An ellipsoid is its own image through its centre, so a mirroring acts on it as a rotation.
    x, y, z, w = Rotation.from_matrix(linear / signed_scale).as_quat()
    times_turn = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
    return replace(
        g,
        means=g.means @ linear.T + matrix[:3, 3],
        log_scales=g.log_scales + np.log(abs(signed_scale)),
        quats=g.quats @ times_turn.T,
        sh=_turned_harmonics(g.sh, turn),
        extras=_turned_normals(g.extras, turn),
    )


def _turned_harmonics(sh: Array, turn: Array) -> Array:
    """Each degree's mixing matrix is the one that gives the same colours in a set of directions."""
    directions = np.random.default_rng(0).normal(size=(32, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    turned = sh.copy()
    for degree, (new, old) in enumerate(zip(_bands(directions), _bands(directions @ turn), strict=True), 1):
        terms = slice(degree**2, (degree + 1) ** 2)
        if terms.stop <= sh.shape[1]:
            turned[:, terms] = np.linalg.lstsq(new.T, old.T)[0].astype(np.float32) @ sh[:, terms]
    return turned


def _bands(directions: Array) -> list[Array]:
    """(2 * degree + 1, directions) for degrees 1 to 3, with the order and the signs of splat files."""
    from scipy.special import factorial, lpmv

    x, y, z = directions.T
    bands = []
    for degree in (1, 2, 3):
        signed = np.arange(-degree, degree + 1)[:, None]
        order, azimuth = abs(signed), np.arctan2(y, x)
        weight = np.sqrt((1 + (order > 0)) * factorial(degree - order) / factorial(degree + order))
        wave = np.where(signed < 0, np.sin(order * azimuth), np.cos(order * azimuth))
        bands.append(weight * lpmv(order, degree, z) * wave)
    return bands


def _turned_normals(extras: Array | None, turn: Array) -> Array | None:
    if extras is None or not set(_NORMALS) <= set(extras.dtype.names or ()):
        return extras
    turned = extras.copy()
    for name, values in zip(_NORMALS, turn @ [extras[name] for name in _NORMALS], strict=True):
        turned[name] = values
    return turned


@dataclass(frozen=True, eq=False)
class Similarity:
    """new = scale * rotation @ (old - origin)"""

    rotation: Array
    origin: Array
    scale: float

    @property
    def inverse(self) -> "Similarity":
        return Similarity(self.rotation.T, -self.scale * self.rotation @ self.origin, 1 / self.scale)

    def points(self, points: Array) -> Array:
        return np.asarray(self.scale * (points - self.origin) @ self.rotation.T)

    @property
    def matrix(self) -> Array:
        """(4, 4)."""
        return np.vstack([np.column_stack([self.scale * self.rotation, self.points(np.zeros(3))]), (0, 0, 0, 1)])

    def gaussians(self, gaussians: Gaussians) -> Gaussians:
        return moved(gaussians, self.matrix)

    def camera(self, camera: Camera) -> Camera:
        pose = np.eye(4)
        pose[:3, :3] = camera.rotation @ self.rotation.T
        pose[:3, 3] = -pose[:3, :3] @ self.points(camera.position)
        return replace(camera, cam_from_world=pose)


def standing_on(up: Array) -> Array:
    """The (3, 3) rotation that takes the unit vector `up` to +Z, and keeps +X as far as it can."""
    right = np.eye(3)[int(abs(up[0]) > 0.9)]
    ahead = np.cross(up, right) / np.linalg.norm(np.cross(up, right))
    return np.array([np.cross(ahead, up), ahead, up])
