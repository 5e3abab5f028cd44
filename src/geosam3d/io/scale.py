"""The user's known length, kept in the scene as the number of metres in one of its units."""

import math
from numbers import Real

from pydantic import BaseModel, Field

from geosam3d.core.errors import InputError
from geosam3d.io.atomic import OVERWRITE, write_text
from geosam3d.io.store import SceneStore

SCALE = "scale.json"


class _Scale(BaseModel):
    metres_per_unit: float = Field(gt=0, allow_inf_nan=False)
    gaussians_key: str  # a scene that is rebuilt in the same folder has other units


def read_scale(store: SceneStore) -> float | None:
    if not store.path(SCALE).exists():
        return None
    with store.reading(SCALE, "Delete it, and give the known length again.") as path:
        scale = _Scale.model_validate_json(path.read_bytes())
    return scale.metres_per_unit if scale.gaussians_key == store.manifest.gaussians_key else None


def write_scale(store: SceneStore, metres: float, units: float, overwrite: bool) -> float:
    """Record that a length of `units` in the scene is `metres` long."""
    if not (isinstance(metres, Real) and math.isfinite(metres) and metres > 0):
        raise InputError(f"{metres!r} cannot be a length. Give a number of metres above zero, as in 0.12.")
    if not (units > 0 and 1e-12 < metres / units < 1e12):
        raise InputError("That length is next to nothing in the scene, or in metres. Measure something larger.")
    if not overwrite and read_scale(store):
        raise InputError(f"The scene already has a known length. Keep it, or {OVERWRITE}.")
    scale = _Scale(metres_per_unit=metres / units, gaussians_key=store.manifest.gaussians_key)
    write_text(store.path(SCALE), scale.model_dump_json(indent=1))
    return scale.metres_per_unit


def clear_scale(store: SceneStore) -> None:
    try:
        store.path(SCALE).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot delete {store.path(SCALE)}: {error.strerror}. Check its permissions.") from error
