"""What is drawn on the page as prompts, and back."""

from dataclasses import replace

import cv2
import numpy as np

import geosam3d as gs
from geosam3d.app.picking import Pointing, camera_at, point_under
from geosam3d.app.schema import Level, Mark, Pin, Point, Viewpoint
from geosam3d.app.viewer import Floats, camera_of, vector

_STROKE, _PIN = 0.012, 0.02  # of the picture's shorter side


def frame_of(mark: Mark) -> int | gs.Camera:
    return camera_of(mark.on) if isinstance(mark.on, Viewpoint) else mark.on


def click_at(scene: "gs.Scene", frame: int | gs.Camera, point: Point, positive: bool = True) -> gs.Click:
    [[x, y]] = _in_pixels(camera_at(scene, frame), [point]).tolist()
    return gs.Click(frame, x, y, positive)


def read_mark(scene: "gs.Scene", mark: Mark) -> Pointing | gs.Lasso:
    frame = frame_of(mark)
    camera = camera_at(scene, frame)
    points = _in_pixels(camera, mark.points)
    match mark.tool:
        case "click":
            return click_at(scene, frame, mark.points[0], mark.positive)
        case "box":
            if np.ptp(points, axis=0).min() < 1:
                raise gs.GeoSamError("That box is only a line. Drag from one corner to the opposite one.")
            return gs.Box(frame, *points.min(0).tolist(), *points.max(0).tolist())
        case "lasso":
            if len(points) < 3:
                raise gs.GeoSamError("That lasso holds nothing. Draw all the way round what you want.")
            return gs.Lasso(frame, points.tolist())
        case "scribble":
            strokes = np.zeros((camera.height, camera.width), np.uint8)
            line = np.vstack([points, points[-1:]]).astype(np.int32)
            cv2.polylines(strokes, [line], False, 1, max(2, round(_STROKE * min(strokes.shape))))
            return gs.Scribble(frame, strokes.astype(bool), mark.positive)


def corrected(scene: "gs.Scene", selection: gs.Selection, level: Level, prompt: Pointing) -> gs.Selection:
    """`selection` with one more prompt."""
    if selection.prompts:
        kept = [earlier for earlier in selection.prompts if not _takes_back(scene, prompt, earlier)]
        return scene.segment(*kept, prompt, level=level)
    # No prompts describe this mask, and segmenting anew would lose its exact edits. So apply only the difference
    # that the prompt makes to the mask's outline in this view.
    if isinstance(prompt, gs.Box):
        return selection | scene.segment(prompt)
    if not prompt.positive:
        pointed_at = scene.segment(replace(prompt, positive=True))
        if 0 < (selection & pointed_at).mask.sum() < selection.mask.sum() / 2:  # a neighbour that came along
            return selection - pointed_at
    outline = gs.Mask(prompt.frame, scene.render_mask(selection, prompt.frame))
    if not outline.mask.any():
        return selection | scene.segment(prompt) if prompt.positive else selection
    before, after = scene.segment(outline), scene.segment(outline, prompt)
    change = after - before if prompt.positive else before - after
    if not change.mask.any():
        change = scene.segment(replace(prompt, positive=True), level="part")
    return selection | change if prompt.positive else selection - change


def pin_of(scene: "gs.Scene", click: gs.Click) -> Pin:
    camera, position = camera_at(scene, click.frame), point_under(scene, click)
    return Pin(
        frame=None if isinstance(click.frame, gs.Camera) else click.frame,
        point=(click.x / camera.width, click.y / camera.height),
        position=None if position is None else vector(position),
        positive=click.positive,
    )


def _in_pixels(camera: gs.Camera, points: list[Point]) -> Floats:
    size = np.array([camera.width, camera.height])
    return np.asarray(np.minimum(np.array(points) * size, size - 0.01))


def _takes_back(scene: "gs.Scene", prompt: Pointing, earlier: object) -> bool:
    """Whether `prompt` is a click on the pin of an earlier one that said the opposite, from whichever view."""
    if not isinstance(prompt, gs.Click) or not isinstance(earlier, gs.Click) or prompt.positive == earlier.positive:
        return False
    if (position := point_under(scene, earlier)) is None:
        return False
    camera = camera_at(scene, prompt.frame)
    pixel, depth = camera.project(position)
    return bool(depth > 0 and np.hypot(*(pixel - (prompt.x, prompt.y))) < _PIN * min(camera.width, camera.height))
