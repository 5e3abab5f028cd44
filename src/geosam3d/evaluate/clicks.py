"""Where a user might click, drawn from an object's true outlines.

- center: deepest inside, where the object is largest.
- boundary: 3 to 4 pixels inside the outline.
- thin: on a part under 40% as thick as the body, if there is one.
- occluded: next to what hides the object, in the frame that hides most of it, if that is 15% or more.
- random: anywhere inside.
"""

from collections.abc import Callable, Mapping

import cv2
import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.prompts import Box, Click, Prompt
from geosam3d.geometry.pixels import inset

POLICIES = ("center", "boundary", "thin", "occluded", "random")
COUNTS = (1, 2, 4, 8)
MIN_PIXELS = 30  # in its best frame, for an object to be prompted at all
MIN_HIDDEN = 0.15  # of an object, for a frame to count as occluding it


def draw_prompts(
    masks: Mapping[int, Array], behind: Callable[[int], Array] | None, random: np.random.Generator
) -> tuple[dict[str, tuple[Prompt, ...]], list[Click]]:
    """A prompt for each policy that fits the object, and a series of clicks in as many frames as there are.

    `masks` are its outlines by frame. `behind` gives the pixels (n, 2) of its surface in a frame, hidden or not.
    """
    areas = {frame: np.count_nonzero(mask) for frame, mask in masks.items()}
    best = max(areas, key=areas.__getitem__, default=None)
    if best is None or areas[best] < MIN_PIXELS:
        return {}, []
    usable = [frame for frame in masks if areas[frame] >= max(MIN_PIXELS, 0.1 * areas[best])]
    clear = [int(frame) for frame in random.permutation(usable) if areas[frame] >= 0.4 * areas[best]]

    def anywhere(frame: int, shallowest: float = 2, deepest: float = np.inf) -> Click:
        depth = inset(masks[frame], exact=True)
        y, x = random.choice(np.argwhere((depth >= min(shallowest, depth.max())) & (depth <= deepest))).tolist()
        return Click(frame, x, y)

    x, y, width, height = cv2.boundingRect(masks[best].astype(np.uint8))
    prompts: dict[str, Prompt | None] = {
        "center": _at_most(best, inset(masks[best], exact=True)),
        "boundary": anywhere(clear[-1], 3, 4),
        "thin": _on_thin_part(best, masks[best]),
        "occluded": _beside_occluder({frame: masks[frame] for frame in usable}, behind) if behind else None,
        "random": anywhere(clear[len(clear) // 2]),
        "box": Box(best, x, y, x + width, y + height),
    }
    series = [anywhere(clear[at % len(clear)]) for at in range(max(COUNTS))]
    return {policy: (prompt,) for policy, prompt in prompts.items() if prompt}, series


def _at_most(frame: int, values: Array) -> Click:
    y, x = divmod(int(values.argmax()), values.shape[1])
    return Click(frame, x, y)


def _on_thin_part(frame: int, mask: Array) -> Click | None:
    """The middle of a part that is under 40% as thick as the body, and stands clear of it."""
    depth = inset(mask, exact=True)
    radius = 0.4 * depth.max()
    from_core = cv2.distanceTransform((depth < radius).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    thin = depth * (from_core > 2.5 * radius)
    return _at_most(frame, thin) if thin.max() >= 1.4 else None


def _beside_occluder(masks: Mapping[int, Array], behind: Callable[[int], Array]) -> Click | None:
    """In the frame that hides most of the object, just inside what is left, nearest the middle of what is hidden."""
    hidden = {}
    for frame, mask in masks.items():
        pixels = behind(frame).astype(int)
        near = cv2.dilate(mask.astype(np.uint8), np.ones((7, 7), np.uint8))  # poses are not exact
        hidden[frame] = pixels[near[pixels[:, 1], pixels[:, 0]] == 0], max(len(pixels), 1)
    frame = max(hidden, key=lambda frame: len(hidden[frame][0]) / hidden[frame][1])
    pixels, count = hidden[frame]
    if len(pixels) < MIN_HIDDEN * count:
        return None
    depth, (x, y), (rows, columns) = (
        inset(masks[frame], exact=True),
        np.median(pixels, axis=0),
        np.indices(masks[frame].shape),
    )
    return _at_most(frame, np.where(depth >= min(3, depth.max()), -np.hypot(columns - x, rows - y), -np.inf))
