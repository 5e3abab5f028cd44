"""What the page asks for by itself, which must never use up a visitor's time."""

from fastapi import APIRouter

from geosam3d.app import pictures
from geosam3d.app.marks import frame_of
from geosam3d.app.routes.context import IF_TIME_IS_SPARE, TheWorkspace
from geosam3d.app.schema import Draw, OutlinePath, Task

router = APIRouter(prefix="/scenes/{scene}")


@router.get("/task")
def task(workspace: TheWorkspace) -> Task | None:
    """What a slow request is waiting for, such as a download."""
    return workspace.activity.task


@router.post("/rehearsals", dependencies=[IF_TIME_IS_SPARE])
def rehearse(draw: Draw, workspace: TheWorkspace) -> OutlinePath:
    """The outline that a mark would give, in the view that it is drawn on."""
    return OutlinePath(path=pictures.outline(workspace.scene, workspace.rehearse(draw), frame_of(draw.mark)))
