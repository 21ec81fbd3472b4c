"""Reverses decoded frames in bounded memory, so that a long group of pictures is decoded only once or a few times."""

import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import av
import numpy as np

from tftrack.io.sources.decoder import DecodedFrame
from tftrack.io.sources.video_image import COLOR_ATTRIBUTES, SAMPLE_BYTES, view_plane


class _SpooledFrame(NamedTuple):
    """What restores a frame from its planes, which start at `offset` in the file."""

    frame_index: int
    time: float
    offset: int
    arguments: tuple[int, int, str]
    colors: dict[str, Any]
    line_sizes: list[int]


class FrameStack:
    """Keeps the latest `memory_capacity` frames in memory, and earlier ones in a temporary file.

    If a frame cannot be spooled, because of its format or a full disk, it is dropped with all earlier ones.
    """

    def __init__(self, memory_capacity: int) -> None:
        self._memory_capacity = memory_capacity
        self._frames: deque[DecodedFrame] = deque()
        self._spooled_frames: list[_SpooledFrame] = []
        self._file: IO[bytes] | None = None

    def push(self, frame: DecodedFrame) -> None:
        self._frames.append(frame)
        if len(self._frames) > self._memory_capacity and not self._spool_frame(self._frames.popleft()):
            self._spooled_frames.clear()

    def pop_all(self) -> Iterator[DecodedFrame]:
        while self._frames:
            yield self._frames.pop()
        while self._spooled_frames:
            yield self._restore_frame(self._spooled_frames.pop())

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _spool_frame(self, frame: DecodedFrame) -> bool:
        video_frame = frame.video_frame
        # A new frame cannot be flagged as interlaced, which changes its conversion.
        if video_frame.format.name not in SAMPLE_BYTES or video_frame.interlaced_frame:
            return False
        with suppress(OSError):
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            offset = self._file.tell() if self._spooled_frames else self._file.seek(0)
            if all(self._file.write(view_plane(plane).data) == plane.buffer_size for plane in video_frame.planes):
                arguments = video_frame.width, video_frame.height, video_frame.format.name
                colors = {name: getattr(video_frame, name) for name in COLOR_ATTRIBUTES}
                line_sizes = [plane.line_size for plane in video_frame.planes]
                self._spooled_frames.append(_SpooledFrame(*frame[:2], offset, arguments, colors, line_sizes))
                return True
        return False

    def _restore_frame(self, spooled: _SpooledFrame) -> DecodedFrame:
        assert self._file is not None
        video_frame = av.VideoFrame(*spooled.arguments)
        for name, value in spooled.colors.items():
            setattr(video_frame, name, value)
        self._file.seek(spooled.offset)
        for plane, line_size in zip(video_frame.planes, spooled.line_sizes, strict=True):
            lines = np.frombuffer(self._file.read(plane.height * line_size), np.uint8).reshape(plane.height, line_size)
            width = min(line_size, plane.line_size)
            view_plane(plane)[:, :width] = lines[:, :width]
        return DecodedFrame(spooled.frame_index, spooled.time, video_frame)
