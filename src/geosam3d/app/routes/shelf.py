"""The start page: what can be uploaded, and the scenes that there are."""

from fastapi import APIRouter, Response

import geosam3d as gs
from geosam3d.app import pictures
from geosam3d.app.notes import Notes
from geosam3d.app.routes.context import RATE_LIMITED, TheLibrary, TheState
from geosam3d.app.schema import Config, ExportChoice, Retitle, Shelf
from geosam3d.core.names import as_category

router = APIRouter()


@router.get("/config")
def config(state: TheState) -> Config:
    limits = state.settings.limits
    return Config(
        upload_megabytes=limits.upload_megabytes,
        presets=list(limits.presets),
        keep_minutes=limits.keep_minutes,
        exports=[
            ExportChoice(key=kind.key, label=kind.label, suffix=kind.suffix, needs_objects=kind.needs_objects())
            for kind in gs.EXPORT_KINDS.values()
        ],
    )


@router.get("/scenes")
def shelf(state: TheState, library: TheLibrary) -> Shelf:
    jobs = {job.id: state.jobs.describe(job) for job in state.jobs.of(library) if job.state != "done"}
    return Shelf(scenes=[card for card in library.cards() if card.id not in jobs], jobs=list(jobs.values()))


@router.get("/scenes/{scene}/cover", response_class=Response, dependencies=[RATE_LIMITED])
def cover(scene: str, state: TheState, library: TheLibrary) -> Response:
    picture = pictures.cover(state.open_scene(library.folder(scene)))
    return Response(picture, media_type="image/jpeg", headers={"cache-control": "private, max-age=600"})


@router.patch("/scenes/{scene}")
def retitle(scene: str, request: Retitle, library: TheLibrary) -> None:
    """Its folder keeps its name, and so do its links."""
    if not (title := as_category(request.title)):
        raise gs.GeoSamError("A scene's name cannot be empty. Type one.")
    Notes.update(library.folder(scene), title=title)


@router.delete("/scenes/{scene}")
def remove(scene: str, state: TheState, library: TheLibrary) -> None:
    state.remove(library, scene)
