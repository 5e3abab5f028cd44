"""Uploading, following and cancelling a reconstruction."""

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse

from geosam3d.app.errors import Refusal
from geosam3d.app.routes.context import TheLibrary, TheState
from geosam3d.app.schema import JobInfo, JobRequest
from geosam3d.app.worker import preview_path

router = APIRouter(prefix="/jobs")


@router.post("")
def create(request: JobRequest, state: TheState, library: TheLibrary) -> JobInfo:
    """The job joins the queue once its last file has arrived."""
    return state.jobs.describe(state.jobs.create(library, request))


@router.put("/{job}/files/{index}")
async def upload(job: str, index: int, request: Request, state: TheState, library: TheLibrary) -> None:
    found = state.jobs.get(library, job)
    if found.uploads is None:
        raise Refusal(409, "The demo clip needs no upload.")
    await found.uploads.receive(index, request.stream())
    state.jobs.queue_if_ready(found)


@router.get("/{job}")
def follow(job: str, state: TheState, library: TheLibrary) -> JobInfo:
    return state.jobs.describe(state.jobs.get(library, job))


@router.get("/{job}/previews/{number}", response_class=FileResponse)
def preview(job: str, number: int, state: TheState, library: TheLibrary) -> FileResponse:
    if not (path := preview_path(state.jobs.get(library, job).folder, number)).exists():
        raise Refusal(404, "There is no such preview yet.")
    return FileResponse(path, media_type="application/octet-stream")


@router.delete("/{job}")
def cancel(job: str, state: TheState, library: TheLibrary) -> None:
    state.jobs.discard(state.jobs.get(library, job))
