"""Frames of a video file.

They are counted as a player shows them: rotated, mirrored, with square pixels, and without what an edit list trims. A
variable frame rate changes nothing. The main video track is used, and Dolby Vision is read from its base layer, which
is HLG on iPhones. URLs and playlists are refused. The file is read through once each time it is opened.
"""

import hashlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from geosam3d.core.arrays import Array
from geosam3d.core.errors import InputError
from geosam3d.core.threads import CORES
from geosam3d.io.frames import MAX_FRAMES, Footage
from geosam3d.io.hdr import HLG, PQ, tone_mapped
from geosam3d.io.interlace import deinterlace
from geosam3d.io.trimmed import Packet, encode_exactly, longest_clean_stretch

# Self-contained formats only: a playlist would make FFmpeg open other files or the network.
SUFFIX_OF_FORMAT = {"mov": ".mp4", "matroska": ".mkv", "avi": ".avi", "mpegts": ".ts"}
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".webm", ".mkv", ".avi", ".mts", ".m2ts")  # of the clips in a folder
SEEKABLE_FORMATS = ("mov", "matroska")  # their packets carry exact display times
MIN_FRAMES_SKIPPED_BY_SEEK = 16  # a seek empties the decoder's pipeline
MAX_MISSING_SECONDS = 0.5
MAX_SIDE = 8192
MAX_STRETCH = 4  # of a pixel's width against its height, either way; more is a damaged header
PARTS = "video.parts"  # the folder that a trimmed video, or several clips, are stored as
USUAL_RATE = Fraction(30)
# PyAV 18, the last for Python 3.11, refuses tags that are not UTF-8 unless it is told otherwise. Later ones take them.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}


