"""Give the matches that close a loop a depth at both of its ends.

A match between two views only has to lie on its epipolar line, which a path that has drifted along that line, or in
scale, still meets. Followed into the neighbouring views, it is a 3D point at each end, and the two must coincide.
"""

from collections.abc import Mapping
from itertools import pairwise, product

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.parallel import parallel_map
from geosam3d.geometry.samples import evenly
from geosam3d.recon.sfm.gray_frames import GrayFrame
from geosam3d.recon.sfm.optical_flow import follow
from geosam3d.recon.sfm.tracks import LOOP_GAP, Tracks

NEIGHBOURS = 2  # views to each side
HOPS = 6  # frames through which flow goes from one view to the next
MOST_POINTS = 120  # followed from one view
VIEW_SPACING = 5  # of so many views, about one is followed from


def anchor_loops(tracks: Tracks, frames: list[int], images: Mapping[int, GrayFrame]) -> Tracks:
    """`tracks`, with those that span a loop continued by flow. `frames` are the views'."""
    jumps = (np.diff(tracks.view) > LOOP_GAP) & (np.diff(tracks.track) == 0)
    spans = np.isin(tracks.track, tracks.track[1:][jumps])
    loops = tracks.where(spans)
    if not len(loops):
        return tracks
    views = np.unique(loops.view)
    scanned = list(images)

    def continued(start: tuple[int, int]) -> list[tuple[Array, Array, Array]]:
        view, direction = start
        rows = np.flatnonzero(loops.view == view)
        rows = rows[evenly(len(rows), MOST_POINTS)]
        track, pixels, found = loops.track[rows], loops.pixel[rows], []
        steps = [at for at in range(view, view + direction * (NEIGHBOURS + 1), direction) if 0 <= at < len(frames)]
        for here, there in pairwise(steps):
            first, last = scanned.index(frames[here]), scanned.index(frames[there])
            hops = [scanned[first + direction * hop] for hop in evenly(abs(last - first) + 1, HOPS + 1)]
            for source, target in pairwise(hops):
                pixels, kept = follow(images[source], images[target], pixels)
                track, pixels = track[kept], pixels[kept]
            found.append((track, np.full(len(track), there), pixels))
        return found

    starts = product(views[evenly(len(views), len(frames) // VIEW_SPACING + 2)].tolist(), (-1, 1))
    parts = [
        (loops.track, loops.view, loops.pixel),
        *(each for found in parallel_map(continued, starts) for each in found),
    ]
    track, view, pixel = map(np.concatenate, zip(*parts, strict=True))
    _, rows = np.unique(track * len(frames) + view, return_index=True)
    return tracks.where(~spans) + Tracks.of(track[rows], view[rows], pixel[rows])
