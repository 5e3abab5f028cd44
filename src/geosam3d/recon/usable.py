"""Which pixels of any frame show the scene. Only keyframes have a stored mask."""

from functools import cached_property

from geosam3d.core.arrays import Array
from geosam3d.io.footage import Footage
from geosam3d.recon.sfm.result import Poses


class UsableMasks:
    def __init__(self, poses: Poses, footage: Footage | None) -> None:
        self._poses, self._footage = poses, footage

    def at(self, frame: int) -> Array | None:
        """(h, w) bool of any size, false on what is not the scene. None where no pixel is known not to be.

        Bars and captions stay on their pixels, so a frame borrows them from the nearest keyframe of its own clip.
        A subject's outline and the source's own masks move, so they are never borrowed.
        """
        poses, footage = self._poses, self._footage
        if footage is None or frame in poses.keyframes:
            return poses.usable.get(frame)
        own = footage.mask(frame)
        if own is not None or poses.cut_out or not poses.usable:
            return own
        nearest = min(self._keyframes_beside[frame], key=lambda keyframe: abs(keyframe - frame), default=None)
        return None if nearest is None or footage.mask(nearest) is not None else poses.usable.get(nearest)

    @cached_property
    def _keyframes_beside(self) -> dict[int, list[int]]:
        """By frame, the keyframes of its clip."""
        assert self._footage
        beside: dict[int, list[int]] = {}
        for clip in self._footage.clips():
            beside |= dict.fromkeys(clip, sorted(set(clip) & set(self._poses.keyframes)))
        return beside