class Video(Footage):
    """The main video stream of a file."""

    is_video = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = [path]
        self._file = path.resolve()
        with self._open() as (container, stream):
            self._format = container.format.name.split(",")[0]
            rate = stream.guessed_rate or USUAL_RATE  # a Fraction only before PyAV 19
            self.rate = Fraction(rate.numerator, rate.denominator)
            self._check_limits(stream.frames, stream.codec_context.width, stream.codec_context.height)
            self._index(container, stream)
        with self._open() as (container, stream):
            first = next(container.decode(stream), None)
            if first is None:
                raise self._damaged("none of its frames can be decoded")
            self._transposed, self._steps = _orientation(first)
            self._coded_size = first.width, first.height
            self._stretch = _pixel_shape(stream)
            self._check_limits(len(self), *self._size(0))

    def __len__(self) -> int:
        return len(self._times)

    def fingerprint(self) -> str:
        stretch = () if self._stretch == 1 else (str(self._stretch),)
        return hashlib.sha256(repr((self._digest, self._transposed, self._steps, *stretch)).encode()).hexdigest()

    def assume_square_pixels(self) -> None:
        self._stretch = Fraction(1)

    def store(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        with self._open() as (container, stream):
            quicktime = container.metadata.get("major_brand", "").startswith("qt")
            needed = islice((each for each in container.demux(stream) if each.size), self._needed_packets)
            packets = [Packet(each.pts or 0, each.is_keyframe, each.is_discard) for each in needed]
        suffix = ".mov" if quicktime else SUFFIX_OF_FORMAT[self._format]
        if not any(packet.is_hidden for packet in packets):
            return self._copy(range(len(packets)), folder / f"video{suffix}")
        stretch, parts = longest_clean_stretch(packets, self._times), folder / PARTS
        parts.mkdir()
        if stretch.frames:
            self._copy(stretch.packets, parts / f"{stretch.frames.start:06}{suffix}")
        for frames in filter(None, (range(stretch.frames.start), range(stretch.frames.stop, len(self)))):
            encode_exactly(self, frames, parts / f"{frames.start:06}.mp4")
        return parts

    def _copy(self, places: Sequence[int], target: Path) -> Path:
        """The packets at these ascending places, and nothing else of the file."""
        wanted = set(places)
        with self._open() as (container, stream), av.open(f"file:{target.resolve()}", "w") as output:
            copy = output.add_stream_from_template(stream, opaque=True)
            if self._stretch != 1:  # the container may be all that says so
                copy.codec_context.sample_aspect_ratio = self._stretch
            packets = islice((each for each in container.demux(stream) if each.size), places[-1] + 1)
            for packet in (each for place, each in enumerate(packets) if place in wanted):
                packet.stream = copy
                packet.dts = None if packet.dts is None else packet.dts - self._decode_lag
                output.mux(packet)
        return target

    def _size(self, frame: int) -> tuple[int, int]:
        width, height = max(1, round(self._coded_size[0] * self._stretch)), self._coded_size[1]
        return (height, width) if self._transposed else (width, height)

    def _read(self, sizes: dict[int, tuple[int, int]], gray: bool) -> Iterator[tuple[int, Array]]:
        converter = VideoReformatter()
        pixels: Array
        for number, frame in self._decode(list(sizes)):
            size = sizes[number][::-1] if self._transposed else sizes[number]
            deinterlace(frame)
            is_widened = size[0] > frame.width
            if gray:
                method = "BICUBIC" if is_widened else "AREA"
                pixels = converter.reformat(frame, *size, "gray", interpolation=method, threads=1).to_ndarray()
            else:
                # FFmpeg rounds colours another way when it scales, which would tint small copies by a level.
                is_hdr = frame.color_trc in (PQ, HLG)
                rgb = converter.reformat(frame, format="rgb48le" if is_hdr else "rgb24")
                pixels = rgb.to_ndarray()
                if is_widened:
                    pixels = cv2.resize(pixels, (size[0], frame.height), interpolation=cv2.INTER_CUBIC)
                pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
                pixels = tone_mapped(pixels, frame.color_trc) if is_hdr else pixels
            pixels = pixels.swapaxes(0, 1) if self._transposed else pixels
            yield number, pixels[:: self._steps[1], :: self._steps[0]].copy()

    def _decode(self, numbers: list[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        with self._open() as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            stream.codec_context.thread_count = min(CORES + 1, 16)  # FFmpeg's own rule, which knows no quota
            frames, position = container.decode(stream), -1
            for number in numbers:
                entry = self._entries[bisect_right(self._entries, number) - 1]
                if entry - position > MIN_FRAMES_SKIPPED_BY_SEEK:
                    container.seek(self._times[entry], stream=stream)
                    frames = container.decode(stream)
                for frame in frames:
                    position = bisect_right(self._times, frame.pts or 0) - 1 if self._seekable else position + 1
                    if position >= number:
                        break
                if position != number:
                    raise self._damaged(f"frame {number} cannot be decoded")
                yield number, frame

    def _index(self, container: InputContainer, stream: av.VideoStream) -> None:
        """Count the frames and find where decoding can start, from the packets alone."""
        times: list[int] = []
        entry_times: list[int] = []
        self._decode_lag = 0  # some phones stamp a packet as decoded after it is shown, which muxers refuse
        digest, packets, end = hashlib.sha256(), 0, 0
        for packet in container.demux(stream):
            if not packet.size:
                continue
            if packet.is_corrupt:
                raise self._damaged("it is cut short or damaged")
            packets += 1
            self._check_limits(packets)
            if packet.pts is not None and packet.dts is not None:
                self._decode_lag = max(self._decode_lag, packet.dts - packet.pts)
            time = packet.pts or 0
            end = max(end, time + (packet.duration or 0))
            digest.update(packet.size.to_bytes(4) + bytes(memoryview(packet)[-64:]) + bytes([packet.is_discard]))
            if packet.is_keyframe:
                entry_times.append(time)
            if entry_times and time >= entry_times[0] and not packet.is_discard:
                times.append(time)
                self._needed_packets = packets  # what follows the last frame shown was trimmed off
        if not times:
            raise self._damaged("it holds no frames")
        if self._is_cut_short(stream, packets, end):
            raise self._damaged("it is cut short")
        self._times, self._digest = sorted(times), digest.hexdigest()
        self._seekable = self._format in SEEKABLE_FORMATS and len(set(times)) == len(times)
        entries = np.searchsorted(self._times, entry_times).tolist() if self._seekable else []
        self._entries: list[int] = sorted({0, *entries})

    def _check_limits(self, frames: int, *sides: int) -> None:
        if frames > MAX_FRAMES:
            raise InputError(f"{self.path} has more frames than the limit of {MAX_FRAMES:,}. Trim it.")
        if max(sides, default=0) > MAX_SIDE:
            raise InputError(f"{self.path} has frames larger than the limit of {MAX_SIDE} pixels a side. Shrink it.")

    def _is_cut_short(self, stream: av.VideoStream, packets: int, end: int) -> bool:
        if self._format == "mov":
            return packets < len(stream.index_entries)
        promised = stream.metadata.get("DURATION", "").split(":")  # Matroska's hours:minutes:seconds
        if len(promised) != 3 or not "".join(promised).replace(".", "", 1).isdecimal():
            return False
        seconds = sum(float(part or 0) * unit for part, unit in zip(promised, (3600, 60, 1), strict=True))
        return seconds - float(end * (stream.time_base or 0)) > MAX_MISSING_SECONDS

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        options = {"protocol_whitelist": "file", "format_whitelist": ",".join(SUFFIX_OF_FORMAT)}
        decoding = {"max_pixels": str((MAX_SIDE + 128) ** 2)}  # holds even where the header lies; decoders pad a little
        try:
            container = av.open(f"file:{self._file}", "r", options=decoding, container_options=options, **_ANY_METADATA)
        except av.FFmpegError as error:
            cause = error.strerror if isinstance(error, OSError) else "it is cut short, or is not a video"
            raise self._damaged(str(cause)) from error
        with container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise self._damaged("it has no video track in a known codec")
            stream.codec_context.options = decoding
            try:
                yield container, stream
            except av.FFmpegError as error:
                if isinstance(error, OSError):  # a full disk is not the video's fault
                    raise
                raise self._damaged("its data is damaged") from error

    def _damaged(self, cause: str) -> InputError:
        return InputError(
            f"Cannot read {self.path}: {cause}. Copy it from the camera again, or export it as MP4, MOV or WebM."
        )


def _pixel_shape(stream: av.VideoStream) -> Fraction:
    """The width of a pixel over its height."""
    ratio = stream.sample_aspect_ratio
    shape = Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)
    return shape if 1 / MAX_STRETCH <= shape <= MAX_STRETCH else Fraction(1)


def _orientation(frame: av.VideoFrame) -> tuple[bool, tuple[int, int]]:
    """Whether a player swaps the axes, and the directions in which it then runs along x and y."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, (1, 1)
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # shown x = a x + c y, shown y = b x + d y
    transposed = abs(b) > abs(a)
    x, y = (c, b) if transposed else (a, d)
    return transposed, (-1 if x < 0 else 1, -1 if y < 0 else 1)
