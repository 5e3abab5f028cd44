"""How good a reconstruction is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class QualityReport:
    frames_total: int
    frames_tried: int  # fewer than the total in a long clip, whose other frames are posed on demand
    frames_posed: int
    keyframes: int
    parallax_degrees: float  # median angle between the views of a point
    blur: float  # about 0.5 is sharp, and 1 has no detail left
    reprojection_error: float  # source pixels
    fit_psnr: float  # dB, over the keyframes
    coverage: float  # share of the keyframes' pixels whose depth other views confirm
    moving: float  # share of the keyframes in which something moved
    warnings: tuple[str, ...] = ()  # what is weak, and how to film it better
