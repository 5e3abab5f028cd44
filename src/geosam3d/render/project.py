"""3D Gaussians to 2D splats, and gradients back again."""

from typing import Any, NamedTuple

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.lanes import LANES, store
from geosam3d.core.parallel import inlined, kernel
from geosam3d.render.harmonics import fill_basis

# Columns of a splat. The conic is the inverse 2D covariance; reach is half the footprint's size in pixels.
X, Y, CONIC_XX, CONIC_XY, CONIC_YY, OPACITY, REACH_X, REACH_Y, RED, GREEN, BLUE, DEPTH = range(12)
SPLAT_COLUMNS = 12
# Columns of a Gaussian's gradient.
MEANS, LOG_SCALES, QUATS, OPACITY_LOGIT, SH = 0, 3, 6, 10, 11

F = np.float32
MIN_ALPHA = F(1 / 255)
NEAR = F(0.01)
ZERO, HALF, ONE, TWO = F(0), F(0.5), F(1), F(2)  # a bare literal would promote the arithmetic to float64

Vector = tuple[Any, Any, Any]


class Lens(NamedTuple):
    """A camera as float32 scalars, which compiled code keeps in registers."""

    right: Vector
    down: Vector
    forward: Vector
    position: Vector
    focal: tuple[Any, Any]
    centre: tuple[Any, Any]
    size: tuple[Any, Any]
    distortion: Vector  # k1, k2, and the squared slope at which they stop growing
    max_slope: tuple[Any, Any]
    blur: Any  # variance added to every splat, in pixels squared
    antialiased: bool  # whether opacity falls by as much as that blur widens a splat
    cutoff: Any  # the squared number of standard deviations at which a splat ends, if it has not faded out before

    @classmethod
    def of(cls, camera: Camera, blur: float, antialiased: bool, reach: float) -> "Lens":
        focal, centre, size = np.array([[camera.fx, camera.fy], [camera.cx, camera.cy], [camera.width, camera.height]])
        max_slope = (np.maximum(centre, size - centre) + 0.15 * size) / focal
        distortion = (*camera.distortion, camera.lens_reach)
        groups: list[Any] = [*camera.rotation, camera.position, focal, centre, size, distortion, max_slope]
        return cls._make([*(tuple(map(F, group)) for group in groups), F(blur), antialiased, F(reach**2)])


@inlined
def _dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _to_camera(lens: Lens, v: Vector, scale: Any) -> Vector:
    return _dot(lens.right, v) * scale, _dot(lens.down, v) * scale, _dot(lens.forward, v) * scale


@inlined
def _to_world(lens: Lens, v: Vector) -> Vector:
    r, d, f = lens.right, lens.down, lens.forward
    return _dot((r[0], d[0], f[0]), v), _dot((r[1], d[1], f[1]), v), _dot((r[2], d[2], f[2]), v)


@inlined
def _place(lens: Lens, x: Any, y: Any) -> tuple[Any, Any, tuple[Any, Any, Any, Any]]:
    """The pixel of a ray slope, and the 2x2 derivative of that."""
    k1, k2, reach = lens.distortion
    r2 = min(x * x + y * y, reach)
    stretch = ONE + r2 * (k1 + k2 * r2)
    bend = TWO * (k1 + TWO * k2 * r2) if r2 < reach else ZERO
    fx, fy = lens.focal
    derivative = fx * (stretch + bend * x * x), fx * bend * x * y, fy * bend * x * y, fy * (stretch + bend * y * y)
    return fx * x * stretch + lens.centre[0], fy * y * stretch + lens.centre[1], derivative


@inlined
def _axes(lens: Lens, quat: tuple[Any, Any, Any, Any], scales: Vector) -> tuple[Vector, Vector, Vector]:
    """A Gaussian's scaled axes in the camera's frame."""
    w, x, y, z = quat
    k = TWO / max(w * w + x * x + y * y + z * z, F(1e-24))
    return (
        _to_camera(lens, (ONE - k * (y * y + z * z), k * (x * y + w * z), k * (x * z - w * y)), scales[0]),
        _to_camera(lens, (k * (x * y - w * z), ONE - k * (x * x + z * z), k * (y * z + w * x)), scales[1]),
        _to_camera(lens, (k * (x * z + w * y), k * (y * z - w * x), ONE - k * (x * x + y * y)), scales[2]),
    )


@inlined
def _on_screen(axis: Vector, slope: tuple[Any, Any], inverse_z: Any, lens_map: tuple[Any, ...]) -> tuple[Any, Any]:
    u, v = (axis[0] - slope[0] * axis[2]) * inverse_z, (axis[1] - slope[1] * axis[2]) * inverse_z
    return lens_map[0] * u + lens_map[1] * v, lens_map[2] * u + lens_map[3] * v


