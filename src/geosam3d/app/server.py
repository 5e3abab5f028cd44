"""The web application, and running it."""

import html
import mimetypes
import socket
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

import geosam3d as gs
from geosam3d.app.errors import Refusal
from geosam3d.app.guard import Guard
from geosam3d.app.library import Library
from geosam3d.app.routes import exports, hints, jobs, masks, scenes, shelf
from geosam3d.app.schema import Problem
from geosam3d.app.settings import Settings
from geosam3d.app.state import ServerState
from geosam3d.app.uploads import CUT_OFF
from geosam3d.app.wording import for_the_page, invalid_request

PAGE = Path(__file__).parent / "static"
USUAL_PORT = 7861


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.state = ServerState(settings)
        try:
            yield
        finally:
            app.state.state.close()

    async def explain(request: Request, error: Exception) -> JSONResponse:
        status, message = _in_plain_words(error)
        hidden = [settings.library] if settings.public_url else []
        return JSONResponse({"message": for_the_page(message, *hidden)}, status)

    # FastAPI's own documentation pages would load scripts from a CDN.
    app = FastAPI(title="GeoSAM-3D", lifespan=lifespan, openapi_url=None, responses={"4XX": {"model": Problem}})
    app.add_middleware(Guard, settings=settings)
    for kind in (gs.GeoSamError, RequestValidationError, ClientDisconnect, OSError, Exception):
        app.add_exception_handler(kind, explain)
    for resource in (shelf, jobs, scenes, masks, hints, exports):
        app.include_router(resource.router, prefix="/api")
    if PAGE.is_dir():
        mimetypes.add_type("text/javascript", ".js")  # the Windows registry may say otherwise
        app.mount("/", StaticFiles(directory=PAGE, html=True))
    return app


def serve(settings: Settings, port: int | None, scene: Path | None, open_browser: bool) -> None:
    """Print the app's address, and serve it until interrupted."""
    if not (PAGE / "index.html").is_file():
        raise gs.GeoSamError(
            "The app's page is missing: npm, which needs its registry, could not build it when geosam3d was installed. "
            "Install geosam3d again from a wheel, or with pip install -v to see why."
        )
    try:
        settings.library.mkdir(parents=True, exist_ok=True)
        folder = scene and gs.Scene.open(scene, device="cpu").folder
        route = f"#/scene/{quote(Library(settings.library).link(folder))}" if folder else ""
    except OSError as error:
        raise gs.GeoSamError(
            f"Cannot write in {settings.library}: {error.strerror}. Give another --library."
        ) from error
    with _listen(settings.host, port) as listener, TemporaryDirectory(prefix="geosam3d-") as private:
        host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
        local = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        address = f"{(settings.public_url or local).rstrip('/')}/{f'?token={settings.token}' if settings.token else ''}"
        print(address + route, flush=True)
        if open_browser:
            webbrowser.open(_page_leading_to(address + route, Path(private)))
        config = uvicorn.Config(create_app(settings), log_level="warning", ws="none", timeout_graceful_shutdown=3)
        uvicorn.Server(config).run([listener])


def _page_leading_to(address: str, folder: Path) -> str:
    """The browser gets a file, because any user of the machine can read its command line, and so a token in it."""
    page = folder / "open.html"
    page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(address)}">', encoding="utf-8")
    return page.as_uri()


def _listen(host: str, port: int | None) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return _listen(host, 0)
        raise gs.GeoSamError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port or --host."
        ) from error
    # Connections inherit this. Without it, each small answer waits 40 ms for the browser's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _in_plain_words(error: Exception) -> tuple[int, str]:
    match error:
        case gs.GeoSamError():
            return error.status if isinstance(error, Refusal) else 400, str(error)
        case RequestValidationError():
            return 422, invalid_request(error.errors())
        case ClientDisconnect():
            return 400, CUT_OFF
        case OSError():
            return 500, f"The app cannot use its files: {error.strerror}. Check the free space and the permissions."
    return 500, "The app failed. Your saved objects are safe, and the terminal that runs the app has the details."
