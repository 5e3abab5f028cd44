"""Pictures as an MP4."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from geosam3d.core.arrays import Array
from geosam3d.core.threads import CORES
from geosam3d.io.atomic import replacing

_QUICK = {"crf": "20", "preset": "veryfast"}
BT_601 = 6  # FFmpeg's number for the matrix that its conversion from RGB uses


def write_video(path: Path, pictures: Iterable[Array], rate: Fraction, options: dict[str, str] = _QUICK) -> None:
    """H.264 at the size of the first picture, made even. Other sizes are fitted into that."""
    with replacing(path) as draft, draft.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("h264", rate.limit_denominator(1001), options)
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
