"""What a request is about, as parameters that a route can ask for."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request

from geosam3d.app.library import Library
from geosam3d.app.state import ServerState
from geosam3d.app.workspace import Workspace


async def _state(request: Request) -> ServerState:
    state: ServerState = request.app.state.state
    return state


TheState = Annotated[ServerState, Depends(_state)]


async def _library(request: Request, state: TheState) -> Library:
    return state.library(request.state.visitor)


TheLibrary = Annotated[Library, Depends(_library)]


async def _turn(state: TheState, library: TheLibrary) -> AsyncIterator[None]:
    async with state.turn(library):
        yield


RATE_LIMITED = Depends(_turn, scope="function")  # the turn ends before the answer is sent, so a slow line costs nothing


async def _unasked_turn(state: TheState, library: TheLibrary) -> AsyncIterator[None]:
    async with state.turn(library, is_unasked=True):
        yield


IF_TIME_IS_SPARE = Depends(_unasked_turn, scope="function")


def _workspace(scene: str, state: TheState, library: TheLibrary) -> Workspace:
    return state.workspace(library.folder(scene))


TheWorkspace = Annotated[Workspace, Depends(_workspace)]
