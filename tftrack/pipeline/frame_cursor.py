"""Reads frames by index, at the speed of sequential decoding while the indices ascend."""

from tftrack.io.sources.base import Frame, Frames, Source

MAX_SKIPPED_FRAMES = 30  # Across a larger gap, seeking is usually faster.


class FrameCursor:
    """Has its own decoder, so that it does not move that of `Source.read_frame`, which another thread may use."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._frames: Frames | None = None
        self._frame: Frame | None = None

    def read_frame(self, index: int) -> Frame | None:
        """Returns None if the source ends before `index`."""
        if self._frames is None or self._frame is None or not 0 <= index - self._frame.index <= MAX_SKIPPED_FRAMES:
            self.close()
            self._frames = self._source.read_frames(index)
        if self._frame is None or self._frame.index != index:
            self._frame = None  # After an error, the next call seeks.
            self._frame = next((frame for frame in self._frames if frame.index == index), None)
        return self._frame

    def close(self) -> None:
        if self._frames is not None:
            self._frames.close()
        self._frames = self._frame = None
