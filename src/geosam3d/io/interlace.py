"""Interlaced video: its even and odd rows were taken at two moments, so only the even ones are kept."""

import av
import cv2
import numpy as np

from geosam3d.core.arrays import Array

# How much more a row differs from the next than from the next but one. Noise gives 1, and a whole picture less.
COMBED = 1.15
COLUMN_STEP = 13
HALFWAY = np.array([[-1], [9], [9], [-1]]) / 16  # cubic interpolation


def deinterlace(frame: av.VideoFrame) -> None:
    """In place, if the frame says that it is interlaced or looks it: editors often drop the flag."""
    if frame.format.has_palette or frame.height < 8 or not (frame.interlaced_frame or _is_combed(frame)):
        return
    frame.make_writable()  # the decoder predicts later frames from its own
    for rows in _planes(frame):
        between = cv2.filter2D(rows[::2].copy(), -1, HALFWAY, anchor=(0, 1), borderType=cv2.BORDER_REPLICATE)
        rows[1::2] = between[: len(rows) // 2].clip(None, rows[::2].max())


def _is_combed(frame: av.VideoFrame) -> bool:
    rows = _planes(frame)[0][:, : frame.width : COLUMN_STEP].copy()
    return cv2.norm(rows[1:-1], rows[:-2], cv2.NORM_L1) > COMBED * cv2.norm(rows[2:], rows[:-2], cv2.NORM_L1)


def _planes(frame: av.VideoFrame) -> list[Array]:
    """Views of the frame's memory, padding included."""
    dtype = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    return [np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1) for plane in frame.planes]
