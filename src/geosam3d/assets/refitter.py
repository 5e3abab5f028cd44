"""A scene's refitted objects, kept in its cache."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from geosam3d.assets.close_ups import CloseUp, Focus
from geosam3d.assets.outlines import Outlining, close_up_of, outlined_close_ups
from geosam3d.assets.photos import choose_photos, read_photos
from geosam3d.assets.refit import refit
from geosam3d.assets.support import Plane
from geosam3d.core.arrays import Array
from geosam3d.core.gaussians import COLUMNS, Gaussians
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.samples import some_of
from geosam3d.objects.indexer import Indexer

VERSION = 7  # changes with whatever changes a refit's result
MIN_GAUSSIANS, MIN_PHOTOS = 10, 3
TEXTURE_PHOTOS = 32


@dataclass(frozen=True, eq=False)
class Refit:
    gaussians: Gaussians
    poses: dict[int, Array]  # by frame, (4, 4) `cam_from_world` as refined on the object


class Refitter:
    def __init__(self, indexer: Indexer) -> None:
        self._indexer, self._capture = indexer, indexer.capture

    @cached_property
    def _outlining(self) -> Outlining | None:
        outlining = Outlining.of(self._indexer)
        if outlining is None:
            self._capture.store.note("The mask model cannot be loaded, so refitted objects keep their own outlines.")
        return outlining

    def refit(self, focus: Focus, planes: Callable[[], list[Plane]], completes: bool) -> Refit | None:
        """None for an object that too few frames show. If it `completes`, the mask model may add missing parts."""
        if len(focus.alone) < MIN_GAUSSIANS:
            return None
        outlining = self._outlining

        def make() -> dict[str, Array]:
            photos = choose_photos(self._capture, focus, outlining.frames if outlining else [])
            members, close_ups = outlined_close_ups(focus, photos, outlining, planes(), completes)
            if len(close_ups) < MIN_PHOTOS:
                return {"frames": np.empty(0, int)}
            gaussians, poses = refit(members, list(close_ups.values()), planes())
            columns = {name: getattr(gaussians, name) for name in COLUMNS}
            return columns | {"frames": np.array(list(close_ups)), "poses": poses}

        def read(arrays: dict[str, Array]) -> Refit | None:
            if not (frames := arrays["frames"].tolist()):
                return None
            columns: dict[str, Any] = {name: arrays[name] for name in COLUMNS}
            gaussians, poses = Gaussians(**columns), arrays["poses"].reshape(-1, 4, 4)
            if not (len(gaussians) and gaussians.finite.all() and set(frames) <= self._capture.poses.cameras.keys()):
                raise ValueError("not an object of this scene")
            return Refit(gaussians, dict(zip(frames, poses, strict=True)))

        rows = hashlib.sha256(np.packbits(focus.mask).tobytes()).hexdigest()
        key = VERSION, rows, completes, outlining and outlining.key
        return self._capture.store.cache.get("refit", key, make, read)

    def close_ups(self, focus: Focus, fitted: Refit) -> list[CloseUp]:
        """Some of the photos that it was fitted to, with their refined poses."""
        photos = read_photos(self._capture, focus, some_of(fitted.poses, TEXTURE_PHOTOS))
        posed = [replace(each, camera=replace(each.camera, cam_from_world=fitted.poses[each.frame])) for each in photos]
        return parallel_map(lambda photo: close_up_of(focus, photo), posed)
