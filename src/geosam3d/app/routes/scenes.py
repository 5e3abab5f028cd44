"""An open scene: its Gaussians, frames, objects and scale."""

from contextlib import suppress

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

import geosam3d as gs
from geosam3d.app import pictures, schema
from geosam3d.app.marks import click_at, frame_of
from geosam3d.app.picking import point_under
from geosam3d.app.routes.context import RATE_LIMITED, TheWorkspace
from geosam3d.app.scale import set_scale
from geosam3d.app.viewer import vector

router = APIRouter(prefix="/scenes/{scene}", dependencies=[RATE_LIMITED])


@router.get("")
def describe(workspace: TheWorkspace) -> schema.SceneInfo:
    return workspace.describe()


@router.post("/prepare")
def prepare(workspace: TheWorkspace) -> None:
    """Answers once a click would be quick."""
    workspace.prepare()


@router.get("/splat", response_class=FileResponse)
def splat(workspace: TheWorkspace) -> FileResponse:
    return FileResponse(workspace.splat(), media_type="application/octet-stream")


@router.get("/frames/{frame}", response_class=Response)
def picture(frame: int, workspace: TheWorkspace) -> Response:
    return Response(workspace.frames[frame], media_type="image/jpeg")


@router.get("/objects")
def objects(workspace: TheWorkspace) -> schema.Objects:
    return workspace.objects()


@router.post("/edits")
def edit(request: schema.EditRequest, workspace: TheWorkspace) -> schema.Edited:
    objects, traced = workspace.edit(request), None
    key = next((each.key for each in objects.objects if each.name == objects.touched), None)
    keeps_mask = isinstance(request.edit, schema.Rename | schema.SetCategory | schema.Recolor)
    if key and request.frame is not None and not keeps_mask:
        with suppress(gs.GeoSamError):  # the edit is saved, even if this frame has no camera
            traced = schema.OutlinePath(path=pictures.outline(workspace.scene, workspace.selection(key), request.frame))
    return schema.Edited(**dict(objects), outline=traced)


@router.get("/suggestions")
def suggestions(workspace: TheWorkspace, names: bool = False) -> schema.Suggestions:
    return workspace.suggestions(names)


@router.post("/points")
def point(draw: schema.Draw, workspace: TheWorkspace) -> schema.Vector:
    """Where a click lies in the scene, to measure from."""
    scene, drawn = workspace.scene, None
    if draw.shown != "all" and isinstance(draw.mark.on, schema.Viewpoint) and draw.name in workspace.entries:
        drawn = scene.gaussians[workspace.entries[draw.name].selection.mask == (draw.shown == "object")]
    if (position := point_under(scene, click_at(scene, frame_of(draw.mark), draw.mark.points[0]), drawn)) is None:
        raise gs.GeoSamError("There is nothing to measure from there. Click on a surface.")
    return vector(position)


@router.post("/scale")
def scale(request: schema.ScaleRequest, workspace: TheWorkspace) -> schema.Objects:
    with workspace.activity.watching():
        set_scale(workspace.scene, workspace.entries, request)
    return workspace.objects()


@router.delete("/scale")
def clear_scale(workspace: TheWorkspace) -> schema.Objects:
    workspace.scene.export.clear_scale()
    return workspace.objects()
