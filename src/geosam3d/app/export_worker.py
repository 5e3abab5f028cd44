"""The process that writes exports, so that one can be cancelled at once. It keeps its scene open for the next."""

import pickle
import shutil
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

import geosam3d as gs
from geosam3d.app.schema import ExportRequest
from geosam3d.app.worker import Report, explaining
from geosam3d.core.names import MANIFEST, safe_file_name
from geosam3d.core.progress import Event, Listener, reporting_waits
from geosam3d.jobs.worker import next_spec, start_work
from geosam3d.toolkit.processes import lower_priority

OBJECTS = "objects.pickle"  # as they were when the export was asked for, written by the server a moment before


class ExportSpec(BaseModel):
    scene: Path
    request: ExportRequest
    stem: str
    folder: Path  # to work in
    device: str
    sam: str | None
    siglip: str | None


@lru_cache(1)
def _open(folder: Path, version: int, device: str, sam: str | None, siglip: str | None, listen: Listener) -> "gs.Scene":
    return gs.Scene.open(folder, device=device, sam=sam, siglip=siglip, listener=listen)


def _export(spec: ExportSpec, listen: Listener) -> Path:
    """One file: the export itself, or a ZIP of what has several parts."""
    request, kind, parts = spec.request, gs.EXPORT_KINDS[spec.request.kind], spec.folder / "parts"
    parts.mkdir()
    path = parts / safe_file_name(kind.file_name(spec.stem) + ".zip" * kind.folder).removesuffix(".zip")
    with reporting_waits(listen):
        version = (spec.scene / MANIFEST).stat().st_mtime_ns
        scene = _open(spec.scene, version, spec.device, spec.sam, spec.siglip, listen)
        scene.export.write(
            kind.key,
            pickle.loads((spec.folder / OBJECTS).read_bytes()),
            path,
            upright=request.upright,
            stride=request.stride,
            all_frames=request.all_frames,
            mass=request.masses or None,
            listener=listen,
        )
    if kind.folder or len(list(parts.iterdir())) > 1:
        return Path(shutil.make_archive(str(spec.folder / path.name), "zip", parts))
    return path


def main() -> None:
    given, send = start_work()
    lower_priority()

    def listen(event: Event) -> None:
        if not isinstance(event, gs.Snapshot):
            send(Report(event=event))

    while True:
        with explaining("The export", send):
            send(Report(made=_export(ExportSpec.model_validate_json(given), listen)))
        given = next_spec()


if __name__ == "__main__":
    main()
