"""Pictures as an MP4, and the source frames with objects highlighted."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image, ImageOps

from geosam3d.core.arrays import Array
from geosam3d.core.threads import CORES
from geosam3d.export.annotations import class_colour
from geosam3d.export.tracing import Shot, Tracer
from geosam3d.io.atomic import replacing
from geosam3d.io.footage import Footage

PHOTOS_A_SECOND = Fraction(4)
BT_601 = 6  # FFmpeg's number for the matrix that its conversion from RGB uses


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


def write_video(path: Path, pictures: Iterable[Array], rate: Fraction) -> None:
    """H.264 at the size of the first picture, made even. Other sizes are fitted into that."""
    with replacing(path) as draft, draft.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", rate.limit_denominator(1001), {"crf": "20", "preset": "veryfast"})
        codec = stream.codec_context
        codec.pix_fmt, codec.colorspace = "yuv420p", BT_601
        codec.thread_count = CORES
        for index, picture in enumerate(pictures):
            picture = np.pad(picture, [(0, picture.shape[0] % 2), (0, picture.shape[1] % 2), (0, 0)], "edge")
            if index == 0:
                codec.height, codec.width = picture.shape[:2]
            if picture.shape[:2] != (codec.height, codec.width):
                picture = np.asarray(ImageOps.pad(Image.fromarray(picture), (codec.width, codec.height)))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
