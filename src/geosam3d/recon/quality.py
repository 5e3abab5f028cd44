"""Judging a reconstruction."""

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.errors import CaptureError
from geosam3d.core.report import QualityReport
from geosam3d.recon.sfm.result import Poses

MIN_COVERAGE, MIN_PSNR = 0.1, 15.0
MIN_MOVING = 0.008  # of a picture
MOTION = 0.15  # of the keyframes. In fewer, it is more likely a still thing that was fitted badly
_STEADILY = "Film again in good light, walking slowly round the subject."


def share_in_motion(moving: Array) -> float:
    """The share of the keyframes in which something moved, from the share of each that did."""
    return float((moving > MIN_MOVING).mean())


def check_coverage(coverage: float) -> None:
    if coverage < MIN_COVERAGE:
        raise CaptureError(
            f"The views agree on the depth of only {coverage:.0%} of the picture: the subject moves, shines or is "
            f"blank, or the views overlap too little. {_STEADILY}"
        )


def judge(poses: Poses, coverage: float, psnr: float, moving: float) -> QualityReport:
    """The report on a fitted scene. Raises `CaptureError` for one that does not resemble its footage."""
    if not np.isfinite(psnr) or psnr < MIN_PSNR:
        raise CaptureError(f"No still scene explains this footage (the fit reached {psnr:.1f} dB). {_STEADILY}")
    unposed = poses.frames_tried - poses.frames_posed
    checks = {
        f"{unposed} frames have no camera, so what only they show is missing. Film in one slow, continuous move.": (
            unposed > 0.05 * poses.frames_tried
        ),
        "The camera moved little for the subject's distance, so depth is rough. Walk further round it.": (
            poses.parallax_degrees < 4
        ),
        "The frames are blurred. Move more slowly, or add light.": poses.blur > 0.75,
        "The scene fits the frames poorly. Avoid zooming, screens, mirrors and changing light.": psnr < 23,
        "Much of the depth is guessed. Film each surface from more places, with more overlap.": coverage < 0.5,
        "Something moved while you filmed, and was left out. What it hid may be rough.": moving > MOTION,
    }
    return QualityReport(
        frames_total=poses.frames_total,
        frames_tried=poses.frames_tried,
        frames_posed=poses.frames_posed,
        keyframes=len(poses.keyframes),
        parallax_degrees=poses.parallax_degrees,
        blur=poses.blur,
        reprojection_error=poses.reprojection_error,
        fit_psnr=psnr,
        coverage=coverage,
        moving=moving,
        warnings=tuple(message for message, applies in checks.items() if applies),
    )
