"""A finished scene, before it is stored."""

from dataclasses import dataclass
from pathlib import Path

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.gaussians import Gaussians
from geosam3d.core.report import QualityReport
from geosam3d.io.atomic import save_arrays
from geosam3d.io.manifest import Manifest
from geosam3d.io.ply import write_ply
from geosam3d.io.source import Source
from geosam3d.io.store import EXPOSURE, FOOTAGE, GAUSSIANS, POSES, gaussians_key
from geosam3d.recon.fit.exposure import Exposure
from geosam3d.recon.sfm.result import Poses
from geosam3d.render.project import NEAR

MIN_DEPTH = 3 * float(NEAR)


def check_scale(depth: float) -> float:
    """The median `depth` of a scene's views, if the renderer can draw what lies there."""
    if depth < MIN_DEPTH:
        raise InputError(
            f"The source is too small in its own units: its views are {depth:.2g} deep, and drawing needs "
            f"{MIN_DEPTH:.2g} or more. Scale it up, by 100 say."
        )
    return depth


@dataclass(frozen=True, eq=False)
class Reconstruction:
    gaussians: Gaussians
    poses: Poses
    up: Array  # (3,) of unit length
    scale: float  # the median depth of the views
    seconds: dict[str, float]  # by stage
    exposure: Exposure | None = None  # like the report, only where the Gaussians were fitted here
    report: QualityReport | None = None

    def write(self, folder: Path, source: Source, recipe: str, preset: str, hold_out: int) -> Manifest:
        """Write every file of the scene but the manifest, which is returned."""
        write_ply(folder / GAUSSIANS, self.gaussians)
        self.poses.save(folder / POSES)
        if self.exposure:
            save_arrays(folder / EXPOSURE, vars(self.exposure))
        return Manifest(
            source=source.name,
            recipe=recipe,
            preset=preset,
            hold_out=hold_out,
            footage=source.footage.store(folder / FOOTAGE).relative_to(folder).as_posix() if source.footage else None,
            gaussians_key=gaussians_key(self.gaussians),
            report=self.report,
            seconds=self.seconds,
            up=self.up.tolist(),
            scale=self.scale,
        )
