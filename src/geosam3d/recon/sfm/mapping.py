"""Cameras and points for the chosen views."""

import numpy as np

from geosam3d.core.progress import Listener, Progress
from geosam3d.io.footage import Footage
from geosam3d.recon.sfm import checks
from geosam3d.recon.sfm.bundle import Bundle
from geosam3d.recon.sfm.mapper import map_views
from geosam3d.recon.sfm.matching import match_views
from geosam3d.recon.sfm.refining import agreement, refine, start_bundle
from geosam3d.recon.sfm.survey import Survey

GOOD_ENOUGH = 0.85  # the share of views posed times the share of their tracks explained
FLOW_SPACING, MATCH_SPACING = 48, 24  # pixels between the tracks given to the mapper


def build_map(footage: Footage, survey: Survey, listener: Listener) -> Bundle:
    """Raises `CaptureError` where no trustworthy map exists."""
    checks.check_detail(survey.corners)
    images = [survey.images[frame] for frame in survey.frames]
    sizes = np.array([image.shape[::-1] for image in images])
    _, examples, lens_of = np.unique([footage.size(frame) for frame in survey.frames], True, True, axis=0)
    listener(Progress("Mapping", 0, 3))
    matched, pairs = match_views(images, survey.flow.shared(len(images)))
    tracks = survey.flow + matched
    checks.check_motion(tracks, sizes)
    listener(Progress("Mapping", 1, 3))

    few = survey.flow.thinned(FLOW_SPACING) + matched.thinned(MATCH_SPACING)
    best, best_score, best_agreement = None, 0.0, 0.0
    for incremental in (False, True):
        cameras = map_views(few, pairs, lens_of, sizes[examples], incremental=incremental, calibrate=not incremental)
        listener(Progress("Mapping", 2, 3))
        bundle = start_bundle(cameras, tracks, lens_of, sizes[examples])
        bundle = refine(bundle, images) if bundle.views else bundle
        if bundle.views:
            explained = agreement(bundle, tracks)
            score = explained * len(bundle.views) / len(images)
            if score > best_score:
                best, best_score, best_agreement = bundle, score, explained
        if best_score >= GOOD_ENOUGH:
            break
    listener(Progress("Mapping", 3, 3))
    return checks.check_map(best, best_agreement, len(images))
