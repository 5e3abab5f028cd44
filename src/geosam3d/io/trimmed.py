"""A video that was trimmed without re-encoding, stored without the frames that were cut off.

Such a file still holds hidden frames, because those that it shows are predicted from them. So the longest stretch that
needs none of them is copied as it is, and the frames before and after it are encoded again without loss.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, dropwhile, groupby
from pathlib import Path

import av

from geosam3d.core.threads import CORES
from geosam3d.io.frames import Footage


@dataclass(frozen=True, slots=True)
class Packet:
    time: int  # when it is shown
    is_keyframe: bool
    is_hidden: bool


@dataclass(frozen=True)
class Stretch:
    """Frames that decode on their own."""

    frames: range
    packets: Sequence[int]  # their places in the file's order


def longest_clean_stretch(packets: Sequence[Packet], times: Sequence[int]) -> Stretch:
    """`times` are those of the shown frames, in order. The stretch is empty if every frame needs a hidden one."""
    longest = Stretch(range(0), ())
    for is_hidden, run in groupby(range(len(packets)), lambda place: packets[place].is_hidden):
        places = list(dropwhile(lambda place: not packets[place].is_keyframe, run))
        if is_hidden or not places:
            continue
        # What follows a keyframe but is shown before it is predicted from earlier frames.
        first = places[0]
        places = [place for place in places if packets[place].time >= packets[first].time]
        start = bisect_left(times, packets[first].time)
        stops = accumulate((bisect_right(times, packets[place].time) for place in places), max)
        count = max((count for count, stop in enumerate(stops, 1) if stop - start == count), default=0)  # with no gap
        if count > len(longest.frames):
            longest = Stretch(range(start, start + count), places[:count])
    return longest


def encode_exactly(footage: Footage, frames: range, target: Path) -> None:
    """The frames as they are shown: turned, and in ordinary colour."""
    with av.open(f"file:{target.resolve()}", "w") as output:
        stream = output.add_stream("libx264rgb", footage.rate, {"qp": "0", "preset": "superfast", "g": "30"})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.pix_fmt, (codec.width, codec.height) = "rgb24", footage.size(frames[0])
        codec.thread_count = CORES
        for _, pixels in footage.read(frames):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        output.mux(stream.encode())
