"""Decodes a video with FFmpeg: frames in presentation order, their times, and their conversion to arrays."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from tftrack.cpu import count_usable_cores
from tftrack.errors import InputError
from tftrack.io.frames import Pixels
from tftrack.io.sources.base import DEFAULT_FPS
from tftrack.io.sources.integrity import IntegrityChecker
from tftrack.io.sources.properties import BT601, BT709, UNSPECIFIED, ColorTags, VideoProperties
from tftrack.io.sources.video_image import Orientation, VideoImage, read_orientation, supports_regions

MAX_THREADS = 4  # Each decoding thread buffers its own frames.
_MAX_SD_WIDTH, _MAX_SD_HEIGHT = 1024, 576
_CONVERSION_MATRICES = (BT709, 4, BT601, 7, 9)  # With FCC, SMPTE 240M and BT.2020. FFmpeg reads others as BT.601.


class DecodedFrame(NamedTuple):
    """A frame that is not yet converted to an array, with its time in seconds since the first frame."""

    frame_index: int
    time: float
    video_frame: av.VideoFrame


class Decoder:
    """An open video.

    Attributes:
        fps: the nominal frame rate.
        is_used: whether the read position has left the first packet.
        frame_bytes: the size of a decoded frame.
        time_base: the seconds per unit of a timestamp.
        is_high_depth_gray: whether `convert_to_image` returns the stored gray values instead of RGB uint8.
    """

    def __init__(self, location: str, name: str, timeout: float | None = None, max_threads: int = MAX_THREADS) -> None:
        self.name, self._location, self._timeout, self._max_threads = name, location, timeout, max_threads
        self._open()
        codec = self.stream.codec_context
        # A raw stream states its rate in the codec's header only, and FFmpeg's average for it is always 25.
        self._is_raw = bool(self.container.format.flags & av.format.Flags.no_timestamps.value)
        header_rate = codec.framerate if self._is_raw else None
        self.fps = float(header_rate or self.stream.average_rate or self.stream.guessed_rate or DEFAULT_FPS)
        self.time_base = float(self.stream.time_base)
        pixel_format = codec.format
        self.is_high_depth_gray = bool(
            pixel_format and pixel_format.name.startswith("gray") and pixel_format.components[0].bits > 8
        )
        self._output_format = codec.pix_fmt if self.is_high_depth_gray else "rgb24"
        self._width, self._height = codec.width or None, codec.height or None
        bits_per_pixel = pixel_format.padded_bits_per_pixel if pixel_format else 32
        self.frame_bytes = max(1, codec.width * codec.height * bits_per_pixel // 8)
        self._stored_aspect_ratio = self.stream.sample_aspect_ratio or Fraction(1)
        self._is_avi = self.container.format.name == "avi"
        self._reformatter = VideoReformatter()
        self._orientation: Orientation | None = None

    def read_properties(self, first_frame: av.VideoFrame | None) -> VideoProperties:
        """Returns the properties of the converted images. The rotation and the colors are stored with the frames."""
        ratio = Fraction(self._stored_aspect_ratio.numerator, self._stored_aspect_ratio.denominator)
        if first_frame is None:
            return VideoProperties(self.fps, ratio)
        ratio = 1 / ratio if self._get_orientation(first_frame).transposes else ratio
        return VideoProperties(self.fps, ratio, _read_color_tags(first_frame), bool(self.container.streams.audio))

    def close(self) -> None:
        self.container.close()

    def rewind(self) -> None:
        """Returns to the first packet. Reopens the file, because not every format can seek there exactly."""
        if self.is_used:
            self.close()
            self._open()

    def seek(self, timestamp: int) -> Iterator[av.VideoFrame]:
        """Decodes from a key frame near `timestamp`. Returns no frames if the file cannot seek there."""
        self.is_used = True
        try:
            self.container.seek(timestamp, stream=self.stream)
        except av.FFmpegError:
            return iter(())
        return self.decode()

    def get_timestamp(self, item: av.Packet | av.VideoFrame) -> int | None:
        """Returns the presentation timestamp of a packet or a frame, in units of `time_base`."""
        if self._is_raw:
            return None
        if self._is_avi:  # AVI stores only decoding timestamps, and FFmpeg's guesses of the others are out of order.
            return item.dts
        return item.pts if isinstance(item, av.Packet) else item.best_effort_timestamp

    def read_packets(self) -> Iterator[av.Packet]:
        """Yields the video's packets up to the first demuxing error, which `decode` reports."""
        self.is_used = True
        with suppress(av.FFmpegError):
            yield from (packet for packet in self.container.demux(self.stream) if packet.size)

    def read_checked_packets(self) -> Iterator[av.Packet]:
        """Yields the video's packets, and raises `InputError` where data is missing."""
        self.is_used = True
        return IntegrityChecker(self.stream, self.name, self.fps).read_packets()

    def decode(self, skip_corrupt: bool = False) -> Iterator[av.VideoFrame]:
        """Decodes from the current position to the end.

        Args:
            skip_corrupt: ignore corrupt data, which is normal in a live stream, instead of raising `InputError`.
        """
        self.is_used = True
        try:
            for packet in self.container.demux(self.stream) if skip_corrupt else self.read_checked_packets():
                if packet.size:
                    yield from self.decode_packet(packet, skip_corrupt)
            flush_packet: av.Packet = av.Packet()
            flush_packet.time_base = self.stream.time_base
            yield from self.decode_packet(flush_packet, skip_corrupt)
        except av.ExitError:
            raise InputError(f"{self.name} stopped sending frames") from None
        except av.FFmpegError as error:
            raise InputError(f"{self.name} is corrupt or truncated ({error.strerror})") from None

    def decode_packet(self, packet: av.Packet, skip_corrupt: bool = False) -> Iterator[av.VideoFrame]:
        """Sends one packet to the codec, and yields the frames that it completes."""
        with suppress(av.FFmpegError) if skip_corrupt else nullcontext():
            for video_frame in self.stream.codec_context.decode(packet):
                if not skip_corrupt and (video_frame.is_corrupt or video_frame.decode_error_flags):
                    raise InputError(f"{self.name} is corrupt (a frame cannot be fully decoded)")
                yield video_frame

    def decode_with_times(self, skip_corrupt: bool = False) -> Iterator[DecodedFrame]:
        """Decodes a video from its first frame."""
        return self.assign_times(self.decode(skip_corrupt))

    def assign_times(
        self, video_frames: Iterable[av.VideoFrame], first_index: int = 0, origin: int | None = None
    ) -> Iterator[DecodedFrame]:
        """Numbers frames from `first_index`, and times them from the timestamp `origin` or else the first frame's."""
        time, offset = -np.inf, 0.0
        for index, video_frame in enumerate(video_frames, first_index):
            timestamp = self.get_timestamp(video_frame)
            origin = timestamp if origin is None else origin
            next_time = max(0, time + 1 / self.fps)
            stated_time = next_time
            if timestamp is not None and origin is not None:
                stated_time = (timestamp - origin) * self.time_base + offset
            if stated_time <= time and video_frame.key_frame:  # Timestamps restart in concatenated files.
                offset += next_time - stated_time
            time = stated_time if stated_time > time else next_time
            yield DecodedFrame(index, time, video_frame)

    def convert_to_image(self, video_frame: av.VideoFrame) -> Pixels:
        """Converts a frame to an image of the video's size, rotated and mirrored as a player displays it."""
        orientation = self._get_orientation(video_frame)
        if (video_frame.width, video_frame.height) == (self._width, self._height) and supports_regions(video_frame):
            return VideoImage(video_frame, orientation)
        converted = self._reformatter.reformat(video_frame, self._width, self._height, self._output_format, threads=1)
        return orientation.apply(converted.to_ndarray())

    def _get_orientation(self, video_frame: av.VideoFrame) -> Orientation:
        # Read once: a frame and its `side_data` form a reference cycle, which delays freeing the frame.
        if self._orientation is None:
            self._orientation = read_orientation(video_frame)
        return self._orientation

    def _open(self) -> None:
        name, location, timeout = self.name, self._location, self._timeout
        # FFmpeg tries UDP first by default, which firewalls and NAT block.
        options = {"rtsp_flags": "prefer_tcp"} if location.lower().startswith("rtsp") else {}
        try:
            self.container = av.open(location, "r", container_options=options, timeout=timeout)
        except av.ExitError:
            raise InputError(f"{name} timed out after {timeout:g} s without data") from None
        except av.FFmpegError as error:
            cause = "cannot be opened" if isinstance(error, OSError) else "is not a video, or is corrupt or truncated"
            raise InputError(f"{name} {cause} ({error.strerror})") from None
        streams = [each for each in self.container.streams.video if not each.disposition & Disposition.attached_pic]
        # The tty format renders any text file as video.
        if not streams or streams[0].codec_context is None or self.container.format.name == "tty":
            self.close()
            raise InputError(f"{name} has no video stream that can be decoded")
        self.stream = streams[0]
        codec = self.stream.codec_context
        codec.thread_type, codec.thread_count = "AUTO", min(self._max_threads, count_usable_cores())
        self.is_used = False


def _read_color_tags(video_frame: av.VideoFrame) -> ColorTags:
    primaries, transfer, matrix = video_frame.color_primaries, video_frame.color_trc, video_frame.colorspace
    if video_frame.format.is_rgb or len(video_frame.format.components) < 3:  # Or gray, or a palette.
        return ColorTags(*(BT709 if tag == UNSPECIFIED else tag for tag in (primaries, transfer)))
    # Every reader assumes BT.601 for untagged SD video. For HD they disagree, so it stays untagged.
    if matrix == UNSPECIFIED and video_frame.width <= _MAX_SD_WIDTH and video_frame.height <= _MAX_SD_HEIGHT:
        matrix = BT601
    return ColorTags(primaries, transfer, matrix, matrix if matrix in _CONVERSION_MATRICES else BT601)
