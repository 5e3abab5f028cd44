"""A scene's exports. Only starting one needs time in hand: what was made can always be followed and fetched."""

from functools import partial

from fastapi import APIRouter
from fastapi.responses import FileResponse

from geosam3d.app.routes.context import RATE_LIMITED, TheLibrary, TheState, TheWorkspace
from geosam3d.app.schema import ExportInfo, ExportRequest

router = APIRouter(prefix="/scenes/{scene}/exports")


@router.post("", dependencies=[RATE_LIMITED])
def start_export(
    scene: str, request: ExportRequest, workspace: TheWorkspace, state: TheState, library: TheLibrary
) -> ExportInfo:
    return state.exports.create(library.exports(scene), workspace, request, partial(state.charge, library))


@router.get("")
def exports(scene: str, state: TheState, library: TheLibrary) -> list[ExportInfo]:
    return state.exports.on(library.exports(scene))


@router.get("/{export}", response_class=FileResponse)
def download(scene: str, export: str, state: TheState, library: TheLibrary) -> FileResponse:
    path = state.exports.file(library.exports(scene), export)
    return FileResponse(path, media_type="application/octet-stream", filename=path.name)


@router.delete("/{export}")
def remove_export(scene: str, export: str, state: TheState, library: TheLibrary) -> None:
    """Cancel it, or delete its file."""
    state.exports.remove(library.exports(scene), export)
