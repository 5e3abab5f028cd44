"""Uploading, following and cancelling a reconstruction."""

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse

from geosam3d.app.errors import Refusal
from geosam3d.app.routes.context import TheLibrary, TheStudio
from geosam3d.app.schema import JobInfo, JobRequest
from geosam3d.app.worker import preview_path

router = APIRouter(prefix="/jobs")


@router.post("")
def create(request: JobRequest, studio: TheStudio, library: TheLibrary) -> JobInfo:
    """The job joins the queue once its last file has arrived."""
    return studio.jobs.describe(studio.jobs.create(library, request))


@router.put("/{job}/files/{index}")
async def upload(job: str, index: int, request: Request, studio: TheStudio, library: TheLibrary) -> None:
    found = studio.jobs.get(library, job)
    if found.uploads is None:
        raise Refusal(409, "The demo clip needs no upload.")
    await found.uploads.receive(index, request.stream())
    studio.jobs.queue_if_ready(found)


@router.get("/{job}")
def follow(job: str, studio: TheStudio, library: TheLibrary) -> JobInfo:
    return studio.jobs.describe(studio.jobs.get(library, job))


@router.get("/{job}/previews/{number}", response_class=FileResponse)
def preview(job: str, number: int, studio: TheStudio, library: TheLibrary) -> FileResponse:
    if not (path := preview_path(studio.jobs.get(library, job).folder, number)).exists():
        raise Refusal(404, "There is no such preview yet.")
    return FileResponse(path, media_type="application/octet-stream")


@router.delete("/{job}")
def cancel(job: str, studio: TheStudio, library: TheLibrary) -> None:
    studio.jobs.discard(studio.jobs.get(library, job))
