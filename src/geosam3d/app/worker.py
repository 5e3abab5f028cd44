"""The process that runs one reconstruction, so that it can be killed and never holds the server up."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil
from pydantic import BaseModel

import geosam3d as gs
from geosam3d.app.schema import Preset, Preview
from geosam3d.app.viewer import framing_of_snapshot, write_for_display
from geosam3d.jobs.worker import start_work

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
    progress: gs.Progress | None = None
    notice: str | None = None
    preview: Preview | None = None
    error: str | None = None


def preview_path(folder: Path, number: int) -> Path:
    return folder / f"preview-{number}.ply"


class _Reporter:
    def __init__(self, previews: Path, send: Callable[[Report], None]) -> None:
        self._previews, self.send = previews, send
        self._count, self._due = 0, 0.0

    def __call__(self, event: gs.Progress | gs.Notice | gs.Snapshot) -> None:
        if isinstance(event, gs.Progress):
            self.send(Report(progress=event))
        elif isinstance(event, gs.Notice):
            self.send(Report(notice=event.message))
        elif time.monotonic() >= self._due:
            self._count, self._due = self._count + 1, time.monotonic() + PREVIEW_SECONDS
            write_for_display(preview_path(self._previews, self._count), event.gaussians, PREVIEW_BYTES)
            self.send(Report(preview=Preview(number=self._count, stage=framing_of_snapshot(event.gaussians))))


def main() -> None:
    given, send = start_work()
    spec = BuildSpec.model_validate_json(given)
    process = psutil.Process()
    # Clicks in other scenes go first.
    process.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or max(process.nice(), 10))
    tempfile.tempdir = str(spec.previews)  # the server clears it, even after this process is killed
    reporter = _Reporter(spec.previews, send)
    try:
        gs.reconstruct(spec.source, spec.scene, preset=spec.preset, device=spec.device, sam=spec.sam, listener=reporter)
    except gs.GeoSamError as error:
        reporter.send(Report(error=str(error)))
        sys.exit(1)
    except Exception as error:
        if not isinstance(error, MemoryError):  # which the server takes any silent end for
            reporter.send(Report(error="The reconstruction failed. The terminal that runs the app has the details."))
        raise


if __name__ == "__main__":
    main()
