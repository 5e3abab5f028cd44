"""What moved through a frame, and so is no part of the still scene."""

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.render import Rendering


def moving_patches(view: Rendering, picture: Array) -> Array:
    """At the rendering's size, numbered from 1: patches of the photo that the still scene explains at no exposure."""
    size = max(1, view.camera.width // 3), max(1, view.camera.height // 3)

    def shrunk(image: Array) -> Array:
        return cv2.resize(cv2.blur(image, (3, 3)), size)  # INTER_AREA is slow where the ratio is not whole

    *colour, alpha = (shrunk(view.planes[at]) for at in (0, 1, 2, 4))
    shown = cv2.merge([each / np.maximum(alpha, 0.5) for each in colour])
    photo = shrunk(cv2.resize(picture, view.alpha.shape[::-1])) / np.float32(255)
    gain = np.median((photo[::4, ::4] + 0.02) / (shown[::4, ::4] + 0.02), axis=(0, 1))
    window = np.ones((3, 3), np.uint8)  # forgives a small shift
    low, high = 0.8 * gain * cv2.erode(shown, window), 1.25 * gain * cv2.dilate(shown, window)
    excess = cv2.split(np.maximum(np.minimum(low, 1) - photo, photo - high))
    wrong = (np.maximum.reduce(excess) > 0.08) & (alpha > 0.5)
    patches = cv2.dilate(cv2.morphologyEx(wrong.view(np.uint8), cv2.MORPH_OPEN, window), window)
    return cv2.resize(cv2.connectedComponents(patches)[1], view.alpha.shape[::-1], interpolation=cv2.INTER_NEAREST)
