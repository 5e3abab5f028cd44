"""What is drawn on the page as prompts, and back."""

from dataclasses import replace

import cv2
import numpy as np

import geosam3d as gs
from geosam3d.app.schema import Level, Mark, Pin, Viewpoint
from geosam3d.app.viewer import camera_of, sample, vector

Pointing = gs.Click | gs.Box | gs.Scribble
_STROKE, _PIN = 0.012, 0.02  # of the picture's shorter side


def read_mark(scene: "gs.Scene", mark: Mark) -> Pointing | gs.Lasso:
    frame = camera_of(mark.on) if isinstance(mark.on, Viewpoint) else mark.on
    camera = _camera(scene, frame)
    size = np.array([camera.width, camera.height])
    points = np.minimum(np.array(mark.points) * size, size - 0.01)
    match mark.tool:
        case "click":
            return gs.Click(frame, float(points[0, 0]), float(points[0, 1]), mark.positive)
        case "box":
            return gs.Box(frame, *points.min(0).tolist(), *points.max(0).tolist())
        case "lasso":
            return gs.Lasso(frame, points.tolist())
        case "scribble":
            strokes = np.zeros((camera.height, camera.width), np.uint8)
            line = np.vstack([points, points[-1:]]).astype(np.int32)
            cv2.polylines(strokes, [line], False, 1, max(2, round(_STROKE * size.min())))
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
    camera = _camera(scene, click.frame)
    pixel, size = np.array([click.x, click.y]), np.array([camera.width, camera.height])
    pixels, depths = camera.project(sample(scene.gaussians.means))
    under = depths[(depths > 0) & (np.abs(pixels - pixel).max(1) < 0.012 * size.min())]
    return Pin(
        frame=None if isinstance(click.frame, gs.Camera) else click.frame,
        point=tuple(pixel / size),
        position=vector(camera.unproject(np.asarray(np.quantile(under, 0.15)), pixel)) if len(under) else None,
        positive=click.positive,
    )


def _takes_back(scene: "gs.Scene", prompt: Pointing, earlier: object) -> bool:
    """Whether `prompt` is a click on the pin of an earlier one that said the opposite, from whichever view."""
    if not isinstance(prompt, gs.Click) or not isinstance(earlier, gs.Click) or prompt.positive == earlier.positive:
        return False
    if (position := pin_of(scene, earlier).position) is None:
        return False
    camera = _camera(scene, prompt.frame)
    pixel, depth = camera.project(np.array(position))
    return bool(depth > 0 and np.hypot(*(pixel - (prompt.x, prompt.y))) < _PIN * min(camera.width, camera.height))


def _camera(scene: "gs.Scene", frame: int | gs.Camera) -> gs.Camera:
    return frame if isinstance(frame, gs.Camera) else scene.camera(frame)
