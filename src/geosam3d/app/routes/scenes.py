"""An open scene: its Gaussians, frames and objects."""

from contextlib import suppress
from typing import Literal

import numpy as np
from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

import geosam3d as gs
from geosam3d.app import pictures
from geosam3d.app.library import title_of
from geosam3d.app.routes.context import RATE_LIMITED, TheWorkspace
from geosam3d.app.schema import (
    Download,
    Edited,
    EditRequest,
    ExportRequest,
    Objects,
    Observed,
    OutlinePath,
    Recolor,
    Rename,
    SceneInfo,
    SetCategory,
    Suggestion,
)

router = APIRouter(prefix="/scenes/{scene}", dependencies=[RATE_LIMITED])
_BYTES = "application/octet-stream"
_FOLLOWS_KEY = {"cache-control": "private, max-age=86400, immutable"}


@router.get("")
def describe(workspace: TheWorkspace) -> SceneInfo:
    return workspace.describe()


@router.post("/prepare")
def prepare(workspace: TheWorkspace) -> None:
    """Answers once a click would be quick."""
    workspace.prepare()


@router.get("/splat", response_class=FileResponse)
def splat(workspace: TheWorkspace) -> FileResponse:
    return FileResponse(workspace.splat(), media_type=_BYTES)


@router.get("/frames/{frame}", response_class=Response)
def picture(frame: int, workspace: TheWorkspace) -> Response:
    return Response(workspace.frames[frame], media_type="image/jpeg")


@router.get("/objects")
def objects(workspace: TheWorkspace) -> Objects:
    return workspace.objects()


@router.post("/edits")
def edit(request: EditRequest, workspace: TheWorkspace) -> Edited:
    objects, traced = workspace.edit(request), None
    key = next((each.key for each in objects.objects if each.name == objects.touched), None)
    if key and request.frame is not None and not isinstance(request.edit, Rename | SetCategory | Recolor):
        with suppress(gs.GeoSamError):  # the edit is saved, even if this frame has no camera
            traced = OutlinePath(path=pictures.outline(workspace.scene, workspace.selection(key), request.frame))
    return Edited(**dict(objects), outline=traced)


@router.get("/suggestions")
def suggestions(workspace: TheWorkspace, names: bool = False) -> list[Suggestion]:
    return workspace.suggestions(names)


@router.get("/masks/{key}/outlines/{frame}")
def outline(key: str, frame: int, workspace: TheWorkspace, response: Response) -> OutlinePath:
    response.headers.update(_FOLLOWS_KEY)
    return OutlinePath(path=pictures.outline(workspace.scene, workspace.selection(key), frame))


@router.get("/masks/{key}/thumbnail", response_class=Response)
def thumbnail(key: str, workspace: TheWorkspace) -> Response:
    return Response(pictures.thumbnail(workspace.scene, workspace.selection(key)), 200, _FOLLOWS_KEY, "image/png")


@router.get("/masks/{key}/observed")
def observed(key: str, workspace: TheWorkspace, response: Response) -> Observed:
    response.headers.update(_FOLLOWS_KEY)
    coverage = workspace.scene.export.observed(workspace.selection(key))
    return Observed(sentence=str(coverage) if coverage else None)


@router.get("/masks/{key}/values/{kind}", response_class=Response)
def values(key: str, kind: Literal["bits", "distance", "confidence"], workspace: TheWorkspace) -> Response:
    """A bit for each Gaussian, the lowest first, or a byte for each."""
    selection = workspace.selection(key)
    if kind == "bits":
        content = np.packbits(selection.mask, bitorder="little").tobytes()
    elif kind == "distance":
        content = pictures.distance_codes(workspace.scene, selection)
    else:
        content = pictures.as_codes(selection.probability)
    return Response(content, 200, _FOLLOWS_KEY, _BYTES)


@router.post("/downloads")
def export(request: ExportRequest, workspace: TheWorkspace) -> Download:
    return workspace.downloads.make(request, title_of(workspace.scene.folder))


@router.get("/downloads/{download}", response_class=FileResponse)
def download(download: str, workspace: TheWorkspace) -> FileResponse:
    path = workspace.downloads[download]
    return FileResponse(path, media_type=_BYTES, filename=path.name)
