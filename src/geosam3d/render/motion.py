"""What moved through a frame, and so is no part of the still scene.

A thing in front of the scene has an outline of its own: a sharp edge in the photo that the rendering lacks. Gloss,
shadows and blur fade out without one, and the edges of a screen or of a badly fitted part are in the rendering too.
"""

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.render import Rendering

PIXELS = 200 * 150  # at which the two are compared
STEP = 0.08  # the least change of colour that counts, of 1
MIN_AREA, MAX_HIGHLIGHT = 0.001, 0.012  # of the picture
WHITE = 0.65  # in every channel
MIN_OUTLINE = 0.6  # the share of a patch's rim that must be an edge in the photo alone
MIN_ERASED, MIN_ERASING_AREA = 0.15, 0.007  # of a patch and of its rim; of the picture
_WINDOW = np.ones((3, 3), np.uint8)


def moving_patches(view: Rendering, picture: Array, usable: Array | None = None, *, thorough: bool = False) -> Array:
    """At the rendering's size, numbered from 1: outlined patches of the photo that no exposure explains.

    `usable` is a mask of any size, 0 on what is not the scene. `thorough` adds patches that wipe out the rendering's
    edges, as a hand does before a wall of its own colour. It finds more, and more that did not move.
    """
    usable = np.ones((1, 1), np.uint8) if usable is None else usable
    small = view.camera.within(min(round(PIXELS / max(0.3, usable.mean())), view.alpha.size // 4))

    def shrunk(image: Array) -> Array:
        return cv2.resize(cv2.blur(image, (3, 3)), (small.width, small.height))  # INTER_AREA is slow at odd ratios

    *colour, alpha = (shrunk(view.planes[at]) for at in (0, 1, 2, 4))
    shown = cv2.merge([each / np.maximum(alpha, 0.5) for each in colour])
    photo = shrunk(cv2.resize(picture, view.alpha.shape[::-1])) / np.float32(255)
    kept = cv2.erode(shrunk(usable.astype(np.float32)), _WINDOW) > 0.99
    ratios = ((photo[::4, ::4] + 0.02) / (shown[::4, ::4] + 0.02))[(kept & (alpha > 0.5))[::4, ::4]]
    gain = np.median(ratios, axis=0) if len(ratios) else np.float32(1)
    shown = np.minimum(shown * gain, 1)
    low, high = 0.8 * cv2.erode(shown, _WINDOW), 1.25 * cv2.dilate(shown, _WINDOW)  # forgives a small shift
    wrong = (_strongest(np.maximum(low - photo, photo - high)) > STEP) & (alpha > 0.5) & kept
    core = cv2.morphologyEx(wrong.view(np.uint8), cv2.MORPH_OPEN, _WINDOW)
    grown = cv2.dilate(core, _WINDOW)
    count, patches = cv2.connectedComponents(grown)
    photo_edges, shown_edges = (
        _strongest(cv2.morphologyEx(each, cv2.MORPH_GRADIENT, _WINDOW)) for each in (photo, shown)
    )
    own_edge = cv2.dilate((photo_edges > 1.5 * shown_edges + 1.5 * STEP).view(np.uint8), _WINDOW)
    rim = grown > core
    outlined = np.bincount(patches[rim], own_edge[rim], count) / (np.bincount(patches[rim], minlength=count) + 1)
    areas = np.bincount(patches[core > 0], minlength=count) / max(1, kept.sum())
    glare = np.bincount(
        patches[(core > 0) & ((photo - shown).min(-1) > -STEP) & (photo.min(-1) > WHITE)], minlength=count
    )
    is_highlight = (glare / max(1, kept.sum()) > areas / 3) & (
        areas < MAX_HIGHLIGHT
    )  # which may well have a sharp edge
    moving = (outlined > MIN_OUTLINE) & (areas > MIN_AREA) & ~is_highlight
    if thorough:
        lost_edge = shown_edges > 4 * photo_edges + STEP
        erased = np.bincount(patches[core > 0], lost_edge[core > 0], count) / (areas * kept.sum() + 1)
        moving |= (np.minimum(erased, outlined) > MIN_ERASED) & (areas > MIN_ERASING_AREA) & ~is_highlight
        thin = wrong & (patches == 0)  # such as the legs of a chair behind it
        patches = np.where(thin, cv2.dilate(patches.astype(np.uint16), _WINDOW, iterations=4), patches)
    numbers = (np.cumsum(moving) * moving).astype(np.int32)
    return cv2.resize(
        numbers.take(np.asarray(patches, np.intp)), view.alpha.shape[::-1], interpolation=cv2.INTER_NEAREST
    )


def _strongest(channels: Array) -> Array:
    return np.asarray(np.maximum.reduce(cv2.split(channels)))
