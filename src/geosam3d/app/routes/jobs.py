"""Uploading, following and cancelling a reconstruction."""

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from starlette.requests import ClientDisconnect

from geosam3d.app.errors import Refusal
from geosam3d.app.routes.context import RATE_LIMITED, TheLibrary, TheState
from geosam3d.app.schema import EarlyObject, JobInfo, JobRequest
from geosam3d.app.uploads import CUT_OFF
from geosam3d.app.worker import preview_path

router = APIRouter(prefix="/jobs")


@router.post("")
def create(request: JobRequest, state: TheState, library: TheLibrary) -> JobInfo:
    """The job joins the queue once its last file has arrived."""
    return state.jobs.describe(state.jobs.create(library, request))


@router.put("/{job}/files/{index}")
async def upload(job: str, index: int, request: Request, state: TheState, library: TheLibrary) -> None:
    found = state.jobs.get(library, job)
    if found.uploads is None or found.state != "uploading":
        raise Refusal(409, found.error or "This reconstruction has all its files.")
    try:
        await found.uploads.receive(index, request.stream())
    except ClientDisconnect:
        await run_in_threadpool(found.stop, CUT_OFF)
        raise
    state.jobs.queue_if_ready(found)


@router.get("/{job}")
def follow(job: str, state: TheState, library: TheLibrary) -> JobInfo:
    return state.jobs.follow(library, job)


@router.get("/{job}/frames/{frame}", response_class=Response, dependencies=[RATE_LIMITED])
def early_picture(job: str, frame: int, state: TheState, library: TheLibrary) -> Response:
    frames = state.jobs.get(library, job).frames
    if frames is None or not 0 <= frame < len(frames):
        raise Refusal(404, "This reconstruction has no such frame to show.")
    return Response(frames[frame], media_type="image/jpeg")


@router.post("/{job}/objects", dependencies=[RATE_LIMITED])
def mark(job: str, early: EarlyObject, state: TheState, library: TheLibrary) -> list[EarlyObject]:
    """Add, rename or take back an object that will be made once the scene is ready."""
    found = state.jobs.get(library, job)
    found.mark(early)
    return list(found.early.values())


@router.get("/{job}/previews/{number}", response_class=FileResponse)
def preview(job: str, number: int, state: TheState, library: TheLibrary) -> FileResponse:
    if not (path := preview_path(state.jobs.get(library, job).folder, number)).exists():
        raise Refusal(404, "There is no such preview yet.")
    return FileResponse(path, media_type="application/octet-stream")


@router.delete("/{job}")
def cancel(job: str, state: TheState, library: TheLibrary) -> None:
    state.jobs.discard(state.jobs.get(library, job))
