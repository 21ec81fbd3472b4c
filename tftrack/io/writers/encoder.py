"""Encodes video that plays in a browser, with a timestamp per frame and the source's sound."""

import math
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from tftrack.io.sources.properties import ColorTags, Soundtrack
from tftrack.io.writers.audio import AudioTrack, open_audio_track
from tftrack.io.writers.base import OUTPUT_TAG


class _ContainerFormat(NamedTuple):
    """FFmpeg's names. Sound in one of `copied_audio_codecs` is copied, and any other is encoded with `audio_codec`."""

    name: str
    video_codec: tuple[str, dict[str, str]]
    audio_codec: str
    copied_audio_codecs: tuple[str, ...]


# Lookahead is off in both codecs, because it buffers hundreds of megabytes of 1080p frames.
_H264 = ("libx264", {"crf": "20", "preset": "veryfast", "tune": "zerolatency"})
_VP9 = ("libvpx-vp9", {"crf": "28", "b": "0", "deadline": "realtime", "cpu-used": "7", "lag-in-frames": "0"})
_CONTAINERS = {
    ".mp4": _ContainerFormat("mp4", _H264, "aac", ("aac",)),
    ".mov": _ContainerFormat("mov", _H264, "aac", ("aac",)),
    ".mkv": _ContainerFormat("matroska", _H264, "aac", ("aac", "mp3", "opus", "vorbis", "flac")),
    ".webm": _ContainerFormat("webm", _VP9, "libopus", ("opus", "vorbis")),
}
VIDEO_SUFFIXES = tuple(_CONTAINERS)
_TIME_BASE = Fraction(1, 90_000)


class Encoder:
    """Encodes RGB frames to a file that carries `OUTPUT_TAG`. The file is complete after `close`.

    Args:
        suffix: one of `VIDEO_SUFFIXES`, which selects the container and codecs.
        pixel_aspect_ratio: a pixel's displayed width over its height.
        colors: those of the video that the frames were decoded from.
        soundtrack: that video's sound, of which the part that accompanies the written frames is kept.
    """

    def __init__(
        self,
        path: Path,
        suffix: str,
        fps: float,
        pixel_aspect_ratio: Fraction = Fraction(1),
        colors: ColorTags = ColorTags(),  # noqa: B008
        soundtrack: Soundtrack | None = None,
    ) -> None:
        self._format = _CONTAINERS[suffix.lower()]
        path.write_bytes(b"")  # Fail early: FFmpeg opens the file only at the first frame.
        container_options = {"movflags": "faststart"} if self._format.name in ("mp4", "mov") else {}
        self._resources = ExitStack()
        self._container = av.open(str(path.absolute()), "w", self._format.name, container_options)
        self._resources.enter_context(self._container)
        self._container.metadata["comment"] = OUTPUT_TAG
        codec_name, codec_options = self._format.video_codec
        stream = self._container.add_stream(codec_name, Fraction(fps).limit_denominator(10_010), codec_options)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.pix_fmt, codec.sample_aspect_ratio = "yuv420p", pixel_aspect_ratio
        codec.time_base = stream.time_base = _TIME_BASE
        codec.colorspace, codec.color_range = colors.matrix, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = colors.primaries, colors.transfer
        self._stream, self._colors, self._soundtrack = stream, colors, soundtrack
        self._audio_tracks: list[AudioTrack] = []
        self._reformatter = VideoReformatter()
        self._start_time: float | None = None
        self._last_pts = -1
        self._frame_duration = round(1 / fps / _TIME_BASE)

    def write(self, image: np.ndarray, time: float) -> None:
        """Encodes an (H, W, 3) image that is shown at `time` seconds. The video starts at the first `time`."""
        # Browsers need 4:2:0 chroma subsampling, which needs even dimensions.
        height, width = image.shape[:2]
        if height % 2 or width % 2:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if self._start_time is None:
            self._stream.codec_context.height, self._stream.codec_context.width = image.shape[:2]
            self._open_audio_tracks(time)
            self._start_time = time
        frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(image), "rgb24"),
            format="yuv420p",
            dst_colorspace=self._colors.conversion_matrix,
            dst_color_range=ColorRange.MPEG,
        )
        frame.pts = self._last_pts = max(self._last_pts + 1, round((time - self._start_time) / _TIME_BASE))
        frame.time_base = _TIME_BASE
        for track in self._audio_tracks:
            track.write_until(time - self._start_time)
        self._encode_frame(frame)

    def close(self, keeps_trailing_sound: bool = False) -> None:
        """Completes the file. The sound ends with the last frame unless `keeps_trailing_sound`."""
        with self._resources:
            if self._start_time is not None:
                self._encode_frame(None)
                end_time = float((self._last_pts + self._frame_duration) * _TIME_BASE)
                for track in self._audio_tracks:
                    track.finish(math.inf if keeps_trailing_sound else end_time)

    def _open_audio_tracks(self, start_time: float) -> None:
        if (soundtrack := self._soundtrack) is None:
            return
        codecs = self._format.copied_audio_codecs, self._format.audio_codec
        for stream_index in soundtrack.stream_indices:
            track = open_audio_track(soundtrack, stream_index, start_time, self._container, *codecs)
            self._audio_tracks.append(self._resources.enter_context(closing(track)))

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        """Encodes and muxes a frame. None flushes the codec."""
        for packet in self._stream.encode(frame):
            packet.duration = self._frame_duration  # Players need it for the last frame.
            self._container.mux(packet)


def is_tagged_video(path: Path) -> bool:
    try:
        with av.open(str(path.absolute()), "r", _CONTAINERS[path.suffix.lower()].name) as container:
            return OUTPUT_TAG in container.metadata.values()
    except av.FFmpegError:
        return False
