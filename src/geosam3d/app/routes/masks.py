"""All that follows from one mask. Its key follows the mask, so browsers may keep the answers."""

from typing import Literal

import numpy as np
from fastapi import APIRouter, Response

from geosam3d.app import pictures
from geosam3d.app.routes.context import RATE_LIMITED, TheWorkspace
from geosam3d.app.schema import Observed, OutlinePath, Size, Vector
from geosam3d.app.viewer import prism

router = APIRouter(prefix="/scenes/{scene}/masks/{key}", dependencies=[RATE_LIMITED])
_FOLLOWS_KEY = {"cache-control": "private, max-age=86400, immutable"}


@router.get("/outlines/{frame}")
def outline(key: str, frame: int, workspace: TheWorkspace, response: Response) -> OutlinePath:
    response.headers.update(_FOLLOWS_KEY)
    return OutlinePath(path=pictures.outline(workspace.scene, workspace.selection(key), frame))


@router.get("/thumbnail", response_class=Response)
def thumbnail(key: str, workspace: TheWorkspace) -> Response:
    return Response(pictures.thumbnail(workspace.scene, workspace.selection(key)), 200, _FOLLOWS_KEY, "image/png")


@router.get("/observed")
def observed(key: str, workspace: TheWorkspace, response: Response) -> Observed:
    response.headers.update(_FOLLOWS_KEY)
    coverage = workspace.scene.export.observed(workspace.selection(key))
    return Observed(sentence=str(coverage) if coverage else None)


@router.get("/corners")
def corners(key: str, workspace: TheWorkspace, response: Response) -> list[Vector]:
    """Of an upright prism round every one of its Gaussians."""
    response.headers.update(_FOLLOWS_KEY)
    return prism(workspace.scene.gaussians.means[workspace.selection(key).mask], workspace.scene.up)


@router.get("/sizes")
def sizes(key: str, workspace: TheWorkspace) -> list[Size]:
    """Not to be kept, since the server holds the other sizes only for a while after it has named them."""
    return workspace.sizes(key)


@router.get("/values/{kind}", response_class=Response)
def values(key: str, kind: Literal["bits", "distance", "confidence"], workspace: TheWorkspace) -> Response:
    """A bit for each Gaussian, the lowest first, or a byte for each."""
    selection = workspace.selection(key)
    if kind == "bits":
        content = np.packbits(selection.mask, bitorder="little").tobytes()
    elif kind == "distance":
        content = pictures.distance_codes(workspace.scene, selection)
    else:
        content = pictures.as_codes(selection.probability)
    return Response(content, 200, _FOLLOWS_KEY, "application/octet-stream")
