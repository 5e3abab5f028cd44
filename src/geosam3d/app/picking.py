"""What lies under a pixel, in the whole scene or in the part of it that a view draws."""

from dataclasses import replace

import numpy as np

import geosam3d as gs
from geosam3d.app.viewer import Floats

Pointing = gs.Click | gs.Box | gs.Scribble
_APPROACH = 0, 0.5, 0.75, 0.9, 0.97  # shares of the way from the eye to a surface
_CLICKS_IN_A_STROKE = 5


def camera_at(scene: "gs.Scene", frame: int | gs.Camera) -> gs.Camera:
    return frame if isinstance(frame, gs.Camera) else scene.camera(frame)


def window(camera: gs.Camera, left: int, top: int, right: int, bottom: int) -> gs.Camera:
    """A part of a camera's picture, as a picture of its own."""
    return replace(camera, width=right - left, height=bottom - top, cx=camera.cx - left, cy=camera.cy - top)


def point_under(scene: "gs.Scene", click: gs.Click, gaussians: gs.Gaussians | None = None) -> Floats | None:
    """(3,) on the surface that a click meets, in the scene or else in `gaussians`."""
    camera = camera_at(scene, click.frame)
    # The depth at an outline lies in mid-air, so take one that the neighbours have too.
    depths = scene.render_depth(_round(camera, click, reach=1), gaussians)
    if not depths.any():
        return None
    return camera.unproject(
        np.asarray(np.quantile(depths[depths > 0], 0.5, method="lower")), np.array([click.x, click.y])
    )


def aimed_at(scene: "gs.Scene", drawn: gs.Selection, prompt: Pointing) -> list[Pointing]:
    """Prompts that meet what `prompt` did in a view of `drawn` alone. The scene would give them what lies in front."""
    gaussians, clicks = scene.gaussians[drawn.mask], _as_clicks(prompt)
    found = [_from_close_enough(scene, drawn, gaussians, click) for click in clicks]
    if found == clicks:
        return [prompt]
    if not any(found):
        raise gs.GeoSamError("Nothing is shown there, so nothing was changed. Press 1 to see the whole scene.")
    return [click for click in found if click]


def _from_close_enough(
    scene: "gs.Scene", drawn: gs.Selection, gaussians: gs.Gaussians, click: gs.Click
) -> gs.Click | None:
    """The same click, from far enough along its ray to have passed all that is not drawn."""
    if (point := point_under(scene, click, gaussians)) is None:
        return None
    camera = nearer = camera_at(scene, click.frame)
    for share in _APPROACH:
        if share:
            pose = camera.cam_from_world.copy()
            pose[:3, 3] -= share * camera.rotation @ (point - camera.position)
            nearer = replace(camera, cam_from_world=pose)
        if scene.render_mask(drawn, _round(nearer, click, reach=0)).all():
            break
    return click if nearer is camera else replace(click, frame=nearer)


def _as_clicks(prompt: Pointing) -> list[gs.Click]:
    match prompt:
        case gs.Click():
            return [prompt]
        case gs.Box():
            return [gs.Click(prompt.frame, (prompt.x0 + prompt.x1) / 2, (prompt.y0 + prompt.y1) / 2)]
        case gs.Scribble():
            runs = np.array_split(np.argwhere(prompt.mask), _CLICKS_IN_A_STROKE)
            middles = [run[len(run) // 2].tolist() for run in runs if len(run)]
            return [gs.Click(prompt.frame, x, y, prompt.positive) for y, x in middles]


def _round(camera: gs.Camera, click: gs.Click, reach: int) -> gs.Camera:
    x, y = int(click.x), int(click.y)
    return window(camera, x - reach, y - reach, x + reach + 1, y + reach + 1)
