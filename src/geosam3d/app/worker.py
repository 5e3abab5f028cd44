"""The process that runs one reconstruction, so that it can be killed and never holds the server up."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

import geosam3d as gs
from geosam3d.app.schema import Preset, Preview
from geosam3d.app.viewer import framing_of_snapshot, write_for_display
from geosam3d.jobs.worker import start_work
from geosam3d.toolkit.processes import lower_priority

PREVIEW_SECONDS = 3
PREVIEW_BYTES = 8_000_000


class BuildSpec(BaseModel):
    source: Path
    scene: Path
    previews: Path
    preset: Preset
    device: str
    sam: str | None


class Report(BaseModel):
    event: gs.Progress | gs.Notice | None = None
    preview: Preview | None = None
    made: Path | None = None
    error: str | None = None


@contextmanager
def explaining(work: str, send: Callable[[Report], None]) -> Iterator[None]:
    """Report why the work in this block failed. Anything but a user's mistake also ends the process."""
    try:
        yield
    except gs.GeoSamError as error:
        send(Report(error=str(error)))
    except Exception as error:
        if not isinstance(error, MemoryError):  # which the server takes any silent end for
            send(Report(error=f"{work} failed. The terminal that runs the app has the details."))
        raise


def preview_path(folder: Path, number: int) -> Path:
    return folder / f"preview-{number}.ply"


class _Reporter:
    def __init__(self, previews: Path, send: Callable[[Report], None]) -> None:
        self._previews, self.send = previews, send
        self._count, self._due = 0, 0.0

    def __call__(self, event: gs.Progress | gs.Notice | gs.Snapshot) -> None:
        if not isinstance(event, gs.Snapshot):
            self.send(Report(event=event))
        elif time.monotonic() >= self._due:
            self._count, self._due = self._count + 1, time.monotonic() + PREVIEW_SECONDS
            write_for_display(preview_path(self._previews, self._count), event.gaussians, PREVIEW_BYTES)
            self.send(Report(preview=Preview(number=self._count, stage=framing_of_snapshot(event.gaussians))))


def main() -> None:
    given, send = start_work()
    spec = BuildSpec.model_validate_json(given)
    lower_priority()
    tempfile.tempdir = str(spec.previews)  # the server clears it, even after this process is killed
    reporter = _Reporter(spec.previews, send)
    with explaining("The reconstruction", send):
        gs.reconstruct(spec.source, spec.scene, preset=spec.preset, device=spec.device, sam=spec.sam, listener=reporter)
        return
    sys.exit(1)


if __name__ == "__main__":
    main()
