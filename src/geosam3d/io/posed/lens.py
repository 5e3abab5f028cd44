"""The lens models of other tools, and the nearest that a `Camera` can stand for.

- SIMPLE_PINHOLE, PINHOLE, SIMPLE_RADIAL and RADIAL photos are unchanged, unless the distortion is too strong to invert.
- OPENCV, FULL_OPENCV, FOV and the FISHEYE models are moved by what k1 and k2 leave over. Past 1% of the width they are
  undistorted to a pinhole, so a wide lens loses its rim.
- RAD_TAN_THIN_PRISM_FISHEYE, the DIVISION models, EUCM and panoramas are refused.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.polynomial import polyval

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera

GRID = 33  # samples along each side of the picture
# As shares of the picture's longer side:
NEGLIGIBLE = 1e-4  # a shift that is not worth resampling for
SLIGHT = 0.01  # the most that radial terms may leave over, and that may be filled in at the border
INVERTIBLE = 1e-3  # the error allowed where `Camera` undoes its distortion


@dataclass(frozen=True)
class Distortion:
    """COLMAP's and OpenCV's models are all cases of this one."""

    radial: tuple[float, ...] = ()  # coefficients of r², r⁴, ...
    divisor: tuple[float, ...] = ()  # the same, for the polynomial that divides
    tangential: tuple[float, float] = (0, 0)
    prism: tuple[float, float] = (0, 0)
    fisheye: bool = False  # whether r is the ray's angle, not its slope
    omega: float = 0  # of the field-of-view model

    def apply(self, plane: Array) -> Array:
        """Ray slopes (..., 2) to their places in the picture, in focal lengths from the principal point."""
        slope = np.linalg.norm(plane, axis=-1, keepdims=True) + 1e-12
        if self.fisheye:
            plane = plane * np.arctan(slope) / slope
        if self.omega:
            plane = plane * np.arctan(2 * slope * np.tan(self.omega / 2)) / (slope * self.omega)
        r2, decentring = (plane**2).sum(-1, keepdims=True), np.array(self.tangential[::-1])
        stretch = polyval(r2, (1, *self.radial)) / polyval(r2, (1, *self.divisor))
        return np.asarray(plane * (stretch + 2 * (plane @ decentring)[..., None]) + r2 * (decentring + self.prism))

    def turned(self) -> "Distortion":
        """For the picture turned a quarter clockwise, which takes (x, y) to (-y, x)."""
        (p1, p2), (sx, sy) = self.tangential, self.prism
        return replace(self, tangential=(p2, -p1), prism=(-sy, sx))


@dataclass(frozen=True)
class GivenLens:
    """Pixel centres are at +0.5."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: Distortion = Distortion()

    def __post_init__(self) -> None:
        if not (min(self.width, self.height, self.fx, self.fy) > 0 and np.isfinite(self.fx + self.fy)):
            raise ValueError("a camera's size or focal length is not positive")
        if not np.isfinite(self.distortion.apply(np.array([0.1, 0.2])).sum() + self.cx + self.cy):
            raise ValueError("a camera has a value that is not a number")

    def resized(self, width: int, height: int) -> "GivenLens":
        to = self._pinhole.resized(width, height)
        return GivenLens(width, height, to.fx, to.fy, to.cx, to.cy, self.distortion)

    def turned(self) -> "GivenLens":
        """For the picture turned a quarter clockwise."""
        return GivenLens(
            self.height, self.width, self.fy, self.fx, self.height - self.cy, self.cx, self.distortion.turned()
        )

    def stand_in(self) -> tuple[Camera, Array | None]:
        """A camera of the same size, and where its pixels lie in the photo if that is elsewhere.

        Those places are (GRID, GRID, 2) shares of the width and height, for even steps from corner to corner.
        """
        size = np.array([self.width, self.height])
        pixels = np.stack(np.meshgrid(*2 * [np.linspace(0, 1, GRID)]), -1) * size
        with np.errstate(all="ignore"):
            camera = self._with_radial_terms(pixels)
            plane = camera.rays(pixels)[..., :2]
            own = camera.project(camera.rays(pixels))[0]
            shift = (self._pixels(plane) - own) / size.max()
            if np.quantile(np.abs(own - pixels), 0.98) < INVERTIBLE * size.max() and np.abs(shift).max() < SLIGHT:
                return camera, None if np.abs(shift).max() < NEGLIGIBLE else (pixels + shift * size.max()) / size
            for zoom in 1.02 ** np.arange(70):  # a pinhole, narrowed until the photo fills it
                camera = replace(self._pinhole, fx=float(self.fx * zoom), fy=float(self.fy * zoom))
                places = self._pixels(camera.rays(pixels)[..., :2]) / size
                unfolded = (np.diff(places[..., 0], axis=1) > 0).all() and (np.diff(places[..., 1], axis=0) > 0).all()
                if unfolded and np.abs(places - 0.5).max() < 0.5 + INVERTIBLE:
                    return camera, places
        raise ValueError("a camera's distortion folds its picture over")

    @property
    def _pinhole(self) -> Camera:
        return Camera(self.width, self.height, self.fx, self.fy, self.cx, self.cy)

    def _pixels(self, plane: Array) -> Array:
        return np.asarray(self.distortion.apply(plane) * (self.fx, self.fy) + (self.cx, self.cy))

    def _with_radial_terms(self, pixels: Array) -> Camera:
        """With the given k1 and k2 where those are the whole radial part, and else with the best pair."""
        given = self.distortion
        k1, k2, *higher = *given.radial, 0.0, 0.0
        if given.fisheye or given.omega or any(higher) or any(given.divisor):
            plane = self._pinhole.rays(pixels)[..., :2]
            r2 = (plane**2).sum(-1, keepdims=True)
            terms = np.column_stack([(plane * r2).ravel(), (plane * r2**2).ravel()])
            k1, k2 = np.linalg.lstsq(terms, (given.apply(plane) - plane).ravel())[0].tolist()
        return replace(self._pinhole, distortion=(k1, k2))
