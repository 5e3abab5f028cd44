"""One pass over the footage: small gray frames, the views to map, and flow tracks through them."""

from dataclasses import dataclass

import numpy as np

from geosam3d.core.arrays import Array
from geosam3d.core.camera import Camera
from geosam3d.core.progress import Listener, Progress, Stage
from geosam3d.geometry.samples import some_of
from geosam3d.io.footage import Footage
from geosam3d.recon.sfm.checks import check_size
from geosam3d.recon.sfm.frame_choice import blur_of, choose_views, is_held_out
from geosam3d.recon.sfm.gray_frames import Framing, GrayFrame
from geosam3d.recon.sfm.match_features import MIN_FLOW_LINK
from geosam3d.recon.sfm.optical_flow import Tracker, flow_tracks
from geosam3d.recon.sfm.overlays import Overlay, confirmed, find_overlays, stencils_of
from geosam3d.recon.sfm.tracks import Tracks

MAX_FRAMES = 1200  # more are sampled evenly, which bounds the time
MIN_RATE = 10  # frames a second that flow needs at a walking pace, for which a long clip gets more
MAX_TRACKED = 3000  # which bounds the memory
MAX_ON_BORDER, MAX_SUBJECT = 0.4, 0.7  # the shares of a frame's border and of its area that a cut-out subject takes


@dataclass(frozen=True, eq=False)
class Scan:
    images: dict[int, GrayFrame]  # by frame, ascending
    frames: list[int]  # the frame of each view
    flow: Tracks
    corners: int  # the most found in any frame

    @property
    def smooth(self) -> bool:
        """Whether flow links most views well to the next."""
        return bool(np.median(np.diagonal(self.flow.shared(len(self.frames)), 1)) >= MIN_FLOW_LINK)


def frames_to_follow(footage: Footage) -> list[int]:
    """The photos, and the filmed frames, each sampled evenly where they are too many."""
    filmed, photos = _split(footage, list(range(len(footage))))
    needed = min(int(len(filmed) * MIN_RATE / (footage.rate or MIN_RATE)), MAX_TRACKED)
    return sorted(some_of(filmed, max(MAX_FRAMES, needed)) + some_of(photos, MAX_FRAMES))


def read_frames(framing: Framing, frames: list[int], listener: Listener) -> tuple[dict[int, GrayFrame], list[Overlay]]:
    """The gray frames, and what is fixed to them, which is masked in them."""
    images = {}
    for frame, image in framing.read(frames):
        check_size(*image.size)
        images[frame] = image
        listener(Progress(Stage.READING, len(images), len(frames)))
    overlays = find_overlays(images, framing.footage.clips())
    for frame, stencil in stencils_of(overlays, {frame: image.size for frame, image in images.items()}).items():
        images[frame] = images[frame].masked(stencil)
    return images, overlays


def masks_of(
    framing: Framing, frames: list[int], overlays: list[Overlay], cameras: dict[int, Camera], points: Array
) -> dict[int, Array]:
    """Over the gray frames: the source's own masks, less the overlays that their `cameras` confirm."""
    sizes = {frame: (cameras[frame].width, cameras[frame].height) for frame in frames}
    stencils, masks = stencils_of(confirmed(overlays, cameras, points), sizes), {}
    for frame, size in sizes.items():
        own = framing.footage.mask(frame)
        masks[frame] = stencils[frame].usable if frame in stencils else np.ones(size[::-1], bool)
        if own is not None:
            masks[frame] = masks[frame] & framing.mask_to_gray(frame, own)
    return masks


def is_cut_out(footage: Footage, frames: list[int]) -> bool:
    """Whether the source's own masks go round a subject, and are not over passers-by or a rig."""
    for mask in map(footage.mask, some_of(frames, 8)):
        if mask is None or np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() > MAX_ON_BORDER:
            return False
        # A lens's dark rim goes all round too, but it leaves most of the picture.
        if mask.mean() > MAX_SUBJECT:
            return False
    return True


def scan(
    footage: Footage, images: dict[int, GrayFrame], keyframes: int, max_photos: int, hold_out: int, listener: Listener
) -> Scan:
    corners, tracker = {}, Tracker()
    for frame, image in images.items():
        corners[frame] = tracker.step(image, follows=footage.is_filmed(frame))
        listener(Progress(Stage.TRACKING, len(corners), len(images)))
    filmed, photos = _split(footage, list(images))
    motion = np.array([corners[frame].motion for frame in filmed])
    blur = np.array([blur_of(images[frame].pixels) for frame in filmed])
    chosen = choose_views(motion, blur, is_held_out(np.array(filmed), hold_out), keyframes)
    views = sorted([filmed[at] for at in chosen] + some_of(photos, max_photos))
    flow = flow_tracks([corners[frame] for frame in views])
    return Scan(images, views, flow, max(len(found.ids) for found in corners.values()))


def _split(footage: Footage, frames: list[int]) -> tuple[list[int], list[int]]:
    """Those that were filmed, and the photos."""
    return [at for at in frames if footage.is_filmed(at)], [at for at in frames if not footage.is_filmed(at)]
