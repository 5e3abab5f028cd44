"""A mask in the forms that training tools read."""

import colorsys

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.export.frame_masks import Outline
from geosam3d.geometry.neighbours import KDTree


def class_colour(index: int) -> tuple[int, int, int]:
    """Bright, and far in hue from those of the neighbouring classes."""
    red, green, blue = (round(255 * each) for each in colorsys.hsv_to_rgb((0.92 + 0.382 * index) % 1, 0.85, 1))
    return red, green, blue


def run_lengths(outline: Outline, width: int, height: int) -> dict[str, list[int]]:
    """COCO's uncompressed RLE: runs down the columns, the first of which is background."""
    x0, y0, x1, y1 = outline.box
    columns = np.zeros((x1 - x0, height), bool)
    columns[:, y0:y1] = outline.inside.T
    changes = x0 * height + np.flatnonzero(np.diff(columns.ravel(), prepend=False, append=False))
    counts = np.diff(changes, prepend=0, append=width * height).tolist()
    return {"size": [height, width], "counts": counts if counts[-1] else counts[:-1]}


def polygon(outline: Outline) -> Array:
    """(P, 2) pixels. YOLO has one polygon an object, so further pieces and holes hang on bridges of no width."""
    contours, _ = cv2.findContours(outline.inside.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    path, *others = (cv2.approxPolyDP(each, 0.6, True)[:, 0] for each in sorted(contours, key=len, reverse=True))
    for ring in others:
        distances, nearest = KDTree(path).query(ring)
        start, at = distances.argmin(), nearest[distances.argmin()]
        path = np.concatenate([path[: at + 1], ring[start:], ring[: start + 1], path[at:]])
    return np.asarray(np.resize(path, (max(3, len(path)), 2)) + outline.box[:2] + 0.5)
