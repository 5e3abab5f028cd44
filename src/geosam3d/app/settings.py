"""How one server is set up."""

import secrets
from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_address
from pathlib import Path

from geosam3d.app.schema import Preset


@dataclass(frozen=True)
class Limits:
    upload_megabytes: int = 8000  # for all the files of one scene
    files: int = 5000
    queue: int = 20  # scenes being uploaded, waiting or running
    queue_per_visitor: int = 20
    scenes_per_visitor: int | None = None
    run_minutes: float | None = None
    keep_minutes: float | None = None  # after a visitor's last request
    work_seconds: float | None = None  # that a visitor's clicks, pictures and exports may take in one stretch
    objects: int | None = None  # in one scene
    export_frames: int | None = None
    exports_at_once: int = 30  # waiting or running, for one visitor
    kept_exports: int | None = None  # of one scene: a new one replaces the oldest
    presets: tuple[Preset, ...] = ("draft", "default", "high")


PUBLIC_LIMITS = Limits(
    upload_megabytes=200,
    files=300,
    queue=5,
    queue_per_visitor=1,
    scenes_per_visitor=3,
    run_minutes=30,
    keep_minutes=60,
    work_seconds=300,
    objects=200,
    export_frames=1000,
    exports_at_once=2,
    kept_exports=10,
    presets=("draft", "default"),
)


@dataclass(frozen=True)
class Settings:
    library: Path  # where new scenes go
    host: str = "127.0.0.1"
    public_url: str | None = None  # where strangers reach the app. Each of them gets a library of their own
    limits: Limits = Limits()
    device: str = "auto"
    sam: str | None = None
    siglip: str | None = None

    @cached_property
    def token(self) -> str | None:
        """The secret that opens the owner's scenes. Loopback needs it too: other users of the machine reach that."""
        return None if self.public_url else secrets.token_urlsafe(24)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
