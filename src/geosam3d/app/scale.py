"""A scene's scale: setting it from a real length, which never replaces an earlier one unasked."""

from contextlib import suppress

import numpy as np

import geosam3d as gs
from geosam3d.app import schema
from geosam3d.app.errors import Refusal
from geosam3d.app.history import STALE, SavedObjects

WOULD_REPLACE = 412  # the status by which the page knows to ask


def metres_per_unit(scene: "gs.Scene") -> float | None:
    """A damaged record counts as none, so that it can be replaced."""
    with suppress(gs.GeoSamError):
        return scene.export.metres_per_unit
    return None


def set_scale(scene: "gs.Scene", entries: SavedObjects, request: schema.ScaleRequest) -> None:
    export, span = scene.export, request.span
    if isinstance(span, schema.Height):
        if span.name not in entries:
            raise Refusal(409, STALE)
        selection = entries[span.name].selection
        _check_may_replace(scene, request, export.box(selection, metres=False).size[2])
        export.set_height(selection, request.metres, overwrite=True)
    else:
        _check_may_replace(scene, request, float(np.linalg.norm(np.subtract(span.start, span.end))))
        export.set_distance(span.start, span.end, request.metres, overwrite=True)


def _check_may_replace(scene: "gs.Scene", request: schema.ScaleRequest, units: float) -> None:
    if (known := metres_per_unit(scene)) and not request.replace:
        before, after = _length(known * units), _length(request.metres)
        if before != after:
            raise Refusal(WOULD_REPLACE, f"By the scene's scale, this is {before}. Make it {after}, for every export?")


def _length(metres: float) -> str:
    number = np.format_float_positional(100 * metres, precision=3, fractional=False, trim="-")
    return f"{number} cm"
