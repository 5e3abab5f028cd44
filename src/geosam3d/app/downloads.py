"""Exports, kept until the browser has fetched them."""

import shutil
import threading
import uuid
from pathlib import Path

import geosam3d as gs
from geosam3d.app.errors import Refusal
from geosam3d.app.schema import Download, ExportRequest
from geosam3d.core.names import safe_file_name
from geosam3d.export.kinds import Trait

KEPT = 3


class Downloads:
    def __init__(self, scene: "gs.Scene", folder: Path, max_frames: int | None) -> None:
        self._scene, self._folder, self._lock = scene, folder, threading.Lock()
        self._min_stride = -(-scene.frame_count // max_frames) if max_frames else 1
        self._files: dict[str, Path] = {}

    def make(self, request: ExportRequest, title: str) -> Download:
        """One file: the export itself, or a ZIP of what has several parts."""
        if (kind := gs.EXPORT_KINDS.get(request.kind)) is None:
            raise Refusal(404, f"There is no export {request.kind!r}. Reload the page, and choose from its list.")
        if Trait.PER_FRAME in kind.traits and request.stride < self._min_stride:
            raise Refusal(413, f"That is too many frames for this server. Take one in {self._min_stride}, or fewer.")
        stem = request.names[0] if len(request.names) == 1 else title
        download, notices = uuid.uuid4().hex, []
        folder = self._folder / download / "parts"

        def listen(event: object) -> None:
            if isinstance(event, gs.Notice):
                notices.append(event.message)

        with self._lock:
            if request.height is not None:
                if len(request.names) != 1:
                    raise Refusal(400, "A height belongs to one object. Choose one, or leave the height out.")
                self._scene.export.set_height(request.names[0], request.height, overwrite=True)
            while len(self._files) >= KEPT:
                del self._files[oldest := next(iter(self._files))]
                shutil.rmtree(self._folder / oldest, ignore_errors=True)
            folder.mkdir(parents=True)
            path = folder / safe_file_name(kind.file_name(stem) + ".zip" * kind.folder).removesuffix(".zip")
            try:
                self._scene.export.write(
                    kind.key,
                    request.names,
                    path,
                    upright=request.upright,
                    stride=request.stride,
                    all_frames=request.all_frames,
                    mass=request.mass,
                    listener=listen,
                )
                if kind.folder or len(list(folder.iterdir())) > 1:
                    path = Path(shutil.make_archive(str(folder.parent / path.name), "zip", folder))
                    shutil.rmtree(folder)
            except BaseException:
                shutil.rmtree(folder.parent, ignore_errors=True)
                raise
            self._files[download] = path
        return Download(id=download, file=path.name, notices=notices)

    def __getitem__(self, download: str) -> Path:
        if download not in self._files:
            raise Refusal(404, "This download has expired. Export it again.")
        return self._files[download]
