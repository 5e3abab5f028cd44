"""The start page: what can be uploaded, and the scenes that there are."""

from fastapi import APIRouter, Response

import geosam3d as gs
from geosam3d.app import pictures
from geosam3d.app.routes.context import RATE_LIMITED, TheLibrary, TheState
from geosam3d.app.schema import Config, ExportChoice, Shelf
from geosam3d.app.uploads import SUFFIXES

router = APIRouter()


@router.get("/config")
def config(state: TheState) -> Config:
    limits = state.settings.limits
    return Config(
        suffixes=SUFFIXES,
        upload_megabytes=limits.upload_megabytes,
        presets=list(limits.presets),
        keep_minutes=limits.keep_minutes,
        exports=[ExportChoice(key=kind.key, label=kind.label, suffix=kind.suffix) for kind in gs.EXPORT_KINDS.values()],
    )


@router.get("/scenes")
def shelf(state: TheState, library: TheLibrary) -> Shelf:
    jobs = [state.jobs.describe(job) for job in state.jobs.of(library) if job.state != "done"]
    return Shelf(scenes=library.cards(), jobs=jobs)


@router.get("/scenes/{scene}/cover", response_class=Response, dependencies=[RATE_LIMITED])
def cover(scene: str, state: TheState, library: TheLibrary) -> Response:
    picture = pictures.cover(state.open_scene(library.folder(scene)))
    return Response(picture, media_type="image/jpeg", headers={"cache-control": "private, max-age=600"})


@router.delete("/scenes/{scene}")
def remove(scene: str, state: TheState, library: TheLibrary) -> None:
    state.remove(library, scene)
