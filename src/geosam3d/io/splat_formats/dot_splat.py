"""The .splat format of antimatter15's viewer: 32 bytes a Gaussian, no header, base colour only."""

from pathlib import Path

import numpy as np

from geosam3d.core.gaussians import Gaussians
from geosam3d.io.splat_formats.conversions import (
    base_harmonic,
    blank,
    blocks,
    logits_of,
    logs_of,
    to_bytes,
    unit_quats,
    without_nan,
)
from geosam3d.io.splat_formats.guards import Damaged, Unusable, check_count

_ROW = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("quat", "u1", 4)])


def read(path: Path) -> Gaussians:
    size = path.stat().st_size
    if not size or size % _ROW.itemsize:
        raise Damaged(f"its {size:,} bytes are not a whole number of {_ROW.itemsize}-byte Gaussians")
    check_count(size // _ROW.itemsize, size)
    g = blank(size // _ROW.itemsize, 1)
    with path.open("rb") as file:
        for rows in blocks(len(g)):
            records = np.fromfile(file, _ROW, rows.stop - rows.start)
            if (records["scale"] < 0).any(1).mean() > 0.5:  # the one sign of another format that there is
                raise Unusable("is not a .splat file: its scales are negative. Check its suffix, or export it again.")
            g.means[rows], g.log_scales[rows] = records["mean"], logs_of(records["scale"])
            g.quats[rows] = records["quat"] / 127.5 - 1
            g.sh[rows, 0] = base_harmonic(records["rgba"][:, :3] / 255)
            g.opacity_logits[rows] = logits_of(records["rgba"][:, 3] / 255)
    return g


def write(path: Path, gaussians: Gaussians) -> None:
    with path.open("wb") as file:
        for rows in blocks(len(gaussians)):
            g = without_nan(gaussians[rows])
            records = np.empty(len(g), _ROW)
            records["mean"], records["scale"] = g.means, g.scales
            records["rgba"] = to_bytes(255 * np.column_stack([g.colors, g.opacities]))
            # Bytes that were read from this format are a little off unit length, and go back as they came.
            steps = (g.quats + 1) * 127.5
            as_read = (np.abs(steps - np.rint(steps)) < 1e-4).all(1) & (abs(np.linalg.norm(g.quats, axis=1) - 1) < 0.02)
            records["quat"] = to_bytes(np.where(as_read[:, None], steps, (unit_quats(g.quats) + 1) * 127.5))
            file.write(records.tobytes())