@inlined
def _clamped(lens: Lens, x: Any, y: Any) -> tuple[Any, Any]:
    """Far off screen the linearised projection explodes, so shapes are projected as if just outside."""
    return min(max(x, -lens.max_slope[0]), lens.max_slope[0]), min(max(y, -lens.max_slope[1]), lens.max_slope[1])


@kernel
def project(
    start: int,
    stop: int,
    lens: Lens,
    means: Array,
    scales: Array,
    quats: Array,
    opacities: Array,
    sh: Array,
    rows: Array,
    splats: Array,
) -> tuple[int, int]:
    """Write the rows in [start, stop) that touch the image, and their splats, from `start` on. NaN never touches."""
    basis, terms, count = np.empty(16, np.float32), sh.shape[1], start
    widest = F(3.4) * max(lens.focal) * (ONE + max(lens.max_slope))
    for row in range(start, stop):
        offset = means[row, 0] - lens.position[0], means[row, 1] - lens.position[1], means[row, 2] - lens.position[2]
        local = _to_camera(lens, offset, ONE)
        if not (local[2] > NEAR and opacities[row] > MIN_ALPHA):
            continue
        inverse_z = ONE / local[2]
        px, py, lens_map = _place(lens, local[0] * inverse_z, local[1] * inverse_z)
        outside_x, outside_y = max(-px, px - lens.size[0]), max(-py, py - lens.size[1])
        size = scales[row, 0], scales[row, 1], scales[row, 2]
        if max(outside_x, outside_y) > widest * max(size) * inverse_z + F(3):
            continue
        slope = _clamped(lens, local[0] * inverse_z, local[1] * inverse_z)
        axes = _axes(lens, (quats[row, 0], quats[row, 1], quats[row, 2], quats[row, 3]), size)
        u0, v0 = _on_screen(axes[0], slope, inverse_z, lens_map)
        u1, v1 = _on_screen(axes[1], slope, inverse_z, lens_map)
        u2, v2 = _on_screen(axes[2], slope, inverse_z, lens_map)
        us, vs = (u0, u1, u2), (v0, v1, v2)
        xx, xy, yy = _dot(us, us) + lens.blur, _dot(us, vs), _dot(vs, vs) + lens.blur
        # As a sum of squares: xx * yy - xy * xy cancels to noise for long, thin splats.
        areas = u0 * v1 - u1 * v0, u0 * v2 - u2 * v0, u1 * v2 - u2 * v1
        determinant = _dot(areas, areas) + lens.blur * (xx + yy - lens.blur)
        opacity = opacities[row] * np.sqrt(_dot(areas, areas) / determinant) if lens.antialiased else opacities[row]
        cutoff = min(TWO * np.log(opacity / MIN_ALPHA), lens.cutoff)
        reach_x, reach_y = np.sqrt(cutoff * xx), np.sqrt(cutoff * yy)
        if not (outside_x < reach_x and outside_y < reach_y and ZERO < determinant < F(1e30)):
            continue
        fill_basis(basis, terms, offset[0], offset[1], offset[2])
        red = green = blue = HALF
        for term in range(terms):
            red += basis[term] * sh[row, term, 0]
            green += basis[term] * sh[row, term, 1]
            blue += basis[term] * sh[row, term, 2]
        if not abs(red + green + blue) < F(1e30):
            continue
        rows[count] = row
        splats[count, X], splats[count, Y], splats[count, DEPTH] = px, py, local[2]
        splats[count, CONIC_XX], splats[count, CONIC_YY] = yy / determinant, xx / determinant
        splats[count, CONIC_XY], splats[count, OPACITY] = -xy / determinant, opacity
        splats[count, REACH_X], splats[count, REACH_Y] = reach_x, reach_y
        splats[count, RED], splats[count, GREEN] = max(red, ZERO), max(green, ZERO)
        splats[count, BLUE] = max(blue, ZERO)
        count += 1
    return start, count


