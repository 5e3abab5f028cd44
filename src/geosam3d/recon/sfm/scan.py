"""One pass over the footage: small gray frames, the views to map, and flow tracks through them."""

from dataclasses import dataclass

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.progress import Listener, Progress, Stage
from geosam3d.geometry.samples import evenly
from geosam3d.io.footage import Footage
from geosam3d.recon.sfm.checks import check_size
from geosam3d.recon.sfm.frame_choice import blur_of, choose_views, is_held_out, view_budget
from geosam3d.recon.sfm.match_features import MIN_FLOW_LINK
from geosam3d.recon.sfm.optical_flow import Tracker, flow_tracks
from geosam3d.recon.sfm.tracks import Tracks

WORK_PIXELS = 400_000
MAX_FRAMES = 1200  # more are sampled evenly, which bounds time and memory


@dataclass(frozen=True, eq=False)
class Scan:
    images: dict[int, Array]  # by frame, ascending
    frames: list[int]  # the frame of each view
    flow: Tracks
    corners: int  # the most found in any frame

    @property
    def smooth(self) -> bool:
        """Whether flow links most views well to the next."""
        return bool(np.median(np.diagonal(self.flow.shared(len(self.frames)), 1)) >= MIN_FLOW_LINK)


def scan(footage: Footage, keyframes: int, hold_out: int, listener: Listener) -> Scan:
    frames = evenly(len(footage), MAX_FRAMES)
    images, corners, blur, tracker = {}, [], [], Tracker()
    for frame, image in footage.read(frames, WORK_PIXELS, gray=True):
        check_size(*image.shape[::-1])
        images[frame] = image
        corners.append((tracker if footage.is_video else Tracker()).step(image))
        blur.append(blur_of(image))
        listener(Progress(Stage.TRACKING, len(images), len(frames)))
    most_corners = max(len(found.ids) for found in corners)
    if not footage.is_video:
        views = evenly(len(frames), view_budget(keyframes))
        return Scan(images, [frames[view] for view in views], flow_tracks(corners[:1]), most_corners)
    motion = np.array([found.motion for found in corners])
    views = choose_views(motion, np.array(blur), is_held_out(np.array(frames), hold_out), keyframes)
    flow = flow_tracks([corners[view] for view in views])
    return Scan(images, [frames[view] for view in views], flow, most_corners)
