"""Cameras and points for the chosen views: the quickest way first, and slower ones until the map is good."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.progress import Listener, Progress, Stage
from geosam3d.recon.sfm import checks
from geosam3d.recon.sfm.bundle import Bundle
from geosam3d.recon.sfm.gray_frames import Framing, GrayFrame
from geosam3d.recon.sfm.localise import Locator
from geosam3d.recon.sfm.loop_closure import anchor_loops
from geosam3d.recon.sfm.loops import expected_pairs, is_torn, pairs_along_path
from geosam3d.recon.sfm.mapper import map_views
from geosam3d.recon.sfm.match_features import MIN_MATCHES, match_views
from geosam3d.recon.sfm.refine import agreement, extended, refine, start_bundle
from geosam3d.recon.sfm.scan import Scan
from geosam3d.recon.sfm.tracks import Tracks

GOOD_COVERAGE, GOOD_AGREEMENT = 0.95, 0.75
FLOW_SPACING, MATCH_SPACING = 48, 24  # pixels between the tracks given to the mapper
SCARCE_MATCHES = 80  # between two views; so few are all given to the mapper
FLOW_LENGTH = 7  # views over which flow's drift stays small
GROWTH_ROUNDS = 20


@dataclass(frozen=True)
class TrialMap:
    bundle: Bundle
    coverage: float  # the share of the views that are posed
    agreement: float  # the share of their observations that the poses explain


def build_map(framing: Framing, scan: Scan, listener: Listener) -> Bundle:
    """Raises `CaptureError` where no trustworthy map exists."""
    checks.check_detail(scan.corners)
    attempts = []
    for attempt in _attempts(framing, scan, listener):
        attempts.append(attempt)
        if attempt.coverage >= GOOD_COVERAGE and attempt.agreement >= GOOD_AGREEMENT:
            break
    best = max(attempts, key=lambda attempt: (attempt.coverage * attempt.agreement**2, attempt.coverage))
    checks.check_map(best.bundle, best.agreement, overlapping=scan.smooth)
    listener(Progress(Stage.MAPPING, 3, 3))
    return best.bundle


def _attempts(framing: Framing, scan: Scan, listener: Listener) -> Iterator[TrialMap]:
    images = [scan.images[frame] for frame in scan.frames]
    sizes = np.array([image.size for image in images])
    _, examples, lens_of = np.unique([framing.lens_key(frame) for frame in scan.frames], True, True, axis=0)
    lens_sizes = sizes[examples]
    flow_shared, short_flow = scan.flow.shared(len(images)), scan.flow.split(FLOW_LENGTH)
    for thorough in (False, True):
        listener(Progress(Stage.MAPPING, 0, 3))
        matches = match_views(images, flow_shared, thorough)
        checks.check_motion(scan.flow + matches.tracks(list(matches.rows)), sizes)
        # Incremental mapping is quicker and surer along a smooth path, and global mapping across weak links.
        for incremental in (scan.smooth, not scan.smooth):
            listener(Progress(Stage.MAPPING, 1, 3))
            in_order = scan.smooth and incremental
            pairs = pairs_along_path(matches, flow_shared) if in_order else list(matches.rows)
            matched = matches.tracks(pairs)
            few = scan.flow.thinned(FLOW_SPACING) + matched.thinned(MATCH_SPACING, SCARCE_MATCHES)
            cameras = map_views(few, pairs, lens_of, lens_sizes, incremental=incremental)
            listener(Progress(Stage.MAPPING, 2, 3))
            if in_order:
                path = start_bundle(cameras, short_flow + matched, lens_of, lens_sizes)
                expected = matches.tracks(expected_pairs(matches, path))
                cameras, matched = path.cameras, anchor_loops(expected, scan.frames, scan.images)
            tracks = short_flow + matched
            bundle = _grown(cameras, tracks, images, lens_of, lens_sizes)
            explained = 0.0 if is_torn(bundle, scan.flow) else agreement(bundle, tracks)
            yield TrialMap(bundle, len(bundle.views) / len(images), explained)
        if scan.smooth:  # what flow could not follow is blurred or blank, and more features would not help
            return


def _grown(cameras: dict[int, Camera], tracks: Tracks, images: list[GrayFrame], lens_of: Array, sizes: Array) -> Bundle:
    """The refined map, extended across links that were too weak for the mapper but that patches confirm."""
    bundle = refine(start_bundle(cameras, tracks, lens_of, sizes), images)
    for _ in range(GROWTH_ROUNDS):
        joined = _joinable(bundle, tracks, images)
        if not joined:
            break
        larger = refine(extended(bundle, joined, tracks), images)
        if len(larger.views) <= len(bundle.views):
            break
        bundle = larger
    return bundle


def _joinable(bundle: Bundle, tracks: Tracks, images: list[GrayFrame]) -> dict[int, Camera]:
    cameras, shared, joined = bundle.cameras, tracks.shared(len(images)), {}
    if len(cameras) in (0, len(images)):
        return {}
    lenses = {images[view].size: camera for view, camera in cameras.items()}
    locator = Locator(cameras, bundle.points, bundle.seen, images.__getitem__)
    for view in sorted(set(range(len(images))) - set(cameras)):
        partners = sorted(cameras, key=lambda other: -shared[view, other])[:4]
        if shared[view, partners[0]] >= MIN_MATCHES and images[view].size in lenses:
            matches = {other: tracks.common(other, view) for other in partners}
            if camera := locator.by_matches(images[view], lenses[images[view].size], matches):
                joined[view] = camera
    return joined