@kernel
def project_backward(
    start: int,
    stop: int,
    lens: Lens,
    means: Array,
    scales: Array,
    quats: Array,
    terms: int,
    rows: Array,
    splats: Array,
    splat_grads: Array,
    grads: Array,
) -> None:
    """Fill `grads` for splats [start, stop).

    A Gaussian's viewing direction and the local stretch of the lens distortion are held constant: their share of the
    position's gradient is tiny.
    """
    basis = np.empty(16, np.float32)
    for at in range(start, stop):
        for first in range(0, grads.shape[1], LANES):
            store(grads, (at, first), 0.0)
        if splat_grads[at, OPACITY] == 0 and splat_grads[at, RED] == 0 and splat_grads[at, DEPTH] == 0:  # hidden
            continue
        row = np.uint32(rows[at])
        offset = means[row, 0] - lens.position[0], means[row, 1] - lens.position[1], means[row, 2] - lens.position[2]
        local = _to_camera(lens, offset, ONE)
        inverse_z = ONE / local[2]
        x, y = local[0] * inverse_z, local[1] * inverse_z
        lens_map, slope = _place(lens, x, y)[2], _clamped(lens, x, y)
        quat = quats[row, 0], quats[row, 1], quats[row, 2], quats[row, 3]
        axes = _axes(lens, quat, (scales[row, 0], scales[row, 1], scales[row, 2]))

        # The covariance's gradient is -conic @ (the conic's gradient) @ conic.
        a, b, c = splats[at, CONIC_XX], splats[at, CONIC_XY], splats[at, CONIC_YY]
        ga, gb, gc = splat_grads[at, CONIC_XX], splat_grads[at, CONIC_XY], splat_grads[at, CONIC_YY]
        g_xx, g_yy = -(a * a * ga + a * b * gb + b * b * gc), -(b * b * ga + b * c * gb + c * c * gc)
        g_xy = -(a * b * ga + HALF * (a * c + b * b) * gb + b * c * gc)

        g_x = lens_map[0] * splat_grads[at, X] + lens_map[2] * splat_grads[at, Y]
        g_y = lens_map[1] * splat_grads[at, X] + lens_map[3] * splat_grads[at, Y]
        g_z, torque = splat_grads[at, DEPTH], (ZERO, ZERO, ZERO)
        for index in range(3):
            axis = axes[index]
            u, v = _on_screen(axis, slope, inverse_z, lens_map)
            g_u, g_v = TWO * (g_xx * u + g_xy * v), TWO * (g_xy * u + g_yy * v)
            grads[at, LOG_SCALES + index] = g_u * u + g_v * v
            g_z -= (g_u * u + g_v * v) * inverse_z
            pull_x = (lens_map[0] * g_u + lens_map[2] * g_v) * inverse_z
            pull_y = (lens_map[1] * g_u + lens_map[3] * g_v) * inverse_z
            pull_z = -(slope[0] * pull_x + slope[1] * pull_y)
            g_x -= pull_x * axis[2] if slope[0] == x else ZERO
            g_y -= pull_y * axis[2] if slope[1] == y else ZERO
            torque = (
                torque[0] + axis[1] * pull_z - axis[2] * pull_y,
                torque[1] + axis[2] * pull_x - axis[0] * pull_z,
                torque[2] + axis[0] * pull_y - axis[1] * pull_x,
            )
        g_local = g_x * inverse_z, g_y * inverse_z, g_z - (g_x * x + g_y * y) * inverse_z
        grads[at, MEANS], grads[at, MEANS + 1], grads[at, MEANS + 2] = _to_world(lens, g_local)

        # A torque t turns q along the quaternion product (0, t) * q.
        tx, ty, tz = _to_world(lens, torque)
        qw, qx, qy, qz = quat
        k = TWO / max(qw * qw + qx * qx + qy * qy + qz * qz, F(1e-24))
        grads[at, QUATS], grads[at, QUATS + 1] = -k * (tx * qx + ty * qy + tz * qz), k * (tx * qw + ty * qz - tz * qy)
        grads[at, QUATS + 2], grads[at, QUATS + 3] = (
            k * (ty * qw + tz * qx - tx * qz),
            k * (tz * qw + tx * qy - ty * qx),
        )

        grads[at, OPACITY_LOGIT] = splat_grads[at, OPACITY] * splats[at, OPACITY] * (ONE - splats[at, OPACITY])
        fill_basis(basis, terms, offset[0], offset[1], offset[2])
        red = splat_grads[at, RED] if splats[at, RED] > 0 else ZERO
        green = splat_grads[at, GREEN] if splats[at, GREEN] > 0 else ZERO
        blue = splat_grads[at, BLUE] if splats[at, BLUE] > 0 else ZERO
        for term in range(terms):
            grads[at, np.uint32(SH + 3 * term)] = red * basis[term]
            grads[at, np.uint32(SH + 3 * term + 1)] = green * basis[term]
            grads[at, np.uint32(SH + 3 * term + 2)] = blue * basis[term]
