"""The command that serves the browser app."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from typer import Argument, Option

import geosam3d as gs
from geosam3d.cli.options import Device, Sam, Siglip


def app(
    scene: Annotated[Path | None, Argument(metavar="[SCENE]", help="A scene folder to open.")] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="By default 7861, or any free one.")] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    library: Annotated[Path | None, Option(help="Where new scenes go. By default, your data folder.")] = None,
    max_upload: Annotated[int | None, Option(min=1, help="Megabytes a scene: 8000, or 200 if public.")] = None,
    public: Annotated[
        str | None, Option(metavar="URL", help="Serve strangers at this URL, each with private scenes that expire.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
    device: Device = "auto",
    sam: Sam = None,
    siglip: Siglip = None,
) -> None:
    """Drop a video, click, and see the object in 3D, in your browser."""
    from platformdirs import user_data_path

    from geosam3d.app.server import serve
    from geosam3d.app.settings import PUBLIC_LIMITS, Limits, Settings
    from geosam3d.models import resolve_device

    if device != "auto":  # a missing GPU is refused now, not at the first click
        resolve_device(device)
    if public is not None:
        url = urlsplit(public)
        if url.scheme not in ("http", "https") or not url.netloc or url.path.strip("/"):
            raise gs.GeoSamError(f"{public!r} is not the address of a site. Give one like https://example.org.")
        if scene:
            raise gs.GeoSamError("A public app shows visitors only their own scenes. Leave out SCENE, or --public.")
    limits = PUBLIC_LIMITS if public else Limits()
    settings = Settings(
        library=(library or user_data_path("geosam3d", appauthor=False) / "scenes").resolve(),
        host=host,
        public_url=public,
        limits=replace(limits, upload_megabytes=max_upload or limits.upload_megabytes),
        device=device,
        sam=sam,
        siglip=siglip,
    )
    serve(settings, port, scene, browser and not public)
