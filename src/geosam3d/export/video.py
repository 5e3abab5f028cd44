"""The source frames with objects highlighted."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.export.annotations import class_colour
from geosam3d.export.frame_masks import Shot, Tracer, shots_of, tracer_of
from geosam3d.export.request import Request
from geosam3d.io.encode import write_video
from geosam3d.io.footage import Footage

PHOTOS_A_SECOND = Fraction(4)


def write_overlay(request: Request) -> None:
    capture, stride = request.capture, request.stride
    pictures = highlighted(shots_of(capture, stride, request.listener), tracer_of(capture, request.named))
    write_video(request.path, pictures, max(Fraction(1), frame_rate(capture.footage) / stride))


def frame_rate(footage: Footage | None) -> Fraction:
    return (footage and footage.rate) or PHOTOS_A_SECOND


def highlighted(shots: Iterable[Shot], tracer: Tracer) -> Iterator[Array]:
    """Each object tinted and outlined in a colour of its own."""
    for shot, outlines in tracer.traced(shots):
        picture = shot.picture.copy()
        for each in outlines:
            colour, window = class_colour(tracer.names.index(each.name)), picture[each.window]
            inside = each.inside.astype(np.uint8)
            cv2.copyTo(
                cv2.transform(window, np.column_stack([0.75 * np.eye(3), 0.25 * np.array(colour)])), inside, window
            )
            contours, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=each.box[:2])
            cv2.drawContours(picture, contours, -1, colour, max(1, min(picture.shape[:2]) // 360), cv2.LINE_AA)
        yield picture
