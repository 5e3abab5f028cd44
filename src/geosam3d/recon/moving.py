"""Gaussians in other coordinates."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import Gaussians
from geosam3d.recon.sfm.upright import Similarity
from geosam3d.render.harmonics import fill_basis


def moved(gaussians: Gaussians, to: Similarity) -> Gaussians:
    """Gaussians that look through `to.camera(camera)` as these do through `camera`."""
    w, x, y, z = Rotation.from_matrix(to.rotation).as_quat(scalar_first=True)
    product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
    # Turned harmonics are a mix of the same harmonics, which enough directions pin down exactly.
    directions, terms = np.random.default_rng(0).normal(size=(64, 3)), gaussians.sh.shape[1]
    mix = np.linalg.lstsq(_basis(directions @ to.rotation.T, terms), _basis(directions, terms))[0]
    return replace(
        gaussians,
        means=to.points(gaussians.means),
        log_scales=gaussians.log_scales + np.log(to.scale),
        quats=gaussians.quats @ product.T,
        sh=mix.astype(np.float32) @ gaussians.sh,
    )


def _basis(directions: Array, terms: int) -> Array:
    basis = np.empty((terms, len(directions)))
    fill_basis.py_func(basis, terms, *directions.T)  # type: ignore[attr-defined]
    return basis.T
