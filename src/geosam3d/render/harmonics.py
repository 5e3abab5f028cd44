"""Real spherical harmonics up to degree 3, in the order and with the signs that splat files use."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import SH_DC
from geosam3d.core.parallel import inlined

F = np.float32


@inlined
def fill_basis(basis: Array, terms: int, x: float, y: float, z: float) -> None:
    """Write the first `terms` harmonics of the direction (x, y, z), of any length, into `basis`."""
    basis[0] = SH_DC
    if terms == 1:
        return
    length = np.sqrt(x * x + y * y + z * z)
    x, y, z = x / length, y / length, z / length
    basis[1], basis[2], basis[3] = F(-0.48860251) * y, F(0.48860251) * z, F(-0.48860251) * x
    if terms == 4:
        return
    xx, yy, zz = x * x, y * y, z * z
    basis[4], basis[5] = F(1.09254843) * x * y, F(-1.09254843) * y * z
    basis[6] = F(0.31539157) * (zz + zz - xx - yy)
    basis[7], basis[8] = F(-1.09254843) * x * z, F(0.54627422) * (xx - yy)
    if terms == 9:
        return
    basis[9], basis[10] = -0.59004359 * y * (3 * xx - yy), 2.89061144 * x * y * z
    basis[11] = -0.45704580 * y * (4 * zz - xx - yy)
    basis[12] = 0.37317633 * z * (2 * zz - 3 * xx - 3 * yy)
    basis[13] = -0.45704580 * x * (4 * zz - xx - yy)
    basis[14], basis[15] = 1.44530572 * z * (xx - yy), -0.59004359 * x * (xx - 3 * yy)
